"""A journal in one SQLite file, which any number of processes may share."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from backstory.errors import BackstoryError, PermissionDenied, StorageError
from backstory.store.database import Damaged, read_only_refusal
from backstory.store.sqlite.backups import SqliteBackups
from backstory.store.sqlite.database import SqliteDatabase, is_short_of_room, is_unwritable
from backstory.store.sqlite.finder import SqliteFinder
from backstory.store.sqlite.maintenance import SqliteMaintenance
from backstory.store.sqlite.migrations import FORMAT_VERSION, format_version, migrate
from backstory.store.sqlite.stand_in import ReadOnlyCopy
from backstory.store.store import Store

__all__ = ["FORMAT_VERSION", "open_in_memory", "open_sqlite"]

_log = logging.getLogger(__name__)


def open_sqlite(location: str, *, read_only: bool = False, back_up: bool = True) -> Store:
    """`back_up` keeps a copy of a file that must be migrated."""
    path = Path(location).expanduser().absolute()
    _check_not_lost(path)
    try:
        if read_only and not _is_current(path):
            return _open_in_memory_copy(path, path, read_only_refusal)
        return _store_on(SqliteDatabase(path, read_only=read_only), path, back_up=back_up)
    except StorageError as error:
        if not (os.access(path, os.R_OK) and path.is_file()):
            raise
        if is_short_of_room(error) and path.stat().st_size:
            return _open_on_full_disk(path, read_only)
        if not is_unwritable(error):
            raise
    return _open_copy(path)


def open_in_memory() -> Store:
    return _store_on(SqliteDatabase(None), None)


def _check_not_lost(path: Path) -> None:
    """Notice a journal that was emptied or deleted, which SQLite would take for a new one."""
    try:
        is_missing = not path.exists()
        if not is_missing and path.stat().st_size:
            return
        backups = [one.path for one in SqliteBackups(path).listed() if one.is_own]
    except OSError:
        return
    if not backups:
        return
    advice = f'Bring back the newest backup with `backstory restore "{backups[0].name}"`'
    if not is_missing:
        raise Damaged(
            f"The journal {path} is damaged: its file is empty, though it has been backed up.",
            f"{advice}, or remove the file to start afresh.",
        )
    _log.warning("The journal %s is gone, so an empty one takes its place. %s.", path, advice)


def _is_current(path: Path) -> bool:
    with closing(SqliteDatabase(path, read_only=True)) as db:
        return path.exists() and format_version(db) == FORMAT_VERSION


def _open_copy(path: Path) -> Store:
    """Read a copy: even to read a journal, SQLite must be able to create files beside it."""
    from backstory.store.foreign import private_copy

    def refusal() -> PermissionDenied:
        return PermissionDenied(
            f"The journal {path} can only be read: you may not write to it or to its folder.",
            "Change their permissions, or copy the journal to a folder of your own.",
        )

    with private_copy(path) as copy:
        store = _open_in_memory_copy(path, copy, refusal)
    _log.warning("%s or its folder is read-only, so a copy of it is being read.", path)
    return store


def _open_on_full_disk(path: Path, read_only: bool) -> Store:
    def refusal() -> StorageError:
        return StorageError(
            f"The journal {path} could only be opened for reading: the disk was full.",
            "Free some space, as `backstory backup prune` may, and run the program again.",
        )

    store = _open_in_memory_copy(path, path, refusal)
    store.is_protected = read_only
    _log.warning("The disk that holds %s is full, so a copy of it is being read.", path)
    return store


def _open_in_memory_copy(path: Path, source: Path, refusal: Callable[[], BackstoryError]) -> Store:
    db = ReadOnlyCopy(str(path), refusal)
    if source.exists():
        db.copy_file(source)
    store = _store_on(db, path)
    db.seal()
    store.is_protected = True
    return store


def _store_on(db: SqliteDatabase, file: Path | None, *, back_up: bool = True) -> Store:
    store = Store(db, SqliteFinder(db), SqliteMaintenance(db, file))
    with ExitStack() as on_failure:
        on_failure.callback(db.close)
        migrate(db, store.words.catch_up, back_up=back_up)
        on_failure.pop_all()
    return store
