"""A copy in memory, for reading a journal that cannot be read where it is without a write."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import apsw

from backstory.errors import BackstoryError, StorageError
from backstory.store.database import Database, insert_rows
from backstory.store.sqlite.database import SqliteDatabase, is_short_of_room
from backstory.store.sqlite.format_1 import create_format_1
from backstory.store.sqlite.migrations import APPLICATION_ID

_WRITES = (apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE, apsw.SQLITE_DELETE)
_DERIVED = (
    "embeddings",
    "backstory_tokens",
    "backstory_unembedded",
    "backstory_space",
    "backstory_metadata",
    "backstory_changes",
    "backstory_checkouts",
    "backstory_aliases",
)
# Entries come first and the queues last, because triggers on the one change the others.
_FORMAT_1_TABLES = (
    *("memory_journal", "tags", "entry_tags", "relationships", "embeddings"),
    *(
        f"backstory_{name}"
        for name in (
            *("metadata", "versions", "attachments", "collections", "aliases", "checkouts"),
            *("checkpoints", "tombstones", "access_tokens", "words", "vocabulary", "totals"),
            *("files", "space", "tokens", "unembedded", "unindexed"),
        )
    ),
)


class StandIn(SqliteDatabase):
    """Once sealed it takes vectors, so that search by meaning works, and nothing of a user's."""

    def __init__(self, location: str, refusal: Callable[[], BackstoryError]) -> None:
        super().__init__(None)
        self._refusal = refusal
        self.location = location
        self._is_sealed = False
        self._original: Database | None = None
        # A database in memory lasts only while a connection to it is open.
        self.run("SELECT 1")

    def copy_file(self, source: Path) -> None:
        try:
            with closing(SqliteDatabase(source, read_only=True)) as original:
                original.copy_into(self.address)
        except StorageError as error:
            if not is_short_of_room(error):
                raise
            with closing(SqliteDatabase(source, exclusive=True)) as original:
                original.copy_into(self.address)

    def copy_format_1(self, original: Database) -> None:
        """From another kind of database, whose tables have the same columns."""
        self._original = original
        create_format_1(self)
        with original.reading(), self.writing():
            for table in _FORMAT_1_TABLES:
                columns = self.column("SELECT name FROM pragma_table_info(?)", (table,))
                order = "ORDER BY rowid" if table == "entry_tags" else ""
                rows = original.rows(f"SELECT {', '.join(columns)} FROM {table} {order}")
                self.run(f"DELETE FROM {table}")
                insert_rows(self, table, columns, rows)
            self.reserve_entry_ids(original.last_entry_id())
            self.run(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1")

    def close(self) -> None:
        super().close()
        if self._original:
            self._original.close()

    def seal(self) -> None:
        self._is_sealed = True
        for connection in self._idle:
            connection.authorizer = _allow_derived

    def _explained(self, error: apsw.Error) -> BackstoryError:
        return self._refusal() if isinstance(error, apsw.AuthError) else super()._explained(error)

    def _connect(self) -> apsw.Connection:
        connection = super()._connect()
        if self._is_sealed:
            connection.authorizer = _allow_derived
        return connection


def _allow_derived(
    action: int, table: str | None, column: str | None, schema: str | None, trigger: str | None
) -> int:
    is_kept = table not in _DERIVED and not (table or "").startswith(("sqlite_", "backstory_fts"))
    is_refused = action in _WRITES and schema == "main" and is_kept
    return apsw.SQLITE_DENY if is_refused else apsw.SQLITE_OK
