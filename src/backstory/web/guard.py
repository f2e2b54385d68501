"""Who may reach the page, and what a browser may do with it."""

import secrets
from dataclasses import dataclass, field

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from backstory import limits
from backstory.web.rendering.templating import render

_HOSTS = ("127.0.0.1", "localhost")
_COOKIE = "backstory"
LARGEST_BODY = limits.ATTACHMENT_BYTES + limits.MB
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # With no-referrer, browsers would send the page's own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Keys:
    """One run's secrets. The token in the printed address is exchanged for the other two.

    Browsers send a host's cookies to all of its ports, so the cookie is confined to a path that
    another local server cannot guess. That path is in the address bar, and opens nothing alone.
    """

    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    cookie: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    base: str = field(default_factory=lambda: f"/{secrets.token_hex(6)}")


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app = app
        self._keys = keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._intercept(Request(scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        keys, path, host = self._keys, request.scope["path"], request.headers.get("host", "")
        if host.partition(":")[0].lower() not in _HOSTS:
            return _refusal(400, "This page answers only at 127.0.0.1 and localhost.")
        is_read = request.method in ("GET", "HEAD")
        if is_read and path.startswith("/static/"):
            return None
        if is_read and _same(request.query_params.get("token", ""), keys.token):
            welcome = RedirectResponse(f"{keys.base}/", 303)
            welcome.set_cookie(_COOKIE, keys.cookie, path=keys.base, httponly=True, samesite="lax")
            return welcome
        has_cookie = _same(request.cookies.get(_COOKIE, ""), keys.cookie)
        if not (has_cookie and path.startswith(keys.base)):
            return HTMLResponse(render("locked.html"), 403)
        if is_read:
            return None
        if request.headers.get("origin") != f"http://{host}":
            return _refusal(403, "Changes are accepted only from this page's own forms.")
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > LARGEST_BODY:
            most = limits.ATTACHMENT_BYTES // limits.MB
            return _refusal(413, f"That is too large to store: the most is {most} MB.")
        return None


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _refusal(status: int, message: str) -> Response:
    return HTMLResponse(render("locked.html", message=message), status)
