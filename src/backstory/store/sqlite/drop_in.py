"""Sharing a file with memory-journal-mcp: its keyword index, its triggers and its columns.

That tool puts its keyword triggers back at every start, and they fail on a corrupt index. So our
connections switch the file's triggers off, run temporary copies of all the others, and bring
that index up to date themselves.
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import apsw

from backstory.errors import StorageError
from backstory.store.database import Database

# The names of that tool's keyword index. Older files use the second.
NAMES = ("fts_content", "memory_journal_fts")
# Each entry that the open transaction has touched, with the text that it had before.
TOUCHED = "backstory_touched"

_log = logging.getLogger(__name__)


class OldIndex:
    """memory-journal-mcp's FTS5 index. A failure here never fails the outer transaction."""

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
        """Refill the index. Unlike an update, this leaves no trace of deleted text."""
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


_OLD_INDEXES = re.compile("|".join((*NAMES, "vec_embeddings")), re.IGNORECASE)
_NOT_EXTRA = re.compile(
    r"(memory_journal|tags|entry_tags|relationships|embeddings)$"
    rf"|(backstory_|sqlite_|{_OLD_INDEXES.pattern})"
)


def prepare(connection: apsw.Connection) -> None:
    """Call with the write lock held, so that the schema cannot change before the write."""
    version = connection.execute("PRAGMA main.schema_version").get
    if connection.execute("PRAGMA temp.user_version").get == version:
        return
    for name in _column(connection, "SELECT name FROM temp.sqlite_schema WHERE type = 'trigger'"):
        connection.execute(f"DROP TRIGGER IF EXISTS temp.{_quoted(name)}")
    connection.execute(f"CREATE TEMP TABLE IF NOT EXISTS {TOUCHED} (id INTEGER UNIQUE, content)")
    for definition in list(_temporary_triggers(connection)):
        connection.execute(definition.replace("CREATE TRIGGER", "CREATE TEMP TRIGGER", 1))
    connection.execute(f"PRAGMA temp.user_version = {version}")
    choose_triggers(connection)


def choose_triggers(connection: apsw.Connection) -> None:
    """Use the temporary triggers if they exist, else the file's. A rollback can drop them."""
    copies = _column(connection, "SELECT 1 FROM temp.sqlite_schema WHERE type = 'trigger' LIMIT 1")
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, int(not copies))


def finish(connection: apsw.Connection) -> None:
    """Call just before the commit."""
    if _column(connection, f"SELECT 1 FROM {TOUCHED} LIMIT 1"):
        for index in OldIndex.all_in(connection):
            index.follow()
        connection.execute(f"DELETE FROM {TOUCHED}")


def _temporary_triggers(connection: apsw.Connection) -> Iterator[str]:
    """The triggers to run in place of the file's. None if that tool never used the file."""
    triggers = _column(connection, "SELECT sql FROM main.sqlite_schema WHERE type = 'trigger'")
    kept = [sql for sql in triggers if not _OLD_INDEXES.search(sql)]
    erasures = "".join(_erasures(connection))
    if kept == triggers and not erasures and not OldIndex.all_in(connection):
        return
    yield from kept
    for event, row, text in (
        ("INSERT", "new", "NULL"),
        ("UPDATE OF content, deleted_at", "old", "old.content"),
        ("DELETE", "old", "old.content"),
    ):
        yield f"""CREATE TRIGGER backstory_touch_{event[:6]} AFTER {event} ON main.memory_journal
            BEGIN INSERT INTO {TOUCHED} SELECT {row}.id, {text}
            WHERE NOT EXISTS (SELECT 1 FROM {TOUCHED} WHERE id = {row}.id); END"""
    if erasures:
        yield f"""CREATE TRIGGER backstory_erase BEFORE DELETE ON main.memory_journal
            BEGIN {erasures} END"""


def _erasures(connection: apsw.Connection) -> Iterator[str]:
    """Statements that take an entry out of the tables that later versions of that tool add.

    Any other table is left alone, unless its own foreign key would forbid the delete.
    """
    tables = "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND rootpage > 0"
    keys = """SELECT "from" FROM pragma_foreign_key_list(?)
              WHERE "table" = 'memory_journal' COLLATE NOCASE AND COALESCE("to", 'id') = 'id'
              AND on_delete IN ('NO ACTION', 'RESTRICT')"""
    for table in _column(connection, tables):
        if _NOT_EXTRA.match(table):
            continue
        columns = _column(connection, "SELECT name FROM pragma_table_info(?)", table)
        known = {"entry_id"}.intersection(columns) if table == "entry_revisions" else ()
        for column in sorted({*known, *_column(connection, keys, table)}):
            yield f"DELETE FROM {_quoted(table)} WHERE {_quoted(column)} = old.id;"
        if table == "analytics_snapshots" and "data" in columns:
            # A digest is JSON, and may quote the entries that it lists.
            yield """DELETE FROM analytics_snapshots WHERE EXISTS (
                SELECT 1 FROM json_tree(iif(json_valid(data), data, '{}'))
                WHERE key = 'id' AND value = old.id);"""


def _column(connection: apsw.Connection, sql: str, *parameters: str) -> list[str]:
    return [str(row[0]) for row in connection.execute(sql, parameters)]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


_ALWAYS_GIVEN = ("id", "entry_type", "content", "timestamp", "is_personal")
# Any value in these would hide an entry from searches, or pass it off as one that was imported.
_HIDING = ("project", "superseded_by", "superseded_at", "origin", "source_id", "source_digest")
# True of a value that would mean something else to Backstory, or that it could not keep.
_INCOMPATIBLE = {
    "content_type": """content_type IS NULL
                       OR content_type NOT IN ('note', 'commit', 'message', 'tool')""",
    "version": "typeof(version) <> 'integer'",
    "uuid": """uuid NOT LIKE '________-____-____-____-____________' OR uuid IN
               (SELECT uuid FROM memory_journal GROUP BY 1 HAVING count(*) > 1)""",
    "files": "files IS NOT NULL AND iif(json_valid(files), json_type(files), '') <> 'array'",
    "metadata": """metadata IS NOT NULL
                   AND iif(json_valid(metadata), json_type(metadata), '') <> 'object'""",
    **{
        name: f"typeof({name}) NOT IN ('text', 'null')"
        for name in ("title", "author", "role", "thread", "updated_at")
    },
    **{name: f"{name} IS NOT NULL" for name in _HIDING},
}


def refuse_unfillable(db: Database) -> None:
    required = db.column(
        """SELECT name FROM pragma_table_info('memory_journal')
           WHERE "notnull" AND dflt_value IS NULL AND lower(name) NOT IN ?""",
        (_ALWAYS_GIVEN,),
    )
    if required:
        raise StorageError(
            f"Every entry of {db.location} must have {', '.join(required)}, which Backstory "
            "cannot supply.",
            "Copy its entries to another journal with `backstory import`. "
            "The file was left as it is.",
        )


def add_column(db: Database, name: str, definition: str) -> None:
    """Add a column. One of that name is reused if it is compatible, and otherwise renamed."""
    add = f"ALTER TABLE memory_journal ADD COLUMN {name} {definition}"
    found = db.rows(
        """SELECT "notnull", dflt_value FROM pragma_table_info('memory_journal')
           WHERE lower(name) = ?""",
        (name,),
    )
    if not found:
        db.run(add)
        return
    if name not in _INCOMPATIBLE:
        return
    required, default = found[0]
    fits = not db.rows(f"SELECT 1 FROM memory_journal WHERE {_INCOMPATIBLE[name]} LIMIT 1")
    # The other tool's future rows get the default, so that must suit too.
    if name == "content_type":
        suits = default == "'note'"
    else:
        suits = name == "version" or not (required or (default and name in _HIDING))
    if fits and suits:
        return
    aside = f"{name}_before_backstory"
    db.run(f"ALTER TABLE memory_journal RENAME COLUMN {name} TO {aside}; {add}")
    if fits:
        db.run(f"UPDATE memory_journal SET {name} = {aside}")
    _log.warning("The column %s of %s is now called %s.", name, db.location, aside)
