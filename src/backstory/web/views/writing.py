"""Writing and editing. Whatever goes wrong, the form comes back with what was typed."""

from contextlib import suppress
from typing import Any

from starlette.responses import HTMLResponse, Response

from backstory import limits
from backstory.errors import BackstoryError, EditConflict, MemoryConflict
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.web import forms
from backstory.web.markdown import body_html
from backstory.web.visit import Notice, Undo, Visit, path_of, status_of


def new_form(visit: Visit) -> Response:
    old_id = visit.number("supersedes")
    blank = {
        "entryType": "technical_note",
        "project": Host(visit.journal).overview.choices()["project"],
    }
    entry = visit.journal.get(old_id)["entry"] if old_id else blank
    return _form_page(visit, forms.form_of(entry), supersedes=old_id)


def create(visit: Visit) -> Response:
    form, beside = forms.submitted(visit), visit.number("beside")
    old_id = visit.number("supersedes")
    try:
        reply = visit.journal.add(
            # Left empty, the project would default to the current one.
            **forms.arguments_of(form | {"project": form["project"].strip() or "all"}),
            supersedes=old_id,
            on_conflict="keep" if beside else None,
        )
    except MemoryConflict as conflict:
        rival = conflict.details["conflictingEntry"]
        similarity = conflict.details["similarity"]
        return _form_page(
            visit, form, 409, rival=rival, theirs=forms.form_of(rival), similarity=similarity
        )
    except BackstoryError as error:
        return _form_page(visit, form, status_of(error), error=error, supersedes=old_id)
    entry = reply["entry"]
    if beside:
        # The note is saved, whatever has become of the other one meanwhile.
        with suppress(BackstoryError):
            Host(visit.journal).overview.keep_both(beside, entry["id"])
    path = path_of(entry["id"], None)
    undo = Undo(f"{path}/delete", {"version": entry["version"]})
    return visit.redirect(path, Notice(_saved(reply), undo))


def edit_form(visit: Visit) -> Response:
    entry = visit.journal.get(visit.entry_id, source=visit.source)["entry"]
    return _form_page(visit, forms.form_of(entry), entry_id=entry["id"], version=entry["version"])


def save(visit: Visit) -> Response:
    form, version = forms.submitted(visit), visit.required_number("version")
    entry_id, touched = visit.entry_id, form
    try:
        touched = _touched(visit, form, version)
        if not touched:
            return visit.redirect(visit.entry_path, Notice("Nothing was changed."))
        reply = visit.journal.update(
            entry_id, expected_version=version, source=visit.source, **forms.arguments_of(touched)
        )
    except EditConflict as conflict:
        current = conflict.details["entry"]
        theirs = forms.form_of(current)
        # Fields that were left alone take the other edit's values, so saving again keeps those.
        return _form_page(
            visit,
            theirs | touched,
            409,
            entry_id=entry_id,
            version=current["version"],
            theirs=theirs,
        )
    except BackstoryError as error:
        return _form_page(
            visit, form, status_of(error), error=error, entry_id=entry_id, version=version
        )
    saved = reply["entry"]["version"]
    if saved == version:
        return visit.redirect(visit.entry_path, Notice("Nothing was changed."))
    undo = Undo(f"{visit.entry_path}/undo", {"version": saved})
    return visit.redirect(visit.entry_path, Notice(_saved(reply), undo))


def preview(visit: Visit) -> Response:
    return HTMLResponse(body_html(visit.text("content")[: limits.CONTENT_CHARACTERS]))


def _touched(visit: Visit, form: forms.Form, version: int) -> forms.Form:
    """The fields that differ from the version which the form was filled from."""
    versions = visit.journal.history(visit.entry_id, source=visit.source)["versions"]
    opened = next((forms.form_of(one) for one in versions if one["version"] == version), {})
    return {name: text for name, text in form.items() if text != opened.get(name)}


def _form_page(visit: Visit, form: forms.Form, status: int = 200, **values: Any) -> Response:
    return visit.page(
        "form.html", status, form=form, choices=Host(visit.journal).overview.choices(), **values
    )


def _saved(reply: Reply) -> str:
    message = "Saved."
    if kinds := reply.get("redacted"):
        message += f" Secrets were redacted: {', '.join(kinds)}."
    if similar := reply.get("similar"):
        message += f" It is close to {', '.join('#' + str(one['id']) for one in similar)}."
    return message
