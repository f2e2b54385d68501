"""Candidates from FTS5's postings and from vectors' signs held in memory."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from backstory.model import Filter
from backstory.store import filters
from backstory.store.database import Database, WordGroup

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from backstory.store.sqlite.mirror import Mirror

_CHECKED_AT_ONCE = 500


class SqliteFinder:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._mirror: Mirror | None = None
        self._lock = threading.Lock()

    def by_words(
        self,
        required: Sequence[WordGroup],
        optional: Sequence[WordGroup],
        where: Filter,
        limit: int,
        *,
        containing: Sequence[str] = (),
        newest_first: bool = False,
    ) -> list[int]:
        from backstory.store.sqlite.postings import ranked_by_bm25

        with self._lock:
            mirror = self._current_mirror()
            allowed, mean_length = mirror.scope(where)
            most = None if containing or newest_first else limit
            ids = ranked_by_bm25(self._db, mirror, required, optional, allowed, mean_length, most)
        if newest_first:
            sql = "SELECT id FROM memory_journal WHERE id IN ? ORDER BY timestamp DESC, id DESC"
            ids = self._db.column(sql, (ids,))
        return self._those_containing(ids, containing, limit) if containing else ids[:limit]

    def has_any(self, group: WordGroup, where: Filter) -> bool:
        from backstory.store.sqlite.postings import holders

        with self._lock:
            mirror = self._current_mirror()
            return bool(mirror.scope(where)[0][holders(self._db, mirror, group)].any())

    def by_vector(self, vector: "NDArray[np.float32]", where: Filter, limit: int) -> list[int]:
        with self._lock:
            return self._current_mirror().nearest(vector, where, limit)

    def preload(self, where: Filter, dimensions: int) -> None:
        with self._lock:
            mirror = self._current_mirror()
            mirror.load_signs(dimensions, mirror.scope(where)[0])

    def _current_mirror(self) -> "Mirror":
        # Imported late, so that commands which never search do not load numpy.
        from backstory.store.sqlite.mirror import Mirror

        # Dropped while it changes, so that a failure half-way leaves nothing inconsistent.
        mirror, self._mirror = self._mirror, None
        if mirror is None or not mirror.refresh():
            del mirror
            mirror = Mirror(self._db)
        self._mirror = mirror
        return mirror

    def _those_containing(self, ids: list[int], substrings: Sequence[str], limit: int) -> list[int]:
        condition, parameters = filters.joined(filters.containing(substrings))
        sql = f"SELECT e.id FROM memory_journal e WHERE e.id IN ? AND {condition}"
        found: list[int] = []
        for start in range(0, len(ids), _CHECKED_AT_ONCE):
            page = ids[start : start + _CHECKED_AT_ONCE]
            passing = set(self._db.column(sql, (page, *parameters)))
            found += [entry_id for entry_id in page if entry_id in passing]
            if len(found) >= limit:
                break
        return found[:limit]
