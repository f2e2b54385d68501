"""Embedding the entries that are waiting for it, in order of priority."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate

from backstory.background import lower_thread_priority
from backstory.checkout.deadline import Deadline
from backstory.embedding.embedded_store import LONG_TIMEOUT, EmbeddedStore
from backstory.errors import BackstoryError
from backstory.model import Progress, no_progress
from backstory.store.vectors import Encoded, Vectors

# A search works on a backlog this small, for about this long. A larger one is left to a server or
# `reindex`, or it would slow down every search for hours.
SMALL_BACKLOG = 200
_SEARCH_SECONDS = 0.5
# The fixed cost of one run of the model, in bytes of text.
_BYTES_PER_PASS = 40
_BATCH = 128
# Long entries could make one batch outlast its claim.
_BATCH_SECONDS = 4.0
_IDLE_SECONDS = 0.2
_PLANNED, _ALL = 20_000, 2**62
_SHARE_FOR_PLANNING = 0.02

_log = logging.getLogger(__name__)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def embed(
    embedded_store: EmbeddedStore,
    ids: Sequence[int],
    *,
    workers: int = 1,
    timeout: float | None = None,
    keep_going: Callable[[], bool] = lambda: True,
    low_priority: bool = False,
) -> int:
    """Embed these entries, or as many as are begun while `keep_going` says so."""
    space = embedded_store.space()
    texts = embedded_store.store.vectors.texts(ids)

    def encode(entry_id: int) -> Encoded | None:
        return space.encode(texts[entry_id]) if keep_going() else None

    with _mapper(min(workers, len(texts)), low_priority) as mapped:
        results = dict(zip(texts, mapped(encode, texts), strict=True))
    encoded = {entry_id: result for entry_id, result in results.items() if result}
    with embedded_store.store.db.writing(timeout):
        return (
            _save(embedded_store, ids, texts, encoded, space.model)
            if embedded_store.owns(space)
            else 0
        )


def _save(
    embedded_store: EmbeddedStore,
    ids: Sequence[int],
    texts: Mapping[int, str],
    encoded: Mapping[int, Encoded],
    model: str,
) -> int:
    # An entry edited while the model was reading it stays on the backlog.
    vectors = embedded_store.store.vectors
    current = vectors.texts(ids)
    fresh = {i: result for i, result in encoded.items() if current.get(i) == texts[i]}
    vectors.save(model, fresh, done=[i for i in ids if i in fresh or i not in current])
    return len(fresh)


def embed_small_backlog(embedded_store: EmbeddedStore, timeout: float | None = None) -> bool:
    """Embed as much of a small backlog as a search can wait for; True if nothing is left."""
    ids = embedded_store.store.vectors.waiting(SMALL_BACKLOG + 1)
    if not ids or len(ids) > SMALL_BACKLOG or embedded_store.store.db.read_only:
        return not ids
    # Counted in text and not by the clock, so that a busy machine gives the same answers.
    room = _SEARCH_SECONDS * embedded_store.space().embedder.record.bytes_per_second
    texts = embedded_store.store.vectors.texts(ids)
    spent = accumulate(len(texts.get(i, "").encode()) + _BYTES_PER_PASS for i in ids)
    fitting = max(1, sum(total <= room for total in spent))
    embed(embedded_store, ids[:fitting], workers=cores(), timeout=timeout)
    return fitting == len(ids)


def embed_backlog(
    embedded_store: EmbeddedStore,
    progress: Progress = no_progress,
    *,
    own: Sequence[str] = (),
    last_month_only: bool = False,
    low_priority: bool = False,
    deadline: Deadline | None = None,
) -> int:
    """Work until the backlog is empty, sharing it with any other process that is at it too.

    `own` names the project that comes first. `low_priority` yields to other work.
    """
    deadline = deadline or Deadline()
    vectors = embedded_store.store.vectors
    embedded_store.store.words.catch_up()
    if not vectors.backlog(up_to=1):
        return 0
    embedded_store.embedder(LONG_TIMEOUT, progress)
    embedded_store.space()
    workers, embedded = max(1, cores() - low_priority), 0
    total = len(vectors.by_priority(own, _ALL)[0]) if last_month_only else vectors.backlog()
    # A small backlog is needed soon and costs little, so it keeps normal priority.
    low_priority = low_priority and total > SMALL_BACKLOG
    with embedded_store.store.metadata.publishing_progress(progress) as progress:
        for left, wanted in _batches(vectors, own, last_month_only, deadline):
            progress("Embedding", max(0, total - left), total)
            if ids := vectors.claim(wanted):
                going = _until_batch_ends(deadline)
                embedded += embed(
                    embedded_store,
                    ids,
                    workers=workers,
                    keep_going=going,
                    low_priority=low_priority,
                )
                vectors.release(ids)
        if not deadline.has_passed:
            progress("Embedding", total, total)
    return embedded


def _batches(
    vectors: Vectors, own: Sequence[str], last_month_only: bool, deadline: Deadline
) -> Iterator[tuple[int, list[int]]]:
    """How many entries are left, and the next ones."""
    previous = None
    while not deadline.has_passed:
        started = time.monotonic()
        recent, others = vectors.by_priority(own, _ALL if last_month_only else _PLANNED)
        if not (plan := recent if last_month_only else recent + others):
            return
        left = len(plan) if last_month_only else vectors.backlog()
        if plan == previous:
            # Another process has claimed them all.
            time.sleep(min(_IDLE_SECONDS, deadline.remaining()))
        # Sorting a backlog is slow, but what is stored meanwhile may have higher priority.
        previous, spent = plan, time.monotonic() - started
        replanning = Deadline(max(_BATCH_SECONDS, spent / _SHARE_FOR_PLANNING))
        for start in range(0, len(plan), _BATCH):
            if deadline.has_passed or replanning.has_passed:
                break
            yield left - start, plan[start : start + _BATCH]


class BackgroundEmbedding:
    """Works off a large backlog while a server goes on answering."""

    _CHECK_SECONDS = 1.0
    _RETRY_SECONDS = 30.0

    def __init__(
        self,
        embedded_stores: Sequence[Callable[[], EmbeddedStore]],
        own: Callable[[], Sequence[str]],
    ) -> None:
        """Stores are given as functions, since a team's may not be open yet."""
        self._embedded_stores, self._own = embedded_stores, own
        self._stop, self._deadline = threading.Event(), Deadline()
        self._thread = threading.Thread(target=self._work, name="embedding", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._deadline.expire()
        # A daemon thread still inside the model at exit can crash the interpreter.
        self._thread.join(timeout=2.0)

    def _work(self) -> None:
        next_tries = dict.fromkeys(self._embedded_stores, 0.0)
        while not self._stop.wait(self._CHECK_SECONDS):
            for embedded_store, next_try in next_tries.items():
                try:
                    if time.monotonic() >= next_try and _has_work(opened := embedded_store()):
                        embed_backlog(
                            opened, own=self._own(), low_priority=True, deadline=self._deadline
                        )
                except BackstoryError as error:
                    _log.info("Embedding is on hold: %s", error)
                    next_tries[embedded_store] = time.monotonic() + self._RETRY_SECONDS


def _has_work(embedded_store: EmbeddedStore) -> bool:
    return embedded_store.store.words.is_behind() or bool(
        embedded_store.store.vectors.backlog(up_to=1)
    )


def _until_batch_ends(deadline: Deadline) -> Callable[[], bool]:
    batch = Deadline(_BATCH_SECONDS)
    return lambda: not (batch.has_passed or deadline.has_passed)


@contextmanager
def _mapper(workers: int, low_priority: bool) -> Iterator[Callable[..., Iterator[Encoded | None]]]:
    """A `map` on worker threads. Only they lose priority: the caller takes the write lock."""
    if workers <= 1 and not low_priority:
        yield map
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(
        workers or 1, initializer=lower_thread_priority if low_priority else None
    )
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
