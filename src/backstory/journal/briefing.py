"""What an agent should know unasked, and what is out of date."""

from backstory.journal.arguments import takes
from backstory.journal.base import JournalBase
from backstory.model import Reply
from backstory.parameters import Parameter, define

define(Parameter("budget", "integer", "The most tokens of text.", least=50, most=20_000))


class Briefing(JournalBase):
    @takes()
    def brief(
        self, *, budget: int = 1000, project: str | None = None, not_thread: str | None = None
    ) -> Reply:
        """The project's `decisions`, `blockers`, `facts` and `latest` work, and all as `text`."""
        from backstory.operations.briefing import brief

        return brief(self._context, project, budget, not_thread)

    @takes()
    def stale(
        self, *, limit: int = 50, project: str | None = None, time_limit: float = 1.0
    ) -> Reply:
        """The notes that name a file or symbol which is gone from this checkout, newest first.

        After `time_limit` seconds the reply is `degraded`, and the next call goes on from there.
        """
        from backstory.operations.stale_notes import list_stale

        return list_stale(self._context, project, limit, time_limit)

    @takes()
    def confirm(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Record that an entry still holds. It is not stale again until something else goes."""
        from backstory.operations.stale_notes import confirm

        return confirm(self._context, entry_id, source)
