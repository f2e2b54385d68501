"""One entry with all that belongs to it, and the conversation that it is part of."""

import base64
from itertools import groupby
from urllib.parse import quote

from starlette.responses import Response

from backstory.conversations.dialogue import STEPS
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.web.rendering import differences
from backstory.web.rendering.drawings import picture_of, relations_of, supersessions_of
from backstory.web.rendering.markdown import titled_body
from backstory.web.views.visit import Visit

_CONTEXT_TURNS = 3
_VERSIONS = 10
# Nine in ten real conversations fit on one page.
TURNS_A_PAGE = 240
_NEARBY_STEPS = 3


def entry_page(visit: Visit) -> Response:
    journal, entry_id, source = visit.journal, visit.entry_id, visit.source
    history = journal.history(entry_id, source=source)
    latest = history["versions"][-1]
    if latest.get("deletedAt"):
        return visit.page("deleted.html", entry=latest | {"id": entry_id})
    reply = journal.get(
        entry_id, context=_CONTEXT_TURNS, include_relationships=False, source=source
    )
    neighbourhood = Host(journal).overview.neighbourhood(entry_id, source=source)
    relations = supersessions_of(entry_id, history) + relations_of(entry_id, neighbourhood)
    title, text = titled_body(reply["entry"])
    # A prompt's first line is no title, and the plain view takes nothing out of the text.
    is_titled = text and reply["entry"]["contentType"] != "message" and not visit.text("plain")
    if not is_titled and reply["entry"]["contentType"] != "commit":
        title, text = reply["entry"].get("title"), reply["entry"]["content"]
    shown = history["count"] if visit.text("versions") == "all" else _VERSIONS
    return visit.page(
        "entry.html",
        **reply,
        title=title,
        text=text,
        history=history,
        versions=_with_differences(history["versions"], shown),
        relations=relations,
        left_out=neighbourhood["leftOut"],
        picture=picture_of(entry_id, relations, neighbourhood),
        redacted=Host(journal).overview.redacted_attachments(entry_id, source=source),
        choices=Host(journal).overview.choices(with_team=bool(source)),
    )


def download(visit: Visit) -> Response:
    """Never under its own media type: a browser would run an HTML or SVG file as this page."""
    found = visit.journal.attachment(visit.entry_id, visit.text("name"), source=visit.source)
    data = found["text"].encode() if "text" in found else base64.b64decode(found["base64"])
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(found['name'], safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return Response(data, headers=headers, media_type="application/octet-stream")


def _with_differences(versions: list[Reply], most: int) -> list[Reply]:
    """Newest first."""
    described = []
    for old, new in list(zip([None, *versions], versions, strict=False))[: -most - 1 : -1]:
        changes: Reply = {"fields": differences.field_changes(old, new) if old else []}
        if old and old["content"] != new["content"]:
            changes["difference"] = differences.in_line(old["content"], new["content"])
        described.append(new | changes)
    return described


def conversation(visit: Visit) -> Response:
    host, at = Host(visit.journal), visit.number("at")
    read = host.overview.dialogue(at or visit.entry_id, TURNS_A_PAGE, source=visit.source)
    # Finding a long conversation's commits takes a while, so the page's script asks for them.
    is_long = "earlier" in read or "later" in read
    is_deferred = is_long and not visit.source and not visit.text("wait")
    return visit.page(
        "conversation.html",
        conversation=read,
        hit=visit.entry_id,
        at=at,
        is_deferred=is_deferred,
        commits=[] if is_deferred or visit.source else host.commits_of(read["thread"]),
        fold_steps=_fold_steps,
        contains_turn=_contains_turn,
        choices=host.overview.choices(),
    )


def _fold_steps(turns: list[Reply], wanted: list[int | None]) -> list[tuple[bool, list[Reply]]]:
    """Group turns into runs of steps or of messages. Steps near a wanted one get their own run."""
    places = [n for n, turn in enumerate(turns) if turn["turn"] in STEPS and turn["id"] in wanted]

    def run_of(place: int) -> tuple[bool, bool]:
        return turns[place]["turn"] in STEPS, any(
            abs(place - one) <= _NEARBY_STEPS for one in places
        )

    runs = groupby(range(len(turns)), run_of)
    return [(is_steps, [turns[place] for place in run]) for (is_steps, _), run in runs]


def _contains_turn(turns: list[Reply], ids: list[int | None]) -> bool:
    return any(
        _contains_turn(turn["turns"], ids) if "turns" in turn else turn["id"] in ids
        for turn in turns
    )
