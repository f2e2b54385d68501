"""MCP over streamable HTTP, behind checks of host, origin, token and rate.

It keeps no sessions, so any server can answer any request.
"""

import hmac
import math
import signal
import time
from collections import Counter
from collections.abc import Callable, Hashable

import anyio
import anyio.to_thread
import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from backstory import limits
from backstory.errors import BackstoryError, Misconfigured, PermissionDenied, StorageError
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.listener import listen, origin_of, server_of
from backstory.mcp.http_settings import HttpSettings
from backstory.mcp.server import RequestContext, build_server
from backstory.mcp.service import Caller, Service
from backstory.settings import default_author
from backstory.upkeep.access import grant_of

_HEALTH_SECONDS = 2.0
_SHUTDOWN_SECONDS = 20
_HEADERS = [("X-Content-Type-Options", "nosniff"), ("Cache-Control", "no-store")]
_HSTS = ("Strict-Transport-Security", "max-age=31536000")
_WINDOW_SECONDS = 60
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


class Callers:
    """Identifies callers by their tokens.

    The journal is served as a team's if it has tokens, or is in PostgreSQL behind --auth-token.
    """

    def __init__(self, journal: Journal, settings: HttpSettings) -> None:
        self._secret = (settings.auth_token or "").strip()
        has_tokens = bool(journal.list_tokens()["count"])
        self.need_token = has_tokens or bool(self._secret)
        if settings.exposure and not self.need_token:
            raise Misconfigured(
                f"{settings.exposure} would let anyone who reaches it read and change the journal.",
                "Make a token with `backstory token create PERSON`, or set MCP_AUTH_TOKEN.",
            )
        self.serves_team = has_tokens or (self.need_token and Host(journal).is_on_a_server())
        self.journal = Host(journal).opened_to_team() if self.serves_team else journal
        scopes = set(settings.auth_scopes or ["admin"])
        is_admin = bool(scopes & {"admin", "full"})
        author = (default_author() or "admin") if self.serves_team else None
        self._owner = Caller(author, may_write=is_admin or "write" in scopes, is_admin=is_admin)

    def identify(self, authorization: str) -> Caller | None:
        """Reads the database, so not for the event loop."""
        if not self.need_token:
            return Caller()
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return None
        # Headers arrive decoded as Latin-1.
        if hmac.compare_digest(token.encode("latin-1"), self._secret.encode()):
            return self._owner
        grant = grant_of(Host(self.journal).store, token) if self.serves_team else None
        if grant is None:
            return None
        may_write = grant.access in ("read-write", "admin")
        return Caller(grant.person, may_write=may_write, is_admin=grant.access == "admin")


class RateLimit:
    """Counts requests in fixed one-minute windows, so memory stays bounded."""

    def __init__(self, most: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._most = most
        self._clock = clock
        self._ends = clock()
        self._requests: Counter[Hashable] = Counter()

    def wait_for(self, who: Hashable) -> int:
        """Count a request: 0 if it may go ahead, or else the seconds until one may."""
        moment = self._clock()
        if moment >= self._ends:
            self._ends = moment + _WINDOW_SECONDS
            self._requests.clear()
        self._requests[who] += 1
        return math.ceil(self._ends - moment) if 0 < self._most < self._requests[who] else 0


class _RateLimited(BackstoryError):
    code = "RATE_LIMITED"
    category = "permission"


class Gate:
    """Checks each request, and puts its `Caller` in the request's state."""

    def __init__(self, app: ASGIApp, settings: HttpSettings, callers: Callers) -> None:
        self._app = app
        self._settings = settings
        self._callers = callers
        self._rate = RateLimit(settings.rate_limit)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._check_host_and_origin(request) or await self._check_caller(request)
        await (refusal or self._app)(scope, receive, send)

    def _check_host_and_origin(self, request: Request) -> Response | None:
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
        # Count requests without a valid token separately, so they cannot use up a member's limit.
        if seconds := self._rate.wait_for((caller, self._address_of(request))):
            limited = _RateLimited(
                f"More than {self._settings.rate_limit:,} requests in a minute.",
                f"Wait {seconds} s, or start the server with a higher MCP_RATE_LIMIT_MAX.",
            )
            return JSONResponse(limited.reply(), 429, {"Retry-After": str(seconds)})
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


def serve(service: Service, settings: HttpSettings, announce: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM, and then until the requests under way are answered."""
    callers = Callers(service.journal, settings)
    server = build_http_server(service, settings, callers)
    suggestion = "Choose another --port or --server-host."
    with listen(settings.server_host, settings.port, suggestion) as listener:
        # uvicorn raises the signal again when it is done, which would skip closing the journal.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        whose = "the team's journal" if callers.serves_team else "your journal"
        needs = "a token" if callers.need_token else "no token"
        announce(f"Serving {whose} at {origin_of(listener)}/mcp ({needs} is needed)")
        server.run([listener])


def build_http_server(service: Service, settings: HttpSettings, callers: Callers) -> uvicorn.Server:
    service.journal = callers.journal
    return server_of(
        _build_app(service, settings, callers),
        headers=[*_HEADERS, _HSTS] if settings.enable_hsts else _HEADERS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )


def _build_app(service: Service, settings: HttpSettings, callers: Callers) -> Starlette:
    # Plain JSON replies, because a shutdown cuts event streams short.
    transport = StreamableHTTPSessionManager(
        build_server(service, _caller_of),
        stateless=True,
        json_response=True,
        max_request_body_size=limits.MESSAGE_BYTES,
    )
    # Health checks need no token, so limit them to one thread.
    one_at_a_time = anyio.CapacityLimiter(1)

    async def health(_: Request) -> JSONResponse:
        try:
            with anyio.fail_after(_HEALTH_SECONDS):
                # Any read shows that the database answers.
                await anyio.to_thread.run_sync(
                    Host(callers.journal).store.metadata.epoch,
                    abandon_on_cancel=True,
                    limiter=one_at_a_time,
                )
        except (BackstoryError, TimeoutError):
            return JSONResponse({"status": "unhealthy"}, 503)
        return JSONResponse({"status": "healthy"})

    cors = Middleware(
        CORSMiddleware,
        allow_origin_regex=f"(?i){settings.origins.pattern}",
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["*"],
    )
    return Starlette(
        routes=[
            Route("/health", health),
            Route("/mcp", Gate(transport.handle_request, settings, callers)),
        ],
        middleware=[cors],
        lifespan=lambda _: transport.run(),
    )


def _caller_of(context: RequestContext) -> Caller:
    assert context.request is not None
    caller: Caller = context.request.state.caller
    return caller
