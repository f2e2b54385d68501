"""Backups, health checks and indexes."""

from backstory.journal.base import JournalBase


class Upkeep(JournalBase):
    pass
