"""Looking the journal over: its activity and its likely duplicates."""

from backstory.journal.base import JournalBase


class Review(JournalBase):
    pass
