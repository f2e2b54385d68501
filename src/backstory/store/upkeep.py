"""Checks and repairs, which each database does in its own way."""

from pathlib import Path
from typing import Protocol

from backstory.errors import PermissionDenied


class Upkeep(Protocol):
    """What is particular to one database. `Agreement` checks the tables that all of them share.

    Methods are called outside any transaction, and raise only `StorageError` and
    `PermissionDenied`. Those that report must work on a journal that is open read-only.
    """

    @property
    def file(self) -> Path | None:
        """The journal's file, which a backup copies. With None, a backup is a full export."""

    def size(self) -> int:
        """The bytes that the journal takes up."""

    def damage(self) -> list[str]:
        """Faults in the entries' own storage, a sentence each. Only a restore mends these."""

    def index_faults(self) -> list[str]:
        """Faults in the indexes that this database alone keeps, a sentence each."""

    def repair_indexes(self) -> None:
        """Rebuild those indexes from the shared tables, which may themselves be rebuilt next."""

    def compact(self) -> None:
        """VACUUM and ANALYZE: give back free space, and wipe what deleted rows left behind."""


def read_only_refusal() -> PermissionDenied:
    return PermissionDenied(
        "This journal is open read-only.", "Open it without the read-only setting to write."
    )
