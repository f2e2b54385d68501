"""BM25 over FTS5's postings, added up in numpy.

FTS5's own bm25() cannot treat several words as one term, and costs ten times as much a row.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from backstory.store.database import Database
from backstory.store.finder import BM25_LENGTH_SHARE, BM25_SATURATION, WordGroup
from backstory.store.sqlite.mirror import Mirror, Postings, integers

# One search asks for the same words several times.
_CACHED_GROUPS = 24


def ranked_by_bm25(
    db: Database,
    mirror: Mirror,
    required: Sequence[WordGroup],
    optional: Sequence[WordGroup],
    allowed: NDArray[np.bool_],
    limit: int | None,
) -> list[int]:
    if not allowed.any():
        return []
    slots = None
    for group in sorted(required, key=lambda group: group.entries):
        holding = _postings(db, mirror, group)[0]
        slots = holding[allowed[holding]] if slots is None else np.intersect1d(slots, holding, True)
        if not len(slots):
            return []
    scores = np.zeros(len(allowed), np.float32)
    for group in (*required, *optional):
        holding, counts = _postings(db, mirror, group)
        scores[holding] += group.weight * counts
    if slots is None:
        slots = np.flatnonzero(allowed & (scores > 0) if optional else allowed)
    if limit is not None and len(slots) > limit:
        slots = slots[scores[slots] >= np.partition(scores[slots], -limit)[-limit]]
    order = np.lexsort((-slots, -scores[slots]))[:limit]
    return list(mirror.ids[slots[order]].tolist())


def _postings(db: Database, mirror: Mirror, group: WordGroup) -> Postings:
    """The slots of the entries that hold a word of the group, and its saturated count in each."""
    cached = mirror.postings
    if group.words not in cached:
        sql = "SELECT group_concat(doc) FROM backstory_occurrences WHERE term IN ?"
        ids, counts = np.unique(integers(db.value(sql, (group.words,))), return_counts=True)
        slots, known = mirror.slots_of(ids)
        slots, counts = slots[known], counts[known].astype(np.float32)
        relative_length = mirror.lengths[slots] / mirror.mean_length
        damping = BM25_SATURATION * (1 - BM25_LENGTH_SHARE + BM25_LENGTH_SHARE * relative_length)
        if len(cached) >= _CACHED_GROUPS:
            del cached[next(iter(cached))]
        cached[group.words] = (slots, counts / (counts + damping))
    return cached[group.words]
