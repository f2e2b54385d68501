"""What a search scans, held in arrays and kept current from the change log.

Each entry has a slot: its place in the sorted array of ids. Its length and its vectors' signs are
read when they are first needed, so other projects cost a search next to nothing. Never
refresh a mirror after writing in an open transaction, or it would keep what a rollback takes away.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backstory.model import Filter
from backstory.store.database import Database
from backstory.store.filters import Clause, clauses_of
from backstory.store.words import Vocabulary

Mask = NDArray[np.bool_]

_CACHED_MASKS = 32
_PAGE = 2_048
_LENGTHS_READ_SINGLY = 15_000
# Measuring this many exactly finds over 99% of the true top ten at 100,000 entries.
_MEASURED, _MEASURED_PER_RESULT = 140, 3
_STATE = """SELECT (SELECT value FROM backstory_metadata WHERE name = 'epoch'),
                   (SELECT COALESCE(min(position), 0) FROM backstory_changes),
                   (SELECT COALESCE(max(position), 0) FROM backstory_changes)"""


def integers(listed: str | None) -> NDArray[np.int64]:
    """Parse group_concat's output: one string crosses into Python far faster than many rows."""
    return np.fromstring(listed or "", dtype=np.int64, sep=",")


# This many passages nearest by sign hold over 99% of the true top ten at 100,000 entries.
_SHORTLIST = 700
_SHORTLIST_PER_RESULT = 4
_SAMPLED_ONE_IN = 37
# Rows scanned at once, so that the intermediate results stay in the processor's cache.
_BLOCK = 8_192
# Further than any two vectors can be.
_INELIGIBLE = 1 << 15
_GROWTH = 1.1


class SignTable:
    """The sign bits of passage vectors: an eighth of their size, and enough to shortlist."""

    NO_SLOT = -1

    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._used = 0
        self._slots = np.empty(0, np.int32)
        # One row per 64-bit word, so that each pass of the scan reads memory in order.
        self._signs = np.empty((-(-dimensions // 64), 0), np.uint64)

    @property
    def is_mostly_dropped(self) -> bool:
        return bool((self._slots[: self._used] == self.NO_SLOT).sum() > self._used / 2 + 1_024)

    def make_room(self, passages: int) -> None:
        if self._used + passages > len(self._slots):
            capacity, used = int((self._used + passages) * _GROWTH), slice(self._used)
            slots = np.empty(capacity, np.int32)
            signs = np.empty((len(self._signs), capacity), np.uint64)
            slots[used], signs[:, used] = self._slots[used], self._signs[:, used]
            self._slots, self._signs = slots, signs

    def add(self, slots: NDArray[np.intp], sizes: NDArray[np.int64], joined: bytes) -> None:
        """The int8 vectors of several entries' passages, and how many bytes are each entry's."""
        vectors = np.frombuffer(joined, np.int8).reshape(-1, self._dimensions)
        self.make_room(len(vectors))
        rows = slice(self._used, self._used + len(vectors))
        self._slots[rows] = np.repeat(slots, sizes // self._dimensions)
        self._signs[:, rows] = self._signs_of(vectors).T
        self._used = rows.stop

    def drop(self, slots: NDArray[np.intp]) -> None:
        held = self._slots[: self._used]
        held[np.isin(held, slots)] = self.NO_SLOT

    def likely_nearest(
        self, vector: NDArray[np.float32], allowed: NDArray[np.bool_], limit: int
    ) -> NDArray[np.int32]:
        """The slots of the entries whose passages' signs best fit a vector."""
        held = self._slots[: self._used]
        # NO_SLOT indexes the appended False.
        eligible = held != self.NO_SLOT if allowed.all() else np.append(allowed, False).take(held)
        available = int(np.count_nonzero(eligible))
        shortlist = max(_SHORTLIST, _SHORTLIST_PER_RESULT * limit)
        while True:
            rows = self._shortlist(vector, eligible, available, shortlist)
            packed = np.ascontiguousarray(self._signs[:, rows].T).view(np.uint8)
            # Rescore against the query's floats, which is far more accurate than its signs.
            fits = np.unpackbits(packed, axis=1, count=self._dimensions).astype("f4") @ vector
            slots = held[rows[np.lexsort((-held[rows], -fits))]]
            firsts = np.sort(np.unique(slots, return_index=True)[1])
            # A few long entries can fill a shortlist with their passages.
            if len(firsts) >= limit or shortlist >= available:
                return slots[firsts[:limit]]
            shortlist *= 4

    def _shortlist(
        self, vector: NDArray[np.float32], eligible: NDArray[np.bool_], available: int, size: int
    ) -> NDArray[np.intp]:
        if available <= size:
            return np.flatnonzero(eligible)
        distances = self._hamming_distances(vector)
        if available < self._used:
            distances += (~eligible).view(np.uint8) * np.uint16(_INELIGIBLE)
        # A sample says roughly where the cut falls, so that only a few rows need sorting.
        sample = np.sort(distances[::_SAMPLED_ONE_IN])
        cutoff = min(sample[min(len(sample) - 1, 2 * size // _SAMPLED_ONE_IN)], _INELIGIBLE - 1)
        rows = np.flatnonzero(distances <= cutoff)
        if len(rows) < size:
            rows = np.flatnonzero(eligible)
        # Among equals the newest, in whatever order they were loaded.
        order = (distances[rows].astype(np.int64) << 32) - self._slots[rows]
        return rows[np.argpartition(order, size - 1)[:size]]

    def _hamming_distances(self, vector: NDArray[np.float32]) -> NDArray[np.uint16]:
        words = self._signs_of(vector[None]).T
        distances = np.empty(self._used, np.uint16)
        for start in range(0, self._used, _BLOCK):
            block = slice(start, min(start + _BLOCK, self._used))
            counts = np.bitwise_count(self._signs[:, block] ^ words)
            np.add.reduce(counts, axis=0, dtype=np.uint16, out=distances[block])
        return distances

    def _signs_of(self, vectors: NDArray[np.int8] | NDArray[np.float32]) -> NDArray[np.uint64]:
        packed = np.zeros((len(vectors), 8 * len(self._signs)), np.uint8)
        packed[:, : -(-self._dimensions // 8)] = np.packbits(vectors > 0, axis=1)
        return packed.view(np.uint64)


class Mirror:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._masks: dict[Clause, Mask] = {}
        self._signs: SignTable | None = None
        # These two are kept only until the journal changes.
        self.postings: dict[tuple[str, ...], NDArray[np.int32]] = {}
        self._scopes: dict[Filter, tuple[Mask, float]] = {}
        # The log is read first: whatever is written meanwhile is then applied again, not missed.
        self._epoch, _, self._position = db.rows(_STATE)[0]
        self.ids = np.sort(integers(db.value("SELECT group_concat(id) FROM memory_journal")))
        # Filled in only for the slots that were needed.
        self._lengths = np.zeros(len(self.ids), np.float32)
        self._lengths_read = 0
        self._has_length = np.zeros(len(self.ids), np.bool_)
        self._has_signs = self._has_length.copy()

    def refresh(self) -> bool:
        """Apply what has changed. False means that the mirror must be rebuilt."""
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
            self._scopes.clear()
            return self._apply(changed)

    def slots_of(self, ids: NDArray[np.int64]) -> tuple[NDArray[np.intp], Mask]:
        """The slot of each id, and whether it really has one."""
        if not len(self.ids):
            return np.zeros(len(ids), np.intp), np.zeros(len(ids), np.bool_)
        gapless = self.ids[-1] - self.ids[0] == len(self.ids) - 1
        slots = ids - self.ids[0] if gapless else np.searchsorted(self.ids, ids)
        slots = np.maximum(np.minimum(slots, len(self.ids) - 1), 0)
        return slots, self.ids[slots] == ids

    def scope(self, where: Filter) -> tuple[Mask, float]:
        """Which slots pass a filter, and the mean length of an entry in its project."""
        if where not in self._scopes:
            if len(self._scopes) >= _CACHED_MASKS // 4:
                self._scopes.clear()
            allowed = self._mask(where)
            entries, length = Vocabulary(self._db).within(where).totals()
            self._scopes[where] = allowed, max(length, 1) / max(entries, 1)
        return self._scopes[where]

    def lengths_of(self, slots: NDArray[Any], allowed: Mask) -> NDArray[np.float32]:
        """One search reads only what it needs. A server soon reads all, which is cheaper by row."""
        if len(missing := slots[~self._has_length[slots]]):
            self._lengths_read += len(missing)
            if self._lengths_read > _LENGTHS_READ_SINGLY:
                missing = np.flatnonzero(allowed & ~self._has_length)
            self._read_lengths(missing)
        return np.asarray(self._lengths[slots])

    def load_signs(self, dimensions: int, allowed: Mask) -> SignTable:
        signs = self._signs = self._signs or SignTable(dimensions)
        missing = np.flatnonzero(allowed & ~self._has_signs)
        signs.make_room(len(missing))
        for page, condition, parameters in self._pages(missing):
            ids, sizes, joined = self._vectors(condition, parameters)
            slots, known = self.slots_of(ids)
            signs.add(np.where(known, slots, SignTable.NO_SLOT), sizes, joined)
            self._has_signs[page] = True
        return signs

    def nearest(self, vector: NDArray[np.float32], where: Filter, limit: int) -> list[int]:
        allowed, measured = self.scope(where)[0], max(_MEASURED, _MEASURED_PER_RESULT * limit)
        slots = self.load_signs(len(vector), allowed).likely_nearest(vector, allowed, measured)
        ids, sizes, joined = self._vectors("entry_id IN ?", (self.ids[slots].tolist(),))
        if not len(ids):
            return []
        passages = np.frombuffer(joined, np.int8).reshape(-1, len(vector)).astype(np.float32)
        cosines = passages @ vector / np.sqrt(np.einsum("ij,ij->i", passages, passages))
        best = np.maximum.reduceat(cosines, (np.cumsum(sizes) - sizes) // len(vector))
        return list(ids[np.lexsort((-ids, -best))[:limit]].tolist())

    def _mask(self, where: Filter) -> Mask:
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

    def _apply(self, changed: NDArray[np.int64]) -> bool:
        new = changed[~self.slots_of(changed)[1]]
        if len(new) and len(self.ids) and new[0] < self.ids[-1]:
            return False
        self.ids = np.concatenate([self.ids, new])
        slots, ids = self.slots_of(changed)[0], changed.tolist()

        def cleared(values: NDArray[Any]) -> NDArray[Any]:
            values = np.concatenate([values, np.zeros(len(new), values.dtype)])
            values[slots] = 0
            return values

        self._lengths = cleared(self._lengths)
        self._has_length, self._has_signs = cleared(self._has_length), cleared(self._has_signs)
        for clause, mask in self._masks.items():
            self._masks[clause] = mask = cleared(mask)
            self._mark(mask, f"e.id IN ? AND ({clause.sql})", (ids, *clause.parameters), True)
        if self._signs:
            self._signs.drop(slots)
        return not (self._signs and self._signs.is_mostly_dropped)

    def _mark(self, mask: Mask, sql: str, parameters: tuple[Any, ...], by_id: bool = False) -> None:
        table = f"memory_journal e {'NOT INDEXED' if by_id else ''}"
        listed = self._db.value(f"SELECT group_concat(e.id) FROM {table} WHERE {sql}", parameters)
        slots, known = self.slots_of(integers(listed))
        mask[slots[known]] = True

    def _pages(
        self, slots: NDArray[np.intp], size: int = _PAGE
    ) -> Iterator[tuple[NDArray[np.intp], str, tuple[Any, ...]]]:
        """Some of the slots, with a condition on `entry_id` that selects them."""
        for start in range(0, len(slots), size):
            page = slots[start : start + size]
            if page[-1] - page[0] < len(page):
                yield page, "entry_id BETWEEN ? AND ?", tuple(self.ids[page[[0, -1]]].tolist())
            else:
                yield page, "entry_id IN ?", (self.ids[page].tolist(),)

    def _read_lengths(self, missing: NDArray[np.intp]) -> None:
        sql = "SELECT group_concat(entry_id), group_concat(length) FROM backstory_words WHERE "
        for page, condition, parameters in self._pages(missing, 8 * _PAGE):
            ids, lengths = map(integers, self._db.rows(sql + condition, parameters)[0])
            slots, known = self.slots_of(ids)
            self._lengths[slots[known]] = lengths[known]
            self._has_length[page] = True

    def _vectors(
        self, condition: str, parameters: tuple[Any, ...]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], bytes]:
        """Ids, sizes and vectors. SQLite joins the rows, so that the GIL is released."""
        ids, sizes, joined = self._db.rows(
            f"""SELECT group_concat(entry_id), group_concat(length(embedding)),
                       CAST(group_concat(embedding, '') AS BLOB)
                FROM embeddings WHERE {condition}""",
            parameters,
        )[0]
        return integers(ids), integers(sizes), joined or b""
