"""Reading and embedding new history, in the time that a hook can spare."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from backstory import settings
from backstory.background import in_background
from backstory.checkout.deadline import Deadline
from backstory.errors import BackstoryError
from backstory.journal import Journal
from backstory.journal.host import Host

# Shares of a hook's time that a step leaves for those after it.
_FOR_ANSWERING = 0.5
_FOR_EMBEDDING = 0.4
_FOR_CLOSING = 0.17
_FOR_EXIT = 0.06
# For a team's notes, in a server, which keeps no agent waiting.
_SERVER_SECONDS = 10.0

# A server's hooks may come faster than they end.
_one_reader = threading.Lock()


class Opener(Protocol):
    def __call__(self, *, read_only: bool) -> AbstractContextManager[Journal]:
        """The journal, as seen from the agent's folder."""


class CatchUp:
    """Nobody waits for its threads past the deadline. A transaction that is cut short is undone."""

    def __init__(
        self, opener: Opener, deadline: float, session: str | None, *, in_server: bool
    ) -> None:
        self._session = session
        self._opener = opener
        self._whole = Deadline(deadline - time.time())
        # For everything that the hook waits for.
        self.deadline = self._whole.reserving(_FOR_EXIT)
        self._in_server = in_server
        # For a request that no prompt hook saw.
        self.went_off_the_record = False
        self._reading: Future[None] | None = None

    def before_brief(self, transcript: Path | None) -> None:
        self._reading = _started(partial(self._read, transcript, _FOR_ANSWERING, threading.Event()))
        wait([self._reading], self._whole.reserving(_FOR_ANSWERING).remaining())

    def at_pause(self, transcript: Path | None) -> bool:
        """False if time ran out. A server keeps the agent only until its conversation is safe."""
        is_safe = threading.Event()
        self._reading = _started(partial(self._read, transcript, _FOR_EMBEDDING, is_safe))
        if self._in_server:
            return is_safe.wait(self.deadline.remaining())
        return not wait([self._reading], self.deadline.remaining()).not_done

    def go_off_the_record(self, transcript: Path | None) -> None:
        """If time runs out, the next pass finishes it, since the transcript has the request."""

        def keep_out() -> None:
            with self._opener(read_only=False) as journal:
                Host(journal).keep_off_the_record(self._session, transcript)

        with suppress(TimeoutError):
            _started(keep_out).result(self.deadline.remaining())

    def before_search(self, journal: Journal) -> None:
        if not self._in_server and Host(journal).housekeeping.has_small_backlog():
            embedding = _started(partial(self._embed, _FOR_ANSWERING))
            wait([embedding], self._whole.reserving(_FOR_ANSWERING - _FOR_EXIT).remaining())

    def after_answering(self) -> None:
        """A server embeds by itself."""
        if (
            self._reading
            and not self._in_server
            and wait([self._reading], self.deadline.remaining()).done
        ):
            self._reading.result()
            wait([_started(partial(self._embed, _FOR_CLOSING))], self.deadline.remaining())

    def _read(self, transcript: Path | None, reserve: float, is_safe: threading.Event) -> None:
        """This conversation first, then the repository, then whatever other agents have said."""

        def attempt(step: Callable[..., object]) -> None:
            # A new session has no transcript yet, and a folder need not be a repository.
            with suppress(BackstoryError):
                if seconds := self._whole.reserving(reserve).remaining():
                    step(wait=False, time_limit=seconds / 2)

        try:
            with suppress(BackstoryError), self._opener(read_only=False) as journal:
                if settings.is_off_the_record():
                    Host(journal).keep_off_the_record(self._session, transcript)
                elif transcript:
                    is_kept_out = partial(Host(journal).is_off_the_record, self._session)
                    was_kept_out = is_kept_out()
                    attempt(partial(Host(journal).ingest_conversation, transcript))
                    self.went_off_the_record = not was_kept_out and is_kept_out()
                is_safe.set()
                with _one_reader:
                    if not self._read_team_notes(journal):
                        return
                    attempt(journal.ingest_git)
                    attempt(Host(journal).sync_remembered)
                    attempt(journal.ingest_docs)
                    attempt(journal.ingest_transcripts)
        finally:
            is_safe.set()

    def _read_team_notes(self, journal: Journal) -> bool:
        """False if some are left. A newcomer may have thousands, so they can take all the time."""
        left = self._whole.reserving(_FOR_CLOSING).remaining()
        with suppress(BackstoryError):
            return Host(journal).read_team_notes(_SERVER_SECONDS if self._in_server else left)
        return True

    def _embed(self, reserve: float) -> None:
        deadline = self._whole.reserving(reserve)
        with suppress(BackstoryError), self._opener(read_only=False) as journal:
            if not deadline.has_passed:
                Host(journal).housekeeping.embed_until(deadline)


def _started(work: Callable[[], None]) -> Future[None]:
    return in_background(work, "catching up", daemon=True)
