"""The steps that all writes share. Each runs inside the caller's transaction, on clean values.

Only this module changes what supersedes what.
"""

import dataclasses
import os
import time
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from backstory import __version__
from backstory.entries.damaged_files import blank_entries
from backstory.errors import InvalidInput, NotFound
from backstory.model import VERSIONED_FIELDS, Draft, Entry, Fields, Version
from backstory.store import Store
from backstory.text.times import now

_FIELDS = tuple(field.name for field in dataclasses.fields(Fields))
_values_of = attrgetter(*_FIELDS)
# Leaves room for every entry that could follow an imported number.
_HIGHEST_KEPT_NUMBER = 2**48
_BEGUN_BY = "begun_by"
# The one change that makes a version even if it alters nothing: choosing between two edits.
SETTLE = "settle"


def fields_of(source: Fields) -> dict[str, Any]:
    return dict(zip(_FIELDS, _values_of(source), strict=True))


def require(store: Store, entry_id: int, *, deleted_too: bool = False) -> Entry:
    entry = store.entries.get(entry_id)
    if entry is None:
        raise NotFound(
            f"Entry {entry_id} not found: entry_id must be the id of an existing entry.",
            "Search to find its id.",
        )
    if entry.deleted_at and not deleted_too:
        raise NotFound(
            f"Entry {entry_id} not found: it was deleted.", "Undelete it to use it again."
        )
    return entry


def insert(store: Store, drafts: Sequence[Draft]) -> list[Entry]:
    last, moment = store.db.last_entry_id(), now()
    if drafts and not last:
        store.metadata.set(_BEGUN_BY, __version__)
    entries = []
    for draft in drafts:
        last = draft.number if last < (draft.number or 0) <= _HIGHEST_KEPT_NUMBER else last + 1  # type: ignore[assignment]
        version = max((old.version for old in draft.history), default=0) + 1
        entry = Entry(id=last, version=version, **fields_of(draft))
        entry.uuid = entry.uuid or _new_uuid()
        entry.timestamp = entry.timestamp or moment
        entries.append(entry)
    store.entries.insert(entries)
    for draft, entry in zip(drafts, entries, strict=True):
        for old in draft.history:
            store.versions.add(entry.id, old)
        for attachment in draft.attachments:
            store.attachments.add(entry.id, attachment)
        for name in draft.collections:
            store.collections.add(name, entry.id)
    return entries


def _new_uuid() -> str:
    """Version 7 (RFC 9562). It starts with the time, so a batch lands in one part of the index."""
    clock, chance = f"{time.time_ns() // 1_000_000:012x}", os.urandom(10).hex()
    variant = "89ab"[int(chance[3], 16) % 4]
    return f"{clock[:8]}-{clock[8:]}-7{chance[:3]}-{variant}{chance[4:7]}-{chance[8:]}"


def revise(
    store: Store,
    entry: Entry,
    changes: Mapping[str, Any],
    change: str = "edit",
    by: str | None = None,
) -> Entry:
    """Apply changes as a new version, keeping the old one. Changing nothing makes no version."""
    changes = {name: value for name, value in changes.items() if getattr(entry, name) != value}
    if not changes and change != SETTLE:
        return entry
    moment = changes.get("deleted_at") or now()
    store.versions.add(entry.id, Version(entry.version, moment, change, snapshot(entry), by))
    changes |= {"version": entry.version + 1, "updated_at": moment}
    store.entries.update(entry.id, changes)
    entry = dataclasses.replace(entry, **changes)
    if "deleted_at" in changes:
        _settle_predecessors(store, entry, moment)
    return entry


def erase(store: Store, *entries: Entry, tombstones: bool = True) -> None:
    """Delete entries for good. What one superseded passes to its own successor."""
    going = {entry.id: entry for entry in entries}
    if shared := [entry.uuid for entry in entries if entry.sharing]:
        # Branches' copies of a shared note go with it.
        going |= store.entries.get_many(store.sync.copies_of(shared))
    staying = [older for older in store.entries.predecessor_ids([*going]) if older not in going]
    for older in store.entries.get_many(staying).values():
        heir, passed = older.superseded_by, set()
        while heir in going and heir not in passed:
            passed.add(heir)
            heir = going[heir].superseded_by
        successor = store.entries.get(heir) if heir and heir not in going else None
        set_successor(store, older, successor, older.superseded_at, now())
    if entries:
        blank_entries(store, [*going.values()])
        store.erasure.remove([*going.values()], tombstones=tombstones)


def began_before_0_3(store: Store) -> bool:
    return bool(store.db.last_entry_id()) and not store.metadata.get(_BEGUN_BY)


def count_mended(store: Store, repair: str, more: int = 0) -> int:
    """Add to the count that `doctor` gives for a repair, and return it."""
    count = int(store.metadata.get(f"mended:{repair}") or 0) + more
    if more:
        store.metadata.set(f"mended:{repair}", str(count))
    return count


def snapshot(entry: Entry) -> dict[str, Any]:
    values = {name: getattr(entry, name) for name in VERSIONED_FIELDS}
    return {
        name: list(v) if isinstance(v, tuple) else v for name, v in values.items() if v is not None
    }


def restored(version: Version) -> dict[str, Any]:
    """A kept version's values, in the form that an entry holds them."""
    blank = Fields(content="")
    values = {name: version.fields.get(name, getattr(blank, name)) for name in VERSIONED_FIELDS}
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
    }


def supersede(store: Store, old: Entry, successor: Entry, moment: str | None = None) -> None:
    if closes_circle(store, old, successor):
        raise InvalidInput(
            f"Entry {successor.id} cannot supersede entry {old.id}: that would close a circle.",
            "Supersede an entry with a different, newer one.",
        )
    set_successor(store, old, successor, moment, now())


def reinstate(store: Store, entry: Entry) -> None:
    if entry.superseded_by or entry.superseded_at:
        set_successor(store, entry, None, None, now())


def retire(store: Store, entry: Entry, moment: str | None = None) -> None:
    """Supersede an entry with something that this journal does not hold."""
    _write_supersession(store, entry, None, moment or entry.superseded_at or now(), now())


def set_successor(
    store: Store, old: Entry, successor: Entry | None, since: str | None, changed_at: str | None
) -> None:
    """Unchecked, and with the times given: for repeating what was decided elsewhere."""
    since = (since or now()) if successor and _displaces(successor) else None
    _write_supersession(store, old, successor.id if successor else None, since, changed_at)


def closes_circle(store: Store, old: Entry, successor: Entry) -> bool:
    """Walks from both ends and stops with the shorter, so that a long chain is built quickly."""
    ahead: int | None = successor.id
    behind, passed = [old.id], set()
    while ahead is not None and behind and ahead not in passed:
        if ahead == old.id:
            return True
        passed.add(ahead)
        ahead, behind = store.entries.successor_id(ahead), store.entries.predecessor_ids(behind)
    return False


def _write_supersession(
    store: Store, old: Entry, successor_id: int | None, since: str | None, changed_at: str | None
) -> None:
    changes: dict[str, Any] = {
        "superseded_by": successor_id,
        "superseded_at": since,
        "supersession_changed_at": changed_at,
    }
    store.entries.update(old.id, changes)
    if old.deleted_at:
        _settle_predecessors(store, dataclasses.replace(old, **changes), since or now())


def _displaces(successor: Entry) -> bool:
    """An entry is retired for as long as anything after it in its chain is not deleted."""
    return not successor.deleted_at or bool(successor.superseded_at)


def _settle_predecessors(store: Store, entry: Entry, moment: str) -> None:
    waiting = [entry]
    while waiting:
        later = waiting.pop()
        for older in store.entries.superseded_by(later.id):
            if bool(older.superseded_at) != _displaces(later):
                older.superseded_at = moment if _displaces(later) else None
                store.entries.update(older.id, {"superseded_at": older.superseded_at})
                waiting.append(older)


def successors(store: Store, entry: Entry) -> list[Entry]:
    """What superseded an entry, what superseded that, and so on."""
    chain = {entry.id: entry}
    while entry.superseded_at and entry.superseded_by and entry.superseded_by not in chain:
        if (following := store.entries.get(entry.superseded_by)) is None:
            break
        entry = chain[following.id] = following
    return list(chain.values())[1:]


def predecessors(store: Store, entry: Entry) -> list[Entry]:
    """What an entry superseded, what that superseded, and so on."""
    found, waiting = {entry.id: entry}, [entry]
    while waiting:
        older = store.entries.superseded_by(waiting.pop().id)
        waiting += [one for one in older if one.id not in found]
        found |= {one.id: one for one in older}
    return list(found.values())[1:]
