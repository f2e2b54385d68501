"""Listening for HTTP, as the MCP server and the web page both do."""

import os
import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from backstory.errors import Misconfigured


def listen(host: str, port: int, suggestion: str) -> socket.socket:
    """A listening socket. `suggestion` is the advice to give if the port is unavailable."""
    host = host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        # create_server adds the address to the system's words; a resolver's codes are negative.
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Misconfigured(
            f"Cannot listen on port {port} of {host}: {reason}.", suggestion
        ) from None
    # Connections inherit this. Without it, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_of(app: ASGIApp, **config: Any) -> uvicorn.Server:
    # An access log would hold tokens and queries.
    quiet: dict[str, Any] = {"access_log": False, "log_config": None, "server_header": False}
    return uvicorn.Server(uvicorn.Config(app, ws="none", proxy_headers=False, **quiet, **config))


def origin_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
