"""What a server or hook does besides answering: embedding, warming up and releasing memory."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from backstory.checkout.deadline import Deadline
from backstory.embedding.backfill import SMALL_BACKLOG, BackgroundEmbedding, embed_backlog
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import BackstoryError
from backstory.projects.lookup import Projects
from backstory.team import Team

# Time for a client to finish its handshake.
_WARM_UP_DELAY = 1.0
# From malloc.h.
_M_ARENA_MAX = -8


@dataclass(frozen=True)
class Housekeeping:
    personal: EmbeddedStore
    team: Team | None
    projects: Projects
    # Unwound when the journal is closed.
    on_close: ExitStack

    def has_small_backlog(self) -> bool:
        return 0 < len(self.personal.store.vectors.waiting(SMALL_BACKLOG + 1)) <= SMALL_BACKLOG

    def embed_until(self, deadline: Deadline) -> None:
        embed_backlog(self.personal, own=self.projects.own_names(), deadline=deadline)

    def embed_in_background(self) -> None:
        """Keep working off the backlog until the journal is closed. Call it once."""
        if not self.personal.store.db.read_only:
            team = [self.team.embedded_store] if self.team else []
            background = BackgroundEmbedding(
                [lambda: self.personal, *team], self.projects.own_names
            )
            self.on_close.callback(background.stop)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """Load the model shortly after start, ahead of the first search."""
        timer = threading.Timer(_WARM_UP_DELAY, self._load_model)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def release_memory(self) -> None:
        """Call it when idle: each agent has a server of its own, and most are not in use."""
        self.personal.store.db.release_memory()
        # glibc keeps freed memory until it is asked to return it.
        _call_glibc("malloc_trim", 0)

    def _load_model(self) -> None:
        with suppress(BackstoryError):
            self.personal.embedder(None)


def use_one_heap() -> None:
    """Call it before any thread starts. glibc would give each a heap, with slack of its own."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def _call_glibc(name: str, *arguments: int) -> None:
    import ctypes

    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
