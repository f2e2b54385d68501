"""BM25 over FTS5's postings, added up in numpy.

FTS5's own bm25() cannot treat several words as one term, and costs several times as much a row.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backstory.store.database import BM25_LENGTH_SHARE, BM25_SATURATION, Database, WordGroup
from backstory.store.sqlite.mirror import Mirror, integers

# One search asks for the same words several times, and the costly words recur in many.
_CACHED_GROUPS = 200
_CACHED_SLOTS = 200_000
_MOST_FORMS = 30
_HOLDERS = """SELECT group_concat(f.rowid) FROM json_each(?) AS word, backstory_fts AS f
              WHERE backstory_fts MATCH word.value"""
_MATCHING = "SELECT group_concat(rowid) FROM backstory_fts WHERE backstory_fts MATCH ?"
_OCCURRENCES = "SELECT group_concat(doc) FROM backstory_occurrences WHERE term IN ?"

Slots = NDArray[np.integer[Any]]


def ranked_by_bm25(
    db: Database,
    mirror: Mirror,
    required: Sequence[WordGroup],
    optional: Sequence[WordGroup],
    allowed: NDArray[np.bool_],
    mean_length: float,
    limit: int | None,
) -> list[int]:
    if required:
        slots = _holding_all(db, mirror, required, allowed)
    else:
        held = np.zeros(len(allowed), np.bool_) if optional else allowed
        for group in optional:
            held[holders(db, mirror, group)] = True
        slots = np.flatnonzero(held & allowed).astype(np.int32)
    if not len(slots):
        return []
    # Counting repeats doubles the cost, and matters only when all entries hold the same words.
    counting = bool(required) and not optional and len(slots) > (limit or 100)
    stretch = mirror.lengths_of(slots, allowed) * (BM25_LENGTH_SHARE / mean_length)
    damping = BM25_SATURATION * (1 - BM25_LENGTH_SHARE + stretch)
    scores = np.zeros(len(slots), np.float32)
    for group in required:
        if counting:
            holding, repeats = _counted(db, mirror, group)
            rows, places = _in_both(slots, holding)
            scores[rows] += group.weight * repeats[places] / (repeats[places] + damping[rows])
        else:
            scores += group.weight / (1 + damping)
    for group in optional:
        rows = _in_both(slots, holders(db, mirror, group))[0]
        scores[rows] += group.weight / (1 + damping[rows])
    if limit is not None and len(slots) > limit:
        is_best = scores >= np.partition(scores, -limit)[-limit]
        slots, scores = slots[is_best], scores[is_best]
    order = np.lexsort((-slots, -scores))[:limit]
    return list(mirror.ids[slots[order]].tolist())


def _holding_all(
    db: Database, mirror: Mirror, groups: Sequence[WordGroup], allowed: NDArray[np.bool_]
) -> Slots:
    """The rarest words usually settle it. For the rest, FTS5 skips through the long postings."""
    rarest, *others = sorted(groups, key=lambda group: group.entries)
    slots = holders(db, mirror, rarest)
    slots = slots[allowed[slots]]
    # A prefix may stand for thousands of words, which are too many for one expression.
    common = [group for group in others[1:] if 0 < len(group.words) <= _MOST_FORMS]
    for group in others:
        if len(slots) and group not in common:
            slots = slots[_in_both(slots, holders(db, mirror, group))[0]]
    if len(slots) and common:
        leading = [rarest] if len(rarest.words) <= _MOST_FORMS else []
        every = " AND ".join(f"({' OR '.join(_quoted(group))})" for group in (*leading, *common))
        holding, known = mirror.slots_of(np.sort(integers(db.value(_MATCHING, (every,)))))
        slots = slots[_in_both(slots, holding[known])[0]]
    return slots


def _quoted(group: WordGroup) -> list[str]:
    # Index words hold no quotation marks, so quoting keeps any of them from being syntax.
    return [f'"{word}"' for word in group.words]


def _in_both(one: Slots, other: Slots) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where their common slots stand in each. Both are sorted, and the shorter sets the cost."""
    if len(one) > len(other):
        return _in_both(other, one)[::-1]
    places = np.minimum(np.searchsorted(other, one), len(other) - 1)
    rows = np.flatnonzero(other[places] == one)
    return rows, places[rows]


def holders(db: Database, mirror: Mirror, group: WordGroup) -> Slots:
    """The entries that hold a word of the group."""
    cached = mirror.postings
    if group.words not in cached:
        ids = np.sort(integers(db.value(_HOLDERS, (_quoted(group),))))
        slots, known = mirror.slots_of(ids)
        known[1:] &= ids[1:] != ids[:-1]
        while len(cached) >= _CACHED_GROUPS or sum(map(len, cached.values())) > _CACHED_SLOTS:
            del cached[next(iter(cached))]
        cached[group.words] = slots[known].astype(np.int32)
    # Moved to the end, where it is the last to be dropped.
    return cached.setdefault(group.words, cached.pop(group.words))


def _counted(db: Database, mirror: Mirror, group: WordGroup) -> tuple[Slots, NDArray[np.intp]]:
    """The same entries, and how often each holds such a word."""
    ids, counts = np.unique(integers(db.value(_OCCURRENCES, (group.words,))), return_counts=True)
    slots, known = mirror.slots_of(ids)
    return slots[known], counts[known]
