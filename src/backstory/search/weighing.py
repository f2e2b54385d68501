"""From a question to a pool of candidates with all their signals."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backstory.search import ranking
from backstory.search.authors import named_authors
from backstory.search.conversation import conversation_signals
from backstory.search.corpus import Candidate, Corpus
from backstory.search.pool import FROM_VECTORS, gather, neighbours_of, passing, turns_around
from backstory.search.question import Question
from backstory.search.signals import Measured, Signals, measure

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
