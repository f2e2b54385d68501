"""Writing and editing. Whatever goes wrong, the form comes back with what was typed."""

from contextlib import suppress
from typing import Any

from starlette.responses import HTMLResponse, Response

from backstory import limits
from backstory.errors import BackstoryError, EditConflict, MemoryConflict
from backstory.journal.host import Host
from backstory.model import GITHUB_FIELDS, Reply
from backstory.replies import camel_case
from backstory.web import forms
from backstory.web.markdown import body_html
from backstory.web.overtaking import ask_before_stranding, first_changed
from backstory.web.templating import readable, seen
from backstory.web.visit import Notice, Undo, Visit, path_of, status_of
from backstory.web.wording import remarks_on

# What a replacement keeps of the old note, though the form has no field for it.
_CARRIED = ("significance_type", *GITHUB_FIELDS)
# What the form must send again for a second try to mean the same.
_HIDDEN = ("version", "supersedes", "seen")


def new_form(visit: Visit) -> Response:
    if old_id := visit.number("supersedes"):
        old = visit.journal.get(old_id)["entry"]
        return _form_page(visit, _form_of(visit, old), {"supersedes": old_id, "seen": seen(old)})
    project = Host(visit.journal).overview.choices()["project"]
    blank = {"entryType": "technical_note", "project": project}
    return _form_page(visit, _form_of(visit, blank), {})


def create(visit: Visit) -> Response:
    journal, form = visit.journal, forms.submitted(visit)
    old_id, beside = visit.number("supersedes"), visit.number("beside")
    if (old_id or beside) and (changed := first_changed(visit)):
        if changed["latest"]["deletedAt"]:
            error = EditConflict(f"#{old_id or beside} was deleted meanwhile.", "Save yours alone.")
            return _form_page(visit, form, {}, 409, error=error)
        return _rival_page(visit, form, changed["latest"], overtaken=changed["entry"])
    old = journal.get(old_id) if old_id else {}
    if old:
        ask_before_stranding(visit, old["entry"], form["project"].strip())
    try:
        reply = journal.add(
            # Left empty, the project would default to the current one.
            **forms.arguments_of(form | {"project": form["project"].strip() or "all"}),
            **{name: old["entry"][camel_case(name)] for name in _CARRIED if old},
            supersedes=old_id,
            on_conflict="keep" if beside else None,
        )
    except MemoryConflict as conflict:
        rival, similarity = conflict.details["conflictingEntry"], conflict.details["similarity"]
        return _rival_page(visit, form, rival, similarity=similarity)
    entry = reply["entry"]
    # The note is saved, whatever has become of the other one meanwhile.
    with suppress(BackstoryError):
        for name in old.get("collections", ()):
            journal.collect(name, [entry["id"]])
        if beside:
            Host(journal).overview.keep_both(beside, entry["id"])
    path = path_of(entry["id"], None)
    undo = Undo(f"{path}/delete", {"version": entry["version"]})
    return visit.redirect(path, Notice(f"Saved.{remarks_on(reply)}", undo))


def edit_form(visit: Visit) -> Response:
    entry = visit.journal.get(visit.entry_id, source=visit.source)["entry"]
    return _edit_page(visit, _form_of(visit, entry), entry)


def save(visit: Visit) -> Response:
    form, version = forms.submitted(visit), visit.required_number("version")
    if not (touched := _touched(visit, form, version)):
        return visit.redirect(visit.entry_path, Notice("Nothing was changed."))
    if (changed := first_changed(visit)) and changed["entry"]["version"] == version:
        error = EditConflict(
            f"#{visit.entry_id} changed while you were editing.", "Your edit is not saved yet."
        )
        return _edit_page(visit, form, changed["entry"], 409, error=error)
    try:
        reply = visit.journal.update(
            visit.entry_id,
            expected_version=version,
            source=visit.source,
            **forms.arguments_of(touched),
        )
    except EditConflict as conflict:
        theirs = _form_of(visit, current := conflict.details["entry"])
        if touched.items() <= theirs.items():
            # An earlier try, which seemed to time out, went through after all.
            return visit.redirect(visit.entry_path, Notice("Saved."))
        # Fields that were left alone take the other edit's values, so saving again keeps those.
        return _edit_page(visit, theirs | touched, current, 409, theirs=theirs)
    saved = reply["entry"]["version"]
    if saved == version:
        return visit.redirect(visit.entry_path, Notice("Nothing was changed."))
    undo = Undo(f"{visit.entry_path}/undo", {"version": saved})
    return visit.redirect(visit.entry_path, Notice(f"Saved.{remarks_on(reply)}", undo))


def unsaved(visit: Visit, error: BackstoryError) -> Response:
    """Asks nothing of the journal, which may be what failed."""
    return visit.page(
        "form.html",
        status_of(error),
        form=forms.submitted(visit),
        hidden={name: visit.text(name) for name in _HIDDEN if visit.text(name)},
        entry_id=visit.given_id,
        error=error,
    )


def preview(visit: Visit) -> Response:
    return HTMLResponse(body_html(visit.text("content")[: limits.CONTENT_CHARACTERS]))


def _touched(visit: Visit, form: forms.Form, version: int) -> forms.Form:
    """The fields that differ from the version which the form was filled from."""
    versions = visit.journal.history(visit.entry_id, source=visit.source)["versions"]
    opened = next((_form_of(visit, one) for one in versions if one["version"] == version), {})
    return {name: text for name, text in form.items() if text != opened.get(name)}


def _form_of(visit: Visit, entry: Reply) -> forms.Form:
    """A project with no remote goes by its folder, which the journal accepts for its name."""
    folders = Host(visit.journal).overview.folders()
    return forms.form_of(entry | {"project": readable(entry.get("project") or "", folders)})


def _rival_page(visit: Visit, form: forms.Form, rival: Reply, **values: Any) -> Response:
    hidden, theirs = {"seen": seen(rival)}, _form_of(visit, rival)
    return _form_page(visit, form, hidden, 409, rival=rival, theirs=theirs, **values)


def _edit_page(
    visit: Visit, form: forms.Form, entry: Reply, status: int = 200, **values: Any
) -> Response:
    hidden = {"version": entry["version"], "seen": seen(entry)}
    return _form_page(visit, form, hidden, status, entry_id=entry["id"], entry=entry, **values)


def _form_page(
    visit: Visit, form: forms.Form, hidden: dict[str, Any], status: int = 200, **values: Any
) -> Response:
    choices = Host(visit.journal).overview.choices()
    return visit.page("form.html", status, form=form, hidden=hidden, choices=choices, **values)
