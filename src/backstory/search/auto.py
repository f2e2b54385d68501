"""The default mode."""

from dataclasses import replace

import numpy as np

from backstory.search.corpus import Corpus, measure_cosines
from backstory.search.keywords import search_keywords
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.terms import Matches


def search_auto(corpus: Corpus, request: Request) -> Outcome:
    """A sum of keyword and cosine scores."""
    embedder = corpus.embedder
    if request.strict or embedder is None:
        return search_keywords(corpus, request)
    outcome = search_keywords(corpus, replace(request, limit=max(50, request.limit)))
    matched = {hit.candidate: hit.match for hit in outcome.hits}
    vector = embedder.read_tokens(embedder.tokenize(request.query.text)).vector
    pool = list(dict.fromkeys([*matched, *corpus.nearest(vector, max(50, request.limit))]))
    measure_cosines(pool, vector)
    keyword = Matches(corpus, outcome.terms, pool).bm25()
    scores = np.array([one.cosine for one in pool]) + keyword
    hits = [
        Hit(one, float(score), matched.get(one, "semantic"), {"cosine": one.cosine}, min(1, score))
        for one, score in zip(pool, scores.tolist(), strict=True)
    ]
    hits.sort(key=lambda hit: -hit.score)
    good = [hit for hit in hits if hit.score >= 0.25]
    outcome.hits = good or [replace(hit, match="weak") for hit in hits[:1]]
    return outcome


def has_answer(corpus: Corpus, request: Request) -> bool:
    return any(hit.match != "weak" for hit in search_auto(corpus, request).hits)
