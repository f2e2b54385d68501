"""Scores and confidence as pure functions of named signals.

`benchmarks/fit_ranking.py` refits the numbers. Weights are in units of token match.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

WEIGHTS = {
    # An entry's own text, fitted on commit messages.
    "token_match": 1.0,
    "opening": 0.2,
    "cosine": 0.25,
    "keyword": 0.1,
    "literal": 0.03,
    "length": -0.08,
    # Who, when and what was said around it, fitted on conversations.
    "author": 0.12,
    "date": 0.25,
    "nearby_turns": 0.3,
    "earlier_turns": 0.15,
    "answers_question": 0.3,
    "follows_question": 0.0,
    "best_of_thread": 0.2,
    "small_talk": -0.05,
    "asks": 0.0,
    "opens_thread": 0.0,
    # Tie-breakers, set by hand: together they move a score less than a fair answer leads by.
    "recency": 0.02,
    "importance": 0.02,
    "affinity": 0.04,
    # More than all the rest can add up to: a pasted error finds the entry that holds it.
    "verbatim": 2.0,
}

CONFIDENCE_WEIGHTS = {"constant": -5.0, "token_match": 12.0}
WEAK_BELOW = 0.5


def parts_of(signals: Mapping[str, Floats]) -> dict[str, Floats]:
    return {name: WEIGHTS[name] * values for name, values in signals.items()}


def score_of(signals: Mapping[str, Floats]) -> Floats:
    return np.sum(list(parts_of(signals).values()), axis=0, dtype=np.float32)


def confidence_of(evidence: Mapping[str, Floats]) -> Floats:
    """The chance that a question with such a hit has an answer in the journal."""
    odds = np.sum([weight * evidence[name] for name, weight in CONFIDENCE_WEIGHTS.items()], axis=0)
    return np.asarray(1 / (1 + np.exp(-odds)), np.float32)
