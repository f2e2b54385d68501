"""Passage vectors in memory, searched first by their sign bits and then exactly."""

import numpy as np
from numpy.typing import NDArray

# Rescoring this many of the nearest by sign keeps over 99% of the true top ten at 100,000 entries.
_SHORTLIST = 1_000
_SHORTLIST_A_RESULT = 12
_SAMPLED_ONE_IN = 37
# Rows scanned at once, so that the intermediate results stay in the processor's cache.
_BLOCK = 4_096
# Further than any two vectors can be.
_INELIGIBLE = 1 << 15
# Grown by a quarter at a time: doubling would not fit a server's memory budget.
_GROWTH = 1.25


class VectorTable:
    NO_SLOT = -1

    def __init__(self, dimensions: int, expected: int = 0) -> None:
        self._dimensions = dimensions
        self._used = 0
        # Pages that were never written take no memory, so spare room costs nothing.
        capacity = 2 * expected + 1_024
        self._vectors = np.empty((capacity, dimensions), np.int8)
        self._slots = np.empty(capacity, np.intp)
        # One row a 64-bit word, so that each pass of the scan reads memory in order.
        self._signs = np.empty((-(-dimensions // 64), capacity), np.uint64)

    @property
    def is_mostly_dropped(self) -> bool:
        return bool((self._slots[: self._used] == self.NO_SLOT).sum() > self._used / 2 + 1_024)

    def add(self, slots: NDArray[np.intp], sizes: NDArray[np.int64], joined: bytes) -> None:
        """The int8 vectors of several entries' passages, and how many bytes are each entry's."""
        vectors = np.frombuffer(joined, np.int8).reshape(-1, self._dimensions)
        start, end = self._used, self._used + len(vectors)
        if end > len(self._slots):
            self._grow(int(end * _GROWTH))
        self._vectors[start:end] = vectors
        self._slots[start:end] = np.repeat(slots, sizes // self._dimensions)
        self._signs[:, start:end] = self._signs_of(vectors).T
        self._used = end

    def drop(self, slots: NDArray[np.intp]) -> None:
        held = self._slots[: self._used]
        held[np.isin(held, slots)] = self.NO_SLOT

    def nearest(
        self, vector: NDArray[np.float32], allowed: NDArray[np.bool_], limit: int
    ) -> NDArray[np.intp]:
        """The slots of the entries with the nearest passages, nearest first."""
        held = self._slots[: self._used]
        # NO_SLOT indexes the appended False.
        eligible = held != self.NO_SLOT if allowed.all() else np.append(allowed, False).take(held)
        available = int(np.count_nonzero(eligible))
        shortlist = max(_SHORTLIST, _SHORTLIST_A_RESULT * limit)
        while True:
            rows = self._shortlist(vector, eligible, available, shortlist)
            candidates = self._vectors[rows].astype(np.float32)
            norms = np.sqrt(np.einsum("ij,ij->i", candidates, candidates))
            slots = self._slots[rows[np.argsort(-(candidates @ vector) / norms, kind="stable")]]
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
        # Among equals, the newest.
        return rows[::-1][np.argsort(distances[rows[::-1]], kind="stable")[:size]]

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

    def _grow(self, capacity: int) -> None:
        vectors = np.empty((capacity, self._dimensions), np.int8)
        slots = np.empty(capacity, np.intp)
        signs = np.empty((len(self._signs), capacity), np.uint64)
        used = slice(self._used)
        vectors[used], slots[used] = self._vectors[used], self._slots[used]
        signs[:, used] = self._signs[:, used]
        self._vectors, self._slots, self._signs = vectors, slots, signs
