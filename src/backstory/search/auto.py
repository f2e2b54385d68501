"""The default mode: a pool of candidates, rescored token by token and in context."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backstory.search import ranking
from backstory.search.conversation import conversation_signals
from backstory.search.corpus import Candidate, Corpus
from backstory.search.embedder import Floats
from backstory.search.keywords import search_keywords, strict_matches, without_tool_output
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.pool import Neighbours, gather, neighbours_of, passing
from backstory.search.question import Question
from backstory.search.signals import Signals, measure
from backstory.search.standing import tie_breakers
from backstory.search.terms import Matches, look_up
from backstory.text.query import Unit

# The best turns bring their neighbours into the pool, and the best of those bring theirs.
_TURNS_FOLLOWED = (15, 20)
_STRICT_MATCHES = 10
# Below this an entry is not worth its tokens, even after good hits.
_LEAST_CONFIDENCE = 0.03


class Weighed(NamedTuple):
    pool: list[Candidate]
    signals: Signals
    # What confidence is judged on.
    evidence: Signals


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
    hits = _rank(prose, question, request, exact)
    good = _good_enough(hits, exact)
    outcome = Outcome(_with_tool_output(good, from_tools, question), question.terms)
    outcome.hits = outcome.hits or [replace(hit, match="weak") for hit in hits[:1]]
    outcome.period = question.period
    return outcome


def has_answer(corpus: Corpus, request: Request) -> bool:
    return any(hit.match != "weak" for hit in search_auto(corpus, request).hits)


def weigh(
    corpus: Corpus, question: Question, limit: int, known: Sequence[Candidate] = ()
) -> Weighed:
    """Gather a pool, with `known` in it, and measure every signal that depends on the query."""
    eligible = list(dict.fromkeys([*known, *gather(corpus, question, limit)]))
    pool = list(eligible)
    signals, token_cosines, coverage = measure(corpus, question, pool)
    neighbours: Neighbours = {}
    context: Signals = {}
    for count in _TURNS_FOLLOWED if any(one.profile.thread for one in pool) else ():
        best = [pool[row] for row in np.argsort(-ranking.score_of(signals | context))]
        turns = [one for one in best if one.profile.thread and one not in neighbours]
        neighbours |= neighbours_of(corpus, turns[: max(count, limit)], question)
        around = (other for near in neighbours.values() for other in near if other)
        if new := list(dict.fromkeys([*pool, *around]))[len(pool) :]:
            more = measure(corpus, question, new)
            pool += new
            signals = {name: np.append(signals[name], more.signals[name]) for name in signals}
            token_cosines = np.concatenate([token_cosines, more.token_cosines])
            coverage = np.append(coverage, more.coverage)
        own = ranking.score_of({k: v for k, v in signals.items() if k not in ("author", "date")})
        context = conversation_signals(
            pool, neighbours, token_cosines, question.tokens.weights, own
        )
    signals |= context
    allowed = {*eligible, *passing(corpus, pool[len(eligible) :])}
    rows = [row for row, one in enumerate(pool) if one in allowed]
    evidence = _evidence(corpus, question, signals, coverage)
    return Weighed(
        [pool[row] for row in rows],
        {name: values[rows] for name, values in signals.items()},
        {name: values[rows] for name, values in evidence.items()},
    )


def _evidence(corpus: Corpus, question: Question, signals: Signals, coverage: Floats) -> Signals:
    ones = np.ones_like(coverage)
    return {
        **signals,
        "constant": ones,
        "nearby_turns": signals.get("nearby_turns", 0 * ones),
        "coverage": coverage,
        # The more entries and the fewer tokens, the better the best match is by chance alone.
        "journal_size": ones * math.log1p(corpus.entries),
        "query_brevity": ones / max(1, len(question.tokens.weights)),
        "unknown_words": ones
        * sum(t.weight for t in question.scored_terms if not t.entries)
        / max(1e-6, sum(t.weight for t in question.scored_terms)),
    }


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
) -> list[Hit]:
    pool, signals, evidence = weigh(corpus, question, request.limit, list(exact))
    if not pool:
        return []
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
    return sorted(hits, key=lambda hit: -round(hit.score, 4))


def _stages(corpus: Corpus, question: Question, candidates: Sequence[Candidate]) -> list[str]:
    complete = "typo" if any(term.correction for term in question.terms) else "strict"
    shares = Matches(corpus, question.terms, candidates).held.mean(axis=1).tolist()
    return [
        complete if share == 1 else "partial" if share >= 0.5 else "semantic" for share in shares
    ]


def _good_enough(hits: list[Hit], exact: dict[Candidate, bool]) -> list[Hit]:
    for hit in hits:
        # An entry that holds every term is never weak, whatever the model makes of it.
        if hit.candidate in exact or hit.match in ("strict", "typo"):
            hit.confidence = max(hit.confidence or 0, ranking.WEAK_BELOW)
    if not any((hit.confidence or 0) >= ranking.WEAK_BELOW for hit in hits):
        return []
    return [hit for hit in hits if (hit.confidence or 0) >= _LEAST_CONFIDENCE]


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
