"""A journal in one SQLite file, which any number of processes may share."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from backstory.errors import BackstoryError, PermissionDenied, StorageError
from backstory.store.database import read_only_refusal
from backstory.store.sqlite.database import SqliteDatabase, is_unwritable
from backstory.store.sqlite.finder import SqliteFinder
from backstory.store.sqlite.maintenance import SqliteMaintenance
from backstory.store.sqlite.migrations import FORMAT_VERSION, format_version, migrate
from backstory.store.sqlite.stand_in import StandIn
from backstory.store.store import Store

_log = logging.getLogger(__name__)


def open_sqlite(location: str, *, read_only: bool = False, back_up: bool = True) -> Store:
    """`back_up` keeps a copy of a file that must be migrated."""
    path = Path(location).expanduser().absolute()
    try:
        if read_only and not _is_current(path):
            return _open_stand_in(path, path, read_only_refusal)
        return _store_on(SqliteDatabase(path, read_only=read_only), path, back_up=back_up)
    except StorageError as error:
        if not (is_unwritable(error) and os.access(path, os.R_OK) and path.is_file()):
            raise
    return _open_copy(path)


def open_in_memory() -> Store:
    return _store_on(SqliteDatabase(None), None)


def _is_current(path: Path) -> bool:
    with closing(SqliteDatabase(path, read_only=True)) as db:
        return path.exists() and format_version(db) == FORMAT_VERSION


def _open_copy(path: Path) -> Store:
    """Even to read a journal, SQLite must be able to create files beside it."""
    from backstory.store.foreign import private_copy

    def refusal() -> PermissionDenied:
        return PermissionDenied(
            f"The journal {path} can only be read: you may not write to it or to its folder.",
            "Change their permissions, or copy the journal to a folder of your own.",
        )

    with private_copy(path) as copy:
        store = _open_stand_in(path, copy, refusal)
    _log.warning("%s or its folder is read-only, so a copy of it is being read.", path)
    return store


def _open_stand_in(path: Path, source: Path, refusal: Callable[[], BackstoryError]) -> Store:
    db = StandIn(path, refusal)
    if source.exists():
        with closing(SqliteDatabase(source, read_only=True)) as original:
            original.copy_into(db.address)
    store = _store_on(db, path)
    db.seal()
    store.is_stand_in = True
    return store


def _store_on(db: SqliteDatabase, file: Path | None, *, back_up: bool = True) -> Store:
    store = Store(db, SqliteFinder(db), SqliteMaintenance(db, file))
    with ExitStack() as on_failure:
        on_failure.callback(db.close)
        migrate(db, store.words.catch_up, back_up=back_up)
        on_failure.pop_all()
    return store
