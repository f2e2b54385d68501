"""memory-journal-mcp's keyword index, which holds the text of the entries that are not deleted."""

import logging
from collections.abc import Callable
from contextlib import suppress

import apsw

# The second is the name in older files.
NAMES = ("fts_content", "memory_journal_fts")
# Each entry that the open transaction has touched, with the text that it had before.
TOUCHED = "backstory_touched"

_log = logging.getLogger(__name__)


class OldIndex:
    """Nothing that goes wrong in here may fail the transaction it runs in."""

    def __init__(self, connection: apsw.Connection, name: str) -> None:
        self._connection = connection
        self.name = name

    @classmethod
    def all_in(cls, connection: apsw.Connection) -> "list[OldIndex]":
        return [cls(connection, name) for name in NAMES if _has_table(connection, name)]

    def follow(self) -> None:
        """Apply the changes listed in `TOUCHED`."""
        if not self._attempt(self._apply_changes):
            self.rebuild()

    def rebuild(self) -> bool:
        """Also leaves no trace of what was deleted, as an update would."""
        if self._attempt(self._refill) or self._attempt(self._reset_and_refill):
            return True
        _log.warning("memory-journal-mcp's keyword index %s cannot be rebuilt.", self.name)
        return False

    def is_sound(self) -> bool:
        try:
            return bool(
                self._connection.execute(f"PRAGMA integrity_check({self.name})").get == "ok"
                and not self._connection.execute(
                    f"""SELECT id FROM memory_journal WHERE deleted_at IS NULL
                        EXCEPT SELECT id FROM {self.name}_docsize LIMIT 1"""
                ).fetchall()
            )
        except (apsw.CorruptError, apsw.SQLError):
            return False

    def _apply_changes(self) -> None:
        name = self.name
        if self._keeps_own_copy():
            self._run(f"DELETE FROM {name} WHERE rowid IN (SELECT id FROM {TOUCHED})")
        elif self._columns() == "content":
            # Removing a row that is not in the index is what corrupts it.
            self._run(
                f"""INSERT INTO {name} ({name}, rowid, content) SELECT 'delete', id, content
                    FROM {TOUCHED} WHERE id IN (SELECT id FROM {name}_docsize)"""
            )
        else:
            self._refill()
            return
        self._add(f"AND id IN (SELECT id FROM {TOUCHED})")

    def _refill(self) -> None:
        if self._keeps_own_copy():
            self._run(f"DELETE FROM {self.name}_content")
            self._command("rebuild")
        else:
            self._command("delete-all")
        self._add()

    def _reset_and_refill(self) -> None:
        reset_index(self._connection, self.name)
        self._refill()

    def _add(self, condition: str = "") -> None:
        columns = self._columns()
        self._run(
            f"""INSERT INTO {self.name} (rowid, {columns}) SELECT id, {columns}
                FROM memory_journal WHERE deleted_at IS NULL {condition}"""
        )

    def _columns(self) -> str:
        sql = "SELECT group_concat(name, ', ') FROM pragma_table_info(?)"
        return str(self._connection.execute(sql, (self.name,)).get)

    def _keeps_own_copy(self) -> bool:
        return _has_table(self._connection, f"{self.name}_content")

    def _attempt(self, work: Callable[[], None]) -> bool:
        # A savepoint: a failure takes back this work alone.
        with suppress(apsw.CorruptError, apsw.SQLError, apsw.ConstraintError), self._connection:
            work()
            # FTS5 would otherwise write, and fail, only when the whole transaction commits.
            self._command("flush")
            return True
        return False

    def _command(self, command: str) -> None:
        self._run(f"INSERT INTO {self.name} ({self.name}) VALUES ('{command}')")

    def _run(self, sql: str) -> None:
        self._connection.execute(sql).fetchall()


def reset_index(connection: apsw.Connection, name: str) -> None:
    """Empty an FTS5 index from underneath, since it may be too broken for FTS5 to open."""
    # Record 1 holds the totals, and record 10 describes an index with no segments.
    connection.execute(
        f"""DELETE FROM {name}_data; DELETE FROM {name}_idx; DELETE FROM {name}_config;
            INSERT INTO {name}_config VALUES ('version', 4);
            INSERT INTO {name}_data VALUES (1, x''), (10, zeroblob(7))"""
    )


def _has_table(connection: apsw.Connection, name: str) -> bool:
    sql = "SELECT 1 FROM main.sqlite_schema WHERE type = 'table' AND name = ?"
    return bool(connection.execute(sql, (name,)).fetchall())
