"""Which folder a client works in, when the server was not started there."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp_types.version import is_version_at_least

# From this version on a server cannot send requests: it asks in a result, and is called again.
_ASKS_IN_RESULTS = "2026-07-28"
_ROOTS = "roots"
_TIMEOUT_SECONDS = 5.0


class ClientFolder:
    """Asked at every call, since an editor may have opened another folder since the last."""

    def __init__(self) -> None:
        self._is_silent = False

    async def of(
        self, context: ServerRequestContext[Any], answers: types.InputResponses | None
    ) -> Path | types.InputRequiredResult | None:
        capabilities = context.session.client_capabilities
        if self._is_silent or capabilities is None or capabilities.roots is None:
            return None
        if is_version_at_least(context.protocol_version, _ASKS_IN_RESULTS):
            if answers is None:
                return types.InputRequiredResult(input_requests={_ROOTS: types.ListRootsRequest()})
            return _first_folder(answers.get(_ROOTS))
        try:
            with anyio.fail_after(_TIMEOUT_SECONDS):
                return _first_folder(
                    await context.session.send_request(
                        types.ListRootsRequest(), types.ListRootsResult
                    )
                )
        except TimeoutError:
            self._is_silent = True
        except (MCPError, ValueError):
            pass
        return None


def _first_folder(answer: object) -> Path | None:
    roots = answer.roots if isinstance(answer, types.ListRootsResult) else []
    paths = (Path(url2pathname(urlsplit(str(root.uri)).path)) for root in roots)
    return next((path for path in paths if path.is_dir()), None)
