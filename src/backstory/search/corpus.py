"""The journals that one search covers, read as if they were one.

They share word statistics, which is what makes their scores comparable.
"""

import copy
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from backstory.conversations.turns import AGENT_ROLES, TurnKind, kind_of
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.embedding.embedder import Embedder, Floats
from backstory.embedding.space import VectorSpace
from backstory.errors import ModelUnavailable
from backstory.model import Entry, Filter
from backstory.store import Store
from backstory.store.conversations import ExchangeIds
from backstory.store.database import WordGroup
from backstory.store.entries import decoded
from backstory.store.words import Profile, Vocabulary

# In a journal of a few entries, a word in one of them is still rare.
_IMAGINED_ENTRIES = 20


@dataclass(frozen=True, eq=False)
class Scope:
    """One journal's part in a search. Without a space it is searched by keyword alone."""

    embedded_store: EmbeddedStore
    where: Filter
    space: VectorSpace | None

    @property
    def store(self) -> Store:
        return self.embedded_store.store

    @property
    def vocabulary(self) -> Vocabulary:
        return self.store.vocabulary.within(self.where)


@dataclass(eq=False, slots=True)
class Candidate:
    scope: Scope
    profile: Profile
    # Of each passage; empty until measured, and for an entry that has no vectors.
    cosines: list[float] = field(default_factory=list)
    # Both are None until looked up, and for what is no turn of an agent's conversation.
    exchange: ExchangeIds | None = None
    kind: TurnKind | None = None
    # None until `read_entries`, since ranking needs only the profile.
    entry: Entry | None = None
    _words: Counter[str] | None = None

    @property
    def words(self) -> Counter[str]:
        if self._words is None:
            self._words = Counter(self.profile.words.split())
        return self._words

    @property
    def cosine(self) -> float:
        return max(self.cosines, default=0.0)


class Corpus:
    def __init__(self, scopes: Sequence[Scope]) -> None:
        self.scopes = scopes
        self._candidates: dict[tuple[EmbeddedStore, int], Candidate] = {}
        # All that `by_words` has found, here or under a narrower filter.
        self.found_by_words: set[Candidate] = set()
        totals = [scope.vocabulary.totals() for scope in scopes]
        self.entries = sum(entries for entries, _ in totals)
        self.mean_length = max(1, sum(length for _, length in totals)) / max(1, self.entries)

    def narrowed(self, change: Callable[[Filter], Filter]) -> "Corpus":
        """The same journals and statistics under another filter."""
        narrow = copy.copy(self)
        narrow.scopes = [replace(scope, where=change(scope.where)) for scope in self.scopes]
        return narrow

    @property
    def where(self) -> Filter:
        return self.scopes[0].where

    @property
    def embedder(self) -> Embedder | None:
        return next((scope.space.embedder for scope in self.scopes if scope.space), None)

    @cached_property
    def dictionary(self) -> Embedder | None:
        """What knows real words from typos: the model, even in a keyword search, if on disk."""
        try:
            return self.embedder or self.scopes[0].embedded_store.embedder(timeout=None)
        except ModelUnavailable:
            return None

    def rarity(self, entries: int) -> float:
        """Inverse document frequency."""
        return math.log((self.entries + _IMAGINED_ENTRIES) / (min(entries, self.entries) + 0.5))

    def group(self, counts: dict[str, int]) -> WordGroup:
        entries = min(sum(counts.values()), self.entries)
        return WordGroup(tuple(counts), self.rarity(entries), entries)

    def word_counts(self, read: Callable[[Vocabulary], dict[str, int]]) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for scope in self.scopes:
            counts.update(read(scope.vocabulary))
        return dict(counts)

    def forms(self, stems: Iterable[str]) -> dict[str, dict[str, int]]:
        """For each stem, the indexed words that have it, with their counts."""
        forms: dict[str, dict[str, int]] = {stem: {} for stem in stems}
        for scope in self.scopes if forms else ():
            for stem, word, count in scope.vocabulary.with_stems(list(forms)):
                forms[stem][word] = forms[stem].get(word, 0) + count
        return forms

    def find(self, ids_on: Callable[[Scope], Sequence[int]]) -> list[Candidate]:
        return [found for scope in self.scopes for found in self.load(scope, ids_on(scope))]

    def by_words(
        self,
        required: Sequence[WordGroup],
        optional: Sequence[WordGroup],
        limit: int,
        *,
        containing: Sequence[str] = (),
        newest_first: bool = False,
    ) -> list[Candidate]:
        """`Finder.by_words` on every scope."""
        found = self.find(
            lambda scope: scope.store.finder.by_words(
                required,
                optional,
                scope.where,
                limit,
                containing=containing,
                newest_first=newest_first,
            )
        )
        self.found_by_words.update(found)
        return found

    def nearest(self, vector: Floats, limit: int) -> list[Candidate]:
        found = self.find(
            lambda scope: (
                scope.store.finder.by_vector(vector, scope.where, limit) if scope.space else []
            )
        )
        measure_cosines(found, vector)
        return sorted((one for one in found if one.cosines), key=lambda one: -one.cosine)

    def load(self, scope: Scope, ids: Sequence[int]) -> list[Candidate]:
        """In the order given. An entry is the same object however often it is found."""
        known, embedded_store = self._candidates, scope.embedded_store
        if missing := [entry_id for entry_id in ids if (embedded_store, entry_id) not in known]:
            for profile in scope.store.words.profiles(missing):
                known[embedded_store, profile.id] = Candidate(scope, profile)
        return [found for entry_id in ids if (found := known.get((embedded_store, entry_id)))]


def by_scope(candidates: Iterable[Candidate]) -> Iterator[tuple[Scope, dict[int, Candidate]]]:
    groups: dict[EmbeddedStore, dict[int, Candidate]] = {}
    for candidate in candidates:
        groups.setdefault(candidate.scope.embedded_store, {})[candidate.profile.id] = candidate
    for group in groups.values():
        yield next(iter(group.values())).scope, group


def read_entries(candidates: Iterable[Candidate]) -> None:
    for scope, group in by_scope(one for one in candidates if one.entry is None):
        for entry in scope.store.entries.get_many(list(group)).values():
            group[entry.id].entry = entry


def measure_cosines(candidates: Iterable[Candidate], vector: Floats) -> None:
    for scope, group in by_scope(one for one in candidates if not one.cosines):
        for entry_id, cosines in cosines_of(scope, list(group), vector).items():
            group[entry_id].cosines = cosines


def cosines_of(scope: Scope, ids: Sequence[int], vector: Floats) -> dict[int, list[float]]:
    """Of each passage, for the entries that have vectors."""
    if not scope.space or not (stored := scope.store.vectors.of(ids)):
        return {}
    return dict(zip(stored, scope.space.cosines(vector, list(stored.values())), strict=True))


def is_agents_turn(candidate: Candidate) -> bool:
    """People's talk has authors but no such roles, and no exchanges."""
    return candidate.profile.thread is not None and candidate.profile.role in AGENT_ROLES


def find_exchanges(candidates: Iterable[Candidate]) -> None:
    turns = (one for one in candidates if one.exchange is None and is_agents_turn(one))
    for scope, group in by_scope(turns):
        found = scope.store.conversations.exchanges(list(group))
        for entry_id, turn in group.items():
            turn.exchange = found.get(entry_id, ExchangeIds(None, None))
            profile, closes = turn.profile, turn.exchange.closing == entry_id
            turn.kind = kind_of(profile.role, profile.content_type, noted(turn, "turn"), closes)


def exchange_key(candidate: Candidate) -> Hashable:
    """The same for all turns of one exchange, and different for anything else."""
    exchange = candidate.exchange
    name = exchange and (exchange.prompt or candidate.profile.thread)
    return candidate.scope.embedded_store, name or candidate.profile.id


def unit_of(candidate: Candidate) -> Hashable:
    """The same for all turns of a conversation, its subagents' too, and else for one entry."""
    thread = noted(candidate, "parent_thread") or candidate.profile.thread
    return str(thread) if thread else candidate.profile.uuid or candidate


def noted(candidate: Candidate, name: str) -> Any:
    """A value of its metadata, which is decoded only if it may hold one."""
    stored = candidate.profile.metadata
    return (decoded(stored, dict) or {}).get(name) if stored and name in stored else None
