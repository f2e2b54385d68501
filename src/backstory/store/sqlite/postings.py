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
_HOLDERS = """SELECT group_concat(f.rowid) FROM json_each(?) AS word, backstory_fts AS f
              WHERE backstory_fts MATCH word.value"""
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
    if not allowed.any():
        return []
    slots = None
    for group in sorted(required, key=lambda group: group.entries):
        holding = holders(db, mirror, group)
        slots = holding[allowed[holding]] if slots is None else np.intersect1d(slots, holding, True)
        if not len(slots):
            return []
    # Counting repeats doubles the cost, and matters only when all entries hold the same words.
    counting = slots is not None and not optional and len(slots) > (limit or 100)
    scores = np.zeros(len(allowed), np.float32)
    for group in (*required, *optional):
        holding, counts = (
            _counted(db, mirror, group) if counting else (holders(db, mirror, group), 1)
        )
        stretch = mirror.lengths[holding] * (BM25_LENGTH_SHARE / mean_length)
        damping = BM25_SATURATION * (1 - BM25_LENGTH_SHARE + stretch)
        scores[holding] += group.weight * counts / (counts + damping)
    if slots is None:
        slots = np.flatnonzero(allowed & (scores > 0) if optional else allowed)
    if limit is not None and len(slots) > limit:
        slots = slots[scores[slots] >= np.partition(scores[slots], -limit)[-limit]]
    order = np.lexsort((-slots, -scores[slots]))[:limit]
    return list(mirror.ids[slots[order]].tolist())


def holders(db: Database, mirror: Mirror, group: WordGroup) -> Slots:
    """The entries that hold a word of the group."""
    cached = mirror.postings
    if group.words not in cached:
        # Index words hold no quotation marks, so quoting keeps any of them from being syntax.
        ids = np.sort(integers(db.value(_HOLDERS, ([f'"{word}"' for word in group.words],))))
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
