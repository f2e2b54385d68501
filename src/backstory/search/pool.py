"""The few dozen entries worth ranking closely, with all their signals."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backstory.embedding.embedder import Floats
from backstory.model import Filter
from backstory.search import ranking
from backstory.search.corpus import (
    Candidate,
    Corpus,
    Scope,
    by_scope,
    cosines_of,
    find_exchanges,
    is_agents_turn,
)
from backstory.search.question import Question, Tokens, bounds_of
from backstory.search.signals import Measured, Signals, measure
from backstory.search.terms import groups_of
from backstory.search.turn_signals import (
    Neighbours,
    exchange_signals,
    talk_signals,
    turn_signals,
)
from backstory.store.database import WordGroup
from backstory.text.periods import Period

FROM_KEYWORDS = 30
FROM_VECTORS = 40
# In a smaller scope the best few by keyword hold the answer anyway.
_KEYWORD_RUNNERS_UP, _LARGE_SCOPE = 120, 10_000
# What falling to e times one's rank by keyword is worth in cosine.
_COSINE_FOR_A_PLACE = 0.06
_FROM_EACH_LITERAL = 10
_MOST_LITERALS = 4
# Words are looked up from the rarest on, until their entries add up to this many. The common
# words left over still count in ranking; they only fetch no candidates.
POSTINGS_BUDGET = 12_000
# The best turns bring others into the pool. Among people, the best of the rest then do too.
_TURNS_FOLLOWED = 20
_ROUNDS_AMONG_PEOPLE = 2
_NOT_ABOUT_THE_TEXT = ("author", "date")


class Weighed(NamedTuple):
    pool: list[Candidate]
    measured: Measured
    tokens: Tokens
    # How many entries the indexes offered, before any turn brought others in.
    gathered: int


def weigh(
    corpus: Corpus, question: Question, limit: int, known: Sequence[Candidate] = ()
) -> Weighed | None:
    """Gather a pool, with `known` in it, and measure every signal that depends on the query."""
    pool = gathered = list(dict.fromkeys([*known, *gather(corpus, question, limit)]))
    if not gathered:
        return None
    tokens = question.tokens_among(gathered)
    measured = measure(corpus, question, tokens, pool)
    if any(one.profile.thread for one in pool):
        pool, measured = _in_conversation(corpus, question, tokens, pool, measured, limit)
        allowed = {*gathered, *passing(corpus, pool[len(gathered) :])}
        rows = [row for row, one in enumerate(pool) if one in allowed]
        pool, measured = [pool[row] for row in rows], measured.of(rows)
    return Weighed(pool, measured, tokens, len(gathered))


def _in_conversation(
    corpus: Corpus,
    question: Question,
    tokens: Tokens,
    pool: list[Candidate],
    measured: Measured,
    limit: int,
) -> tuple[list[Candidate], Measured]:
    """The pool with the turns around its best ones added, and its measurements."""
    neighbours, weights = neighbours_of(pool), question.weights
    find_exchanges(pool)

    def with_context() -> Signals:
        signals, cosines, _ = measured
        if any(one.exchange for one in pool):
            about_text = {k: v for k, v in signals.items() if k not in _NOT_ABOUT_THE_TEXT}
            parts = turn_signals(pool)
            own = ranking.score_of(about_text | {"agent_turn": parts["agent_turn"]}, weights)
            signals = signals | parts | exchange_signals(pool, own, cosines, tokens.weights)
            signals["agent_turn_offset"] = ranking.offset_of_turns(signals, weights)
        if neighbours:
            signals = signals | talk_signals(pool, neighbours, cosines, tokens.weights)
        return signals

    followed: set[Candidate] = set()
    for _ in range(_ROUNDS_AMONG_PEOPLE if neighbours else 1):
        scores = ranking.score_of(with_context(), weights)
        best = (pool[row] for row in np.argsort(-scores))
        turns = [one for one in best if one.profile.thread and one not in followed]
        del turns[max(_TURNS_FOLLOWED, limit) :]
        followed.update(turns)
        grown = list(dict.fromkeys([*pool, *turns_around(corpus, turns, neighbours)]))
        if new := grown[len(pool) :]:
            neighbours |= neighbours_of(new)
            find_exchanges(new)
            pool, measured = grown, measured.followed_by(measure(corpus, question, tokens, new))
    return pool, measured._replace(signals=with_context())


def gather(corpus: Corpus, question: Question, limit: int) -> list[Candidate]:
    words = _within_budget(groups_of(t for t in question.scored_terms if not t.is_literal))
    literals = [term for term in question.terms if term.is_literal and term.entries]
    parts = [corpus]
    if period := question.period:
        parts.append(corpus.narrowed(lambda where: _during(where, period)))
    wanted = max(FROM_KEYWORDS, limit)
    considered = wanted + _KEYWORD_RUNNERS_UP * (corpus.entries > _LARGE_SCOPE)
    # Their cosines come last, since the model is still reading the query.
    matching = {
        scope: scope.store.finder.by_words((), words, scope.where, considered)
        for part in (parts if words else ())
        for scope in part.scopes
    }
    found: list[Candidate] = []
    for term in sorted(literals, key=lambda term: term.entries)[:_MOST_LITERALS]:
        if needed := [group for group in term.groups if group.entries <= POSTINGS_BUDGET]:
            found += corpus.by_words(needed, words, _FROM_EACH_LITERAL)
    for part in parts:
        found += part.nearest(question.vector, max(FROM_VECTORS, limit))
    for scope, ids in matching.items():
        found += _closest(corpus, scope, ids, question.vector, wanted)
    return list(dict.fromkeys(found))


def _closest(
    corpus: Corpus, scope: Scope, ids: list[int], vector: Floats, limit: int
) -> list[Candidate]:
    """Of the best by keyword, those that are also near in meaning.

    Among many entries, the answer is often good by both measures and among the best by neither.
    """
    cosines = cosines_of(scope, ids, vector)
    # One that is waiting to be embedded keeps its place.
    unknown = max(map(max, cosines.values()), default=0.0)
    merits = [max(cosines.get(entry_id, [unknown])) for entry_id in ids]
    order = np.argsort(_COSINE_FOR_A_PLACE * np.log(np.arange(len(ids)) + 3) - merits)
    found = corpus.load(scope, [ids[row] for row in order[:limit]])
    for one in found:
        one.cosines = cosines.get(one.profile.id, [])
    corpus.found_by_words.update(found)
    return found


def neighbours_of(candidates: Iterable[Candidate]) -> Neighbours:
    turns = (one for one in candidates if one.profile.thread and not is_agents_turn(one))
    return {
        group[entry_id]: around
        for scope, group in by_scope(turns)
        for entry_id, around in scope.store.conversations.neighbours(list(group)).items()
    }


def turns_around(
    corpus: Corpus, turns: Iterable[Candidate], neighbours: Neighbours
) -> list[Candidate]:
    """The neighbours of people's turns, and both ends of an agent's exchanges."""

    def around(turn: Candidate) -> tuple[int | None, ...]:
        return turn.exchange or neighbours.get(turn, ())

    return [
        other
        for scope, group in by_scope(turns)
        for other in corpus.load(scope, [i for one in group.values() for i in around(one) if i])
    ]


def passing(corpus: Corpus, candidates: Iterable[Candidate]) -> set[Candidate]:
    """A neighbour lends context whatever the filter, but may be a hit only if it passes."""
    filters = {scope.embedded_store: scope.where for scope in corpus.scopes}
    return {
        group[entry_id]
        for scope, group in by_scope(candidates)
        for entry_id in scope.store.entries.passing(list(group), filters[scope.embedded_store])
    }


def _during(where: Filter, period: Period) -> Filter:
    since, before = bounds_of(period)
    return replace(
        where,
        since=max(filter(None, (where.since, since)), default=None),
        before=min(filter(None, (where.before, before)), default=None),
    )


def _within_budget(groups: list[WordGroup]) -> list[WordGroup]:
    kept: list[WordGroup] = []
    spent = 0
    for group in sorted((g for g in groups if g.entries), key=lambda group: group.entries):
        spent += group.entries
        if kept and spent > POSTINGS_BUDGET:
            break
        kept.append(group)
    return kept
