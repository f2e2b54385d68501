"""A journal in one SQLite file, which any number of processes may share."""

from contextlib import ExitStack, closing
from pathlib import Path

from backstory.store.sqlite.database import SqliteDatabase
from backstory.store.sqlite.finder import SqliteFinder
from backstory.store.sqlite.migrations import FORMAT_VERSION, format_version, migrate
from backstory.store.sqlite.stand_in import StandIn
from backstory.store.sqlite.upkeep import SqliteUpkeep
from backstory.store.store import Store


def open_sqlite(location: str, *, read_only: bool = False, back_up: bool = True) -> Store:
    """`back_up` keeps a copy of a file that must be migrated."""
    path = Path(location).expanduser().absolute()
    if read_only and not _is_current(path):
        return _open_stand_in(path)
    return _store_on(SqliteDatabase(path, read_only=read_only), path, back_up=back_up)


def open_in_memory() -> Store:
    """An empty journal that never touches the disk."""
    return _store_on(SqliteDatabase(None), None)


def _is_current(path: Path) -> bool:
    with closing(SqliteDatabase(path, read_only=True)) as db:
        return path.exists() and format_version(db) == FORMAT_VERSION


def _open_stand_in(path: Path) -> Store:
    db = StandIn(path)
    if path.exists():
        with closing(SqliteDatabase(path, read_only=True)) as original:
            original.copy_into(db.address)
    store = _store_on(db, path)
    db.seal()
    store.is_stand_in = True
    return store


def _store_on(db: SqliteDatabase, file: Path | None, *, back_up: bool = True) -> Store:
    store = Store(db, SqliteFinder(db), SqliteUpkeep(db, file))
    with ExitStack() as on_failure:
        on_failure.callback(db.close)
        migrate(db, store.words.catch_up, back_up=back_up)
        on_failure.pop_all()
    return store
