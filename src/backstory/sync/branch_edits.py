"""Making and ending the copy that holds a branch's edits of a shared note."""

import json
from dataclasses import replace
from typing import Any

from backstory.checkout.folder_history import FolderHistory
from backstory.context import Context
from backstory.entries import clashes, records
from backstory.entries.clashes import Edit, history_of
from backstory.entries.sharing import LastSynced, origin_of_copies, sharing_of
from backstory.model import Draft, Entry, Fields
from backstory.status.outbound import refusals
from backstory.store import Store
from backstory.store.sources import tombstones_of
from backstory.store.sync import COPY, FORMER_COPY
from backstory.sync.note_files import FIELDS, Heading
from backstory.sync.shared_notes import SharedNotes, text_in
from backstory.text.times import now


def _copy_of(shared: SharedNotes, entry: Entry) -> Entry:
    """Make this branch's copy of a note, as the note is now."""
    project, key, repository, branch = shared.place
    assert repository and branch  # noqa: PT018
    last = shared.stamped(shared.last[entry.id]._replace(branch=branch))
    own: dict[str, Any] = {
        "uuid": "",
        "sharing": sharing_of({key: last}),
        "source_digest": None,
    }
    # Whether its changes have landed is judged by where they were made.
    own["auto_context"] = json.dumps(repository.position())
    own |= {
        "origin": origin_of_copies(project.checkout, branch),
        "source_id": COPY + entry.uuid,
    }
    draft = Draft(**records.fields_of(entry) | own, history=history_of(shared.store, entry))
    draft.collections = tuple(shared.store.collections.of([entry.id]).get(entry.id, ()))
    (copy,) = records.insert(shared.store, [draft])
    if successor := shared.store.entries.get(entry.superseded_by or 0):
        records.set_successor(shared.store, copy, successor, entry.superseded_at, None)
    shared.note_inserted(copy.id, last)
    return shared.entry(copy.id)


def move_to_branch(shared: SharedNotes, entry: Entry) -> Entry:
    """Give a note's unsent changes to this branch's copy, and put the note back as it was."""
    store, last = shared.store, shared.last[entry.id]
    copy = _copy_of(shared, entry)
    is_edited = shared.is_edited(entry, last)
    if is_edited and (base := shared.base_of(entry, last)):
        entry = shared.show(entry, text_in(base), [])
        shared.record(entry.id, shared.in_step(entry, last))
    elif is_edited and (history := history_of(store, entry)):
        # The version that was in step is erased, so only the last edit is taken back.
        entry = clashes.go_back(store, entry, history[-1], "undo", None)
    if entry.deleted_at:
        entry = records.revise(store, entry, {"deleted_at": None}, "undelete")
    if shared.successor(entry) != shared.filed_successor(last):
        shared.take_successor(entry, shared.filed_successor(last))
    return copy


def move_successor(shared: SharedNotes, entry: Entry) -> None:
    """For a note that this branch has a copy of already, and whose successor it is to write."""
    last = shared.last[entry.id]
    copy, successor = shared.entry(shared.copies[last.id]), shared.entry(entry.superseded_by or 0)
    if not copy.superseded_at:
        records.set_successor(shared.store, copy, successor, entry.superseded_at, now())
    shared.take_successor(entry, shared.filed_successor(last))


def end_copy(shared: SharedNotes, copy: Entry, *, keep_changes: bool = False) -> None:
    """It is hidden, not erased. With `keep_changes`, the note gets what was never synced."""
    store = shared.store
    last = shared.last.pop(copy.id, None) or shared.other_copies.pop(copy.id)
    if shared.copies.get(last.id) == copy.id:
        del shared.copies[last.id]
    if keep_changes and last.id in shared.by_id:
        _apply(shared, copy, last, shared.entry(shared.by_id[last.id]))
    records.reinstate(store, copy)
    source_id = FORMER_COPY + str(copy.source_id).removeprefix(COPY)
    ended = {"sharing": None, "origin": copy.uuid, "source_id": source_id}
    store.entries.update(copy.id, ended | {"deleted_at": copy.deleted_at or now()})
    shared.has_changed = True


def end_copies(context: Context, shared: SharedNotes, history: FolderHistory) -> None:
    """Those of branches that are gone or merged. An edit that was never synced lands too."""
    ended = history.ended({str(last.branch) for last in shared.other_copies.values()})
    for entry_id, last in [*shared.other_copies.items()]:
        if last.branch not in ended:
            continue
        copy = shared.entry(entry_id)
        if not shared.is_ahead(copy, last):
            end_copy(shared, copy)
            continue
        work = replace(copy, sharing=None, timestamp=copy.updated_at or copy.timestamp)
        (refusal,) = refusals(context, [work])
        if not refusal or refusal.landing not in (None, "unmerged"):
            end_copy(shared, copy, keep_changes=not refusal)


def is_erased_copy(store: Store, entry: Entry, here: Heading) -> bool:
    copy = Fields(content="", source_id=COPY + entry.uuid, source_digest=here.digest)
    return bool(store.sources.known_tombstones(tombstones_of(copy)[1:]))


def _apply(shared: SharedNotes, copy: Entry, last: LastSynced, entry: Entry) -> None:
    store = shared.store
    names = (*FIELDS, "project")
    states = (shared.base_of(copy, last), records.fields_of(copy), records.fields_of(entry))
    base, edited, current = ({name: (one or {}).get(name) for name in names} for one in states)
    edited, current = clashes.merged(base, [edited, current])
    rivals = [Edit(current)] if current != edited else []
    entry = clashes.show(store, entry, Edit(edited, "edit"), rivals)
    if copy.superseded_at and (successor := store.entries.get(copy.superseded_by or 0)):
        if not records.closes_circle(store, entry, successor):
            records.supersede(store, entry, successor, copy.superseded_at)
    elif last.successor and not copy.superseded_at:
        records.reinstate(store, entry)
    if copy.deleted_at and not entry.deleted_at:
        records.revise(store, shared.entry(entry.id), {"deleted_at": now()}, "delete")
