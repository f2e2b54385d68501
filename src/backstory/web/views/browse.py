"""Search and the timeline, which share their filters: with no query, the page is the timeline."""

from itertools import groupby
from typing import Any

from starlette.responses import Response

from backstory import limits
from backstory.errors import BackstoryError
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.web.chart import chart_of
from backstory.web.visit import Visit, status_of

_STATE = ("q", "project", "type", "tag", "source", "collection", "from", "to", "superseded", "why")
_ARGUMENTS = {
    "project": "project",
    "type": "entry_type",
    "collection": "collection",
    "from": "start_date",
    "to": "end_date",
}
_TIMELINE_PAGE = 40
_HITS = 20
_PICKS = 6


def browse(visit: Visit) -> Response:
    state = {name: visit.text(name) for name in _STATE}
    values = {
        "state": state,
        "choices": Host(visit.journal).overview.choices(),
        "narrowed": lambda **changes: visit.address("/", **(state | changes)),
    }
    try:
        journal = Host(visit.journal).team_alone() if state["source"] == "team" else visit.journal
        values |= (_hits if state["q"].strip() else _timeline)(visit, journal, state)
    except BackstoryError as error:
        return visit.page("browse.html", status_of(error), error=error, **values)
    return visit.page("browse.html", 200, **values)


def pick(visit: Visit) -> Response:
    """The entries to offer for a link or a successor."""
    journal = Host(visit.journal).team_alone() if visit.text("source") == "team" else visit.journal
    found = journal.search(visit.text("q"), limit=_PICKS, include_team=False, full=True)
    others = [hit for hit in found["entries"] if hit["id"] != visit.number("except")]
    return visit.page("picks.html", entries=others)


def _filters(state: dict[str, str]) -> dict[str, Any]:
    filters: dict[str, Any] = {argument: state[name] for name, argument in _ARGUMENTS.items()}
    filters["tags"] = [state["tag"]] if state["tag"] else None
    filters["content_type"] = state["source"] != "team" and state["source"]
    filters["include_superseded"] = bool(state["superseded"])
    return {name: value for name, value in filters.items() if value}


def _hits(visit: Visit, journal: Journal, state: dict[str, str]) -> dict[str, Any]:
    limit = visit.number("limit") or _HITS
    found = journal.search(
        state["q"], limit=limit, full=True, explain=bool(state["why"]), **_filters(state)
    )
    may_be_more = limit == found["count"] < limits.RESULTS
    return {"found": found, "more": may_be_more and min(2 * limit, limits.RESULTS)}


def _timeline(visit: Visit, journal: Journal, state: dict[str, str]) -> dict[str, Any]:
    older_than = visit.number("older")
    page = Host(journal).overview.timeline(_TIMELINE_PAGE, older_than=older_than, **_filters(state))
    entries = page["entries"]
    for entry in entries:
        entry["source"] = "team" if state["source"] == "team" else "personal"
    return {
        "days": [
            (day, list(group)) for day, group in groupby(entries, lambda e: e["timestamp"][:10])
        ],
        "total": sum(page["days"].values()),
        "chart": chart_of(page["days"], state["from"], state["to"]),
        "older": page["more"] and entries[-1]["id"],
        "is_first_page": not older_than,
    }
