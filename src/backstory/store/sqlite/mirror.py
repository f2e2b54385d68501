"""What a search scans, held in arrays and kept current from the change log.

Each entry has a slot: its place in the sorted array of ids. Never refresh a mirror after writing
in an open transaction, or it would keep what a rollback takes away.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from backstory.model import Filter
from backstory.store.database import Database
from backstory.store.filters import Clause, clauses_of
from backstory.store.sqlite.vector_table import VectorTable

_CACHED_MASKS = 32
_PAGE = 2_048
_STATE = """SELECT (SELECT value FROM backstory_metadata WHERE name = 'epoch'),
                   (SELECT COALESCE(min(position), 0) FROM backstory_changes),
                   (SELECT COALESCE(max(position), 0) FROM backstory_changes)"""


def integers(listed: str | None) -> NDArray[np.int64]:
    """Parse group_concat's output: one string crosses into Python far faster than many rows."""
    return np.fromstring(listed or "", dtype=np.int64, sep=",")


class Mirror:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._masks: dict[Clause, NDArray[np.bool_]] = {}
        self._vectors: VectorTable | None = None
        # Kept only until the journal changes.
        self.postings: dict[tuple[str, ...], NDArray[np.intp]] = {}
        # The log is read first: whatever is written meanwhile is then applied again, not missed.
        self._epoch, _, self._position = db.rows(_STATE)[0]
        self.ids = np.sort(integers(db.value("SELECT group_concat(id) FROM memory_journal")))
        self.lengths = np.zeros(len(self.ids), np.float32)
        self._read_lengths("", ())

    def refresh(self) -> bool:
        """Apply what has changed; False if only a new mirror will do."""
        epoch, _, newest = self._db.rows(_STATE)[0]
        if (epoch, newest) == (self._epoch, self._position):
            return True
        with self._db.reading():
            epoch, oldest, newest = self._db.rows(_STATE)[0]
            if epoch != self._epoch or not oldest - 1 <= self._position <= newest:
                return False
            sql = "SELECT group_concat(entry_id) FROM backstory_changes WHERE position > ?"
            changed = np.unique(integers(self._db.value(sql, (self._position,))))
            self._position = newest
            self.postings.clear()
            return self._apply(changed)

    def slots_of(self, ids: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The slot of each id, and whether it really has one."""
        if not len(self.ids):
            return np.zeros(len(ids), np.intp), np.zeros(len(ids), np.bool_)
        gapless = self.ids[-1] - self.ids[0] == len(self.ids) - 1
        slots = ids - self.ids[0] if gapless else np.searchsorted(self.ids, ids)
        slots = slots.clip(0, len(self.ids) - 1)
        return slots, self.ids[slots] == ids

    def mask(self, where: Filter) -> NDArray[np.bool_]:
        """Which slots pass a filter."""
        allowed = np.ones(len(self.ids), np.bool_)
        for clause in clauses_of(where):
            mask = self._masks.pop(clause, None)
            if mask is None:
                mask = np.zeros(len(self.ids), np.bool_)
                self._mark(mask, clause.sql, clause.parameters)
            self._masks[clause] = mask
            allowed &= ~mask if clause.excludes else mask
        while len(self._masks) > _CACHED_MASKS:
            del self._masks[next(iter(self._masks))]
        return allowed

    def nearest(self, vector: NDArray[np.float32], where: Filter, limit: int) -> list[int]:
        if self._vectors is None:
            vectors = VectorTable(len(vector), expected=len(self.ids))
            last: int | None = -(2**63)
            while last is not None:
                last = self._read_vectors(vectors, "entry_id > ? ORDER BY 1 LIMIT ?", last, _PAGE)
            self._vectors = vectors
        return list(self.ids[self._vectors.nearest(vector, self.mask(where), limit)].tolist())

    def _apply(self, changed: NDArray[np.int64]) -> bool:
        new = changed[~self.slots_of(changed)[1]]
        if len(new) and len(self.ids) and new[0] < self.ids[-1]:
            return False
        self.ids = np.concatenate([self.ids, new])
        self.lengths = np.concatenate([self.lengths, np.zeros(len(new), np.float32)])
        slots, ids = self.slots_of(changed)[0], changed.tolist()
        self.lengths[slots] = 0
        self._read_lengths("WHERE entry_id IN ?", (ids,))
        for clause, mask in self._masks.items():
            self._masks[clause] = mask = np.concatenate([mask, np.zeros(len(new), np.bool_)])
            mask[slots] = False
            self._mark(mask, f"e.id IN ? AND ({clause.sql})", (ids, *clause.parameters), True)
        if self._vectors is not None:
            self._vectors.drop(slots)
            self._read_vectors(self._vectors, "entry_id IN ?", ids)
            return not self._vectors.is_mostly_dropped
        return True

    def _mark(
        self, mask: NDArray[np.bool_], sql: str, parameters: tuple[Any, ...], by_id: bool = False
    ) -> None:
        table = f"memory_journal e {'NOT INDEXED' if by_id else ''}"
        listed = self._db.value(f"SELECT group_concat(e.id) FROM {table} WHERE {sql}", parameters)
        slots, known = self.slots_of(integers(listed))
        mask[slots[known]] = True

    def _read_lengths(self, condition: str, parameters: tuple[Any, ...]) -> None:
        sql = (
            f"SELECT group_concat(entry_id), group_concat(length) FROM backstory_words {condition}"
        )
        ids, lengths = map(integers, self._db.rows(sql, parameters)[0])
        slots, known = self.slots_of(ids)
        self.lengths[slots[known]] = lengths[known]

    def _read_vectors(self, table: VectorTable, condition: str, *parameters: Any) -> int | None:
        """Returns the highest id read. Rows come joined into one, which frees the interpreter."""
        listed, sizes, joined = self._db.rows(
            f"""SELECT group_concat(entry_id), group_concat(length(embedding)),
                       CAST(group_concat(embedding, '') AS BLOB)
                FROM (SELECT entry_id, embedding FROM embeddings WHERE {condition})""",
            parameters,
        )[0]
        if listed is None:
            return None
        ids = integers(listed)
        slots, known = self.slots_of(ids)
        table.add(np.where(known, slots, VectorTable.NO_SLOT), integers(sizes), joined)
        return int(ids.max())
