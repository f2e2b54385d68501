"""Finding entries: search, the timeline (a search with no query), and `why`."""

from itertools import groupby
from typing import Any

from starlette.responses import Response

from backstory import limits
from backstory.errors import BackstoryError
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.model import SURE, Reply
from backstory.parameters import PARAMETERS
from backstory.web.rendering.drawings import chart_of
from backstory.web.views.visit import Visit, http_status
from backstory.web.views.writing import tags_in

_STATE = (
    *("q", "project", "type", "tag", "source", "collection", "from", "to"),
    *("role", "superseded", "why"),
)
_ARGUMENTS = {
    "project": "project",
    "type": "entry_type",
    "collection": "collection",
    "from": "start_date",
    "to": "end_date",
    "role": "role",
}
# What a command printed is part of its conversation.
_CONTENT_TYPE_OF_SOURCE = {"message": "conversation", "team": ""}
_TIMELINE_PAGE = 40
_HITS = 20
_PICKS = 6
# If every hit is below this, the page says that nothing is known and collapses the guesses.
_LOW_CONFIDENCE = 0.2
_ENTRIES = 20


def browse(visit: Visit) -> Response:
    state = {name: visit.text(name) for name in _STATE}
    choices = Host(visit.journal).overview.choices(with_team=True)
    if choices["isEmpty"] and choices["teamHasEntries"] and not (state["q"] or state["source"]):
        state["source"] = "team"
    values = {
        "state": state,
        "choices": choices,
        "narrowed": lambda **changes: visit.address("/", **(state | changes)),
    }
    try:
        journal = Host(visit.journal).team_alone() if state["source"] == "team" else visit.journal
        values |= (_hits if state["q"].strip() else _timeline)(visit, journal, state)
    except BackstoryError as error:
        return visit.page("browse.html", http_status(error), error=error, **values)
    return visit.page("browse.html", 200, **values)


def pick(visit: Visit) -> Response:
    """The entries to offer for a link or a successor."""
    journal = Host(visit.journal).team_alone() if visit.text("source") == "team" else visit.journal
    found = journal.search(visit.text("q"), limit=_PICKS, include_team=False, full=True)
    others = [hit for hit in found["entries"] if hit["id"] != visit.number("except")]
    return visit.page("picks.html", entries=others)


def _filters(state: dict[str, str]) -> dict[str, Any]:
    filters: dict[str, Any] = {argument: state[name] for name, argument in _ARGUMENTS.items()}
    # A link names one tag, which may itself hold a comma.
    whole = [state["tag"]] if 0 < len(state["tag"]) <= limits.TAG_CHARACTERS else []
    filters["tags"] = [*tags_in(state["tag"]), *whole]
    filters["content_type"] = _CONTENT_TYPE_OF_SOURCE.get(state["source"], state["source"])
    filters["include_superseded"] = bool(state["superseded"])
    return {name: value for name, value in filters.items() if value}


def _hits(visit: Visit, journal: Journal, state: dict[str, str]) -> dict[str, Any]:
    """The hits, split into sure ones and guesses.

    A higher limit can change the order, so "Show more" repeats the smaller searches first.
    """
    limit = PARAMETERS["limit"].check(visit.number("limit") or _HITS)
    sure: list[Reply] = []
    guesses: list[Reply] = []
    size = 0
    while size < limit:
        size = min(limit, 2 * size or _HITS)
        found = journal.search(
            state["q"],
            limit=size,
            full=True,
            grouped=True,
            explain=bool(state["why"]),
            **_filters(state),
        )
        shown = set(map(_group_of, sure + guesses))
        upper = guesses or sure
        for hit in found["entries"]:
            if _group_of(hit) not in shown:
                (upper if _confidence(hit) >= SURE else guesses).append(hit)
    may_be_more = limit < limits.RESULTS and found.get("more")
    return {
        "found": found,
        "sure": sure,
        "guesses": guesses,
        "is_unknown": not sure
        and all(_confidence(hit) < _LOW_CONFIDENCE for hit in guesses[:_HITS]),
        "more": may_be_more and min(2 * limit, limits.RESULTS),
        "is_first_page": limit <= _HITS,
    }


def _group_of(hit: Reply) -> tuple[str, object]:
    return hit["source"], hit["thread"] if "turn" in hit else hit["id"]


def _confidence(hit: Reply) -> float:
    """A keyword search reports no confidence, so treat only its full matches as sure."""
    is_whole = hit["match"] in ("strict", "typo") or "replaced" in hit
    return float(hit.get("confidence", is_whole or _LOW_CONFIDENCE * (hit["match"] != "weak")))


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
        "conversations": page["conversations"],
        "chart": chart_of(page["days"], state["from"], state["to"]),
        "older": page["more"] and entries[-1]["id"],
        "is_first_page": not older_than,
    }


def why(visit: Visit) -> Response:
    target = visit.text("target").strip()
    diff = visit.text("diff").strip() or ("HEAD" if visit.text("check") else None)
    values = {"target": target, "diff": diff, "choices": Host(visit.journal).overview.choices()}
    try:
        found = (target or diff) and visit.journal.why(target, diff=diff, limit=_ENTRIES, full=True)
    except BackstoryError as error:
        return visit.page("why.html", http_status(error), error=error, **values)
    return visit.page("why.html", 200, found=found, **values)
