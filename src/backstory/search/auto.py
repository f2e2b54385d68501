"""The default mode: a pool of candidates, rescored token by token and in context."""

from dataclasses import replace

import numpy as np

from backstory.search import ranking
from backstory.search.corpus import Candidate, Corpus
from backstory.search.errors import Sightings, find_sightings
from backstory.search.keywords import search_keywords, strict_matches, without_tool_output
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.pool import weigh
from backstory.search.question import Question
from backstory.search.signals import tie_breakers
from backstory.search.terms import Matches

_STRICT_MATCHES = 10
_LEAST_SHARE_OF_BEST = 0.005
_LEAST_SHARE_TO_REORDER = 0.4
# Ranked beyond the limit, since a tie-breaker may lift one of them in.
_RUNNERS_UP = 10
_FEWEST_WORDS_PASTED = 3
_SIGHTINGS = 3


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
    hits, anything_fits = _rank(prose, question, request, exact)
    good = _worth_showing(hits, request) if anything_fits else []
    if tool_output:
        good = _with_tool_output(good, tool_output, question, request.limit)
    good = _with_sightings(good, sightings)
    weak = [replace(hit, match="weak") for hit in hits[:1]]
    return Outcome(good or weak, question.terms, period=question.period)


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
) -> tuple[list[Hit], bool]:
    """The best hits in order, and whether any of them fits."""
    pool, signals, evidence = weigh(corpus, question, request.limit, exact)
    if not pool:
        return [], False
    if exact:
        signals["verbatim"] = Matches(corpus, [question.whole], pool).coverage()
    rows = np.argsort(-ranking.score_of(signals), kind="stable")[: request.limit + _RUNNERS_UP]
    best = [pool[row] for row in rows]
    signals = {name: values[rows] for name, values in signals.items()} | tie_breakers(best, request)
    evidence = {name: values[rows] for name, values in evidence.items()}
    held = Matches(corpus, question.terms, best).held
    # An entry that holds every term is never weak. Its date stands in for the words of a date.
    undated = [term in question.undated_terms for term in question.terms]
    complete = held.all(axis=1) | (held[:, undated].all(axis=1) & (signals["date"] > 0))
    confidences = np.maximum(ranking.confidence_of(evidence), ranking.WEAK_BELOW * complete)
    parts = {name: values.tolist() for name, values in ranking.parts_of(signals).items()}
    hits = []
    for row, (one, share) in enumerate(zip(best, held.mean(axis=1).tolist(), strict=True)):
        own = {name: values[row] for name, values in parts.items() if values[row]}
        stage = _stage(question, share)
        hits.append(Hit(one, sum(own.values()), stage, own, float(confidences[row])))
    hits.sort(key=lambda hit: (round(hit.score, 4), hit.candidate.profile.timestamp), reverse=True)
    return hits, bool(complete.any()) or ranking.anything_fits(evidence)


def _stage(question: Question, share_of_terms: float) -> str:
    if share_of_terms < 1:
        return "partial" if share_of_terms >= 0.5 else "semantic"
    return "typo" if any(term.correction for term in question.terms) else "strict"


def _worth_showing(hits: list[Hit], request: Request) -> list[Hit]:
    """A long shot may trail the list, but must not lead it because the order is by date."""
    share = _LEAST_SHARE_OF_BEST if request.sort_by == "relevance" else _LEAST_SHARE_TO_REORDER
    least = share * max(hit.confidence or 0 for hit in hits)
    return [hit for hit in hits if (hit.confidence or 0) >= least]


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
    if not len(pasted) or len(question.query.text.split()) < _FEWEST_WORDS_PASTED:
        return [*prose, *tools]
    weight = ranking.WEIGHTS["verbatim"]
    first = Hit(tools.pop(pasted[0]).candidate, weight, stage, {"verbatim": weight}, 1.0)
    place = sum("verbatim" in hit.parts for hit in prose)
    return [*prose[:place], first, *prose[place:], *tools]


def _with_sightings(hits: list[Hit], sightings: Sightings) -> list[Hit]:
    """An error's sightings come first, after any entry that holds it word for word."""
    seen: dict[Candidate, Hit] = {}
    for candidate, share, start in sightings.same[:_SIGHTINGS]:
        score = ranking.WEIGHTS["sighting"] * share
        confidence = ranking.confidence_in_sighting(share)
        seen[candidate] = Hit(candidate, score, "partial", {"sighting": score}, confidence, start)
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
