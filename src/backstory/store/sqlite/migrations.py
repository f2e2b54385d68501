"""Bringing a file to the current format, or refusing it untouched."""

from collections.abc import Callable

from backstory.errors import StorageError
from backstory.store.sqlite.database import SqliteDatabase
from backstory.store.sqlite.schema import create_format_1

APPLICATION_ID = int.from_bytes(b"Bkst")
# Migration n turns format n - 1 into format n. A released one never changes.
MIGRATIONS: tuple[Callable[[SqliteDatabase], None], ...] = (create_format_1,)
FORMAT_VERSION = len(MIGRATIONS)


def migrate(db: SqliteDatabase) -> None:
    if format_version(db) == FORMAT_VERSION:
        return
    # Rows of token bits run to a few kilobytes, and waste less of a larger page.
    db.run("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL")
    with db.writing():
        # Read again: another process may have got there first.
        for migration in MIGRATIONS[format_version(db) :]:
            migration(db)
        db.run(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}")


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
        is_empty = not db.rows("SELECT 1 FROM sqlite_master LIMIT 1")
    if not is_empty and not columns >= {"id", "entry_type", "content", "timestamp"}:
        raise StorageError(
            f"{db.location} is a SQLite database, but not a journal.",
            "Check the path given with --db. For a local-memory-mcp database, use "
            "`backstory import`. The file was left as it is.",
        )
    return 0
