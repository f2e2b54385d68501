"""Measuring candidates against a question. Each signal is one number a candidate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backstory.embedding.embedder import Floats
from backstory.search.corpus import Candidate, Corpus, by_shelf, measure_cosines
from backstory.search.pool import bounds_of
from backstory.search.question import Question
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
    # The share of the terms, by weight, that each candidate holds.
    coverage: Floats

    def followed_by(self, more: "Measured") -> "Measured":
        return Measured(
            {name: np.append(values, more.signals[name]) for name, values in self.signals.items()},
            np.concatenate([self.token_cosines, more.token_cosines]),
            np.append(self.coverage, more.coverage),
        )


def measure(corpus: Corpus, question: Question, pool: Sequence[Candidate]) -> Measured:
    measure_cosines(pool, question.vector)
    matches = Matches(corpus, question.scored_terms, pool)
    opening, whole = _token_cosines(question, pool)
    unread = np.array([not one.cosines for one in pool], np.bool_)
    held = np.pad(matches.held, ((0, 0), (0, 1)))[:, question.tokens.columns]
    opening[unread] = whole[unread] = np.where(held[unread], _HELD_WORD, _MISSING_WORD)
    token_match = whole @ question.tokens.weights
    cosines = np.array([one.cosine for one in pool], np.float32)
    lengths = np.array([min(one.profile.length, _LONG_ENTRY_WORDS) for one in pool])
    literal_weights = matches.weights * [term.is_literal for term in matches.terms]
    signals = {
        "token_match": token_match,
        "opening": opening @ question.tokens.weights - token_match,
        "cosine": np.where(unread, token_match - _MISSING_WORD, cosines),
        "keyword": matches.bm25(),
        "literal": matches.held @ literal_weights / max(literal_weights.sum(), 1e-6),
        "length": np.log1p(lengths / _SHORT_ENTRY_WORDS),
        "author": np.array([one.profile.author in question.authors for one in pool]),
        "date": _in_period(question, pool),
    }
    return Measured(
        {k: v.astype(np.float32) for k, v in signals.items()}, whole, matches.coverage()
    )


def _token_cosines(question: Question, pool: Sequence[Candidate]) -> tuple[Floats, Floats]:
    """Against each entry's opening and against all of it."""
    row_of = {candidate: row for row, candidate in enumerate(pool)}
    opening = np.zeros((len(pool), len(question.tokens.weights)), np.float32)
    whole = opening.copy()
    for shelf, group in by_shelf(one for one in pool if one.cosines):
        if not (space := shelf.space) or not (stored := shelf.store.vectors.tokens(list(group))):
            continue
        rows = [row_of[group[entry_id]] for entry_id in stored]
        bits = [space.bits_to_match(*stored[i], group[i].cosines) for i in stored]
        cut = _OPENING_TOKENS * space.token_bytes
        runs = [run for tokens in bits for run in (tokens[:cut], tokens[cut:])]
        best = space.best_token_cosines(question.tokens.vectors, runs)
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
