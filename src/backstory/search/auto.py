"""The default mode: a pool of candidates, rescored token by token and in context."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from backstory.search import ranking
from backstory.search.corpus import Candidate, Corpus
from backstory.search.keywords import search_keywords, strict_matches, without_tool_output
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.question import Question
from backstory.search.standing import tie_breakers
from backstory.search.terms import Matches, look_up
from backstory.search.weighing import weigh
from backstory.text.query import Unit

_STRICT_MATCHES = 10
_LEAST_SHARE_OF_BEST = 0.005


def search_auto(corpus: Corpus, request: Request) -> Outcome:
    embedder = corpus.embedder
    if request.strict or not request.query.units or embedder is None:
        return search_keywords(corpus, request)
    if not embedder.can_read(request.query.text):
        return _by_keywords_or_weak(corpus, request)
    prose, tool_output = without_tool_output(corpus)
    question = Question(prose, request.query, embedder)
    exact = _exact_matches(prose, question, _STRICT_MATCHES)
    from_tools = _exact_matches(tool_output, question, request.limit) if tool_output else {}
    hits, anything_fits = _rank(prose, question, request, exact)
    good = _good_enough(hits, anything_fits)
    outcome = Outcome(_with_tool_output(good, from_tools, question), question.terms)
    outcome.hits = outcome.hits or [replace(hit, match="weak") for hit in hits[:1]]
    outcome.period = question.period
    return outcome


def has_answer(corpus: Corpus, request: Request) -> bool:
    return any(hit.match != "weak" for hit in search_auto(corpus, request).hits)


def _exact_matches(corpus: Corpus, question: Question, limit: int) -> dict[Candidate, bool]:
    """Entries that hold every term, and for each whether it holds the query word for word."""
    found = [hit.candidate for hit in strict_matches(corpus, question.terms, limit)]
    if not found:
        return {}
    whole = look_up(corpus, [Unit("literal", " ".join(question.query.text.split()))])
    if len(found) >= limit:
        found += [hit.candidate for hit in strict_matches(corpus, whole, limit)]
    return dict(zip(found, Matches(corpus, whole, found).held[:, 0].tolist(), strict=True))


def _rank(
    corpus: Corpus, question: Question, request: Request, exact: dict[Candidate, bool]
) -> tuple[list[Hit], bool]:
    """The best hits in order, and whether any of them fits."""
    pool, signals, evidence = weigh(corpus, question, request.limit, list(exact))
    if not pool:
        return [], False
    signals["verbatim"] = np.array([exact.get(one, False) for one in pool], np.float32)
    rows = np.argsort(-ranking.score_of(signals), kind="stable")[: request.limit + 10]
    best = [pool[row] for row in rows]
    signals = {name: values[rows] for name, values in signals.items()} | tie_breakers(best, request)
    parts = {name: values.tolist() for name, values in ranking.parts_of(signals).items()}
    confidences = ranking.confidence_of(evidence)[rows].tolist()
    hits = [
        Hit(one, score, match, {k: v[row] for k, v in parts.items() if v[row]}, confidences[row])
        for row, (one, score, match) in enumerate(
            zip(
                best,
                ranking.score_of(signals).tolist(),
                _stages(corpus, question, best),
                strict=True,
            )
        )
    ]
    hits.sort(key=lambda hit: hit.candidate.profile.timestamp, reverse=True)
    hits.sort(key=lambda hit: -round(hit.score, 4))
    return hits, ranking.anything_fits({name: values[rows] for name, values in evidence.items()})


def _stages(corpus: Corpus, question: Question, candidates: Sequence[Candidate]) -> list[str]:
    complete = "typo" if any(term.correction for term in question.terms) else "strict"
    shares = Matches(corpus, question.terms, candidates).held.mean(axis=1).tolist()
    return [
        complete if share == 1 else "partial" if share >= 0.5 else "semantic" for share in shares
    ]


def _good_enough(hits: list[Hit], anything_fits: bool) -> list[Hit]:
    # An entry that holds every term is never weak, whatever the model makes of it.
    complete = [hit for hit in hits if hit.match in ("strict", "typo")]
    for hit in complete:
        hit.confidence = max(hit.confidence or 0, ranking.WEAK_BELOW)
    if not (anything_fits or complete):
        return []
    # Far below the best hit's, an entry is not worth its tokens.
    least = _LEAST_SHARE_OF_BEST * max(hit.confidence or 0 for hit in hits)
    return [hit for hit in hits if (hit.confidence or 0) >= least]


def _with_tool_output(
    prose: list[Hit], from_tools: dict[Candidate, bool], question: Question
) -> list[Hit]:
    """Tool output follows the prose, but for one entry that holds a pasted text word for word."""
    stage = "typo" if any(term.correction for term in question.terms) else "strict"
    least = min((hit.score for hit in prose), default=0.0)
    tools = [
        Hit(one, least, stage, {"tool_output": least}, ranking.WEAK_BELOW)
        for one in sorted(from_tools, key=lambda one: not from_tools[one])
    ]
    verbatim = [hit for hit in prose if "verbatim" in hit.parts]
    if tools and from_tools[tools[0].candidate] and len(question.query.text.split()) > 2:
        weight = ranking.WEIGHTS["verbatim"]
        pasted = Hit(tools.pop(0).candidate, weight, stage, {"verbatim": weight}, 1.0)
        return [*verbatim, pasted, *prose[len(verbatim) :], *tools]
    return [*prose, *tools]


def _by_keywords_or_weak(corpus: Corpus, request: Request) -> Outcome:
    """For a script that the model cannot read, keywords are the only evidence."""
    outcome = search_keywords(corpus, request)
    if not outcome.hits and (embedder := corpus.embedder):
        vector = embedder.read_tokens(embedder.tokenize(request.query.text)).vector
        outcome.hits = [Hit(one, 0.0, "weak", {}, 0.0) for one in corpus.nearest(vector, 1)[:1]]
    return outcome
