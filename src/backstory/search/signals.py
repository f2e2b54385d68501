"""Measuring candidates against a question. Each signal is one number a candidate."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backstory.embedding.embedder import Floats
from backstory.search.corpus import Candidate, Corpus, by_scope, measure_cosines
from backstory.search.importance import days_old, importances
from backstory.search.outcome import Request
from backstory.search.question import Question, Tokens, bounds_of
from backstory.search.terms import Matches

Signals = dict[str, Floats]

_OPENING_TOKENS = 24
# Chance matches grow with the logarithm of an entry's length, from about the first of these
# up to the second, past which only its nearest passages are matched.
_SHORT_ENTRY_WORDS, _LONG_ENTRY_WORDS = 30, 300
# What a query token typically scores in an entry that holds its word, and in one that does not.
# They stand in for the model where an entry, or its attachment, has not been embedded.
_HELD_WORD, _MISSING_WORD = 0.70, 0.22


class Measured(NamedTuple):
    signals: Signals
    # One row a candidate: each query token's cosine with the nearest token of the entry.
    token_cosines: Floats
    # And whether it holds each of the question's scored terms.
    held: NDArray[np.bool_]

    def of(self, rows: Sequence[int] | NDArray[np.intp]) -> "Measured":
        signals = {name: values[rows] for name, values in self.signals.items()}
        return Measured(signals, self.token_cosines[rows], self.held[rows])

    def followed_by(self, more: "Measured") -> "Measured":
        return Measured(
            {name: np.append(values, more.signals[name]) for name, values in self.signals.items()},
            np.concatenate([self.token_cosines, more.token_cosines]),
            np.concatenate([self.held, more.held]),
        )


def measure(
    corpus: Corpus, question: Question, tokens: Tokens, pool: Sequence[Candidate]
) -> Measured:
    measure_cosines(pool, question.vector)
    matches = Matches(corpus, question.scored_terms, pool)
    opening, whole = _token_cosines(tokens, pool)
    unread = np.array([not one.cosines for one in pool], np.bool_)
    held = np.pad(matches.held, ((0, 0), (0, 1)))[:, tokens.columns]
    opening[unread] = whole[unread] = np.where(held[unread], _HELD_WORD, _MISSING_WORD)
    token_match = whole @ tokens.weights
    cosines = np.array([one.cosine for one in pool], np.float32)
    lengths = np.array([min(one.profile.length, _LONG_ENTRY_WORDS) for one in pool])
    length = np.log1p(lengths / _SHORT_ENTRY_WORDS)
    stands_alone = np.array([one.profile.thread is None for one in pool])
    literal_weights = matches.weights * [term.is_literal for term in matches.terms]
    signals = {
        "token_match": token_match,
        "opening": opening @ tokens.weights - token_match,
        "cosine": np.where(unread, token_match - _MISSING_WORD, cosines),
        "keyword": matches.bm25(),
        "literal": matches.held @ literal_weights / max(literal_weights.sum(), 1e-6),
        "length": length,
        "one_liner": stands_alone * np.maximum(np.log(2) - length, 0),
        "author": np.array([one.profile.author in tokens.authors for one in pool]),
        "date": _in_period(question, pool),
    }
    return Measured({k: v.astype(np.float32) for k, v in signals.items()}, whole, matches.held)


def _token_cosines(tokens: Tokens, pool: Sequence[Candidate]) -> tuple[Floats, Floats]:
    """Against each entry's opening and against all of it."""
    row_of = {candidate: row for row, candidate in enumerate(pool)}
    opening = np.zeros((len(pool), len(tokens.weights)), np.float32)
    whole = opening.copy()
    for scope, group in by_scope(one for one in pool if one.cosines):
        if not (space := scope.space) or not (stored := scope.store.vectors.tokens(list(group))):
            continue
        rows = [row_of[group[entry_id]] for entry_id in stored]
        bits = [space.bits_to_match(*stored[i], group[i].cosines) for i in stored]
        cut = _OPENING_TOKENS * space.token_bytes
        runs = [run for own in bits for run in (own[:cut], own[cut:])]
        best = space.best_token_cosines(tokens.vectors, runs)
        opening[rows], whole[rows] = best[::2], np.maximum(best[::2], best[1::2])
    return opening, whole


def _in_period(question: Question, pool: Sequence[Candidate]) -> Floats:
    """1 on the days named, and a little less in the days after them."""
    if not question.period:
        return np.zeros(len(pool), np.float32)
    since, end = bounds_of(question.period, slack=0)
    _, late_end = bounds_of(question.period)
    times = np.array([one.profile.timestamp for one in pool], np.str_)
    within = np.where(times < (end or "~"), 1.0, 0.75 * (times < (late_end or "~")))
    return (within * (times >= (since or ""))).astype(np.float32)


_HALF_LIFE_DAYS = 30
_OWN_PROJECT = 0.4
_SHARED_TAG = 0.4
_SAME_FILE = 0.6
_SAME_FOLDER = 0.4


def tie_breakers(candidates: Sequence[Candidate], request: Request) -> dict[str, Floats]:
    signals = {
        # Unlike a half-life, this still tells last year from the year before.
        "recency": [1 / (1 + days_old(one.profile.timestamp) / 90) for one in candidates],
        "importance": importance_of(candidates),
        "affinity": affinity_of(candidates, request),
    }
    return {name: np.array(values, np.float32) for name, values in signals.items()}


def recency(candidate: Candidate) -> float:
    return float(2 ** (-days_old(candidate.profile.timestamp) / _HALF_LIFE_DAYS))


def importance_of(candidates: Sequence[Candidate]) -> list[float]:
    totals: dict[Candidate, float] = {}
    for scope, group in by_scope(candidates):
        rows = [
            (i, one.profile.timestamp, one.profile.significance_type) for i, one in group.items()
        ]
        totals |= {group[i]: found.total for i, found in importances(scope.store, rows).items()}
    return [totals[candidate] for candidate in candidates]


def affinity_of(candidates: Sequence[Candidate], request: Request) -> list[float]:
    """From 0 to 1: the caller's project, tags and open file each add to it."""
    affinity = {
        one: _OWN_PROJECT * (one.profile.project in request.own_project) for one in candidates
    }
    current_tags = {tag.casefold() for tag in request.current_tags}
    for scope, group in by_scope(candidates):
        if current_tags:
            for entry_id, tags in scope.store.tags.of(list(group)).items():
                shared = not current_tags.isdisjoint(map(str.casefold, tags))
                affinity[group[entry_id]] += _SHARED_TAG * shared
        if request.current_file:
            nearness: dict[int, float] = {}
            for entry_id, path in scope.store.words.files(list(group)):
                near = _nearness(PurePosixPath(path), PurePosixPath(request.current_file))
                nearness[entry_id] = max(near, nearness.get(entry_id, 0.0))
            for entry_id, near in nearness.items():
                affinity[group[entry_id]] += near
    return [min(1.0, affinity[candidate]) for candidate in candidates]


def _nearness(named: PurePosixPath, current: PurePosixPath) -> float:
    if _ends_with(current, named) or _ends_with(named, current):
        return _SAME_FILE
    if _ends_with(current.parent, named.parent):
        return _SAME_FOLDER
    return _SAME_FOLDER * any(_ends_with(folder, named) for folder in current.parents)


def _ends_with(path: PurePosixPath, ending: PurePosixPath) -> bool:
    return bool(ending.parts) and path.parts[-len(ending.parts) :] == ending.parts
