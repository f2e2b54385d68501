"""Listing stale notes, and confirming them."""

from backstory.arguments import takes
from backstory.journal.base import JournalBase
from backstory.model import Reply
from backstory.status.review import confirm, list_stale


class Staleness(JournalBase):
    @takes()
    def stale(
        self, *, limit: int = 50, project: str | None = None, time_limit: float = 1.0
    ) -> Reply:
        """The notes that name a file or symbol which is gone from this checkout, newest first.

        After `time_limit` seconds the reply is `degraded`, and the next call goes on from there.
        """
        return list_stale(self._context, project, limit, time_limit)

    @takes()
    def confirm(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Record that an entry still holds. It is not stale again until something else goes."""
        return confirm(self._context, entry_id, source)
