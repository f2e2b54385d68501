"""The modes with a fixed formula: `semantic`, `hybrid` and `blend`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from backstory import limits
from backstory.embedding.embedder import Floats
from backstory.embedding.models import ENGLISH
from backstory.search.corpus import Candidate, Corpus, measure_cosines
from backstory.search.keywords import search_keywords
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.signals import affinity_of, recency
from backstory.search.terms import Matches

RRF_K = 60  # Cormack, Clarke and Büttcher 2009
# These two are local-memory-mcp's.
BLEND_WEIGHTS = {"similarity": 0.40, "keyword": 0.30, "recency": 0.15, "affinity": 0.15}
_FEW_CANDIDATES = 5
_SMALLEST_LIST = 50


def search_semantic(corpus: Corpus, request: Request) -> Outcome:
    if not request.strict:
        return Outcome(nearest_to(corpus, _query_vector(corpus, request), request))
    outcome, nearest = _both_lists(corpus, replace(request, limit=limits.RESULTS))
    matched = _stages_of(outcome)
    outcome.hits = [
        Hit(one, one.cosine, matched[one], {"similarity": one.cosine})
        for one in nearest
        if one.cosine >= request.similarity_threshold or not one.cosines
    ]
    return outcome


def nearest_to(corpus: Corpus, vector: Floats | None, request: Request) -> list[Hit]:
    return [
        Hit(one, one.cosine, "semantic", {"similarity": one.cosine})
        for one in ([] if vector is None else corpus.nearest(vector, request.limit))
        if one.cosine >= request.similarity_threshold
    ]


def search_hybrid(corpus: Corpus, request: Request, has_answer: Callable[[], bool]) -> Outcome:
    outcome, nearest = _both_lists(corpus, request)
    matched = _stages_of(outcome)
    lists = {
        "keyword": list(matched),
        "similarity": [one for one in nearest if one.cosine >= request.similarity_threshold],
    }
    parts: dict[Candidate, dict[str, float]] = {}
    for name, ranked in lists.items():
        for rank, candidate in enumerate(ranked, start=1):
            parts.setdefault(candidate, {})[name] = 1 / (RRF_K + rank)
    hits = _ranked(parts, matched)
    fallback = [Hit(one, 0.0, "semantic", {}) for one in nearest[:1]]
    outcome.hits = _or_weak(request, hits, hits or fallback, has_answer)
    return outcome


def search_blend(corpus: Corpus, request: Request, has_answer: Callable[[], bool]) -> Outcome:
    outcome, nearest = _both_lists(corpus, request)
    matched = _stages_of(outcome)
    pool = list(dict.fromkeys([*matched, *nearest]))
    bm25 = Matches(corpus, outcome.terms, pool).bm25()
    signals = {
        "similarity": [max(0.0, one.cosine) for one in pool],
        "keyword": (bm25 / bm25.max(initial=1e-6)).tolist(),
        "recency": [recency(one) for one in pool],
        "affinity": affinity_of(pool, request),
    }
    parts = {
        one: {name: weight * signals[name][row] for name, weight in BLEND_WEIGHTS.items()}
        for row, one in enumerate(pool)
    }
    hits = _ranked(parts, matched)
    lenient, strict = (corpus.embedder.record if corpus.embedder else ENGLISH).blend_floors
    floor = lenient if len(pool) <= _FEW_CANDIDATES else strict
    outcome.hits = _or_weak(request, [hit for hit in hits if hit.score >= floor], hits, has_answer)
    return outcome


def _query_vector(corpus: Corpus, request: Request) -> Floats | None:
    embedder = corpus.embedder
    return embedder.vector_of(request.query.text) if embedder else None


def _both_lists(corpus: Corpus, request: Request) -> tuple[Outcome, list[Candidate]]:
    """The keyword hits, and the nearest entries: in a strict search, the nearest of those hits."""
    size = max(_SMALLEST_LIST, 2 * request.limit)
    outcome = search_keywords(corpus, replace(request, limit=size))
    matched = [hit.candidate for hit in outcome.hits]
    vector = _query_vector(corpus, request)
    if vector is None:
        return outcome, []
    measure_cosines(matched, vector)
    if request.strict:
        return outcome, sorted(matched, key=lambda one: -one.cosine)
    return outcome, corpus.nearest(vector, size)


def _stages_of(outcome: Outcome) -> dict[Candidate, str]:
    return {hit.candidate: hit.match for hit in outcome.hits}


def _ranked(parts: dict[Candidate, dict[str, float]], matched: dict[Candidate, str]) -> list[Hit]:
    hits = [
        Hit(one, sum(shares.values()), matched.get(one, "semantic"), shares)
        for one, shares in parts.items()
    ]
    return sorted(hits, key=lambda hit: -hit.score)


def _or_weak(
    request: Request, good: list[Hit], ranked: Sequence[Hit], has_answer: Callable[[], bool]
) -> list[Hit]:
    """These formulas cannot tell that nothing fits, so `has_answer` asks the default ranking."""
    if request.strict:
        return good or list(ranked[:1])
    if any(hit.match in ("strict", "typo") for hit in good) or (good and has_answer()):
        return good
    return [replace(hit, match="weak") for hit in ranked[:1]]
