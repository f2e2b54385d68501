"""The web page's routes, and the server that runs them on loopback."""

import mimetypes
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from backstory.errors import BackstoryError, Misconfigured, NotFound, StorageError
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.listener import listen, origin_of, server_of
from backstory.team import WRITE_SECONDS
from backstory.web.guard import LARGEST_BODY, Guard, Keys
from backstory.web.views import actions, browse, entry, projects, reports, review, writing
from backstory.web.views.visit import Site, Visit, http_status

View = Callable[[Visit], Response]

PAGES: dict[str, View] = {
    "GET /": browse.browse,
    "GET /pick": browse.pick,
    "GET /new": writing.new_form,
    "POST /new": writing.create,
    "POST /preview": writing.preview,
    "GET /conversations": reports.conversations,
    "GET /task": reports.task,
    "GET /why": browse.why,
    "GET /projects": projects.projects,
    "POST /projects": projects.move,
    "GET /forget": projects.forget_form,
    "POST /forget": projects.forget,
    "GET /review": review.review,
    "GET /status": review.status,
    "POST /backup": review.back_up,
}
ENTRY_PAGES: dict[str, View] = {
    "GET ": entry.entry_page,
    "GET /conversation": entry.conversation,
    "GET /follow": entry.follow,
    "GET /attachment": entry.download,
    "GET /edit": writing.edit_form,
    "POST /edit": writing.save,
    **{f"POST /{name}": action for name, action in actions.ACTIONS.items()},
}
# How long a database server may keep a page waiting. Some work takes long on any database.
READ_SECONDS = 5.0
_TIMEOUTS: dict[View, float] = {
    browse.why: 20.0,
    reports.task: 20.0,
    projects.move: 60.0,
    projects.forget: 300.0,
    review.back_up: 300.0,
}
# Windows's registry may give these other types, and a browser then refuses the files.
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# The same from run to run, so that bookmarks go on working.
DEFAULT_PORT = 7410
_LOOPBACK = "127.0.0.1"


def create_app(journal: Journal, keys: Keys) -> ASGIApp:
    site = Site(journal, keys.base)
    routes = [
        *_routes(site, "", PAGES),
        *_routes(site, "/entries/{id}", ENTRY_PAGES),
        *_routes(site, "/team/{id}", ENTRY_PAGES, "team"),
        Route("/{anything:path}", _endpoint(site, _not_found, None)),
    ]
    for suffix, media_type in _STATIC_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    static = StaticFiles(directory=Path(__file__).with_name("static"))
    return Guard(
        Starlette(routes=[Mount("/static", static), Mount(keys.base, routes=routes)]), keys
    )


def _routes(
    site: Site, start: str, views: dict[str, View], source: str | None = None
) -> list[Route]:
    routes = []
    for address, view in views.items():
        method, _, path = address.partition(" ")
        routes.append(Route(start + path, _endpoint(site, view, source), methods=[method]))
    return routes


def _endpoint(
    site: Site, view: View, source: str | None
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        async with request.form(max_files=1, max_part_size=LARGEST_BODY) as form:
            return await run_in_threadpool(_answer, view, Visit(site, request, form, source))

    return endpoint


def _answer(view: View, visit: Visit) -> Response:
    try:
        return _with_timeout(view, visit)
    except BackstoryError as error:
        if view in (writing.create, writing.save):
            return writing.unsaved(visit, error)
        return visit.page("error.html", http_status(error), error=error)


def _with_timeout(view: View, visit: Visit) -> Response:
    is_team = "team" in (visit.source, visit.text("source"))
    seconds = _TIMEOUTS.get(view) or (WRITE_SECONDS if visit.is_write else READ_SECONDS)
    may_hang = is_team or Host(visit.journal).is_on_a_server()
    try:
        return visit.start(view).result(seconds if may_hang else None)
    except TimeoutError:
        advice = "The change may yet be made, so look before you repeat it."
        raise StorageError(
            f"The {'team ' * is_team}journal did not answer in time.",
            advice if visit.is_write else "Check its database server, then reload.",
        ) from None


def _not_found(visit: Visit) -> Response:
    raise NotFound("There is no such page.", "Search the journal instead.")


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
            Host(self._journal).housekeeping.embed_in_background()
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
