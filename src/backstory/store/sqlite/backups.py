"""Copies of a journal's file, in the folder beside it."""

import os
import re
import shutil
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import apsw

from backstory.errors import StorageError
from backstory.replacing import replacing
from backstory.store.backups import COPY, DAMAGED, Backup, FileBackups
from backstory.store.files import LOG
from backstory.store.sqlite.database import SqliteDatabase, explained

_BLOCK = 1 << 20
_ABANDONED_SECONDS = 24 * 3600
_DATED = re.compile(r"(.+)-(?:backup|before-migration|before-restore)-\d{8}-\d{6}-\d{6}")
_MADE_OF = "backup_of"


class FileSummary(NamedTuple):
    is_journal: bool = False
    last_entry_id: int = 0
    format: int = 0
    made_of: str | None = None
    epoch: str | None = None


class SqliteBackups(FileBackups):
    suffix = COPY

    def __init__(self, journal: Path) -> None:
        self.journal = journal
        self.folder = journal.parent / "backups"
        self.label = journal.stem

    def identify(self, paths: Iterable[Path]) -> list[Backup]:
        made_of = {path: self._made_of(path) for path in paths}
        if None not in made_of.values():
            return [self._backup(path, journal) for path, journal in made_of.items() if journal]
        # Format 1 did not record a named backup's journal, so match them by epoch.
        files = sorted({*self.journal.parent.glob(f"*{COPY}")} - {self.journal})
        others = {file: seen for file in files if (seen := read_summary(file)).is_journal}
        epochs = {seen.epoch: file for file, seen in others.items()}
        epochs[read_summary(self.journal).epoch] = self.journal
        is_alone = not others and {*made_of.values()} <= {None, self.journal}
        found = []
        for path, journal in made_of.items():
            if not journal and (epoch := read_summary(path).epoch):
                journal = epochs.get(epoch)
            found.append(
                self._backup(path, journal)
                if journal
                else Backup(path, is_alone and self._is_in_folder(path))
            )
        return found

    def write(self, target: Path) -> None:
        with closing(SqliteDatabase(self.journal, read_only=True)) as db:
            write_copy(db, target, str(self.journal))

    def copy_damaged_file(self) -> Path:
        """Copy the bytes of a file that SQLite cannot read, and of its log."""
        target = self.dated_path("before-restore", DAMAGED)
        try:
            target.parent.mkdir(mode=0o700, exist_ok=True)
            _copy_bytes(self.journal, target)
        except OSError as error:
            raise _unwritable(target, error) from error
        return target

    def last_entry_id(self, backup: Path) -> int:
        return read_summary(backup).last_entry_id

    def _made_of(self, path: Path) -> Path | None:
        """The backup's journal. Within the folder only names count, since it may be moved."""
        recorded = read_summary(path).made_of
        if not self._is_in_folder(path):
            return Path(recorded) if recorded else None
        if recorded:
            return self.journal.with_name(re.split(r"[/\\]", recorded)[-1])
        dated = _DATED.fullmatch(path.stem)
        return dated and self.journal.with_name(dated[1] + self.journal.suffix)

    def _backup(self, path: Path, journal: Path) -> Backup:
        if journal == self.journal or (journal.exists() and _is_same(journal, self.journal)):
            return Backup(path, True)
        return Backup(path, False, str(journal), self._is_in_folder(path) and journal.exists())

    def _is_in_folder(self, path: Path) -> bool:
        return _is_same(path.parent, self.folder)


def _is_same(one: Path, other: Path) -> bool:
    return other.exists() and one.samefile(other)


def read_summary(file: Path) -> FileSummary:
    """Read without locking or creating any file. It misses what is still in the log."""
    address = f"{file.absolute().as_uri()}?immutable=1"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    try:
        with closing(apsw.Connection(address, flags)) as connection:
            last = connection.execute("SELECT COALESCE(max(id), 0) FROM memory_journal").get
            if not connection.table_exists("main", "backstory_metadata"):
                return FileSummary(True, last)
            sql = "SELECT value FROM backstory_metadata WHERE name = ?"
            facts = (connection.execute(sql, (name,)).get for name in (_MADE_OF, "epoch"))
            return FileSummary(True, last, connection.pragma("user_version"), *facts)
    except apsw.Error:
        return FileSummary()


def write_copy(db: SqliteDatabase, target: Path, made_of: str | None) -> None:
    """Write a copy atomically."""
    try:
        target.parent.mkdir(mode=0o700, exist_ok=True)
        _remove_abandoned(target.parent)
        with replacing(target) as partial:
            db.copy_into(str(partial))
            if made_of:
                _record_journal(partial, made_of)
    except OSError as error:
        raise _unwritable(target, error) from error
    except apsw.Error as error:
        raise explained(error, str(target)) from error


def _record_journal(copy: Path, made_of: str) -> None:
    with closing(apsw.Connection(str(copy))) as connection:
        # A copy that is cut short is thrown away, so it needs no rollback journal.
        connection.pragma("journal_mode", "OFF")
        connection.pragma("fullfsync", True)
        if connection.table_exists("main", "backstory_metadata"):
            sql = "INSERT OR REPLACE INTO backstory_metadata (name, value) VALUES (?, ?)"
            connection.execute(sql, (_MADE_OF, made_of))


def _remove_abandoned(folder: Path) -> None:
    """Delete the hidden partial files that killed backups leave, since they hold entries."""
    for file in folder.glob(".backstory-*.partial*"):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                file.unlink()


def _copy_bytes(journal: Path, target: Path) -> None:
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
    log = Path(f"{target}{LOG}")
    with suppress(FileNotFoundError), Path(f"{journal}{LOG}").open("rb") as original:
        log.touch(0o600)
        with log.open("wb") as copy:
            shutil.copyfileobj(original, copy)


def _unwritable(target: Path, error: OSError) -> StorageError:
    return StorageError(
        f"Cannot write the backup {target}: {error.strerror}.",
        "Check that the disk has room and that you may write to that folder. Nothing was changed.",
    )
