"""Merging two edits of one note, and the clash that is left if both changed the same field.

A clash is kept in the note's history: each edit that lost is a version replaced by a `CLASH`. It
stays open until it is settled, or until a field that is in dispute is edited.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any, NamedTuple

from backstory import limits
from backstory.entries import records
from backstory.model import EDITABLE_FIELDS, Entry, Filter, Version
from backstory.store import Store

# A version's `change`, when the next text came from a folder, won a clash, or joined two edits.
SYNC, CLASH, MERGE = "sync", "clash", "merge"
# These merge item by item.
_LISTS = ("tags", "files")

Values = Mapping[str, Any]


class Edit(NamedTuple):
    fields: Values
    change: str = SYNC
    by: str | None = None


class Rival(NamedTuple):
    """An edit that lost a clash."""

    version: int
    # The note as it would be if this edit were chosen now.
    fields: dict[str, Any]
    by: str | None


class Clash(NamedTuple):
    entry: Entry
    rivals: list[Rival]


def merged(
    base: Values, edits: Sequence[Values], disputed: Iterable[str] = ()
) -> list[dict[str, Any]]:
    """Each edit of `base`, with the others' changes. They still differ where they collide."""
    results = [dict(edit) for edit in edits]
    for name in {*chain(base, *edits)}.difference(disputed):
        was = base.get(name)
        new = [edit.get(name) for edit in edits if (edit.get(name) or None) != (was or None)]
        if name in _LISTS and len(new) > 1:
            joined = _joined(was or (), [items or () for items in new])
            new = [joined] if len(joined) <= limits.TAGS else new
        if new and all(value == new[0] for value in new):
            for result in results:
                result[name] = new[0]
    return results


def _joined(base: Sequence[str], edits: Sequence[Sequence[str]]) -> tuple[str, ...]:
    removed = {item for item in base for edit in edits if item not in edit}
    return tuple(item for item in dict.fromkeys(chain(base, *edits)) if item not in removed)


def edits_in(history: Sequence[Version]) -> list[Version]:
    """The versions whose text was replaced, latest first."""
    return [old for old in reversed(history) if old.change not in ("delete", "undelete")]


def rivals_of(current: Values, history: Sequence[Version]) -> list[Rival]:
    """Those of the clash that is open, oldest first. `current` is what followed `history`."""
    edits = edits_in(history)
    later = [*takewhile(lambda old: old.change not in (CLASH, records.SETTLE), edits)]
    lost = [*takewhile(lambda old: old.change == CLASH, edits[len(later) :])][::-1]
    if not lost:
        return []
    won, *since = (*map(_editable, reversed(later)), {n: current[n] for n in EDITABLE_FIELDS})
    disputed = {name for old in lost for name, its in _editable(old).items() if its != won[name]}
    disputed = disputed.difference(_LISTS) or disputed
    if any(state[name] != won[name] for state in since for name in disputed):
        return []
    return [
        Rival(old.version, merged(won, [_editable(old), *since[-1:]])[0], _writer(old, history))
        for old in lost
    ]


def _editable(version: Version) -> dict[str, Any]:
    values = records.restored(version)
    return {name: values[name] for name in EDITABLE_FIELDS}


def _writer(rival: Version, history: Sequence[Version]) -> str | None:
    made = [old for old in history if old.version < rival.version and old.change != records.SETTLE]
    return made[-1].changed_by if made else None


def history_of(store: Store, entry: Entry) -> list[Version]:
    return store.versions.of([entry.id]).get(entry.id, []) if entry.version > 1 else []


def open_rivals(store: Store, entry: Entry) -> list[Rival]:
    return rivals_of(records.fields_of(entry), history_of(store, entry))


def show(
    store: Store, entry: Entry, shown: Edit, rivals: Sequence[Edit], earlier: Iterable[Edit] = ()
) -> Entry:
    """Keep each of these texts as a version, and end on `shown`."""
    if open_rivals(store, entry):
        entry = records.revise(store, entry, {}, records.SETTLE)
    first, *others = *rivals, shown
    for edit in (*earlier, first, *(one._replace(change=CLASH) for one in others)):
        entry = records.revise(store, entry, *edit)
    return entry


def go_back(store: Store, entry: Entry, target: Version, change: str, by: str | None) -> Entry:
    """Return to an earlier version. A clash that was open then opens again."""
    values = records.restored(target)
    before = [old for old in history_of(store, entry) if old.version < target.version]
    entry = records.revise(store, entry, values, change, by)
    rivals = rivals_of(values, before)
    if rivals and not open_rivals(store, entry):
        lost = [Edit(rival.fields, change, rival.by) for rival in rivals]
        entry = show(store, entry, Edit(values, by=by), lost)
    return entry


def open_clashes(store: Store, where: Filter) -> list[Clash]:
    """Newest note first."""
    notes = replace(where, content_types=("note",))
    with store.db.reading():
        ids = store.entries.passing(store.sync.once_clashing(), notes)
        histories, entries = store.versions.of(ids), store.entries.get_many(ids)
    found = (
        Clash(entries[one], rivals_of(records.fields_of(entries[one]), histories[one]))
        for one in sorted(ids, reverse=True)
    )
    return [clash for clash in found if clash.rivals]
