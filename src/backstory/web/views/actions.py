"""The changes that take one click. Each says what it did and, where it can, how to undo it."""

from collections.abc import Callable
from typing import Any

from starlette.datastructures import UploadFile
from starlette.responses import Response

from backstory.errors import BackstoryError, EditConflict, InvalidInput
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.web.forms import tags_in
from backstory.web.visit import Notice, Undo, Visit

ACTIONS: dict[str, Callable[[Visit], Response]] = {}
_OVERTAKEN = "The entry changed after this page was loaded, so nothing was done. Look at it again."


def _action(change: Callable[[Visit], Notice]) -> Callable[[Visit], Notice]:
    def view(visit: Visit) -> Response:
        back = visit.text("back") or visit.entry_path
        try:
            notice = change(visit)
        except EditConflict:
            notice = Notice(_OVERTAKEN, is_error=True)
        except BackstoryError as error:
            notice = Notice(str(error), is_error=True)
        if notice.undo:
            notice.undo.fields["back"] = back
        return visit.redirect(back, notice)

    ACTIONS[change.__name__.replace("_", "-")] = view
    return change


def _undo(visit: Visit, action: str, **fields: Any) -> Undo:
    return Undo(f"{visit.entry_path}/{action}", fields)


def _as_seen(visit: Visit) -> dict[str, Any]:
    """Arguments that make a change fail if the entry is no longer as the page showed it."""
    return {"expected_version": visit.required_number("version"), "source": visit.source}


def _revised(visit: Visit, message: str, reply: Reply) -> Notice:
    version = reply["entry"]["version"]
    if version == visit.number("version"):
        return Notice("Nothing was changed.")
    return Notice(message, _undo(visit, "undo", version=version))


@_action
def tag(visit: Visit) -> Notice:
    tags = visit.journal.get(visit.entry_id, source=visit.source)["entry"]["tags"]
    tags = [name for name in tags if name != visit.text("remove")] + tags_in(visit.text("add"))
    reply = visit.journal.update(visit.entry_id, tags=tags, **_as_seen(visit))
    return _revised(visit, "Tags changed.", reply)


@_action
def undo(visit: Visit) -> Notice:
    visit.journal.undo(visit.entry_id, **_as_seen(visit))
    return Notice("Undone.")


@_action
def revert(visit: Visit) -> Notice:
    wanted = visit.required_number("to")
    reply = visit.journal.undo(visit.entry_id, version=wanted, **_as_seen(visit))
    return _revised(visit, f"Back to version {wanted}.", reply)


@_action
def delete(visit: Visit) -> Notice:
    visit.journal.delete(visit.entry_id, **_as_seen(visit))
    return Notice(f"Deleted #{visit.entry_id}.", _undo(visit, "undelete"))


@_action
def undelete(visit: Visit) -> Notice:
    visit.journal.undelete(visit.entry_id, source=visit.source)
    return Notice(f"Restored #{visit.entry_id}.")


@_action
def erase(visit: Visit) -> Notice:
    reply = visit.journal.delete(visit.entry_id, permanent=True, **_as_seen(visit))
    return Notice(f"Erased #{visit.entry_id}. {reply['warning']}")


@_action
def supersede(visit: Visit) -> Notice:
    successor = visit.required_number("other")
    visit.journal.supersede(visit.entry_id, successor, source=visit.source)
    return Notice(f"#{successor} now supersedes #{visit.entry_id}.", _undo(visit, "reinstate"))


@_action
def reinstate(visit: Visit) -> Notice:
    visit.journal.reinstate(visit.entry_id, source=visit.source)
    return Notice(f"#{visit.entry_id} stands again.")


@_action
def link(visit: Visit) -> Notice:
    other, kind = visit.required_number("other"), visit.text("kind")
    reply = visit.journal.link(
        visit.entry_id, other, kind, description=visit.text("description"), source=visit.source
    )
    if reply.get("duplicate"):
        return Notice(reply["message"])
    return Notice("Linked.", _undo(visit, "unlink", other=other, kind=kind))


@_action
def unlink(visit: Visit) -> Notice:
    other, kind = visit.required_number("other"), visit.text("kind")
    reply = visit.journal.unlink(visit.entry_id, other, kind, source=visit.source)
    description = reply["removed"][0]["description"] or ""
    return Notice(
        "Link removed.", _undo(visit, "link", other=other, kind=kind, description=description)
    )


@_action
def collect(visit: Visit) -> Notice:
    name, remove = visit.text("name"), bool(visit.text("remove"))
    visit.journal.collect(name, [visit.entry_id], remove=remove, source=visit.source)
    message = f"{'Taken out of' if remove else 'Added to'} “{name.strip()}”."
    return Notice(message, _undo(visit, "collect", name=name, remove="" if remove else "1"))


@_action
def attach(visit: Visit) -> Notice:
    file = visit.form.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise InvalidInput("No file was chosen.", "Choose one, then attach it.")
    reply = visit.journal.attach(
        visit.entry_id, file.filename, data=file.file.read(), source=visit.source
    )
    name = reply["attachment"]["name"]
    redacted = " Secrets in it were redacted." if reply.get("redacted") else ""
    return Notice(f"Attached {name}.{redacted}", _undo(visit, "detach", name=name))


@_action
def detach(visit: Visit) -> Notice:
    visit.journal.detach(visit.entry_id, visit.text("name"), source=visit.source)
    return Notice(f"Removed {visit.text('name')}.")


@_action
def confirm(visit: Visit) -> Notice:
    visit.journal.confirm(visit.entry_id, source=visit.source)
    return Notice(f"#{visit.entry_id} is marked as still true.")


@_action
def keep_both(visit: Visit) -> Notice:
    other, remove = visit.required_number("other"), bool(visit.text("remove"))
    Host(visit.journal).overview.keep_both(visit.entry_id, other, remove=remove)
    if remove:
        return Notice("Undone.")
    return Notice("Both are kept.", _undo(visit, "keep-both", other=other, remove="1"))
