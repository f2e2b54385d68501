"""What a request must pass before the MCP server sees it."""

import anyio.to_thread
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from backstory.errors import BackstoryError, PermissionDenied, StorageError
from backstory.mcp.http_callers import Callers, RateLimit
from backstory.mcp.http_settings import HttpSettings

_WRONG_HOST = PermissionDenied(
    "This server does not answer to that Host.",
    "Start it with --public-origin naming this address.",
)
_WRONG_ORIGIN = PermissionDenied(
    "Requests from that Origin are refused.", "Start the server with --cors-origin naming it."
)
_NO_TOKEN = PermissionDenied(
    "The token is missing, wrong or revoked.",
    "Send `Authorization: Bearer TOKEN`. An admin makes one with `backstory token create`.",
)
# Says no more, since the caller has not been identified.
_NO_DATABASE = StorageError("The journal's database cannot be reached.", "Try again shortly.")


class _TooOften(BackstoryError):
    code = "RATE_LIMITED"
    category = "permission"


class Gate:
    """Leaves the `Caller` in the request's state."""

    def __init__(self, app: ASGIApp, settings: HttpSettings, callers: Callers) -> None:
        self._app = app
        self._settings = settings
        self._callers = callers
        self._rate = RateLimit(settings.rate_limit)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._check_names(request) or await self._check_caller(request)
        await (refusal or self._app)(scope, receive, send)

    def _check_names(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._settings.answers_to(host):
            return JSONResponse(_WRONG_HOST.reply(), 421)
        if origin is not None and not self._settings.admits(origin, host):
            return JSONResponse(_WRONG_ORIGIN.reply(), 403)
        return None

    async def _check_caller(self, request: Request) -> Response | None:
        authorization = request.headers.get("authorization", "")
        try:
            caller = await anyio.to_thread.run_sync(self._callers.identify, authorization)
        except BackstoryError:
            return JSONResponse(_NO_DATABASE.reply(), 503, {"Retry-After": "1"})
        # Strangers are counted apart, so that they cannot use up a member's share.
        if seconds := self._rate.wait_for((caller, self._address_of(request))):
            too_often = _TooOften(
                f"More than {self._settings.rate_limit:,} requests in a minute.",
                f"Wait {seconds} s, or start the server with a higher MCP_RATE_LIMIT_MAX.",
            )
            return JSONResponse(too_often.reply(), 429, {"Retry-After": str(seconds)})
        if caller is None:
            return JSONResponse(_NO_TOKEN.reply(), 401, {"WWW-Authenticate": "Bearer"})
        request.state.caller = caller
        return None

    def _address_of(self, request: Request) -> str | None:
        forwarded = ",".join(request.headers.getlist("x-forwarded-for"))
        if self._settings.trust_proxy and forwarded:
            # The proxy adds the last one; a client can write whatever it likes before that.
            return forwarded.rpartition(",")[2].strip()
        return request.client.host if request.client else None
