"""The changes that take one click. Each says what it did and, where it can, how to undo it."""

import json
from collections.abc import Callable
from typing import Any

from starlette.datastructures import UploadFile
from starlette.responses import Response

from backstory.errors import BackstoryError, EditConflict, InvalidInput
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.notes import organising
from backstory.store.entries import decoded
from backstory.web.rendering.templating import error_text, remarks_on, seen
from backstory.web.views.visit import Notice, Undo, Visit
from backstory.web.views.writing import (
    Unconfirmed,
    changed_since_shown,
    confirm_project_change,
    tags_in,
)

ACTIONS: dict[str, Callable[[Visit], Response]] = {}
_OUT_OF_DATE = Notice(
    "The entry changed after this page was loaded, so nothing was done. Look at it again.",
    is_error=True,
)


def _action(change: Callable[[Visit], Notice]) -> Callable[[Visit], Notice]:
    name = change.__name__.replace("_", "-")

    def view(visit: Visit) -> Response:
        back = visit.text("back") or visit.entry_path
        try:
            notice = _OUT_OF_DATE if changed_since_shown(visit) else change(visit)
        except Unconfirmed as question:
            fields = {field: visit.text(field) for field in visit.form if field != "once"}
            again = Undo(f"{visit.entry_path}/{name}", fields | {"confirmed": 1}, "Do it anyway")
            notice = Notice(str(question), again, is_error=True)
        except EditConflict:
            notice = _OUT_OF_DATE
        except BackstoryError as error:
            notice = Notice(" ".join(error_text(error)), is_error=True)
        if notice.undo:
            notice.undo.fields["back"] = back
        return visit.redirect(back, notice)

    ACTIONS[name] = view
    return change


def _undo(visit: Visit, action: str, **fields: Any) -> Undo:
    return Undo(f"{visit.entry_path}/{action}", fields)


def _entry(visit: Visit, entry_id: int) -> Reply:
    entry: Reply = Host(visit.journal).overview.state_of(entry_id, source=visit.source)["entry"]
    return entry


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
    return _revised(visit, f"Tags changed.{remarks_on(reply)}", reply)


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
    reply = visit.journal.delete(visit.entry_id, **_as_seen(visit))
    return Notice(f"Deleted #{visit.entry_id}.{remarks_on(reply)}", _undo(visit, "undelete"))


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
    old, new = _entry(visit, visit.entry_id), _entry(visit, visit.required_number("other"))
    if old["id"] == new["id"]:
        raise InvalidInput("An entry cannot supersede itself.", "Pick the one that replaces it.")
    confirm_project_change(visit, old, new.get("project"))
    reply = visit.journal.supersede(old["id"], new["id"], source=visit.source)
    message = f"#{new['id']} now supersedes #{old['id']}.{remarks_on(reply)}"
    return Notice(message, _undo(visit, "reinstate", seen=seen(reply["entry"])))


@_action
def reinstate(visit: Visit) -> Notice:
    successor = _entry(visit, visit.entry_id).get("supersededBy")
    entry = visit.journal.reinstate(visit.entry_id, source=visit.source)["entry"]
    again = _undo(visit, "supersede", other=successor, seen=seen(entry), confirmed=1)
    return Notice(f"#{visit.entry_id} stands again.", again if successor else None)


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
    held = visit.journal.get(visit.entry_id, source=visit.source).get("collections", ())
    reply = visit.journal.collect(name, [visit.entry_id], remove=remove, source=visit.source)
    name = reply["collection"]
    if (name in held) != remove:
        return Notice(f"It was {'not' if remove else 'already'} in “{name}”.")
    message = f"{'Taken out of' if remove else 'Added to'} “{name}”."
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
    return Notice(f"Attached {name}.{remarks_on(reply)}", _undo(visit, "detach", name=name))


@_action
def detach(visit: Visit) -> Notice:
    visit.journal.detach(visit.entry_id, visit.text("name"), source=visit.source)
    return Notice(f"Removed {visit.text('name')}.")


@_action
def confirm(visit: Visit) -> Notice:
    before = Host(visit.journal).overview.snapshot(visit.entry_id, source=visit.source)
    visit.journal.confirm(visit.entry_id, source=visit.source)
    undo = _undo(visit, "unconfirm", snapshot=json.dumps(before))
    return Notice(f"#{visit.entry_id} is marked as still true.", undo)


@_action
def unconfirm(visit: Visit) -> Notice:
    given = decoded(visit.text("snapshot"), dict) or {}
    snapshot = {name: str(state) for name, state in given.items()}
    Host(visit.journal).overview.restore_snapshot(visit.entry_id, snapshot, source=visit.source)
    return Notice("Undone.")


@_action
def settle(visit: Visit) -> Notice:
    kept, shown = visit.number("keep"), visit.required_number("version")
    reply = visit.journal.settle_clash(visit.entry_id, version=kept, expected_version=shown)
    undo = _undo(visit, "revert", version=reply["entry"]["version"], to=shown)
    return Notice("Settled. The other text stays among its versions.", undo)


@_action
def keep_both(visit: Visit) -> Notice:
    other, remove = visit.required_number("other"), bool(visit.text("remove"))
    organising.keep_both(Host(visit.journal).store, visit.entry_id, other, remove=remove)
    if remove:
        return Notice("Undone.")
    return Notice("Both are kept.", _undo(visit, "keep-both", other=other, remove="1"))
