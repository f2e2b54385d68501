"""Two edits of one note, neither made in sight of the other.

Both are kept as versions. The clash is open for as long as the note's last changes are those by
which the text that is shown replaced its rivals, so any later edit settles it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

from backstory.entries import records
from backstory.model import Entry, Filter, Reply, Version
from backstory.replies import camel_cased, entry_reply, without_nulls
from backstory.store import Store

# What a version's `change` says of a text that was taken from a folder, and of one that won.
SYNC, CLASH = "sync", "clash"


class Edit(NamedTuple):
    fields: Mapping[str, Any]
    change: str = SYNC
    by: str | None = None


def edits_in(history: Sequence[Version]) -> list[Version]:
    """The versions whose text was replaced, latest first."""
    return [old for old in reversed(history) if old.change not in ("delete", "undelete")]


def rivals_in(history: Sequence[Version]) -> list[Version]:
    """The versions that lost a clash which is still open, oldest first."""
    return [*takewhile(lambda old: old.change == CLASH, edits_in(history))][::-1]


def show(
    store: Store, entry: Entry, shown: Edit, rivals: Sequence[Edit], earlier: Iterable[Edit] = ()
) -> Entry:
    """Keep each of these texts as a version, and end on `shown`."""
    if rivals_in(store.versions.of([entry.id]).get(entry.id, ())):
        entry = records.revise(store, entry, {}, records.SETTLE)
    first, *others = *rivals, shown
    for edit in (*earlier, first, *(one._replace(change=CLASH) for one in others)):
        entry = records.revise(store, entry, *edit)
    return entry


def list_clashes(store: Store, where: Filter, limit: int) -> Reply:
    notes = replace(where, content_types=("note",))
    with store.db.reading():
        ids = store.entries.passing(store.sync.once_clashing(), notes)
        histories = store.versions.of(ids)
        clashing = [one for one in sorted(ids, reverse=True) if rivals_in(histories[one])]
        entries = store.entries.get_many(clashing[:limit])
    clashes = [
        {
            "entry": entry_reply(entries[entry_id]),
            "others": [_rival(old, histories[entry_id]) for old in rivals_in(histories[entry_id])],
        }
        for entry_id in clashing[:limit]
    ]
    return {"success": True, "clashes": clashes, "count": len(clashes), "total": len(clashing)}


def _rival(rival: Version, history: Sequence[Version]) -> Reply:
    made = [old for old in history if old.version < rival.version and old.change != records.SETTLE]
    by = made[-1].changed_by if made else None
    return without_nulls({"version": rival.version, "changedBy": by}) | camel_cased(rival.fields)
