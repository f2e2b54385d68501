"""Signals from the turns around a turn: an answer often lacks the words of its question.

Each is zero for an entry outside any thread, so that both kinds rank on one scale.
"""

from collections.abc import Sequence

import numpy as np

from backstory.embedding.embedder import Floats
from backstory.search.corpus import Candidate
from backstory.search.pool import Neighbours
from backstory.search.signals import Signals

# A turn of fewer words than this is likely to be a greeting or an acknowledgement.
_SUBSTANTIAL_WORDS = 40


def conversation_signals(
    pool: Sequence[Candidate],
    neighbours: Neighbours,
    token_cosines: Floats,
    token_weights: Floats,
    own_scores: Floats,
) -> Signals:
    row_of = {(one.shelf.volume, one.profile.id): row for row, one in enumerate(pool)}
    # A neighbour that is missing, or did not reach the pool, is the turn itself and adds nothing.
    around = np.array(
        [
            [row_of.get((one.shelf.volume, i or 0), row) for i in neighbours.get(one, (None,) * 4)]
            for row, one in enumerate(pool)
        ],
        np.intp,
    )
    gains = np.maximum(token_cosines[around] - token_cosines[:, None], 0)
    is_turn = np.array([one.profile.thread is not None for one in pool], np.bool_)
    asks = np.array(["?" in one.profile.content[-200:] for one in pool], np.bool_)
    words = np.array([one.profile.length for one in pool], np.float32)
    previous = around[:, 1]
    signals = {
        "in_thread": is_turn,
        "nearby_turns": gains.max(axis=1) @ token_weights,
        "answers_question": asks[previous] * (gains[:, 1] @ token_weights),
        "best_of_thread": _best_of_thread(pool, own_scores) - own_scores,
        "small_talk": is_turn * np.log(np.maximum(_SUBSTANTIAL_WORDS / (words + 3), 1)),
    }
    return {name: values.astype(np.float32) for name, values in signals.items()}


def _best_of_thread(pool: Sequence[Candidate], scores: Floats) -> Floats:
    threads = [(one.shelf.volume, one.profile.thread or one.profile.id) for one in pool]
    best: dict[object, float] = {}
    for thread, score in zip(threads, scores.tolist(), strict=True):
        best[thread] = max(score, best.get(thread, score))
    return np.array([best[thread] for thread in threads], np.float32)
