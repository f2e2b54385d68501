"""The journals that one search covers, read as if they were one.

They share word statistics, which is what makes their scores comparable.
"""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.embedding.embedder import Embedder, Floats
from backstory.embedding.space import VectorSpace
from backstory.errors import ModelUnavailable
from backstory.model import Filter
from backstory.store import Store
from backstory.store.database import WordGroup
from backstory.store.words import Profile

# In a journal of a few entries, a word in one of them is still rare.
_IMAGINED_ENTRIES = 20


@dataclass(frozen=True, eq=False)
class Shelf:
    """One journal's part in a search. Without a space it is searched by keyword alone."""

    volume: EmbeddedStore
    where: Filter
    space: VectorSpace | None

    @property
    def store(self) -> Store:
        return self.volume.store


@dataclass(eq=False, slots=True)
class Candidate:
    shelf: Shelf
    profile: Profile
    # Of each passage; empty until measured, and for an entry that has no vectors.
    cosines: list[float] = field(default_factory=list)
    _words: list[str] | None = None

    @property
    def words(self) -> list[str]:
        if self._words is None:
            self._words = self.profile.words.split()
        return self._words

    @property
    def cosine(self) -> float:
        return max(self.cosines, default=0.0)


class Corpus:
    def __init__(self, shelves: Sequence[Shelf]) -> None:
        self.shelves = shelves
        self._candidates: dict[tuple[EmbeddedStore, int], Candidate] = {}
        totals = [shelf.store.vocabulary.totals() for shelf in shelves]
        self.entries = sum(entries for entries, _ in totals)
        self.mean_length = max(1, sum(length for _, length in totals)) / max(1, self.entries)

    def narrowed(self, change: Callable[[Filter], Filter]) -> "Corpus":
        """The same journals and statistics under another filter."""
        narrow = copy.copy(self)
        narrow.shelves = [replace(shelf, where=change(shelf.where)) for shelf in self.shelves]
        return narrow

    @property
    def where(self) -> Filter:
        return self.shelves[0].where

    @property
    def embedder(self) -> Embedder | None:
        return next((shelf.space.embedder for shelf in self.shelves if shelf.space), None)

    @cached_property
    def dictionary(self) -> Embedder | None:
        """What knows real words from typos: the model, even in a keyword search, if on disk."""
        try:
            return self.embedder or self.shelves[0].volume.embedder(patience=None)
        except ModelUnavailable:
            return None

    def rarity(self, entries: int) -> float:
        """Inverse document frequency."""
        return math.log((self.entries + _IMAGINED_ENTRIES) / (min(entries, self.entries) + 0.5))

    def group(self, counts: dict[str, int]) -> WordGroup:
        entries = min(sum(counts.values()), self.entries)
        return WordGroup(tuple(counts), self.rarity(entries), entries)

    def word_counts(self, read: Callable[[Store], dict[str, int]]) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for shelf in self.shelves:
            counts.update(read(shelf.store))
        return dict(counts)

    def forms(self, stems: Iterable[str]) -> dict[str, dict[str, int]]:
        """For each stem, the indexed words that have it, with their counts."""
        forms: dict[str, dict[str, int]] = {stem: {} for stem in stems}
        for shelf in self.shelves if forms else ():
            for stem, word, count in shelf.store.vocabulary.with_stems(list(forms)):
                forms[stem][word] = forms[stem].get(word, 0) + count
        return forms

    def find(self, ids_on: Callable[[Shelf], Sequence[int]]) -> list[Candidate]:
        return [found for shelf in self.shelves for found in self.load(shelf, ids_on(shelf))]

    def by_words(
        self,
        required: Sequence[WordGroup],
        optional: Sequence[WordGroup],
        limit: int,
        *,
        containing: Sequence[str] = (),
        newest_first: bool = False,
    ) -> list[Candidate]:
        """`Finder.by_words` on every shelf."""
        return self.find(
            lambda shelf: shelf.store.finder.by_words(
                required,
                optional,
                shelf.where,
                limit,
                containing=containing,
                newest_first=newest_first,
            )
        )

    def nearest(self, vector: Floats, limit: int) -> list[Candidate]:
        found = self.find(
            lambda shelf: (
                shelf.store.finder.by_vector(vector, shelf.where, limit) if shelf.space else []
            )
        )
        measure_cosines(found, vector)
        return sorted((one for one in found if one.cosines), key=lambda one: -one.cosine)

    def load(self, shelf: Shelf, ids: Sequence[int]) -> list[Candidate]:
        """In the order given. An entry is the same object however often it is found."""
        known, volume = self._candidates, shelf.volume
        if missing := [entry_id for entry_id in ids if (volume, entry_id) not in known]:
            for profile in shelf.store.words.profiles(missing):
                known[volume, profile.id] = Candidate(shelf, profile)
        return [found for entry_id in ids if (found := known.get((volume, entry_id)))]


def by_shelf(candidates: Iterable[Candidate]) -> Iterator[tuple[Shelf, dict[int, Candidate]]]:
    groups: dict[EmbeddedStore, dict[int, Candidate]] = {}
    for candidate in candidates:
        groups.setdefault(candidate.shelf.volume, {})[candidate.profile.id] = candidate
    for group in groups.values():
        yield next(iter(group.values())).shelf, group


def measure_cosines(candidates: Iterable[Candidate], vector: Floats) -> None:
    for shelf, group in by_shelf(one for one in candidates if not one.cosines):
        if shelf.space and (stored := shelf.store.vectors.of(list(group))):
            measured = shelf.space.cosines(vector, list(stored.values()))
            for entry_id, cosines in zip(stored, measured, strict=True):
                group[entry_id].cosines = cosines
