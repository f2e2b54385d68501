"""The list of conversations, and what an agent would be told of a task."""

from itertools import groupby
from typing import Any

from starlette.responses import Response

from backstory.errors import BackstoryError
from backstory.journal.host import Host
from backstory.web.views.visit import Visit, http_status

_ARGUMENTS = {
    "q": "query",
    "project": "project",
    "branch": "branch",
    "file": "file",
    "from": "start_date",
    "to": "end_date",
}
_ROWS = 15


def conversations(visit: Visit) -> Response:
    state = {name: visit.text(name) for name in _ARGUMENTS}
    given: dict[str, Any] = {_ARGUMENTS[k]: text for k, text in state.items() if text.strip()}
    values = {
        "state": state,
        "choices": Host(visit.journal).overview.choices(),
        "narrowed": lambda **changes: visit.address("/conversations", **(state | changes)),
    }
    try:
        offset = visit.number("offset") or 0
        found = visit.journal.conversations(limit=_ROWS, offset=offset, **given)
    except BackstoryError as error:
        return visit.page("conversations.html", http_status(error), error=error, **values)
    # A query's rows are in order of relevance, which days would only break up.
    days = groupby(found["conversations"], lambda row: "query" not in given and row["endedAt"][:10])
    return visit.page(
        "conversations.html",
        200,
        found=found,
        days=[(day, list(rows)) for day, rows in days],
        offset=offset,
        is_narrowed=bool(given.keys() - {"project"}),
        **values,
    )


def task(visit: Visit) -> Response:
    text, files = visit.text("task"), visit.text("files")
    paths = [line.strip() for line in files.splitlines() if line.strip()]
    values = {"task": text, "files": files, "choices": Host(visit.journal).overview.choices()}
    try:
        told = visit.journal.brief(task=text, files=paths) if text.strip() or paths else None
    except BackstoryError as error:
        return visit.page("task.html", http_status(error), error=error, **values)
    return visit.page("task.html", 200, told=told, **values)
