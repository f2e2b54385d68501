"""Writing and editing. Whatever goes wrong, the form comes back with what was typed."""

import csv
import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from starlette.responses import HTMLResponse, Response

from backstory import limits
from backstory.errors import BackstoryError, EditConflict, MemoryConflict
from backstory.journal.host import Host
from backstory.model import GITHUB_FIELDS, Reply
from backstory.notes.organising import keep_both
from backstory.replies import camel_case
from backstory.web.rendering.markdown import body_html
from backstory.web.rendering.templating import readable, remarks_on, seen
from backstory.web.views.visit import Notice, Undo, Visit, http_status, number_in, path_of

# What a replacement keeps of the old note, though the form has no field for it.
_INHERITED_FIELDS = ("significance_type", *GITHUB_FIELDS)
# What the form must send again for a second try to mean the same.
_HIDDEN = ("version", "supersedes", "seen")
_CLASHES = 500
Form = dict[str, str]
_FIELDS = ("title", "content", "entry_type", "tags", "files", "project")


class Unconfirmed(EditConflict):
    """The change goes ahead if it is sent again with `confirmed`."""

    code = "UNCONFIRMED"


def new_form(visit: Visit) -> Response:
    if old_id := visit.number("supersedes"):
        old = visit.journal.get(old_id)["entry"]
        return _form_page(visit, _form_of(visit, old), {"supersedes": old_id, "seen": seen(old)})
    project = Host(visit.journal).overview.choices()["project"]
    blank = {"entryType": "technical_note", "project": project}
    return _form_page(visit, _form_of(visit, blank), {})


def create(visit: Visit) -> Response:
    journal, form = visit.journal, submitted(visit)
    old_id, beside = visit.number("supersedes"), visit.number("beside")
    if (old_id or beside) and (changed := changed_since_shown(visit)):
        if changed["latest"]["deletedAt"]:
            error = EditConflict(f"#{old_id or beside} was deleted meanwhile.", "Save yours alone.")
            return _form_page(visit, form, {}, 409, error=error)
        return _conflict_page(visit, form, changed["latest"], outdated=changed["entry"])
    old = journal.get(old_id) if old_id else {}
    if old:
        confirm_project_change(visit, old["entry"], form["project"].strip())
    try:
        reply = journal.add(
            # Left empty, the project would default to the current one.
            **arguments_of(form | {"project": form["project"].strip() or "all"}),
            **{name: old["entry"][camel_case(name)] for name in _INHERITED_FIELDS if old},
            supersedes=old_id,
            on_conflict="keep" if beside else None,
        )
    except MemoryConflict as conflict:
        similar, similarity = conflict.details["conflictingEntry"], conflict.details["similarity"]
        return _conflict_page(visit, form, similar, similarity=similarity)
    entry = reply["entry"]
    # The note is saved, whatever has become of the other one meanwhile.
    with suppress(BackstoryError):
        for name in old.get("collections", ()):
            journal.collect(name, [entry["id"]])
        if beside:
            keep_both(Host(journal).store, beside, entry["id"])
    path = path_of(entry["id"], None)
    undo = Undo(f"{path}/delete", {"version": entry["version"]})
    return visit.redirect(path, Notice(f"Saved.{remarks_on(reply)}", undo))


def edit_form(visit: Visit) -> Response:
    entry = visit.journal.get(visit.entry_id, source=visit.source)["entry"]
    clashes = (
        [] if visit.source else visit.journal.clashes(project="all", limit=_CLASHES)["clashes"]
    )
    others = [its for one in clashes if one["entry"]["id"] == entry["id"] for its in one["others"]]
    return _edit_page(visit, _form_of(visit, entry), entry, others=others)


def save(visit: Visit) -> Response:
    form, version = submitted(visit), visit.required_number("version")
    if not (touched := _touched(visit, form, version)):
        return visit.redirect(visit.entry_path, Notice("Nothing was changed."))
    if (changed := changed_since_shown(visit)) and changed["entry"]["version"] == version:
        error = EditConflict(
            f"#{visit.entry_id} changed while you were editing.", "Your edit is not saved yet."
        )
        return _edit_page(visit, form, changed["entry"], 409, error=error)
    try:
        reply = visit.journal.update(
            visit.entry_id,
            expected_version=version,
            source=visit.source,
            **arguments_of(touched),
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
    """Show the form again without reading the journal, which may be what failed."""
    return visit.page(
        "form.html",
        http_status(error),
        form=submitted(visit),
        hidden={name: visit.text(name) for name in _HIDDEN if visit.text(name)},
        entry_id=visit.given_id,
        error=error,
    )


def preview(visit: Visit) -> Response:
    return HTMLResponse(body_html(visit.text("content")[: limits.CONTENT_CHARACTERS]))


def _touched(visit: Visit, form: Form, version: int) -> Form:
    """The fields that differ from the version which the form was filled from."""
    versions = visit.journal.history(visit.entry_id, source=visit.source)["versions"]
    opened = next((_form_of(visit, one) for one in versions if one["version"] == version), {})
    return {name: text for name, text in form.items() if text != opened.get(name)}


def _form_of(visit: Visit, entry: Reply) -> Form:
    """A project with no remote is shown as its folder, which the journal accepts as its name."""
    folders = Host(visit.journal).overview.folders()
    return form_of(entry | {"project": readable(entry.get("project") or "", folders)})


def _conflict_page(visit: Visit, form: Form, similar: Reply, **values: Any) -> Response:
    hidden, theirs = {"seen": seen(similar)}, _form_of(visit, similar)
    return _form_page(visit, form, hidden, 409, similar=similar, theirs=theirs, **values)


def _edit_page(
    visit: Visit, form: Form, entry: Reply, status: int = 200, **values: Any
) -> Response:
    hidden = {"version": entry["version"], "seen": seen(entry)}
    return _form_page(visit, form, hidden, status, entry_id=entry["id"], entry=entry, **values)


def _form_page(
    visit: Visit, form: Form, hidden: dict[str, Any], status: int = 200, **values: Any
) -> Response:
    choices = Host(visit.journal).overview.choices()
    return visit.page("form.html", status, form=form, hidden=hidden, choices=choices, **values)


def submitted(visit: Visit) -> Form:
    return {name: visit.text(name) for name in _FIELDS}


def form_of(entry: Reply) -> Form:
    """Exactly what a browser sends back if nothing is touched."""
    form = {name: entry.get(camel_case(name)) or "" for name in _FIELDS}
    form |= {"tags": _tag_line(entry.get("tags", ())), "files": "\n".join(entry.get("files", ()))}
    for name, text in form.items():
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        form[name] = text if name in ("content", "files") else text.replace("\n", "")
    return form


def arguments_of(form: Form) -> dict[str, Any]:
    return {name: _READERS.get(name, str.strip)(text) for name, text in form.items()}


def tags_in(line: str) -> list[str]:
    """Separated by commas, with quotes round a tag that holds one."""
    cells = next(csv.reader([" ".join(line.splitlines())[: csv.field_size_limit()]], _Tags))
    return [cell.strip() for cell in cells if cell.strip()]


class _Tags(csv.excel):
    skipinitialspace = True


def _tag_line(tags: list[str]) -> str:
    def quoted(tag: str) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="").writerow([tag])
        return text.getvalue()

    return ", ".join(map(quoted, tags))


_READERS: dict[str, Callable[[str], Any]] = {
    "tags": tags_in,
    "files": str.splitlines,
    "content": str,
}


def changed_since_shown(visit: Visit) -> Reply | None:
    """The state of the first entry that has changed since the form's page showed it."""
    overview = Host(visit.journal).overview
    for stamp in visit.text("seen").split():
        state = overview.state_of(number_in(stamp.partition(":")[0]), source=visit.source)
        if seen(state["entry"]) != stamp:
            return state
    return None


def confirm_project_change(visit: Visit, old: Reply, project: str | None) -> None:
    """Ask first if the successor will not be found in every project where `old` was."""
    overview = Host(visit.journal).overview
    if not project or visit.text("confirmed") or overview.is_covered(old, project):
        return
    if not old.get("project"):
        problem = f"#{old['id']} holds for every project, and its replacement for only one."
        raise Unconfirmed(problem, "The other projects would be left with neither.")
    problem = f"#{old['id']} belongs to another project than its replacement."
    raise Unconfirmed(problem, "That project would be left with neither.")
