"""Projects, and moving or forgetting many entries at once. Each change is previewed first."""

from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.responses import Response

from backstory.errors import BackstoryError, NotFound
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.web.rendering.templating import counted
from backstory.web.views.visit import Notice, Undo, Visit, status_of

_FORGOTTEN_BY = {
    "project": "project",
    "containing": "containing",
    "from": "start_date",
    "to": "end_date",
    "thread": "thread",
    "entry": "entry_id",
    "version": "version",
}


def projects(visit: Visit, status: int = 200, **values: Any) -> Response:
    typed = {"moving": visit.text("from"), "to": visit.text("to")}
    return visit.page("projects.html", status, listed=visit.journal.projects(), **typed, **values)


def move(visit: Visit) -> Response:
    """Renames, merges or splits, or takes back the last of these."""
    journal, fields = visit.journal, {name: visit.text(name) for name in ("how", "from", "to")}
    changes: dict[str, Callable[..., Reply]] = {
        "": partial(journal.move_project, fields["from"], fields["to"]),
        "split": partial(journal.split_project, fields["from"]),
        "undo": journal.undo_project_change,
    }
    try:
        if not (change := changes.get(fields["how"])):
            raise NotFound("There is no such change.", "Choose one on this page.")
        preview = change(dry_run=True)
        if visit.text("previewed") != str(preview["moved"]):
            is_outdated = bool(visit.text("previewed"))
            return projects(visit, preview=preview, fields=fields, is_outdated=is_outdated)
        moved = change()["moved"]
    except BackstoryError as error:
        return projects(visit, status_of(error), error=error)
    undo = None if fields["how"] == "undo" else Undo("/projects", {"how": "undo"})
    return visit.redirect("/projects", Notice(f"Moved {counted(moved, 'entry', 'entries')}.", undo))


def forget_form(visit: Visit, status: int = 200, **values: Any) -> Response:
    fields = {name: visit.text(name) for name in (*_FORGOTTEN_BY, "source")}
    choices = Host(visit.journal).overview.choices(with_team=True)
    return visit.page("forget.html", status, fields=fields, choices=choices, **values)


def forget(visit: Visit) -> Response:
    """The preview is posted too, to keep the text to forget out of the browser's history."""
    try:
        filters: dict[str, Any] = {
            argument: visit.number(name) if name in ("entry", "version") else visit.text(name)
            for name, argument in _FORGOTTEN_BY.items()
            if visit.text(name)
        }
        forget_these = partial(visit.journal.forget, source=visit.text("source") or None, **filters)
        preview = forget_these(dry_run=True)
        if visit.text("previewed") != (extent := _extent(preview)):
            is_outdated = bool(visit.text("previewed"))
            return forget_form(visit, preview=preview, extent=extent, is_outdated=is_outdated)
        also: dict[str, Any] = {
            name: bool(visit.text(name)) for name in ("exclude", "clean_backups")
        }
        reply = forget_these(confirm=True, **also)
    except BackstoryError as error:
        return forget_form(visit, status_of(error), error=error)
    return visit.redirect("/projects", Notice(_forgotten(reply)))


def _extent(preview: Reply) -> str:
    """Differs if more would go than was shown."""
    return f"{preview['count']} {len(preview['versionsAlone'])} {preview.get('newest')}"


def _forgotten(reply: Reply) -> str:
    versions, backups = len(reply["versionsAlone"]), len(reply["backups"])
    message = f"Erased {counted(reply['count'], 'entry', 'entries')}"
    message += f" and {counted(versions, 'earlier version')}." if versions else "."
    if backups:
        message += f" The text remains in {counted(backups, 'backup')}."
    if reply.get("teamCopies"):
        message += " The team journal still has its copies."
    if not reply["scrubbed"]:
        message += " Traces remain on disk: close other programs, then repeat this."
    return message
