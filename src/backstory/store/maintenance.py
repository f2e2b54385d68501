"""Checks and repairs: what each database must offer, and the check of the shared indexes."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Protocol

from backstory.model import titled
from backstory.store.backups import Backups
from backstory.store.database import Table
from backstory.store.filters import OUTPUT
from backstory.text.words import words_of

_PAGE = 2_000
_LIVE = "SELECT id FROM memory_journal WHERE deleted_at IS NULL"


def _absent(table: str, entry_id: str = "e.id") -> str:
    return f"NOT EXISTS (SELECT 1 FROM {table} x WHERE x.entry_id = {entry_id})"


_NEVER_QUEUED = f"""SELECT e.id FROM memory_journal e
    WHERE e.deleted_at IS NULL AND e.content_type NOT IN {OUTPUT}
    AND ({_absent("embeddings")} OR {_absent("backstory_tokens")})
    AND {_absent("backstory_unembedded")} AND {_absent("backstory_unindexed")}"""
_UNUSABLE = """SELECT v.entry_id FROM embeddings v
    LEFT JOIN memory_journal e ON e.id = v.entry_id LEFT JOIN backstory_space s ON 1 = 1
    WHERE e.id IS NULL OR e.deleted_at IS NOT NULL OR s.dimensions IS NULL
    OR length(v.embedding) = 0 OR mod(length(v.embedding), s.dimensions) <> 0"""


class Maintenance(Protocol):
    """The upkeep that differs between databases. `IndexCheck` covers the shared tables.

    Methods are called outside any transaction, and raise only `StorageError` and
    `PermissionDenied`. Those that report must work on a journal that is open read-only.
    """

    @property
    def file(self) -> Path | None:
        """The journal's file, which a backup copies. With None, a backup is a full export."""

    def backups(self) -> Backups: ...

    def size(self) -> int:
        """The bytes that the journal takes up."""

    def damage(self) -> list[str]:
        """Faults in the entries' own storage, a sentence each. Only a restore repairs these."""

    def index_faults(self) -> list[str]:
        """Faults in the indexes that this database alone keeps, a sentence each."""

    def repair_indexes(self) -> None:
        """Rebuild those indexes from the shared tables, which may themselves be rebuilt next."""

    def compact(self) -> None:
        """VACUUM and ANALYZE: give back free space, and wipe what deleted rows left behind."""


class IndexCheck(Table):
    """Compares derived tables with the entries. An entry that is still queued is no fault."""

    def misindexed(self) -> list[int]:
        """Entries whose indexed words are missing, left over, or not those of their text."""
        missing = self.db.column(
            f"""SELECT e.id FROM memory_journal e WHERE e.deleted_at IS NULL
                AND {_absent("backstory_words")} AND {_absent("backstory_unindexed")}"""
        )
        pages = self.db.pages(
            f"""SELECT w.entry_id, w.words, w.length, e.deleted_at, e.title, CAST(e.content AS TEXT)
                FROM backstory_words w LEFT JOIN memory_journal e ON e.id = w.entry_id
                WHERE {_absent("backstory_unindexed", "w.entry_id")} AND w.entry_id > ?""",
            _PAGE,
        )
        return missing + [
            entry_id
            for entry_id, words, length, deleted_at, title, content in chain.from_iterable(pages)
            if content is None
            or deleted_at is not None
            or words.split()[:length] != words_of(titled(title, content))
        ]

    def misembedded(self) -> list[int]:
        """Entries whose vectors are missing, left over or malformed."""
        return self.db.column(f"{_NEVER_QUEUED} UNION {_UNUSABLE}")

    def embed_again(self, ids: Sequence[int]) -> None:
        """Drop these entries' vectors, and put those that should have some on the backlog."""
        for table in ("embeddings", "backstory_tokens", "backstory_unembedded"):
            self.db.run(f"DELETE FROM {table} WHERE entry_id IN ?", (ids,))
        self.db.run(
            f"""INSERT INTO backstory_unembedded (entry_id)
                {_LIVE} AND content_type NOT IN {OUTPUT} AND id IN ?""",
            (ids,),
        )
