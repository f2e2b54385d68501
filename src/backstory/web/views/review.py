"""Upkeep: notes that are stale, clashing, repeated or deleted, and the status page."""

import re

from starlette.responses import Response

from backstory.errors import BackstoryError, ModelUnavailable
from backstory.hooks.activity import hook_activity
from backstory.journal.host import Host
from backstory.model import Reply, titled
from backstory.web.rendering.templating import error_text
from backstory.web.views.visit import Notice, Visit

_STALE = 20
_PAIRS = 10
_DELETED = 20
_COMPARED_CHARACTERS = 1_200
# A line that was broken only for its length would break again, raggedly, in a narrow column.
_WRAPPED = re.compile(r"(?<=.{55})\n(?=[^\s*#-])")
# The page shows the stale notes it can find at once, and its script comes back for the rest.
_FIRST_LOAD_SECONDS = 0.08
_BACKGROUND_SECONDS = 2.0


def review(visit: Visit) -> Response:
    journal, older = visit.journal, visit.number("older")
    scope = "all" if visit.text("clashes") else None
    seconds = _BACKGROUND_SECONDS if visit.text("wait") else _FIRST_LOAD_SECONDS
    try:
        duplicates = Host(journal).overview.duplicates(_PAIRS, older_than=older)
    except ModelUnavailable as error:
        duplicates = {"pairs": [], "hint": f"Notes cannot be compared. {error}", "compared": 0}
    return visit.page(
        "review.html",
        stale=journal.stale(limit=_STALE, time_limit=seconds),
        clashes=journal.clashes(limit=_PAIRS, project=scope),
        duplicates=duplicates,
        deleted=Host(journal).overview.last_deleted(_DELETED)["entries"],
        older=older,
        back=f"/review?older={older}" if older else "/review" + "?clashes=all" * bool(scope),
        compared_text=_compared_text,
    )


def _compared_text(entry: Reply) -> str:
    text = titled(entry.get("title"), _WRAPPED.sub(" ", entry["content"]))
    return text[:_COMPARED_CHARACTERS] + "…" * (len(text) > _COMPARED_CHARACTERS)


def status(visit: Visit) -> Response:
    journal = visit.journal
    return visit.page(
        "status.html",
        **Host(journal).overview.source_counts(),
        health=Host(journal).overview.health(),
        index=journal.index_stats(),
        progress=Host(journal).store.metadata.published_progress(),
        backups=journal.backups(),
        hooks=hook_activity(journal),
    )


def back_up(visit: Visit) -> Response:
    try:
        notice = Notice(f"Backed up to {visit.journal.backup()['filename']}.")
    except BackstoryError as error:
        notice = Notice(" ".join(error_text(error)), is_error=True)
    return visit.redirect("/status", notice)
