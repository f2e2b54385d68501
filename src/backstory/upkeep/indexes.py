"""Reporting on the vector index, and rebuilding it."""

from backstory.embedding.backfill import embed, embed_backlog, embed_small_backlog
from backstory.embedding.embedded_store import LONG_TIMEOUT, EmbeddedStore
from backstory.entries import records
from backstory.errors import BackstoryError, InvalidInput, ModelUnavailable
from backstory.model import OUTPUT_TYPES, Progress, Reply
from backstory.store import Store

_WRITE_TIMEOUT = 1.0


def index_stats(embedded_store: EmbeddedStore) -> Reply:
    """As a search would find it: a small backlog is embedded first. Nothing is downloaded."""
    store, dimensions, hint = embedded_store.store, None, None
    try:
        dimensions = embedded_store.embedder(None).dimensions
        if not store.db.read_only:
            store.words.catch_up(_WRITE_TIMEOUT)
        if store.vectors.space() or store.vectors.backlog(up_to=1):
            embedded_store.space(None)
            embed_small_backlog(embedded_store, _WRITE_TIMEOUT)
    except BackstoryError as error:
        hint = str(error)
    recorded = store.vectors.space()
    reply = {
        "success": True,
        "available": dimensions is not None,
        "itemCount": store.vectors.count(),
        "modelName": recorded.model if recorded else embedded_store.model,
        "dimensions": recorded.dimensions if recorded else dimensions,
        "isReady": hint is None,
        "pending": store.vectors.backlog(),
    }
    return reply | {"hint": hint} if hint else reply


def reindex(embedded_store: EmbeddedStore, start_over: bool, progress: Progress) -> Reply:
    store = embedded_store.store
    # The model comes first, so that vectors are never dropped for one that cannot be had.
    embedder = embedded_store.embedder(LONG_TIMEOUT, progress)
    recorded = store.vectors.space()
    start_over = start_over or bool(recorded and recorded.fingerprint != embedder.fingerprint)
    # An empty journal remembers the model too.
    if start_over or not recorded:
        embedded_store.start_over(embedder)
    queue_missing(store)
    embedded = embed_backlog(embedded_store, progress)
    return {
        "success": True,
        "partial": bool(store.vectors.backlog(up_to=1)),
        "entriesIndexed": store.vectors.count(),
        "embedded": embedded,
        "modelName": embedded_store.model,
        "startedOver": start_over,
    }


def queue_missing(store: Store) -> None:
    with store.writing():
        store.index_check.embed_again(store.index_check.misembedded())


def index_entry(embedded_store: EmbeddedStore, entry_id: int) -> Reply:
    embedded_store.store.words.catch_up()
    if records.require(embedded_store.store, entry_id).content_type in OUTPUT_TYPES:
        raise InvalidInput(
            f"Entry {entry_id} is tool output, which is never embedded.", "Find it by keyword."
        )
    if not embed(embedded_store, [entry_id]):
        raise ModelUnavailable(f"Entry {entry_id} changed while it was read.", "Try again.")
    return {"success": True, "entryId": entry_id}
