"""The team journal, which may be far away or down, and must never hold up personal work."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from backstory.background import in_background
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import BackstoryError, StorageError
from backstory.model import Filter
from backstory.store import Store

T = TypeVar("T")

# Leaves time to search the personal journal alone and still answer within two seconds.
READ_SECONDS = 1.3
WRITE_SECONDS = 10.0
# One connection may hang for good while the server is fine.
RETRY_SECONDS = 10.0


class Team:
    def __init__(
        self, open_embedded_store: Callable[[], EmbeddedStore], *, is_remote: bool
    ) -> None:
        self._open_embedded_store = open_embedded_store
        self._is_remote = is_remote
        self._embedded_store: EmbeddedStore | None = None
        self._opening = threading.Lock()
        self._closed = False
        self._overdue: tuple[Future[Any], float] | None = None

    def embedded_store(self) -> EmbeddedStore:
        """Opened on first use, and again after a failure to open."""
        if not self._opening.acquire(timeout=WRITE_SECONDS if self._is_remote else -1):
            raise _too_slow()
        try:
            self._embedded_store = self._embedded_store or self._open_embedded_store()
            # A call that was given up on may get through after the journal has been closed.
            if self._closed:
                self.close()
            return self._embedded_store
        finally:
            self._opening.release()

    def attempt(self, work: Callable[[EmbeddedStore], T], seconds: float | None = None) -> T:
        """Run `work`, raising `StorageError` if a remote journal is too slow. It may still finish.

        Writes pass `seconds`. Reads go through `read_team`, and are not even tried while an
        earlier call is stuck.
        """
        if not self._is_remote:
            return work(self.embedded_store())
        if seconds is None and self._is_stuck():
            raise _too_slow()
        result = in_background(lambda: work(self.embedded_store()), "team", daemon=True)
        try:
            return result.result(seconds or READ_SECONDS)
        except TimeoutError:
            self._overdue = (result, time.monotonic())
            raise _too_slow() from None

    def close(self) -> None:
        self._closed = True
        if self._embedded_store:
            self._embedded_store.store.close()

    def _is_stuck(self) -> bool:
        if self._overdue is None:
            return False
        call, since = self._overdue
        return not call.done() and time.monotonic() - since < RETRY_SECONDS


class Readings(NamedTuple, Generic[T]):
    # One for each journal that answered, the personal journal's first.
    results: list[T]
    # Set if there is a team journal, and it did not answer.
    hint: str | None = None


def read_team(team: Team | None, read: Callable[[EmbeddedStore], T]) -> Readings[T]:
    """Readings the team journal, if there is one. A failure becomes a hint."""
    try:
        return Readings([team.attempt(read)] if team else [])
    except BackstoryError as error:
        return Readings([], f"The team journal was left out. {error}")


def read_both(
    personal: EmbeddedStore,
    team: Team | None,
    where: Filter,
    read: Callable[[EmbeddedStore, Filter], T],
) -> Readings[T]:
    """Readings each journal with its filter. Merge the results with `each_once`."""
    own = read(personal, where)
    theirs = for_team(personal.store, where) if team else where
    results, hint = read_team(team, lambda embedded_store: read(embedded_store, theirs))
    return Readings([own, *results], hint)


def for_team(personal: Store, where: Filter) -> Filter:
    """The filter for the team's journal. It hides a copy whose owner has superseded it."""
    if where.include_superseded:
        return where
    return replace(
        where, not_uuids=(*where.not_uuids, *sorted(personal.entries.superseded_uuids(where.as_of)))
    )


def each_once(found: Iterable[T], identify: Callable[[T], tuple[str, str]]) -> list[T]:
    """Of an entry found in both journals, keep the personal copy, at the earlier position.

    `identify` gives an item's UUID, and which journal it is from.
    """
    kept: dict[object, T] = {}
    for place, item in enumerate(found):
        uuid, source = identify(item)
        name = uuid or place
        if name not in kept or (source == "personal" != identify(kept[name])[1]):
            kept[name] = item
    return list(kept.values())


def _too_slow() -> StorageError:
    return StorageError(
        "The team journal did not answer in time.", "Check its database server, then try again."
    )
