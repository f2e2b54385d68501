"""Making a restore last: what it undid must not come back with the next sync.

The restored text becomes an edit on top of all that the journal had synced. Entries that were added
after the backup are no part of that, and return from the folder.
"""

from collections.abc import Iterator
from typing import NamedTuple

from backstory.entries import clashes, records, snapshot
from backstory.entries.clashes import Edit
from backstory.entries.cleaner import Cleaner
from backstory.entries.sharing import FILES, folders_of, sharing_of
from backstory.model import VERSIONED_FIELDS, Entry, Version
from backstory.store import Store
from backstory.store.sync import Synced
from backstory.sync.outgoing import DELETED, SUCCESSOR, outgoing, text_digest
from backstory.sync.replica import graph_of
from backstory.sync.shared_notes import uuid_tombstone

_RESTORE = "restore"


class SyncedEntry(NamedTuple):
    entry: Entry
    history: list[Version]
    synced: Synced | None


def synced_entries(store: Store) -> dict[str, SyncedEntry]:
    """Before a restore: by UUID, those that are shared, or have changed since first synced."""
    is_synced = store.sync.shared() or store.sources.checkpoints(FILES)
    return {one.entry.uuid: one for one in _synced_entries(store)} if is_synced else {}


def _synced_entries(store: Store) -> Iterator[SyncedEntry]:
    for page in store.entries.pages(snapshot.EVERYTHING):
        ids = [entry.id for entry in page]
        known, histories = store.sync.of(ids), store.versions.of(ids)
        for entry in page:
            synced = known.get(entry.id)
            graph = graph_of(synced) if synced else None
            has_changed = graph and (len(graph.revisions) > 1 or graph.parts.keys() - {"project"})
            if entry.sharing or has_changed or (graph and graph.parts.get("project", [0])[0] > 1):
                yield SyncedEntry(entry, histories.get(entry.id, []), synced)


def keep_restored(restored: Store, before: dict[str, SyncedEntry]) -> None:
    """Inside the restore's transaction, once erasures have been applied."""
    ids = [one.id for one in restored.entries.with_uuids([*before])]
    for entry in restored.entries.get_many(ids).values():
        was = before[entry.uuid]
        is_own_change = _has_own_change(entry, was)
        if was.synced or is_own_change:
            entry = _with_undone_versions(restored, entry, was)
        if was.entry.sharing and (is_own_change or not entry.sharing):
            restored.entries.update(entry.id, {"sharing": was.entry.sharing})
        if was.synced:
            _continue_graph(restored, entry, was.synced)
    for entry_id, uuid, _, sharing in restored.sync.shared():
        if uuid not in before and restored.sources.lifted([uuid_tombstone(uuid or "")]):
            # It was erased and is back, so its file is written again, despite the erasure's mark.
            folders = {k: last._replace(is_removed=True) for k, last in folders_of(sharing).items()}
            restored.entries.update(entry_id, {"sharing": sharing_of(folders)})


def _has_own_change(entry: Entry, was: SyncedEntry) -> bool:
    """A teammate's edit is not this person's to undo: there the team's file stays the truth."""
    undone = [old for old in was.history if old.version >= entry.version]
    is_own = any(old.change not in (clashes.SYNC, clashes.CLASH) for old in undone)
    return bool(was.entry.sharing) and is_own


def _with_undone_versions(store: Store, entry: Entry, was: SyncedEntry) -> Entry:
    """Other machines would take a version that is missing for one that was erased."""
    held = [*map(records.restored, clashes.history_of(store, entry)), records.fields_of(entry)]
    later = [*map(records.restored, was.history), records.fields_of(was.entry)]
    known = {*map(text_digest, held)}
    lacking = {text_digest(state): state for state in later if text_digest(state) not in known}
    if not lacking:
        return entry

    def edit(state: dict[str, object], change: str) -> Edit:
        return Edit({n: state[n] for n in VERSIONED_FIELDS if n != "deleted_at"}, change)

    undone = [edit(state, clashes.SYNC) for state in lacking.values()]
    return clashes.show(store, entry, edit(held[-1], _RESTORE), [], undone)


def _continue_graph(store: Store, entry: Entry, synced: Synced) -> None:
    graph = graph_of(synced)
    (item,) = outgoing(store, Cleaner(redacting=True), [entry])
    # Links, attachments and collections that were added since return from the folder.
    kept = (DELETED, SUCCESSOR, "project", *item.parts)
    graph.parts = {name: counted for name, counted in graph.parts.items() if name in kept}
    graph.version, graph.held = entry.version, {}
    row = Synced(entry.id, synced.name, graph.stored(), changed=1)
    (store.sync.save if store.sync.of([entry.id]) else store.sync.add)([row])
