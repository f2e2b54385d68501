"""Copies of a journal's file, in the folder beside it."""

import os
import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import apsw

from backstory.errors import StorageError
from backstory.replacing import replacing
from backstory.store.sqlite.database import SqliteDatabase

SUFFIX = ".db"
_BLOCK = 1 << 20
_ABANDONED_SECONDS = 24 * 3600


def folder_of(journal: Path) -> Path:
    return journal.parent / "backups"


def dated(label: str) -> str:
    return f"{label}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"


def new_path(journal: Path, occasion: str, suffix: str = SUFFIX) -> Path:
    return folder_of(journal) / f"{dated(f'{journal.stem}-{occasion}')}{suffix}"


def write(db: SqliteDatabase, target: Path) -> None:
    """The copy gets its name only once it is whole."""
    try:
        target.parent.mkdir(mode=0o700, exist_ok=True)
        _remove_abandoned(target.parent)
        with replacing(target) as partial:
            db.copy_into(str(partial))
    except OSError as error:
        raise unwritable(target, error) from error


def _remove_abandoned(folder: Path) -> None:
    """A process killed during a backup leaves its text in a file that no listing shows."""
    for file in folder.glob(".backstory-*.partial*"):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                file.unlink()


def write_bytes(journal: Path, target: Path) -> None:
    """For a file that SQLite cannot read, and its log."""
    log = Path(f"{target}-wal")
    try:
        target.parent.mkdir(mode=0o700, exist_ok=True)
        target.touch(0o600)
        # Through SQLite: closing a file opened any other way drops this process's locks on it.
        flags = apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_READONLY
        source = apsw.VFSFile("", str(journal), [flags, 0])
        try:
            with target.open("wb") as copy:
                size = source.xFileSize()
                for start in range(0, size, _BLOCK):
                    copy.write(source.xRead(min(_BLOCK, size - start), start))
                copy.flush()
                os.fsync(copy.fileno())
        finally:
            source.xClose()
        with suppress(FileNotFoundError), Path(f"{journal}-wal").open("rb") as original:
            log.touch(0o600)
            with log.open("wb") as copy:
                shutil.copyfileobj(original, copy)
    except OSError as error:
        raise unwritable(target, error) from error


def unwritable(target: Path, error: OSError) -> StorageError:
    return StorageError(
        f"Cannot write the backup {target}: {error.strerror}.",
        "Check that the disk has room and that you may write to that folder. Nothing was changed.",
    )
