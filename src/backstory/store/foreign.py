"""Reading other tools' SQLite files without ever changing them."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import apsw

from backstory.errors import InvalidInput, StorageError
from backstory.store.files import DATA_ENDINGS

Row = dict[str, Any]

_COPY_ATTEMPTS = 20


@contextmanager
def private_copy(path: Path) -> Iterator[Path]:
    """A temporary copy: even a read-only connection would leave files beside the original."""
    path = path.resolve()
    with TemporaryDirectory(prefix="backstory-") as folder:
        for attempt in range(_COPY_ATTEMPTS):
            copy = Path(folder, f"{attempt}.db")
            if _copied_unchanged(path, copy):
                yield copy
                return
            for stale in Path(folder).iterdir():
                stale.unlink()
    raise StorageError(f"{path} keeps changing.", "Stop the program writing to it and try again.")


def _copied_unchanged(path: Path, copy: Path) -> bool:
    try:
        before = _states(path)
        for suffix in before:
            shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        return _states(path) == before
    except FileNotFoundError:
        return False


def _states(path: Path) -> dict[str, tuple[int, int]]:
    files = {suffix: Path(f"{path}{suffix}") for suffix in DATA_ENDINGS}
    found = {suffix: file.stat() for suffix, file in files.items() if file.exists()}
    return {suffix: (state.st_size, state.st_mtime_ns) for suffix, state in found.items()}


@contextmanager
def open_foreign(path: Path) -> Iterator["ForeignDatabase"]:
    try:
        with private_copy(path) as copy, closing(apsw.Connection(str(copy))) as connection:
            connection.pragma("trusted_schema", False)
            yield ForeignDatabase(connection, copy)
    except (apsw.Error, UnicodeDecodeError) as error:
        raise InvalidInput(
            f"The database {path} cannot be read ({error}).", "Import a backup of it instead."
        ) from None


class ForeignDatabase:
    def __init__(self, connection: apsw.Connection, copy: Path) -> None:
        self.copy = copy
        self._connection = connection
        # Skip views, since a view can run for ever.
        names = connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
        self.tables: set[str] = {name for (name,) in names}

    def columns(self, table: str) -> set[str]:
        if table not in self.tables:
            return set()
        found = self._connection.execute("SELECT name FROM pragma_table_info(?)", (table,))
        return {name for (name,) in found}

    def journal_entries(self) -> Iterator[Row]:
        """memory-journal-mcp's rows, whatever columns they have, with tags and outgoing links."""
        tags, links = defaultdict(list), defaultdict(list)
        for tag in self._rows(
            "SELECT entry_id, name FROM entry_tags JOIN tags ON tags.id = tag_id ORDER BY tags.id",
            needs={"entry_tags", "tags"},
        ):
            tags[tag["entry_id"]].append(tag["name"])
        for link in self._rows(
            "SELECT *, to_entry_id AS target FROM relationships"
            " WHERE to_entry_id IN (SELECT id FROM memory_journal) ORDER BY rowid",
            needs={"relationships"},
        ):
            links[link["from_entry_id"]].append(link)
        for row in self._rows("SELECT * FROM memory_journal ORDER BY id", needs={"memory_journal"}):
            yield row | {"tags": tags.pop(row["id"], []), "links": links.pop(row["id"], [])}

    def memories(self) -> Iterator[Row]:
        """local-memory-mcp's rows, then those it moved aside when they expired."""
        yield from self._rows(
            "SELECT * FROM memories ORDER BY created_at, rowid", needs={"memories"}
        )
        yield from self._rows(
            "SELECT *, 'archived' AS status FROM memories_archive"
            " WHERE id NOT IN (SELECT id FROM memories) ORDER BY created_at, rowid",
            needs={"memories_archive"},
        )

    def claude_mem_rows(self) -> Iterator[tuple[str, Row]]:
        """Each with its kind, its session's `thread`, and the `cwd` of that session if known."""
        folders: dict[object, object] = {}
        for table in ("pending_messages", "tool_uses"):
            if self.columns(table) >= {"content_session_id", "cwd"}:
                # With min(), SQLite takes the other columns from the same row.
                query = f"SELECT content_session_id, cwd, min(id) FROM {table} WHERE cwd <> ''"
                found = self._connection.execute(f"{query} GROUP BY 1")
                folders |= {thread: folder for thread, folder, _ in found}
        own = self.columns("sdk_sessions")
        # Both were renamed.
        thread = "content_session_id" if "content_session_id" in own else "claude_session_id"
        link = "memory_session_id" if "memory_session_id" in own else "sdk_session_id"
        for kind, table, key in (
            ("observation", "observations", link),
            ("summary", "session_summaries", link),
            ("prompt", "user_prompts", thread),
        ):
            for row in self._rows(
                f"SELECT s.{thread} AS thread, s.project, t.* FROM {table} t"
                " LEFT JOIN sdk_sessions s"
                f" ON s.id = (SELECT min(id) FROM sdk_sessions WHERE {key} = t.{key})"
                " ORDER BY t.id",
                needs={table},
            ):
                yield kind, row | {"cwd": folders.get(row["thread"])}

    def _rows(self, query: str, needs: set[str]) -> Iterator[Row]:
        """Older files lack some tables, which then count as empty."""
        if needs <= self.tables:
            cursor = self._connection.execute(query)
            for values in cursor:
                yield {
                    name: value.hex() if isinstance(value, bytes) else value
                    for (name, _), value in zip(cursor.get_description(), values, strict=True)
                }


_BUSY_MILLISECONDS = 500
_IN_ORDER = "FROM message WHERE session_id = ? ORDER BY time_created, id"


class Message(NamedTuple):
    id: str
    # JSON, as is each part.
    data: str
    parts: list[tuple[str, str]]


class OpenCodeDatabase:
    """Read in place, not copied: it can be gigabytes, and hooks read it at every turn."""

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
        """Under the names that `opencode export` uses. Older releases lack some columns."""
        rows = self._connection.execute("SELECT * FROM session WHERE id = ?", (session,))
        row = next(rows, None)
        found = (
            dict(zip((name for name, _ in rows.get_description()), row, strict=True)) if row else {}
        )
        about = {"id": found.get("id"), "parentID": found.get("parent_id")}
        about["directory"] = found.get("directory")
        for name in ("revert", "permission"):
            with suppress(TypeError, ValueError, RecursionError):
                about[name] = json.loads(found.get(name, ""))
        return about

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
