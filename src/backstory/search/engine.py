"""One search from start to finish: bring the indexes up to date, rank, order and cut."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from backstory import limits
from backstory.embedding.backfill import embed_small_backlog
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import ModelUnavailable, StorageError
from backstory.model import Filter
from backstory.search.auto import search_auto
from backstory.search.corpus import Corpus, Scope
from backstory.search.keywords import search_keywords, unknown_terms
from backstory.search.modes import search_blend, search_hybrid, search_semantic
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.signals import importance_of
from backstory.text.times import seconds_of

_MODES: dict[str, Callable[[Corpus, Request], Outcome]] = {
    "auto": search_auto,
    "fts": search_keywords,
    "semantic": search_semantic,
    "hybrid": search_hybrid,
    "blend": search_blend,
}
# A search would rather answer from an index that lags than queue behind a long write.
_WRITE_TIMEOUT = 1.0
_CATCHING_UP = "A running server catches up; so does `backstory reindex`"


def open_scope(
    embedded_store: EmbeddedStore, where: Filter, with_model: bool, shortfalls: list[str]
) -> Scope:
    """Catch a journal's indexes up, adding to `shortfalls` whatever degrades the search."""
    store, space = embedded_store.store, None
    try:
        if not store.db.read_only:
            store.words.catch_up(_WRITE_TIMEOUT)
        elif store.words.is_behind():
            shortfalls.append("Entries that another program wrote are not indexed yet.")
    except StorageError as error:
        shortfalls.append(f"The newest entries are not indexed yet. {error}")
    try:
        if with_model:
            space = embedded_store.space()
            if not embed_small_backlog(embedded_store, _WRITE_TIMEOUT):
                remedy = store.metadata.published_progress() or _CATCHING_UP
                shortfalls.append(
                    f"Some entries of the {embedded_store.source} journal are not embedded yet, "
                    f"and are found by keyword only. {remedy}."
                )
    except (ModelUnavailable, StorageError) as error:
        shortfalls.append(f"{'Some entries are f' if space else 'F'}ound by keyword only. {error}")
    return Scope(embedded_store, where, space)


def run(
    scopes: Sequence[Scope], request: Request, merge: Callable[[list[Hit]], list[Hit]] = list
) -> Outcome:
    """`merge` drops the hits that two scopes have in common."""
    corpus = Corpus(scopes)
    search = _MODES[request.mode]
    if request.mode == "semantic" and corpus.embedder is None:
        search = search_keywords
    # Another order must choose among all that match, not reshuffle the first page.
    reordered = request.sort_by != "relevance"
    has_cutoff = request.strict or request.mode == "semantic"
    size = request.limit
    if reordered:
        size = limits.RESULTS if has_cutoff else max(request.limit, 50)
    outcome = search(corpus, replace(request, limit=size * min(2, len(scopes))))
    outcome.unknown = unknown_terms(corpus, request, outcome)
    hits = merge(outcome.hits)[:size]
    outcome.hits = (_reordered(hits, request.sort_by) if reordered else hits)[: request.limit]
    return outcome


def _reordered(hits: list[Hit], sort_by: str) -> list[Hit]:
    candidates = [hit.candidate for hit in hits]
    if sort_by == "importance":
        keys = importance_of(candidates)
    else:
        keys = [seconds_of(one.profile.timestamp) for one in candidates]
    return [hits[row] for row in sorted(range(len(hits)), key=lambda row: -keys[row])]
