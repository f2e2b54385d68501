"""A copy in memory, for reading a journal that cannot be read where it is without a write."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import apsw

from backstory.errors import BackstoryError, StorageError
from backstory.store.sqlite.database import SqliteDatabase, is_short_of_room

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


class ReadOnlyCopy(SqliteDatabase):
    """Once sealed it refuses writes, except of derived data, so that semantic search works."""

    def __init__(self, location: str, refusal: Callable[[], BackstoryError]) -> None:
        super().__init__(None)
        self._refusal = refusal
        self.location = location
        self._is_sealed = False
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
