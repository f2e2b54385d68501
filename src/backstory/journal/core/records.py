"""The steps that all writes share. Each runs inside the caller's transaction, on clean values."""

import dataclasses
import os
import time
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from backstory.errors import InvalidInput, NotFound
from backstory.model import VERSIONED_FIELDS, Draft, Entry, Fields, Version
from backstory.store import Store
from backstory.text.times import now

_FIELDS = tuple(field.name for field in dataclasses.fields(Fields))
_values_of = attrgetter(*_FIELDS)
# Leaves room for every entry that could follow an imported number.
_HIGHEST_KEPT_NUMBER = 2**48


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


def revise(store: Store, entry: Entry, changes: Mapping[str, Any], change: str = "edit") -> Entry:
    """Apply changes as a new version, keeping the old one. Changing nothing makes no version."""
    changes = {name: value for name, value in changes.items() if getattr(entry, name) != value}
    if not changes:
        return entry
    moment = changes.get("deleted_at") or now()
    store.versions.add(entry.id, Version(entry.version, moment, change, snapshot(entry)))
    changes |= {"version": entry.version + 1, "updated_at": moment}
    store.entries.update(entry.id, changes)
    if "deleted_at" in changes and not entry.superseded_at:
        # What an entry superseded stands again for as long as that entry is deleted.
        for older in store.entries.superseded_by(entry.id):
            store.entries.update(
                older.id, {"superseded_at": None if changes["deleted_at"] else moment}
            )
    return dataclasses.replace(entry, **changes)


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
    if old.id in (later.id for later in (successor, *successors(store, successor))):
        raise InvalidInput(
            f"Entry {successor.id} cannot supersede entry {old.id}: that would close a circle.",
            "Supersede an entry with a different, newer one.",
        )
    store.entries.update(old.id, {"superseded_by": successor.id, "superseded_at": moment or now()})


def successors(store: Store, entry: Entry) -> list[Entry]:
    """What superseded an entry, what superseded that, and so on."""
    chain = {entry.id: entry}
    while entry.superseded_at and entry.superseded_by and entry.superseded_by not in chain:
        if (following := store.entries.get(entry.superseded_by)) is None:
            break
        entry = chain[following.id] = following
    return list(chain.values())[1:]
