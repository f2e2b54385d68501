"""What an agent should know unasked, and what is out of date."""

from backstory.journal.base import JournalBase


class Briefing(JournalBase):
    pass
