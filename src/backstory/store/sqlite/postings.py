"""BM25 over FTS5's postings, added up in numpy.

FTS5's own bm25() cannot treat several words as one term, and costs ten times as much a row.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from backstory.store.database import Database
from backstory.store.finder import BM25_LENGTH_SHARE, BM25_SATURATION, WordGroup
from backstory.store.sqlite.mirror import Mirror, integers


def ranked_by_bm25(
    db: Database,
    mirror: Mirror,
    required: Sequence[WordGroup],
    optional: Sequence[WordGroup],
    allowed: NDArray[np.bool_],
    limit: int | None,
) -> list[int]:
    scores = np.zeros(len(allowed), np.float32)
    for group in sorted(required, key=lambda group: group.entries):
        slots = _add_scores(db, mirror, group, scores)
        holding = np.zeros_like(allowed)
        holding[slots] = True
        allowed = allowed & holding
        if not allowed.any():
            return []
    for group in optional:
        _add_scores(db, mirror, group, scores)
    slots = np.flatnonzero(allowed & (scores > 0) if optional and not required else allowed)
    if limit is not None and len(slots) > limit:
        slots = slots[scores[slots] >= np.partition(scores[slots], -limit)[-limit]]
    order = np.lexsort((-slots, -scores[slots]))[:limit]
    return list(mirror.ids[slots[order]].tolist())


def _add_scores(
    db: Database, mirror: Mirror, group: WordGroup, scores: NDArray[np.float32]
) -> NDArray[np.intp]:
    sql = "SELECT group_concat(doc) FROM backstory_occurrences WHERE term IN ?"
    ids, counts = np.unique(integers(db.value(sql, (group.words,))), return_counts=True)
    slots, known = mirror.slots_of(ids)
    slots, counts = slots[known], counts[known]
    relative_length = mirror.lengths[slots] / mirror.mean_length
    damping = BM25_SATURATION * (1 - BM25_LENGTH_SHARE + BM25_LENGTH_SHARE * relative_length)
    scores[slots] += group.weight * counts / (counts + damping)
    return slots
