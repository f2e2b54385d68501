"""The page's addresses."""

import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from backstory.errors import BackstoryError, NotFound
from backstory.journal import Journal
from backstory.web.guard import LARGEST_BODY, Guard, Keys
from backstory.web.views import actions, browse, entry, review, status, writing
from backstory.web.visit import Site, Visit, status_of

View = Callable[[Visit], Response]

PAGES: dict[str, View] = {
    "GET /": browse.browse,
    "GET /pick": browse.pick,
    "GET /new": writing.new_form,
    "POST /new": writing.create,
    "POST /preview": writing.preview,
    "GET /review": review.review,
    "GET /status": status.status,
    "POST /backup": status.back_up,
}
ENTRY_PAGES: dict[str, View] = {
    "GET ": entry.entry_page,
    "GET /attachment": entry.download,
    "GET /edit": writing.edit_form,
    "POST /edit": writing.save,
    **{f"POST /{name}": action for name, action in actions.ACTIONS.items()},
}
# Windows's registry may give these other types, and a browser then refuses the files.
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(journal: Journal, keys: Keys) -> ASGIApp:
    site = Site(journal, keys.base)
    routes = [
        *_routes(site, "", PAGES),
        *_routes(site, "/entries/{id}", ENTRY_PAGES),
        *_routes(site, "/team/{id}", ENTRY_PAGES, "team"),
        Route("/{anything:path}", _endpoint(site, _nowhere, None)),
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
        return view(visit)
    except BackstoryError as error:
        return visit.page("error.html", status_of(error), error=error)


def _nowhere(visit: Visit) -> Response:
    raise NotFound("There is no such page.", "Search the journal instead.")
