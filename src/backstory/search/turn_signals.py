"""Signals from what was said around a turn, among people or between a person and an agent."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from backstory.embedding.embedder import Floats
from backstory.search.corpus import Candidate, exchange_key, is_agents_turn, noted
from backstory.search.signals import Signals
from backstory.text.times import seconds_of

Neighbours = dict[Candidate, tuple[int | None, ...]]
"""For a turn, the ids of the two before it and the two after it."""

# A turn of fewer words than this is likely to be a greeting, an acknowledgement or narration.
_SUBSTANTIAL_WORDS = 40
# A turn that scores this much under another is on a different subject.
_NEARLY_AS_GOOD = 0.18
# In token match.
_UNRELATED_TO_RELATED = (0.15, 0.3)


def talk_signals(
    pool: Sequence[Candidate],
    neighbours: Neighbours,
    token_cosines: Floats,
    token_weights: Floats,
) -> Signals:
    """Among people, an answer often lacks the words of the question just before it."""
    row_of = {(one.scope.embedded_store, one.profile.id): row for row, one in enumerate(pool)}
    # A neighbour that is missing, or did not reach the pool, is the turn itself and adds nothing.
    around = np.array(
        [
            [
                row_of.get((one.scope.embedded_store, i or 0), row)
                for i in neighbours.get(one, (None,) * 4)
            ]
            for row, one in enumerate(pool)
        ],
        np.intp,
    )
    gains = np.maximum(token_cosines[around] - token_cosines[:, None], 0)
    is_turn = np.array([one in neighbours for one in pool], np.bool_)
    asks = np.array(["?" in one.profile.content[-200:] for one in pool], np.bool_)
    words = np.array([one.profile.length for one in pool], np.float32)
    previous = around[:, 1]
    signals = {
        "in_thread": is_turn,
        "nearby_turns": gains.max(axis=1) @ token_weights,
        "answers_question": asks[previous] * (gains[:, 1] @ token_weights),
        "small_talk": is_turn * np.log(np.maximum(_SUBSTANTIAL_WORDS / (words + 3), 1)),
    }
    return {name: values.astype(np.float32) for name, values in signals.items()}


def turn_signals(pool: Sequence[Candidate]) -> Signals:
    """What part each candidate plays in an agent's conversation."""
    is_turn = np.array([*map(is_agents_turn, pool)], np.bool_)
    kinds = _kinds(pool)
    signals = {
        "agent_turn": is_turn,
        "narration": (kinds == "narration") * (1 - _substance(pool)),
        "prompt": kinds == "prompt",
        # A subagent's findings are raw material, which the agent that asked for them sums up.
        "delegated": (kinds == "report") | [_is_subagents(one) for one in pool],
    }
    return {name: (is_turn * values).astype(np.float32) for name, values in signals.items()}


def exchange_signals(
    pool: Sequence[Candidate], own_scores: Floats, token_cosines: Floats, token_weights: Floats
) -> Signals:
    """With an agent, the words of a question are spread over a prompt and its replies."""
    is_turn = np.array([*map(is_agents_turn, pool)], np.bool_)
    kinds, exchanges = _kinds(pool), _numbered(map(exchange_key, pool))
    threads = _numbered((one.scope.embedded_store, one.profile.thread) for one in pool)
    times = np.array([seconds_of(one.profile.timestamp) for one in pool])
    # One row a candidate, one column another.
    is_later = times > times[:, None]
    revisits = is_later & (threads == threads[:, None]) & (exchanges != exchanges[:, None])
    fits = np.clip(1 - (own_scores[is_turn].max() - own_scores) / _NEARLY_AS_GOOD, 0, 1)
    together = np.full_like(token_cosines, -1)
    np.maximum.at(together, exchanges, token_cosines)
    # A turn that matches no better than any text would is not lifted by its company.
    related = np.interp(token_cosines @ token_weights, _UNRELATED_TO_RELATED, (0, 1))
    signals = {
        "exchange_match": related * ((together[exchanges] - token_cosines) @ token_weights),
        "best_of_session": related * _lead(threads, own_scores),
        # A later reply on the same subject may have reversed this one.
        "overtaken": (revisits * fits * (kinds != "prompt")).max(axis=1),
    }
    return {name: (is_turn * values).astype(np.float32) for name, values in signals.items()}


def _lead(groups: NDArray[np.intp], scores: Floats) -> Floats:
    """How far each score is under the best of its group."""
    best = np.full(len(groups), -np.inf, np.float32)
    np.maximum.at(best, groups, scores)
    return np.asarray(best[groups] - scores, np.float32)


def _numbered(keys: Iterable[Hashable]) -> NDArray[np.intp]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def _kinds(pool: Sequence[Candidate]) -> NDArray[np.str_]:
    return np.array([one.kind or "" for one in pool], np.str_)


def _substance(pool: Sequence[Candidate]) -> Floats:
    words = np.array([one.profile.length for one in pool], np.float32)
    return np.asarray(np.minimum(words / _SUBSTANTIAL_WORDS, 1), np.float32)


def _is_subagents(turn: Candidate) -> bool:
    return bool(noted(turn, "parent_thread"))
