"""Reporting on the vector index, and rebuilding it."""

from backstory.embedding.backfill import embed, embed_backlog, embed_small_backlog
from backstory.embedding.embedded_store import LONG_PATIENCE, EmbeddedStore
from backstory.entries import records
from backstory.errors import BackstoryError, InvalidInput, ModelUnavailable
from backstory.model import OUTPUT_TYPES, Progress, Reply
from backstory.store import Store

_WRITE_PATIENCE = 1.0


def index_stats(volume: EmbeddedStore) -> Reply:
    """As a search would find it: a small backlog is embedded first. Nothing is downloaded."""
    store, dimensions, hint = volume.store, None, None
    try:
        dimensions = volume.embedder(None).dimensions
        if not store.db.read_only:
            store.words.catch_up(_WRITE_PATIENCE)
        if store.vectors.space() or store.vectors.backlog(up_to=1):
            volume.space(None)
            embed_small_backlog(volume, _WRITE_PATIENCE)
    except BackstoryError as error:
        hint = str(error)
    recorded = store.vectors.space()
    reply = {
        "success": True,
        "available": dimensions is not None,
        "itemCount": store.vectors.count(),
        "modelName": recorded.model if recorded else volume.model,
        "dimensions": recorded.dimensions if recorded else dimensions,
        "isReady": hint is None,
        "pending": store.vectors.backlog(),
    }
    return reply | {"hint": hint} if hint else reply


def reindex(volume: EmbeddedStore, start_over: bool, progress: Progress) -> Reply:
    store = volume.store
    # The model comes first, so that vectors are never dropped for one that cannot be had.
    embedder = volume.embedder(LONG_PATIENCE, progress)
    recorded = store.vectors.space()
    start_over = start_over or bool(recorded and recorded.fingerprint != embedder.fingerprint)
    # An empty journal remembers the model too.
    if start_over or not recorded:
        volume.start_over(embedder)
    queue_missing(store)
    embedded = embed_backlog(volume, progress)
    return {
        "success": True,
        "partial": bool(store.vectors.backlog(up_to=1)),
        "entriesIndexed": store.vectors.count(),
        "embedded": embedded,
        "modelName": volume.model,
        "startedOver": start_over,
    }


def queue_missing(store: Store) -> None:
    with store.writing():
        store.index_check.embed_again(store.index_check.misembedded())


def index_entry(volume: EmbeddedStore, entry_id: int) -> Reply:
    volume.store.words.catch_up()
    if records.require(volume.store, entry_id).content_type in OUTPUT_TYPES:
        raise InvalidInput(
            f"Entry {entry_id} is tool output, which is never embedded.", "Find it by keyword."
        )
    if not embed(volume, [entry_id]):
        raise ModelUnavailable(f"Entry {entry_id} changed while it was read.", "Try again.")
    return {"success": True, "entryId": entry_id}
