"""Running the page on loopback."""

import os
import socket
from contextlib import suppress
from typing import Self

import uvicorn

from backstory.errors import BackstoryError, Misconfigured
from backstory.journal import Journal
from backstory.journal.host import Host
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
        self.url = f"http://{_LOOPBACK}:{self._socket.getsockname()[1]}/?token={keys.token}"
        config = uvicorn.Config(
            create_app(journal, keys),
            # An access log would hold the token and every query.
            access_log=False,
            log_config=None,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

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
    try:
        listener = socket.create_server((_LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise Misconfigured(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.",
            "Choose another with --port, or leave it out.",
        ) from error
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
