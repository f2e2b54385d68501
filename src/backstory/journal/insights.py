"""Statistics, the relationship graph and tag upkeep."""

from backstory.journal.base import JournalBase


class Insights(JournalBase):
    pass
