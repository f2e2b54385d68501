"""MCP over streamable HTTP. It keeps no sessions, so any server can answer any request."""

import signal
import socket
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
from backstory.errors import BackstoryError, Misconfigured
from backstory.journal.host import Host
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
    with listen(settings) as listener:
        # uvicorn raises the signal again when it is done, which would skip closing the journal.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        whose = "the team's journal" if callers.are_a_team else "your journal"
        needs = "a token" if callers.need_token else "no token"
        announce(f"Serving {whose} at {_url_of(listener)} ({needs} is needed)")
        server.run([listener])


def build_http_server(service: Service, settings: HttpSettings, callers: Callers) -> uvicorn.Server:
    service.journal = callers.journal
    config = uvicorn.Config(
        _build_app(service, settings, callers),
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        headers=[*_HEADERS, _HSTS] if settings.enable_hsts else _HEADERS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def listen(settings: HttpSettings) -> socket.socket:
    host = settings.server_host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, settings.port), family=family)
    except OSError as error:
        raise Misconfigured(
            f"Cannot listen on {host} port {settings.port}: {error.strerror}.",
            "Choose another --port or --server-host.",
        ) from None
    # asyncio sets this only on sockets of its own making; without it each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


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


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/mcp"
