"""MCP over streamable HTTP. It keeps no sessions, so any server can answer any request."""

import signal
from collections.abc import Callable

import anyio
import anyio.to_thread
import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from backstory import limits
from backstory.errors import BackstoryError
from backstory.journal.host import Host
from backstory.listener import listen, origin_of, server_of
from backstory.mcp.http_gate import Callers, Gate
from backstory.mcp.http_settings import HttpSettings
from backstory.mcp.server import RequestContext, build_server
from backstory.mcp.service import Caller, Service

_HEALTH_SECONDS = 2.0
_SHUTDOWN_SECONDS = 20
_HEADERS = [("X-Content-Type-Options", "nosniff"), ("Cache-Control", "no-store")]
_HSTS = ("Strict-Transport-Security", "max-age=31536000")


def serve(service: Service, settings: HttpSettings, announce: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM, and then until the requests under way are answered."""
    callers = Callers(service.journal, settings)
    server = build_http_server(service, settings, callers)
    suggestion = "Choose another --port or --server-host."
    with listen(settings.server_host, settings.port, suggestion) as listener:
        # uvicorn raises the signal again when it is done, which would skip closing the journal.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        whose = "the team's journal" if callers.are_a_team else "your journal"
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
    # Anyone may ask, so the checks take turns and leave the other threads to members.
    one_at_a_time = anyio.CapacityLimiter(1)

    async def health(_: Request) -> JSONResponse:
        try:
            with anyio.fail_after(_HEALTH_SECONDS):
                await anyio.to_thread.run_sync(
                    Host(callers.journal).check_reachable,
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
