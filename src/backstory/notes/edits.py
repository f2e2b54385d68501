"""Changing, deleting and bringing back entries. Only a permanent delete loses anything."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from backstory.context import Context
from backstory.embedding.backfill import embed
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries import clashes, erasure, records
from backstory.entries.cleaner import Cleaner
from backstory.entries.gate import require_on_the_record
from backstory.entries.sharing import original_of
from backstory.errors import BackstoryError, EditConflict, InvalidInput, NotFound
from backstory.model import Entry, Fields, Version
from backstory.notes.new_entry import signed
from backstory.replies import entry_reply
from backstory.search.filters import recorded_path
from backstory.status.drift import note_written
from backstory.status.outbound import note_edit, require_shareable
from backstory.store import Store
from backstory.text.times import now

_REQUIRED = ("content", "entry_type", "content_type", "timestamp")


class Changed(NamedTuple):
    entry: Entry
    before: Entry
    supersedes: int | None
    is_indexed: bool


def update_entry(
    context: Context,
    cleaner: Cleaner,
    source: str | None,
    entry_id: int,
    fields: Mapping[str, Any],
    expected_version: int | None,
) -> Changed:
    embedded_store = context.embedded_store(source)
    if context.is_team(source):
        # Signing checks is_personal; the entry keeps its first author.
        signed(context, fields)
        fields = {name: value for name, value in fields.items() if name != "author"}
    if fields.get("files"):
        # A path that the entry already has starts at the root, wherever the edit is made from.
        kept = records.require(embedded_store.store, entry_id).files
        paths = [one if one in kept else recorded_path(context, one) for one in fields["files"]]
        fields = {**fields, "files": paths}
    changes, by = _changes(context, cleaner, fields), context.writer(source)
    require_shareable(context, changes.get("tags", ()), source)
    if not context.serves_team and (changes.get("content") or changes.get("title")):
        require_on_the_record(context.personal.store)
    repository = None if context.is_team(source) else context.projects.repository
    position = repository and repository.position()
    with embedded_store.store.writing():
        before = records.require(embedded_store.store, entry_id)
        _check_version(before, expected_version)
        entry = records.revise(embedded_store.store, before, changes, by=by)
        if position and entry.version != before.version:
            note_edit(embedded_store.store, entry, position)
    note_written(context, entry, before)
    return _changed(embedded_store, entry, before)


def delete_entry(
    store: Store, entry_id: int, expected_version: int | None, by: str | None
) -> Entry:
    with store.writing():
        entry = records.require(store, entry_id)
        _check_version(entry, expected_version)
        return records.revise(store, entry, {"deleted_at": now()}, "delete", by)


def purge_entry(store: Store, entry_id: int, expected_version: int | None) -> str:
    """Erase an entry for good. Returns a warning about where copies of it may remain."""
    with store.writing():
        entry = records.require(store, entry_id, deleted_too=True)
        _check_version(entry, expected_version)
        # Erasing a branch's copy of a shared note means the note.
        original = [one.id for one in store.entries.with_uuids([original_of(entry) or ""])]
        records.erase(store, entry, *store.entries.get_many(original).values())
    return erasure.finish_one(store, entry)


def undelete_entry(embedded_store: EmbeddedStore, entry_id: int, by: str | None) -> Changed:
    store = embedded_store.store
    with store.writing():
        before = records.require(store, entry_id, deleted_too=True)
        if not before.deleted_at:
            raise InvalidInput(
                f"Entry {entry_id} is not deleted.", "There is nothing to bring back."
            )
        entry = records.revise(store, before, {"deleted_at": None}, "undelete", by)
    return _changed(embedded_store, entry, before)


def undo_change(
    embedded_store: EmbeddedStore,
    entry_id: int,
    version: int | None,
    expected_version: int | None,
    by: str | None,
) -> Changed:
    """Go back one change at a time, or to a given version. This makes a new version too."""
    store = embedded_store.store
    with store.writing():
        entry = records.require(store, entry_id, deleted_too=True)
        _check_version(entry, expected_version)
        kept = store.versions.of([entry_id]).get(entry_id, [])
        targets = _undoable(kept) if version is None else [v for v in kept if v.version == version]
        if not targets:
            raise NotFound(
                f"Entry {entry_id} has no earlier version{f' {version}' if version else ''}.",
                "Its history lists the versions it has.",
            )
        change = "undo" if version is None else "revert"
        undone = clashes.go_back(store, entry, targets[-1], change, by)
    return _changed(embedded_store, undone, entry)


def settle_clash(
    embedded_store: EmbeddedStore,
    entry_id: int,
    version: int | None,
    expected_version: int | None,
    by: str | None,
) -> Changed:
    store = embedded_store.store
    with store.writing():
        entry = records.require(store, entry_id)
        _check_version(entry, expected_version)
        rivals = clashes.open_rivals(store, entry)
        choices = {rival.version: rival.fields for rival in rivals}
        choices[entry.version] = {}
        if not rivals or (version or entry.version) not in choices:
            raise NotFound(
                f"Entry {entry_id} has no clash{f' with a version {version}' if version else ''}.",
                "`backstory clashes` lists them.",
            )
        settled = records.revise(
            store, entry, choices[version or entry.version], records.SETTLE, by
        )
    return _changed(embedded_store, settled, entry)


def set_successor(store: Store, entry_id: int, successor_id: int | None) -> Entry:
    """Supersede an entry with another or, given none, reinstate it."""
    with store.writing():
        entry = records.require(store, entry_id)
        if successor_id is None:
            records.reinstate(store, entry)
        else:
            records.supersede(store, entry, records.require(store, successor_id))
        return records.require(store, entry_id)


def _changes(context: Context, cleaner: Cleaner, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Empty text clears a field that may be unset."""
    blank = Fields(content="")
    cleared = {
        name for name, value in fields.items() if value in ("", {}) and name not in _REQUIRED
    }
    given = {name: value for name, value in fields.items() if name not in cleared}
    if "project" in given:
        project = context.projects.chosen(given.pop("project"))
        given |= {"project": project.name} if project else {}
        cleared |= set() if project else {"project"}
    return cleaner.fields(given) | {name: getattr(blank, name) for name in cleared}


def _undoable(kept: list[Version]) -> list[Version]:
    stack: list[Version] = []
    for version in kept:
        stack = stack[:-1] if version.change == "undo" else [*stack, version]
    return stack


def _check_version(entry: Entry, expected: int | None) -> None:
    if expected is not None and expected != entry.version:
        raise EditConflict(
            f"Entry {entry.id} is now at version {entry.version}, not {expected}.",
            "Read it again, and make your change to what it says now.",
            entry=entry_reply(entry),
        )


def _changed(embedded_store: EmbeddedStore, entry: Entry, before: Entry) -> Changed:
    is_indexed = True
    try:
        if not entry.deleted_at and not embedded_store.store.vectors.of([entry.id]):
            embed(embedded_store, [entry.id])
    except BackstoryError:
        is_indexed = False
    supersedes = embedded_store.store.entries.predecessors([entry.id]).get(entry.id)
    return Changed(entry, before, supersedes, is_indexed)
