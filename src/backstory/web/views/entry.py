"""One entry with all that belongs to it."""

import base64
from urllib.parse import quote

from starlette.responses import Response

from backstory.journal.host import Host
from backstory.model import Reply
from backstory.web import differences
from backstory.web.headings import titled_body
from backstory.web.picture import picture_of, relations_of, successions_of
from backstory.web.visit import Visit

_TURNS = 3
_VERSIONS = 10


def entry_page(visit: Visit) -> Response:
    journal, entry_id, source = visit.journal, visit.entry_id, visit.source
    history = journal.history(entry_id, source=source)
    latest = history["versions"][-1]
    if latest.get("deletedAt"):
        return visit.page("deleted.html", entry=latest | {"id": entry_id})
    reply = journal.get(entry_id, context=_TURNS, include_relationships=False, source=source)
    neighbourhood = Host(journal).overview.neighbourhood(entry_id, source=source)
    relations = successions_of(entry_id, history) + relations_of(entry_id, neighbourhood)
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
