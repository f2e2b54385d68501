"""The default mode: a pool of candidates, rescored token by token and in context."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from backstory.embedding.embedder import Floats
from backstory.model import SURE
from backstory.search import ranking
from backstory.search.confidence import evidence_of
from backstory.search.corpus import Candidate, Corpus
from backstory.search.errors import Sighting, Sightings, find_sightings
from backstory.search.keywords import search_keywords, strict_matches, without_tool_output
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.pool import weigh
from backstory.search.question import Question
from backstory.search.quoted_errors import find_quotations
from backstory.search.repeats import newer_twins_first, repeats_last
from backstory.search.signals import Signals, tie_breakers
from backstory.search.terms import Matches
from backstory.search.weights import PASTED

_STRICT_MATCHES = 10
_LEAST_SHARE_OF_BEST = 0.005
_LEAST_SHARE_TO_REORDER = 0.4
# Ranked beyond the limit, since a tie-breaker may lift one of them in.
_RUNNERS_UP = 10
_FEWEST_WORDS_PASTED = 3
_SIGHTINGS = 3
# Confidence in an entry that holds a pasted text, and in one from the days that were asked about.
_WORD_FOR_WORD, _ON_THE_DAYS = 0.95, 0.8


def search_auto(corpus: Corpus, request: Request) -> Outcome:
    embedder = corpus.embedder
    if request.strict or not request.query.units or embedder is None:
        return search_keywords(corpus, request)
    if not embedder.can_read(request.query.text):
        return _by_keywords_or_weak(corpus, request)
    prose, tool_output = without_tool_output(corpus)
    question = Question(prose, request.query, embedder)
    exact = _exact_matches(prose, question, _STRICT_MATCHES)
    sightings = find_sightings(corpus, request.query.text)
    good, nearest = _rank(prose, question, request, exact)
    if tool_output:
        good = _with_tool_output(good, tool_output, question, request.limit)
    good = _with_sightings(good, sightings, find_quotations(prose, request.query.text))
    return Outcome(good or nearest, question.terms, period=question.period)


def has_answer(corpus: Corpus, request: Request) -> bool:
    return any(hit.match != "weak" for hit in search_auto(corpus, request).hits)


def _exact_matches(corpus: Corpus, question: Question, limit: int) -> list[Candidate]:
    """Entries that hold every term, and among them any that hold the query word for word."""
    hits = strict_matches(corpus, question.terms, limit)
    if len(hits) >= limit:
        hits += strict_matches(corpus, [question.whole], limit)
    return list(dict.fromkeys(hit.candidate for hit in hits))


def _rank(
    corpus: Corpus, question: Question, request: Request, exact: list[Candidate]
) -> tuple[list[Hit], list[Hit]]:
    """The hits that are worth showing, in order, or else the best one marked as weak."""
    best, signals, evidence = _best(corpus, question, request, exact)
    if not best:
        return [], []
    weights, held = question.weights, Matches(corpus, question.terms, best).held
    confidences = fits = least = _least_confidence(question, signals, held)
    anything_fits = bool(least.any())
    if not question.is_only_a_date:
        confidences = np.maximum(ranking.confidence_of(evidence, weights), least)
        fits = np.maximum(ranking.chance_of(evidence, weights.fit), least)
        anything_fits |= ranking.anything_fits(evidence, weights)
    parts = {name: values.tolist() for name, values in ranking.parts_of(signals, weights).items()}
    hits = []
    for row, (one, share) in enumerate(zip(best, held.mean(axis=1).tolist(), strict=True)):
        own = {name: values[row] for name, values in parts.items() if values[row]}
        stage = _stage(question, share)
        hits.append(Hit(one, sum(own.values()), stage, own, float(confidences[row])))
    hits.sort(key=lambda hit: (round(hit.score, 4), hit.candidate.profile.timestamp), reverse=True)
    if not anything_fits:
        confidence = min(hits[0].confidence or 0, ranking.WEAK_BELOW)
        return [], [replace(hits[0], match="weak", confidence=confidence)]
    # A long shot may trail the list, but must not lead it because the order is by date.
    share = _LEAST_SHARE_OF_BEST if request.sort_by == "relevance" else _LEAST_SHARE_TO_REORDER
    shown = {best[row] for row in np.flatnonzero(fits >= share * fits.max())}
    hits = repeats_last([hit for hit in hits if hit.candidate in shown])
    if not question.period:
        hits = newer_twins_first(hits, dict(zip(best, held, strict=True)))
    return hits, []


def _best(
    corpus: Corpus, question: Question, request: Request, exact: list[Candidate]
) -> tuple[list[Candidate], Signals, Signals]:
    """The best of the pool, with their signals and the evidence that confidence is judged on."""
    if not (weighed := weigh(corpus, question, request.limit, exact)):
        return [], {}, {}
    signals, evidence = dict(weighed.measured.signals), evidence_of(corpus, question, weighed)
    if exact:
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
    pasted = signals.get("verbatim", 0.0) * _is_pasted(question) * _WORD_FOR_WORD
    return np.asarray(np.maximum(ranking.WEAK_BELOW * complete, pasted), np.float32)


def _is_pasted(question: Question) -> bool:
    return len(question.query.text.split()) >= _FEWEST_WORDS_PASTED


def _stage(question: Question, share_of_terms: float) -> str:
    if share_of_terms < 1:
        return "partial" if share_of_terms >= 0.5 else "semantic"
    return "typo" if any(term.correction for term in question.terms) else "strict"


def _with_tool_output(
    prose: list[Hit], tool_output: Corpus, question: Question, limit: int
) -> list[Hit]:
    """Tool output follows the prose, but for one entry that holds a pasted text word for word."""
    found = _exact_matches(tool_output, question, limit)
    if not found:
        return prose
    stage, least = _stage(question, 1), min((hit.score for hit in prose), default=0.0)
    tools = [Hit(one, least, stage, {"tool_output": least}, ranking.WEAK_BELOW) for one in found]
    pasted = np.flatnonzero(Matches(tool_output, [question.whole], found).coverage())
    if not len(pasted) or not _is_pasted(question):
        return [*prose, *tools]
    first = Hit(tools.pop(pasted[0]).candidate, PASTED, stage, {"verbatim": PASTED}, _WORD_FOR_WORD)
    place = sum("verbatim" in hit.parts for hit in prose)
    return [*prose[:place], first, *prose[place:], *tools]


def _with_sightings(hits: list[Hit], sightings: Sightings, quoted: list[Sighting]) -> list[Hit]:
    """An error's sightings come first, after any entry that holds it word for word."""
    printed = sightings.same[:_SIGHTINGS]
    quoting = [
        one._replace(share=ranking.share_of_quotation(one.share))
        for one in quoted
        if one.candidate not in sightings.different
    ]
    sure = [one for one in printed if ranking.confidence_in_sighting(one.share) >= SURE]
    seen: dict[Candidate, Hit] = {}
    score = PASTED
    for candidate, share, start in (*sure, *quoting[:_SIGHTINGS], *printed):
        if candidate not in seen:
            score, confidence = min(score, PASTED * share), ranking.confidence_in_sighting(share)
            parts = {"sighting": score}
            seen[candidate] = Hit(candidate, score, "partial", parts, confidence, start)
    verbatim = [hit for hit in hits if "verbatim" in hit.parts]
    for hit in verbatim:
        seen.pop(hit.candidate, None)
    rest = [
        replace(hit, confidence=min(hit.confidence or 0, ranking.WEAK_BELOW))
        if hit.candidate in sightings.different
        else hit
        for hit in hits
        if "verbatim" not in hit.parts and hit.candidate not in seen
    ]
    return [*verbatim, *seen.values(), *rest]


def _by_keywords_or_weak(corpus: Corpus, request: Request) -> Outcome:
    """For a script that the model cannot read, keywords are the only evidence."""
    outcome = search_keywords(corpus, request)
    if not outcome.hits and (embedder := corpus.embedder):
        vector = embedder.vector_of(request.query.text)
        outcome.hits = [Hit(one, 0.0, "weak", {}, 0.0) for one in corpus.nearest(vector, 1)[:1]]
    return outcome
