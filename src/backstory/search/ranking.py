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
_OFFSET = {"agent_turn_offset": 1.0}
_TURNS_COMPARED = 3
# The most confidence in a hit that something speaks against.
GUESS = 0.6
# The lead over the crowd that a turn needs for the rate above even odds to apply in full.
_CLEAR_LEAD = 0.4
# A turn that is not the likeliest is right about half of the time, however near it comes.
_RUNNER_UP = 0.75
_BEYOND_DOUBT = 0.9
# The log-odds of an answer turn into confidence at these rates, below and above even odds.
_SLOPES = (1.5, 0.25)


def parts_of(signals: Named, weights: Weights) -> dict[str, Floats]:
    own = weights.score
    if "agent_turn" not in signals:
        return {name: own[name] * values for name, values in signals.items()}
    is_turn, for_turns = signals["agent_turn"] > 0, own | weights.turn | _OFFSET
    return {
        name: np.where(is_turn, for_turns[name], own.get(name, 0.0)).astype(np.float32) * values
        for name, values in signals.items()
        if name != "agent_turn"
    }


def score_of(signals: Named, weights: Weights) -> Floats:
    return np.asarray(sum(parts_of(signals, weights).values()), np.float32)


def offset_of_turns(signals: Named, weights: Weights) -> Floats:
    """What makes the best turn score as a note would that matched as well.

    Turns have weights of their own, whose sum drifts from a note's as a query gets longer.
    """
    is_turn = signals["agent_turn"] > 0
    scores = np.where(is_turn, score_of(signals, weights), -np.inf)
    best = np.argsort(-scores)[: min(_TURNS_COMPARED, is_turn.sum())]
    as_notes = score_of({k: v for k, v in signals.items() if k in weights.score}, weights)
    return np.asarray(is_turn * (as_notes[best].max() - scores.max()), np.float32)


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
    first = int(odds.argmax())
    is_turn = evidence["agent_turn"] > 0
    # Many turns say nearly the same, and most of them in passing.
    clear = min(1.0, evidence["above_chance"][first] / _CLEAR_LEAD) if is_turn[first] else 1.0
    slope = _SLOPES[1] * clear if best > 0 else _SLOPES[0]
    answered = 1 / (1 + (1 / SURE - 1) * np.exp(-slope * best))
    share = weights.share["behind"] * evidence["behind"] + weights.share["doubt"] * (best - odds)
    confidences = answered * np.exp(share - share.max())
    is_runner_up = is_turn & (share < share.max())
    return np.asarray(confidences * np.where(is_runner_up, _RUNNER_UP, 1), np.float32)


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
