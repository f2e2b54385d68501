"""What the journal holds, how well it is indexed and backed up, and what its hooks said."""

from starlette.responses import Response

from backstory.errors import BackstoryError
from backstory.hooks.activity import hook_activity
from backstory.journal.host import Host
from backstory.web.visit import Notice, Visit
from backstory.web.wording import worded


def status(visit: Visit) -> Response:
    journal = visit.journal
    return visit.page(
        "status.html",
        **Host(journal).overview.source_counts(),
        health=Host(journal).overview.health(),
        index=journal.index_stats(),
        progress=Host(journal).progress_elsewhere(),
        backups=journal.backups(),
        hooks=hook_activity(journal),
    )


def back_up(visit: Visit) -> Response:
    try:
        notice = Notice(f"Backed up to {visit.journal.backup()['filename']}.")
    except BackstoryError as error:
        notice = Notice(" ".join(worded(error)), is_error=True)
    return visit.redirect("/status", notice)
