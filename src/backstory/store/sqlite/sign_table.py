"""The sign bits of passage vectors, in memory: an eighth of their size, and enough to shortlist."""

import numpy as np
from numpy.typing import NDArray

# This many passages nearest by sign hold over 99% of the true top ten at 100,000 entries.
_SHORTLIST = 700
_SHORTLIST_A_RESULT = 4
_SAMPLED_ONE_IN = 37
# Rows scanned at once, so that the intermediate results stay in the processor's cache.
_BLOCK = 8_192
# Further than any two vectors can be.
_INELIGIBLE = 1 << 15
_GROWTH = 1.1


class SignTable:
    NO_SLOT = -1

    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._used = 0
        self._slots = np.empty(0, np.int32)
        # One row a 64-bit word, so that each pass of the scan reads memory in order.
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
        shortlist = max(_SHORTLIST, _SHORTLIST_A_RESULT * limit)
        while True:
            rows = self._shortlist(vector, eligible, available, shortlist)
            packed = np.ascontiguousarray(self._signs[:, rows].T).view(np.uint8)
            # Against the query's own numbers, signs say far more than against its signs.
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
