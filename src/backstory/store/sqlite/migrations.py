"""Bringing a file to the current format, or refusing it untouched."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial

from backstory.errors import StorageError
from backstory.store.format_2 import ColumnTypes, create_format_2
from backstory.store.sqlite import drop_in
from backstory.store.sqlite.backups import SqliteBackups
from backstory.store.sqlite.database import SqliteDatabase
from backstory.store.sqlite.drop_in import refuse_unfillable
from backstory.store.sqlite.format_1 import create_format_1

APPLICATION_ID = int.from_bytes(b"Bkst")
_TYPES = ColumnTypes(
    text="TEXT",
    integer="INTEGER",
    blob="BLOB",
    keyed="WITHOUT ROWID",
    trigger="CREATE TRIGGER {name} AFTER {event} BEGIN {action} END",
)
# Migration n turns format n - 1 into format n. A released one never changes.
MIGRATIONS: tuple[Callable[[SqliteDatabase], None], ...] = (
    create_format_1,
    partial(create_format_2, types=_TYPES),
)
FORMAT_VERSION = len(MIGRATIONS)

_log = logging.getLogger(__name__)


def migrate(db: SqliteDatabase, index: Callable[[], None], *, back_up: bool = True) -> None:
    """Migrate in one transaction. `index` indexes the entries that the file already holds."""
    if format_version(db) == FORMAT_VERSION:
        return
    refuse_unfillable(db)
    db.use_log()
    with db.writing(), db.connection() as connection:
        # Read again: another process may have got there first.
        if (version := format_version(db)) == FORMAT_VERSION:
            return
        if back_up and db.path and not is_empty(db):
            backups = SqliteBackups(db.path)
            backups.write(backup := backups.dated_path("before-migration"))
            _log.warning("Migrating %s. The file as it was is kept as %s.", db.path, backup)
        for migration in MIGRATIONS[version:]:
            migration(db)
        db.run(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}")
        drop_in.prepare(connection)
        if not version:
            db.rebuild_old_indexes()
        index()


@cache
def todays_schema() -> dict[str, str]:
    """Our triggers and indexes by name, as all the migrations together leave them."""
    with closing(SqliteDatabase(None)) as db:
        for migration in MIGRATIONS:
            migration(db)
        sql = """SELECT name, sql FROM sqlite_schema
                 WHERE type IN ('trigger', 'index') AND name GLOB 'backstory_*'"""
        return dict(db.rows(sql))


def is_empty(db: SqliteDatabase) -> bool:
    return not db.rows("SELECT 1 FROM sqlite_master LIMIT 1")


def format_version(db: SqliteDatabase) -> int:
    """0 for an empty file or one of memory-journal-mcp's."""
    with db.reading():
        if db.value("PRAGMA application_id") == APPLICATION_ID:
            version = int(db.value("PRAGMA user_version"))
            if version > FORMAT_VERSION:
                raise StorageError(
                    f"The journal {db.location} has format {version}, which is newer than the "
                    f"format {FORMAT_VERSION} that this Backstory reads.",
                    "Upgrade Backstory. The file was left as it is.",
                )
            return version
        columns = set(db.column("SELECT name FROM pragma_table_info('memory_journal')"))
        is_journal = is_empty(db) or columns >= {"id", "entry_type", "content", "timestamp"}
    if not is_journal:
        raise StorageError(
            f"{db.location} is a SQLite database, but not a journal.",
            "Check the path given with --db. For a local-memory-mcp database, use "
            "`backstory import`. The file was left as it is.",
        )
    return 0
