"""Who may use a shared server."""

from backstory.journal.base import JournalBase


class Access(JournalBase):
    pass
