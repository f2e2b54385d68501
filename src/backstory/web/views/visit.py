"""One request: what it asks for, and the ways to answer it."""

import os
import re
import secrets
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from hashlib import sha256
from subprocess import list2cmdline
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from starlette.datastructures import URL, FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from backstory import settings
from backstory.background import in_background
from backstory.errors import BackstoryError, InvalidInput
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.web.rendering.templating import render

T = TypeVar("T")

_MOST_CACHED = 100
_STATUSES = {"validation": 400, "permission": 403, "resource": 404, "conflict": 409}
# Alone, or as the entry picker writes it: "#12 The entry's heading".
_NUMBER = re.compile(r"([0-9]{1,18})|#([0-9]{1,18})(?:\s.*)?", re.DOTALL)


class Undo(NamedTuple):
    """A notice's button. It undoes a change or, with another `label`, confirms one."""

    path: str
    fields: dict[str, Any]
    label: str = "Undo"


class Notice(NamedTuple):
    message: str
    undo: Undo | None = None
    is_error: bool = False


@dataclass
class Site:
    journal: Journal
    base: str
    # Kept until the browser has followed the redirect to the page that shows them.
    notices: dict[str, Notice] = field(default_factory=dict)
    # The answers to the latest forms, for one that is sent twice.
    answers: dict[str, Future[Response]] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


class Visit:
    def __init__(self, site: Site, request: Request, form: FormData, source: str | None) -> None:
        self._site = site
        self._request = request
        self.journal = site.journal
        self.form = form
        self.source = source
        self.given_id: str = request.path_params.get("id", "")
        self.is_write = request.method == "POST"

    @property
    def entry_id(self) -> int:
        return number_in(self.given_id)

    @property
    def entry_path(self) -> str:
        return path_of(self.entry_id, self.source)

    def text(self, name: str) -> str:
        """A field of the form or the address. Browsers end a text area's lines with CRLF."""
        value = self.form.get(name, self._request.query_params.get(name))
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def number(self, name: str) -> int | None:
        return self.required_number(name) if self.text(name).strip() else None

    def required_number(self, name: str) -> int:
        return number_in(self.text(name))

    def start(self, view: Callable[["Visit"], Response]) -> Future[Response]:
        """Run a view in a thread. A form sent twice by a double click runs only once."""
        site = self._site
        sent = repr((self._request.url.path, self.form.multi_items()))
        key = sha256(sent.encode()).hexdigest()
        with site.lock:
            answer = site.answers.get(key)
            if answer is None or (answer.done() and not _is_redirect(answer)):
                answer = in_background(lambda: view(self), "page", daemon=True)
                if "once" in self.form:
                    _remember(site.answers, key, answer)
        return answer

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        html = render(
            template,
            base=self._site.base,
            source=self.source,
            address=self.address,
            entry_url=lambda entry_id, source=self.source: self.address(path_of(entry_id, source)),
            notice=self._site.notices.get(self.text("notice")),
            once=secrets.token_hex(8),
            program=_program_for(self.journal),
            is_plain=bool(self.text("plain")),
            **values,
        )
        return HTMLResponse(html, status)

    def address(self, path: str, **state: Any) -> str:
        query = urlencode({name: value for name, value in state.items() if value})
        return f"{self._site.base}{path}{'?' * bool(query)}{query}"

    def redirect(self, path: str, notice: Notice) -> Response:
        key = secrets.token_hex(4)
        with self._site.lock:
            _remember(self._site.notices, key, notice)
        target = URL(f"{self._site.base}/{path.lstrip('/')}").include_query_params(notice=key)
        return RedirectResponse(target, 303)


def _program_for(journal: Journal) -> str:
    """How a command starts, so that it opens the journal that this page shows."""
    location, usual = Host(journal).store.db.location, settings.default_journal()
    if location == usual or os.path.realpath(location) == os.path.realpath(usual):
        return "backstory"
    quoted = list2cmdline([location]) if os.name == "nt" else shlex.quote(location)
    return f"backstory --db {quoted}"


def _remember(latest: dict[str, T], key: str, value: T) -> None:
    latest[key] = value
    if len(latest) > _MOST_CACHED:
        del latest[next(iter(latest))]


def _is_redirect(answer: Future[Response]) -> bool:
    """Any other answer to a form means that nothing was done, so it may be tried again."""
    return not answer.exception() and isinstance(answer.result(), RedirectResponse)


def path_of(entry_id: int | str, source: str | None) -> str:
    return f"/{'team' if source == 'team' else 'entries'}/{entry_id}"


def http_status(error: BackstoryError) -> int:
    return _STATUSES.get(error.category, 503)


def number_in(text: str) -> int:
    if found := _NUMBER.fullmatch(text.strip()):
        return int(found[1] or found[2])
    raise InvalidInput(
        f"“{text[:60]}” is not an entry's number.", "Give a number, or pick an entry from the list."
    )
