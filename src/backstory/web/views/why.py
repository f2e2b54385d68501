"""The commits, conversations and notes behind a file, a line or a symbol."""

from starlette.responses import Response

from backstory.errors import BackstoryError
from backstory.journal.host import Host
from backstory.web.visit import Visit, status_of

_ENTRIES = 20


def why(visit: Visit) -> Response:
    target = visit.text("target").strip()
    values = {"target": target, "choices": Host(visit.journal).overview.choices()}
    try:
        found = target and visit.journal.why(target, limit=_ENTRIES, full=True)
    except BackstoryError as error:
        return visit.page("why.html", status_of(error), error=error, **values)
    return visit.page("why.html", 200, found=found, **values)
