"""Scores and confidence as pure functions of named signals.

`benchmarks/fit_ranking.py` and `fit_confidence.py` refit the numbers.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# In units of token match.
WEIGHTS = {
    # An entry's own text, fitted on commit messages.
    "token_match": 1.0,
    "opening": 0.292,
    "cosine": 0.193,
    "keyword": 0.113,
    "literal": 0.029,
    "length": -0.061,
    # Who, when and what was said around it, fitted on conversations.
    "author": 0.134,
    "date": 0.298,
    "nearby_turns": 0.399,
    "answers_question": 0.437,
    "best_of_thread": 0.267,
    "small_talk": -0.082,
    # Tie-breakers, set by hand: together they move a score less than a fair answer leads by.
    "recency": 0.02,
    "importance": 0.02,
    "affinity": 0.04,
    # About what context adds to any turn by chance, so that turns do not push notes aside.
    "in_thread": -0.1,
    # More than all the rest can add up to: a pasted error finds the entry that holds it.
    "verbatim": 2.0,
    "sighting": 2.0,
}

CONFIDENCE_WEIGHTS = {
    "constant": -7.02,
    "token_match": 17.4,
    "cosine": 17.54,
    "coverage": 1.38,
    "nearby_turns": 9.63,
    # How far it stands above the crowd.
    "lead": 4.91,
    # The longer the entry and the more entries, the better the best match is by chance alone.
    "length": -0.4,
    "journal_size": -0.93,
    "query_brevity": 2.38,
    # Words that a large journal has never seen mark another subject.
    "unknown_words": -0.86,
}
# In a large journal the answer to a vague question is often a runner-up among middling hits, so
# what counts there is whether the journal knows the question's subject at all.
SUBJECT_WEIGHTS = {
    "constant": -7.57,
    "journal_size": -2.29,
    # How many entries use the query's words.
    "familiarity": 2.65,
    # Token match against all candidates at once.
    "pooled_token_match": 13.63,
    "best_cosine": 15.17,
    "best_lead": 7.26,
}
LARGE_JOURNAL = 200
# Both are under even odds, since a weak reply also hides the runners-up.
WEAK_BELOW = 0.4
UNKNOWN_SUBJECT_BELOW = 1 / 3
_BEYOND_DOUBT = 0.9


def parts_of(signals: Mapping[str, Floats]) -> dict[str, Floats]:
    return {name: WEIGHTS[name] * values for name, values in signals.items()}


def score_of(signals: Mapping[str, Floats]) -> Floats:
    return np.asarray(sum(parts_of(signals).values()), np.float32)


def chance_of(evidence: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    odds = sum(weight * evidence[name] for name, weight in weights.items())
    return np.asarray(1 / (1 + np.exp(-np.clip(odds, -50, 50))), np.float32)


def confidence_of(evidence: Mapping[str, Floats]) -> Floats:
    """The chance that a question with such a hit has an answer in the journal."""
    return chance_of(evidence, CONFIDENCE_WEIGHTS)


def confidence_in_sighting(share: float) -> float:
    """Sure from four fifths of an error's words on."""
    return min(0.98, share - 0.05)


def is_large(evidence: Mapping[str, Floats]) -> bool:
    return bool(evidence["journal_size"][0] > np.log(LARGE_JOURNAL))


def anything_fits(evidence: Mapping[str, Floats]) -> bool:
    """Judged on the evidence of the best few hits."""
    confidence = float(confidence_of(evidence).max())
    if not is_large(evidence):
        return confidence >= WEAK_BELOW
    knows_subject = float(chance_of(evidence, SUBJECT_WEIGHTS)[0]) >= UNKNOWN_SUBJECT_BELOW
    return knows_subject or confidence >= _BEYOND_DOUBT
