"""Projects, and moving or forgetting many entries at once. Each change is previewed first."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.responses import Response

from backstory.errors import BackstoryError, EditConflict, NotFound
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.web.rendering.templating import counted
from backstory.web.views.visit import Notice, Undo, Visit, http_status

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
    """Renames, merges or splits, or takes one of these back."""
    journal = visit.journal
    fields = {name: visit.text(name) for name in ("how", "from", "to", "change")}
    try:
        number = visit.number("change") if fields["change"] else None
        changes: dict[str, Callable[..., Reply]] = {
            "": partial(journal.move_project, fields["from"], fields["to"]),
            "split": partial(journal.split_project, fields["from"]),
            "undo": partial(journal.undo_project_change, number),
        }
        if not (change := changes.get(fields["how"])):
            raise NotFound("There is no such change.", "Choose one on this page.")
        if not (reply := _as_previewed(visit, change)):
            is_outdated = bool(visit.text("previewed"))
            preview = change(dry_run=True)
            return projects(visit, preview=preview, fields=fields, is_outdated=is_outdated)
    except BackstoryError as error:
        return projects(visit, http_status(error), error=error)
    can_undo = fields["how"] != "undo" and "change" in reply
    undo = Undo("/projects", {"how": "undo", "change": reply["change"]}) if can_undo else None
    moved = counted(reply["moved"], "entry", "entries")
    return visit.redirect("/projects", Notice(f"Moved {moved}.", undo))


def _as_previewed(visit: Visit, change: Callable[..., Reply]) -> Reply | None:
    """None if it has not been previewed, or is no longer what the preview showed."""
    if previewed := visit.text("previewed"):
        with suppress(EditConflict):
            return change(previewed=previewed)
    return None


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
        clean = bool(visit.text("clean_backups"))
        source = visit.text("source") or None
        forget_these = partial(visit.journal.forget, source=source, **filters)
        erase = partial(
            forget_these, confirm=True, clean_backups=clean, exclude=bool(visit.text("exclude"))
        )
        if not (reply := _as_previewed(visit, erase)):
            preview = forget_these(dry_run=True, clean_backups=clean and not filters)
            is_outdated = bool(visit.text("previewed"))
            return forget_form(visit, preview=preview, filters=filters, is_outdated=is_outdated)
    except BackstoryError as error:
        return forget_form(visit, http_status(error), error=error)
    return visit.redirect("/projects", Notice(_forgotten(reply)))


def _forgotten(reply: Reply) -> str:
    versions, cleaned = len(reply["versionsAlone"]), len(reply["cleanedBackups"])
    message = f"Erased {counted(reply['count'], 'entry', 'entries')}"
    message += f" and {counted(versions, 'earlier version')}." if versions else "."
    said = [message] if reply["count"] or versions or not cleaned else []
    said += [f"Cleaned {counted(cleaned, 'backup')}."] * bool(cleaned)
    return " ".join([*said, *filter(None, map(reply.get, ("warning", "hint")))])
