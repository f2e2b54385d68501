"""The team journal, which may be far away or down, and must never hold up personal work."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from backstory.errors import StorageError
from backstory.search.volume import Volume

T = TypeVar("T")

# Leaves time to search the personal journal alone and still answer within two seconds.
READ_SECONDS = 1.3
WRITE_SECONDS = 10.0


class Team:
    def __init__(self, open_volume: Callable[[], Volume], *, is_remote: bool) -> None:
        self._open_volume = open_volume
        self._is_remote = is_remote
        self._volume: Volume | None = None
        self._opening = threading.Lock()
        self._overdue: Future[object] | None = None

    def volume(self) -> Volume:
        """Opened on first use, and again after a failure to open."""
        with self._opening:
            self._volume = self._volume or self._open_volume()
            return self._volume

    def attempt(self, work: Callable[[Volume], T], seconds: float = READ_SECONDS) -> T:
        """Raises `StorageError` if a remote journal takes longer than `seconds`."""
        if not self._is_remote:
            return work(self.volume())
        # One stuck call is evidence enough; more would only pile up threads.
        if self._overdue and not self._overdue.done():
            raise _too_slow()
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(work(self.volume()))
            except BaseException as error:
                result.set_exception(error)

        threading.Thread(target=run, name="team", daemon=True).start()
        try:
            return result.result(seconds)
        except TimeoutError:
            self._overdue = result  # type: ignore[assignment]
            raise _too_slow() from None

    def close(self) -> None:
        if self._volume:
            self._volume.store.close()


def _too_slow() -> StorageError:
    return StorageError(
        "The team journal did not answer in time.", "Check its database server, then try again."
    )
