"""A journal in one SQLite file, which any number of processes may share."""

from pathlib import Path

from backstory.store.sqlite.database import SqliteDatabase
from backstory.store.sqlite.finder import SqliteFinder
from backstory.store.sqlite.migrations import migrate
from backstory.store.sqlite.upkeep import SqliteUpkeep
from backstory.store.store import Store


def open_sqlite(location: str, *, read_only: bool = False) -> Store:
    return _store_on(SqliteDatabase(Path(location).expanduser(), read_only=read_only))


def open_in_memory() -> Store:
    """An empty journal that never touches the disk."""
    return _store_on(SqliteDatabase(None))


def _store_on(db: SqliteDatabase) -> Store:
    try:
        migrate(db)
    except BaseException:
        db.close()
        raise
    return Store(db, SqliteFinder(db), SqliteUpkeep(db))
