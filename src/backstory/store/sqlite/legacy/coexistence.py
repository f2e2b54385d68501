"""Writing to a file that memory-journal-mcp also uses.

That tool puts its keyword triggers back at every start, and they fail on a corrupt index. So our
connections switch the file's triggers off, run temporary copies of all the others, and bring
that index up to date themselves.
"""

import re
from collections.abc import Iterator

import apsw

from backstory.store.sqlite.legacy.old_index import NAMES, TOUCHED, OldIndex

_ITS_INDEXES = re.compile("|".join((*NAMES, "vec_embeddings")), re.IGNORECASE)
_NOT_EXTRA = re.compile(
    r"(memory_journal|tags|entry_tags|relationships|embeddings)$"
    rf"|(backstory_|sqlite_|{_ITS_INDEXES.pattern})"
)


def prepare(connection: apsw.Connection) -> None:
    """Call with the write lock held, so that the schema cannot change before the write."""
    version = connection.execute("PRAGMA main.schema_version").get
    if connection.execute("PRAGMA temp.user_version").get == version:
        return
    for name in _column(connection, "SELECT name FROM temp.sqlite_schema WHERE type = 'trigger'"):
        connection.execute(f"DROP TRIGGER IF EXISTS temp.{_quoted(name)}")
    connection.execute(f"CREATE TEMP TABLE IF NOT EXISTS {TOUCHED} (id INTEGER UNIQUE, content)")
    for definition in list(_stand_ins(connection)):
        connection.execute(definition.replace("CREATE TRIGGER", "CREATE TEMP TRIGGER", 1))
    connection.execute(f"PRAGMA temp.user_version = {version}")
    choose_triggers(connection)


def choose_triggers(connection: apsw.Connection) -> None:
    """The copies if there are any, else the file's own. A rollback can take the copies away."""
    copies = _column(connection, "SELECT 1 FROM temp.sqlite_schema WHERE type = 'trigger' LIMIT 1")
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, int(not copies))


def finish(connection: apsw.Connection) -> None:
    """Call just before the commit."""
    if _column(connection, f"SELECT 1 FROM {TOUCHED} LIMIT 1"):
        for index in OldIndex.all_in(connection):
            index.follow()
        connection.execute(f"DELETE FROM {TOUCHED}")


def _stand_ins(connection: apsw.Connection) -> Iterator[str]:
    """None for a file that holds nothing of that tool's."""
    triggers = _column(connection, "SELECT sql FROM main.sqlite_schema WHERE type = 'trigger'")
    kept = [sql for sql in triggers if not _ITS_INDEXES.search(sql)]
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
