"""The default mode: a pool of candidates, rescored token by token and in context."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from backstory.embedding.embedder import Floats
from backstory.search import ranking
from backstory.search.confidence import evidence_of
from backstory.search.corpus import Candidate, Corpus
from backstory.search.keywords import search_keywords, strict_matches, without_tool_output
from backstory.search.outcome import Hit, Outcome, Ranked, Request
from backstory.search.pool import Weighed, weigh
from backstory.search.question import Question
from backstory.search.signals import Signals, tie_breakers
from backstory.search.terms import Matches
from backstory.text.prompts import is_routine

_STRICT_MATCHES = 10
_LEAST_SHARE_OF_BEST = 0.005
_LEAST_SHARE_TO_REORDER = 0.4
# Ranked beyond the limit, since a tie-breaker may lift one of them in.
_RUNNERS_UP = 10
_FEWEST_WORDS_PASTED = 3
# Confidence in an entry that holds a pasted text, and in one from the days that were asked about.
WORD_FOR_WORD, _ON_THE_DAYS = 0.95, 0.8


def search_auto(corpus: Corpus, request: Request) -> Outcome:
    embedder = corpus.embedder
    if request.strict or not request.query.units or embedder is None:
        return search_keywords(corpus, request)
    if not embedder.can_read(request.query.text):
        return _by_keywords_or_weak(corpus, request)
    prose = without_tool_output(corpus)[0]
    question = Question(prose, request.query, embedder)
    exact = exact_matches(prose, question, _STRICT_MATCHES)
    if not (weighed := weigh(prose, question, request.limit, exact)):
        return Outcome([], question.terms, question=question)
    scores = ranking.score_of(weighed.measured.signals, question.weights).tolist()
    pool = sorted(map(Ranked, weighed.pool, scores, weighed.measured.held), key=lambda r: -r.score)
    hits = _rank(prose, question, request, weighed, bool(exact))
    return Outcome(hits, question.terms, question=question, pool=pool)


def exact_matches(corpus: Corpus, question: Question, limit: int) -> list[Candidate]:
    """Entries that hold every term, and among them any that hold the query word for word."""
    hits = strict_matches(corpus, question.terms, limit)
    if len(hits) >= limit:
        hits += strict_matches(corpus, [question.whole], limit)
    return list(dict.fromkeys(hit.candidate for hit in hits))


def _rank(
    corpus: Corpus, question: Question, request: Request, weighed: Weighed, has_exact: bool
) -> list[Hit]:
    """The hits that are worth showing, in order, or else the best one marked as weak."""
    best, signals, evidence = _best(corpus, question, request, weighed, has_exact)
    weights, held = question.weights, Matches(corpus, question.terms, best).held
    confidences = fits = least = _least_confidence(question, signals, held)
    anything_fits = bool(least.any())
    if not question.is_only_a_date:
        confidences = ranking.confidence_of(evidence, weights)
        if is_routine(question.query.text) and not question.is_topic:
            # That a chore was done before answers nothing.
            confidences = np.minimum(
                confidences, np.where(evidence["agent_turn"], ranking.GUESS, 1)
            )
        confidences = np.maximum(confidences, least)
        fits = np.maximum(ranking.chance_of(evidence, weights.fit), least)
        anything_fits |= ranking.anything_fits(evidence, weights)
    parts = {name: values.tolist() for name, values in ranking.parts_of(signals, weights).items()}
    hits = []
    for row, (one, share) in enumerate(zip(best, held.mean(axis=1).tolist(), strict=True)):
        own = {name: values[row] for name, values in parts.items() if values[row]}
        match, confidence = match_of(question, share), float(confidences[row])
        hits.append(Hit(one, sum(own.values()), match, own, confidence, None, "verbatim" in own))
    hits.sort(key=lambda hit: (round(hit.score, 4), hit.candidate.profile.timestamp), reverse=True)
    if not anything_fits:
        confidence = min(hits[0].confidence or 0, ranking.WEAK_BELOW)
        return [replace(hits[0], match="weak", confidence=confidence)]
    # A long shot may trail the list, but must not lead it because the order is by date.
    share = _LEAST_SHARE_OF_BEST if request.sort_by == "relevance" else _LEAST_SHARE_TO_REORDER
    shown = {best[row] for row in np.flatnonzero(fits >= share * fits.max())}
    return [hit for hit in hits if hit.candidate in shown]


def _best(
    corpus: Corpus, question: Question, request: Request, weighed: Weighed, has_exact: bool
) -> tuple[list[Candidate], Signals, Signals]:
    """The best of the pool, with their signals and the evidence that confidence is judged on."""
    signals, evidence = dict(weighed.measured.signals), evidence_of(corpus, question, weighed)
    if has_exact:
        signals["verbatim"] = Matches(corpus, [question.whole], weighed.pool).coverage()
    order = np.argsort(-ranking.score_of(signals, question.weights), kind="stable")
    rows = order[: request.limit + _RUNNERS_UP]
    best = [weighed.pool[row] for row in rows]
    signals = {name: values[rows] for name, values in signals.items()} | tie_breakers(best, request)
    return best, signals, {name: values[rows] for name, values in evidence.items()}


def _least_confidence(question: Question, signals: Signals, held: NDArray[np.bool_]) -> Floats:
    """What is certain of a hit, whatever the model makes of it. Above 0, it is never weak."""
    date = signals["date"]
    if question.is_only_a_date:
        # The days just after count only when nothing happened on the ones named.
        return np.asarray(_ON_THE_DAYS * (date == 1) if 1 in date else date / 2, np.float32)
    # Its date stands in for the words of a date.
    undated = [term in question.undated_terms for term in question.terms]
    complete = held.all(axis=1) | (held[:, undated].all(axis=1) & (date > 0))
    pasted = signals.get("verbatim", 0.0) * is_pasted(question) * WORD_FOR_WORD
    return np.asarray(np.maximum(ranking.WEAK_BELOW * complete, pasted), np.float32)


def is_pasted(question: Question) -> bool:
    return len(question.query.text.split()) >= _FEWEST_WORDS_PASTED


def match_of(question: Question, share_of_terms: float) -> str:
    if share_of_terms < 1:
        return "partial" if share_of_terms >= 0.5 else "semantic"
    return "typo" if any(term.correction for term in question.terms) else "strict"


def _by_keywords_or_weak(corpus: Corpus, request: Request) -> Outcome:
    """For a script that the model cannot read, keywords are the only evidence."""
    outcome = search_keywords(corpus, request)
    if not outcome.hits and (embedder := corpus.embedder):
        vector = embedder.vector_of(request.query.text)
        outcome.hits = [Hit(one, 0.0, "weak", {}, 0.0) for one in corpus.nearest(vector, 1)[:1]]
    return outcome
