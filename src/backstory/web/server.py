"""Running the page on loopback."""

import socket
from contextlib import suppress
from typing import Self

from backstory.errors import BackstoryError, Misconfigured
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.listener import listen, origin_of, server_of
from backstory.web.app import create_app
from backstory.web.guard import Keys

# The same from run to run, so that bookmarks go on working.
DEFAULT_PORT = 7410
_LOOPBACK = "127.0.0.1"


class PageServer:
    def __init__(self, journal: Journal, port: int | None = None) -> None:
        """Listens at once, so `url` can be opened before `run` is ready to answer."""
        self._journal = journal
        self._socket = _listen(port)
        keys = Keys()
        self.url = f"{origin_of(self._socket)}/?token={keys.token}"
        app = create_app(journal, keys)
        self._server = server_of(app, lifespan="off", timeout_graceful_shutdown=2)

    def run(self) -> None:
        """Answer until interrupted or stopped."""
        with suppress(KeyboardInterrupt):
            Host(self._journal).embed_in_background()
            # Loads the model and the vectors, which the first keystroke would otherwise wait for.
            with suppress(BackstoryError):
                self._journal.search("what was decided", limit=1)
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close()


def _listen(port: int | None) -> socket.socket:
    suggestion = "Choose another with --port, or leave it out."
    if port is None:
        with suppress(Misconfigured):
            return listen(_LOOPBACK, DEFAULT_PORT, suggestion)
    return listen(_LOOPBACK, port or 0, suggestion)
