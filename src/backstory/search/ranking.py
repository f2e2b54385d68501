"""Scores and confidence as pure functions of named signals."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from backstory.model import SURE
from backstory.search.weights import Weights

Floats = NDArray[np.float32]
Named = Mapping[str, Floats]

LARGE_JOURNAL = 200
# Both are under even odds, since a weak reply also hides the runners-up.
WEAK_BELOW = 0.4
UNKNOWN_SUBJECT_BELOW = 1 / 3
_BEYOND_DOUBT = 0.9
# The log-odds of an answer turn into confidence at these rates, below and above even odds.
_SLOPES = (1.5, 0.25)


def parts_of(signals: Named, weights: Weights) -> dict[str, Floats]:
    own = weights.score
    if "agent_turn" not in signals:
        return {name: own[name] * values for name, values in signals.items()}
    is_turn, for_turns = signals["agent_turn"] > 0, own | weights.turn
    return {
        name: np.where(is_turn, for_turns[name], own.get(name, 0.0)).astype(np.float32) * values
        for name, values in signals.items()
    }


def score_of(signals: Named, weights: Weights) -> Floats:
    return np.asarray(sum(parts_of(signals, weights).values()), np.float32)


def chance_of(evidence: Named, weights: Mapping[str, float]) -> Floats:
    odds = sum(weight * evidence[name] for name, weight in weights.items())
    return np.asarray(1 / (1 + np.exp(-np.clip(odds, -50, 50))), np.float32)


def answer_odds(evidence: Named, weights: Weights) -> Floats:
    """The log-odds that the journal answers the question, going by each hit alone."""
    chance = chance_of(evidence, weights.fit) * chance_of(evidence, weights.answer)
    chance = np.clip(chance, 1e-6, 1 - 1e-4)
    return np.asarray(np.log(chance / (1 - chance)), np.float32)


def confidence_of(evidence: Named, weights: Weights) -> Floats:
    """The chance that the journal answers the question, and this hit is part of the answer."""
    odds = answer_odds(evidence, weights)
    best = float(odds.max())
    answered = 1 / (1 + (1 / SURE - 1) * np.exp(-_SLOPES[best > 0] * best))
    share = weights.share["behind"] * evidence["behind"] + weights.share["doubt"] * (best - odds)
    return np.asarray(answered * np.exp(share - share.max()), np.float32)


def confidence_in_error(share: float) -> float:
    """Sure from four fifths of an error's words on."""
    return share - 0.05


def share_of_quotation(share: float) -> float:
    """Someone chose the words that they quote, so a few are worth most of a printed error."""
    return 0.65 + 0.35 * share


def is_large(evidence: Named) -> bool:
    return bool(evidence["journal_size"][0] > np.log(LARGE_JOURNAL))


def anything_fits(evidence: Named, weights: Weights) -> bool:
    """Judged on the evidence of the best few hits."""
    fit = float(chance_of(evidence, weights.fit).max())
    if not is_large(evidence):
        return fit >= WEAK_BELOW
    knows_subject = float(chance_of(evidence, weights.subject)[0]) >= UNKNOWN_SUBJECT_BELOW
    return knows_subject or fit >= _BEYOND_DOUBT
