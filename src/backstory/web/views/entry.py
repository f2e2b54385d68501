"""One entry with all that belongs to it, and the conversation that it is part of."""

import base64
from itertools import groupby
from posixpath import dirname, join, normpath
from urllib.parse import quote, unquote

from starlette.responses import RedirectResponse, Response

from backstory import limits
from backstory.conversations.dialogue import STEPS
from backstory.errors import NotFound
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.web.rendering import differences
from backstory.web.rendering.drawings import picture_of, relations_of, supersessions_of
from backstory.web.rendering.markdown import Resolver, titled_body
from backstory.web.views.visit import Visit, path_of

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
        link_to=_document_links(visit, reply["entry"]),
        history=history,
        versions=_with_differences(history["versions"], shown),
        relations=relations,
        left_out=neighbourhood["leftOut"],
        picture=picture_of(entry_id, relations, neighbourhood),
        redacted=Host(journal).overview.redacted_attachments(entry_id, source=source),
        choices=Host(journal).overview.choices(with_team=bool(source)),
    )


def _document_links(visit: Visit, entry: Reply) -> Resolver | None:
    if entry["contentType"] != "doc":
        return None
    return lambda target: visit.address(f"{visit.entry_path}/follow", to=target)


def follow(visit: Visit) -> Response:
    """Where a relative link in a document leads: to another document, or to a file's history."""
    host = Host(visit.journal)
    journal = host.team_alone() if visit.source else visit.journal
    entry = host.overview.state_of(visit.entry_id, source=visit.source)["entry"]
    target, _, anchor = map(unquote, visit.text("to").partition("#"))
    own = next(iter(entry.get("files") or ()), "")
    path = normpath(join(dirname(own), target.partition("?")[0])).lstrip("/") if target else own
    project = entry.get("project") or "all"
    found = journal.recent(limits.RESULTS, content_type="doc", file=path, project=project)
    sections = [one for one in found["entries"] if (one.get("files") or [""])[0] == path]
    sections.sort(key=lambda one: (one.get("metadata") or {}).get("line", 0))
    named = (one for one in sections if anchor and _slug(one.get("title")).endswith(_slug(anchor)))
    if section := next(named, None) or next(iter(sections), None):
        return RedirectResponse(visit.address(path_of(section["id"], visit.source)), 303)
    if host.projects.current and entry.get("project") in host.projects.current.names:
        return RedirectResponse(visit.address("/why", target=path), 303)
    raise NotFound(f"The journal holds no document {path}.", "Open it in its own repository.")


def _slug(heading: str | None) -> str:
    return "".join(filter(str.isalnum, (heading or "").lower()))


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
        hit=_shown_as(read["turns"], visit.entry_id),
        at=at and _shown_as(read["turns"], at),
        is_deferred=is_deferred,
        commits=[] if is_deferred or visit.source else host.commits_of(read["thread"]),
        fold_steps=_fold_steps,
        contains_turn=_contains_turn,
        choices=host.overview.choices(),
    )


def _shown_as(turns: list[Reply], entry_id: int) -> int:
    """The id of the turn that an entry is a part of."""
    for turn in turns:
        if entry_id in turn.get("parts", ()):
            return int(turn["id"])
        entry_id = _shown_as(turn.get("turns", []), entry_id)
    return entry_id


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
