"""A copy in memory, for reading a file that cannot be read where it is without a write."""

from collections.abc import Callable
from pathlib import Path

import apsw

from backstory.errors import BackstoryError
from backstory.store.sqlite.database import SqliteDatabase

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


class StandIn(SqliteDatabase):
    """Once sealed it takes vectors, so that search by meaning works, and nothing of a user's."""

    def __init__(self, original: Path, refusal: Callable[[], BackstoryError]) -> None:
        super().__init__(None)
        self._refusal = refusal
        self.location = str(original)
        self._is_sealed = False
        # A database in memory lasts only while a connection to it is open.
        self.run("SELECT 1")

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
