"""What someone starting work should know."""

from backstory.arguments import takes
from backstory.briefing.brief import brief
from backstory.journal.base import JournalBase
from backstory.model import Reply


class Briefing(JournalBase):
    @takes()
    def brief(
        self, *, budget: int = 1000, project: str | None = None, not_thread: str | None = None
    ) -> Reply:
        """The project's `decisions`, `blockers`, `facts` and `latest` work, and all as `text`."""

        return brief(self._context, project, budget, not_thread)
