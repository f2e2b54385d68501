"""The few dozen entries worth ranking closely, with all their signals."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backstory.model import Filter
from backstory.search import ranking
from backstory.search.corpus import Candidate, Corpus, by_scope
from backstory.search.question import Question, bounds_of, named_authors
from backstory.search.signals import Measured, Neighbours, Signals, conversation_signals, measure
from backstory.search.terms import groups_of
from backstory.store.database import WordGroup
from backstory.text.periods import Period

FROM_KEYWORDS = 30
FROM_VECTORS = 40
_FROM_EACH_LITERAL = 10
_MOST_LITERALS = 4
# Words are looked up from the rarest on, until their entries add up to this many. The common
# words left over still count in ranking; they only fetch no candidates.
POSTINGS_BUDGET = 12_000


def gather(corpus: Corpus, question: Question, limit: int) -> list[Candidate]:
    words = _within_budget(groups_of(t for t in question.scored_terms if not t.is_literal))
    literals = [term for term in question.terms if term.is_literal and term.entries]
    parts = [corpus]
    if period := question.period:
        parts.append(corpus.narrowed(lambda where: _during(where, period)))
    found: list[Candidate] = []
    for part in parts if words else ():
        found += part.by_words((), words, max(FROM_KEYWORDS, limit))
    for term in sorted(literals, key=lambda term: term.entries)[:_MOST_LITERALS]:
        if needed := [group for group in term.groups if group.entries <= POSTINGS_BUDGET]:
            found += corpus.by_words(needed, words, _FROM_EACH_LITERAL)
    for part in parts:
        found += part.nearest(question.vector, max(FROM_VECTORS, limit))
    return list(dict.fromkeys(found))


def neighbours_of(candidates: Iterable[Candidate]) -> Neighbours:
    turns = (one for one in candidates if one.profile.thread is not None)
    return {
        group[entry_id]: around
        for scope, group in by_scope(turns)
        for entry_id, around in scope.store.threads.neighbours(list(group)).items()
    }


def turns_around(
    corpus: Corpus, turns: Iterable[Candidate], neighbours: Neighbours
) -> list[Candidate]:
    return [
        other
        for scope, group in by_scope(turns)
        for other in corpus.load(scope, [i for one in group.values() for i in neighbours[one] if i])
    ]


def passing(corpus: Corpus, candidates: Iterable[Candidate]) -> set[Candidate]:
    """A neighbour lends context whatever the filter, but may be a hit only if it passes."""
    filters = {scope.volume: scope.where for scope in corpus.scopes}
    return {
        group[entry_id]
        for scope, group in by_scope(candidates)
        for entry_id in scope.store.entries.passing(list(group), filters[scope.volume])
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


# The best turns bring their neighbours into the pool, and then the best of the rest do.
_TURNS_FOLLOWED = (20, 20)
# The rank whose score stands for what chance alone brings up.
_CROWD = 20
_NOT_ABOUT_THE_TEXT = ("author", "date")


class Weighed(NamedTuple):
    pool: list[Candidate]
    signals: Signals
    # What confidence is judged on.
    evidence: Signals


def weigh(
    corpus: Corpus, question: Question, limit: int, known: Sequence[Candidate] = ()
) -> Weighed:
    """Gather a pool, with `known` in it, and measure every signal that depends on the query."""
    gathered = list(dict.fromkeys([*known, *gather(corpus, question, limit)]))
    if not gathered:
        return Weighed([], {}, {})
    question.authors = named_authors(question.query.text, gathered)
    pool, measured = _in_conversation(corpus, question, gathered, limit)
    allowed = {*gathered, *passing(corpus, pool[len(gathered) :])}
    rows = [row for row, one in enumerate(pool) if one in allowed]
    evidence = _evidence(corpus, question, measured, len(gathered))
    return Weighed(
        [pool[row] for row in rows],
        {name: values[rows] for name, values in measured.signals.items()},
        {name: values[rows] for name, values in evidence.items()},
    )


def _in_conversation(
    corpus: Corpus, question: Question, pool: list[Candidate], limit: int
) -> tuple[list[Candidate], Measured]:
    """The pool with the turns around its best ones added, and its measurements."""
    measured = measure(corpus, question, pool)
    neighbours = neighbours_of(pool)
    if not neighbours:
        return pool, measured

    def with_context() -> Signals:
        signals, weights = measured.signals, question.tokens.weights
        own = ranking.score_of({k: v for k, v in signals.items() if k not in _NOT_ABOUT_THE_TEXT})
        return signals | conversation_signals(
            pool, neighbours, measured.token_cosines, weights, own
        )

    followed: set[Candidate] = set()
    for count in _TURNS_FOLLOWED:
        best = (pool[row] for row in np.argsort(-ranking.score_of(with_context())))
        turns = [one for one in best if one in neighbours and one not in followed]
        del turns[max(count, limit) :]
        followed.update(turns)
        grown = list(dict.fromkeys([*pool, *turns_around(corpus, turns, neighbours)]))
        if new := grown[len(pool) :]:
            neighbours |= neighbours_of(new)
            pool, measured = grown, measured.followed_by(measure(corpus, question, new))
    return pool, measured._replace(signals=with_context())


def _evidence(corpus: Corpus, question: Question, measured: Measured, gathered: int) -> Signals:
    ones = np.ones_like(measured.coverage)
    scores = ranking.score_of(measured.signals)
    crowd = np.sort(scores)[-_CROWD] if len(scores) >= _CROWD else scores
    # A pool that did not fill holds all that the filter lets through.
    size = math.log1p(corpus.entries if gathered >= FROM_VECTORS else gathered)
    terms = question.scored_terms
    unknown = sum(t.weight for t in terms if not t.entries) / sum(t.weight for t in terms)
    return {
        "nearby_turns": 0 * ones,
        **measured.signals,
        "constant": ones,
        "coverage": measured.coverage,
        "lead": np.maximum(scores - crowd, 0),
        "journal_size": ones * size,
        "query_brevity": ones / max(1, len(question.tokens.weights)),
        "unknown_words": ones * unknown * size,
        "best_lead": ones * max(0, (scores - crowd).max()),
        "best_cosine": ones * measured.signals["cosine"].max(),
        "pooled_token_match": ones * (measured.token_cosines.max(axis=0) @ question.tokens.weights),
        "familiarity": ones * statistics.fmean(math.log1p(term.entries) for term in terms),
    }
