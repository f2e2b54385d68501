"""OpenCode's database, read in place: it can be gigabytes, and hooks read it at every turn."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from backstory.errors import InvalidInput, StorageError

_BUSY_MILLISECONDS = 500
_IN_ORDER = "FROM message WHERE session_id = ? ORDER BY time_created, id"


class Message(NamedTuple):
    id: str
    # JSON, as is each part.
    data: str
    parts: list[tuple[str, str]]


class OpenCodeDatabase:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def sessions(self) -> list[tuple[str, int, int]]:
        """Each one's id, when it last changed in milliseconds, and how many messages it has."""
        return self._rows(
            """SELECT CAST(id AS TEXT), CAST(max(time_updated, coalesce((
                   SELECT m.time_updated FROM message m WHERE m.session_id = s.id
                   ORDER BY m.time_created DESC, m.id DESC LIMIT 1), 0)) AS INTEGER),
                   (SELECT count(*) FROM message m WHERE m.session_id = s.id)
               FROM session s WHERE id IS NOT NULL AND time_updated IS NOT NULL"""
        )

    def session(self, session: str) -> dict[str, Any]:
        found = self._rows("SELECT id, parent_id, directory FROM session WHERE id = ?", session)
        return dict(zip(("id", "parentID", "directory"), *found, strict=True)) if found else {}

    def message_id(self, session: str, position: int) -> str:
        found = self._rows(f"SELECT id {_IN_ORDER} LIMIT 1 OFFSET ?", session, position)
        return str(found[0][0]) if found else ""

    def messages(self, session: str, skipped: int) -> Iterator[Message]:
        sql = f"SELECT id, CAST(data AS TEXT) {_IN_ORDER} LIMIT -1 OFFSET ?"
        parts = "SELECT id, CAST(data AS TEXT) FROM part WHERE message_id = ? ORDER BY id"
        for message, data in self._rows(sql, session, skipped):
            yield Message(message, data, self._rows(parts, message))

    def _rows(self, sql: str, *values: str | int) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()


@contextmanager
def open_opencode(path: Path) -> Iterator[OpenCodeDatabase]:
    try:
        with closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY)) as connection:
            connection.set_busy_timeout(_BUSY_MILLISECONDS)
            connection.pragma("trusted_schema", False)
            yield OpenCodeDatabase(connection)
    except (apsw.BusyError, apsw.CantOpenError, apsw.ReadOnlyError) as error:
        raise StorageError(f"It cannot be opened now ({error}).", "Try again.") from None
    except (apsw.Error, UnicodeDecodeError) as error:
        raise InvalidInput(
            f"It is not a database as OpenCode writes it ({error}).", "It was skipped."
        ) from None
