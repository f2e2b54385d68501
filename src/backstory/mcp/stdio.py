"""MCP over standard input and output, for as long as the client is there."""

import json
import os
import re
import threading
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, BinaryIO, cast

import anyio
import anyio.to_thread
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from backstory import limits

# Exit this long after the client has gone, even during a call: writes are transactional.
_GRACE_SECONDS = 3.0
# Clients put a request's id before its parameters or after them.
_ID = rb'"id"\s*:\s*(0|[1-9]\d{0,17}|"[ !#-\[\]-~]*")'
_FIRST_ID = re.compile(rb"\s*\{[^{\[]*?" + _ID)
_LAST_ID = re.compile(_ID + rb"[^}\]]*\}\s*$")
_EDGE_BYTES = 500


def serve(server: Server[Any]) -> None:
    leave = threading.Timer(_GRACE_SECONDS, os._exit, [0])
    try:
        anyio.run(_run, server, leave)
    except* BrokenPipeError:
        pass
    finally:
        leave.cancel()


def _take_input() -> BinaryIO:
    """Standard input under another descriptor, with nothing left to read under its own.

    Windows makes all use of a pipe wait for a read that is under way, and a library such as numpy
    looks at descriptor 0 as it loads.
    """
    # Never closed: a thread may still be reading it when the server ends.
    taken = os.fdopen(os.dup(0), "rb", closefd=False)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return taken


async def _run(server: Server[Any], leave: threading.Timer) -> None:
    stdin = _take_input()

    async def lines() -> AsyncIterator[str]:
        """The SDK's own reader would hold a line of any length in memory."""
        while line := await anyio.to_thread.run_sync(_next_line, stdin):
            if isinstance(line, str):
                yield line
            else:
                await outgoing.send(SessionMessage(line))
        leave.start()

    async with stdio_server(cast(Any, lines())) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _next_line(stream: BinaryIO) -> str | types.JSONRPCError:
    """The next message, or the error to send back for a line that is too long or is no message."""
    while (line := stream.readline(limits.MESSAGE_BYTES + 1)).isspace():
        pass
    if len(line) <= limits.MESSAGE_BYTES or line.endswith(b"\n"):
        text = line.decode("utf-8-sig", errors="replace")
        return (text and _refusal(text)) or text
    start, end = line[:_EDGE_BYTES], line[-_EDGE_BYTES:]
    while not end.endswith(b"\n") and (piece := stream.readline(limits.MB)):
        end = (end + piece)[-_EDGE_BYTES:]
    found = _FIRST_ID.match(start) or _LAST_ID.search(end)
    message = f"The message is over {limits.MESSAGE_BYTES // limits.MB} MB. Send less at a time."
    return _error(types.INVALID_REQUEST, message, json.loads(found[1]) if found else None)


def _refusal(line: str) -> types.JSONRPCError | None:
    """An error for a line that is no JSON object. The SDK would leave it unanswered."""
    try:
        if isinstance(json.loads(line), dict):
            return None
    except json.JSONDecodeError as error:
        return _error(types.PARSE_ERROR, f"Parse error: {error}. Send one JSON object a line.")
    except (ValueError, RecursionError):
        return None
    return _error(types.INVALID_REQUEST, "Invalid request. Send one JSON object a line.")


def _error(code: int, message: str, request: int | str | None = None) -> types.JSONRPCError:
    return types.JSONRPCError(
        jsonrpc="2.0", id=request, error=types.ErrorData(code=code, message=message)
    )
