"""Making, listing, pruning and restoring backups."""

import re
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from backstory import settings
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import InvalidInput, NotFound, StorageError
from backstory.journal.transfer.export import write_export
from backstory.journal.transfer.import_files import restore_export
from backstory.model import Draft, Problem, Reply
from backstory.sources.json_files import read_jsonl
from backstory.store.files import ENDINGS, files_of
from backstory.store.sqlite import backup_files, restoring
from backstory.store.sqlite.database import SqliteDatabase
from backstory.store.sqlite.restoring import Restored
from backstory.text.times import stamp

_EXPORT_SUFFIX = ".jsonl.gz"
BACKUP_ENDINGS = (_EXPORT_SUFFIX, *(kind + end for kind in (".db", ".damaged") for end in ENDINGS))
# No folders, streams or hidden files, and none of the names that Windows keeps for devices.
_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))\w[\w .+-]{0,99}", re.IGNORECASE)
_NAME_BYTES = 200


class Backups:
    """One journal's backups. The journal need not be readable."""

    def __init__(self, folder: Path, suffix: str) -> None:
        self.folder = folder
        self.suffix = suffix

    @classmethod
    def beside(cls, journal: Path) -> "Backups":
        return cls(backup_files.folder_of(journal), backup_files.SUFFIX)

    @classmethod
    def of(cls, volume: EmbeddedStore) -> "Backups":
        if file := volume.store.maintenance.file:
            return cls.beside(file)
        return cls(settings.data_folder() / "backups", _EXPORT_SUFFIX)

    def listing(self) -> Reply:
        backups = [self._described(path) for path in self._newest_first()]
        reply = {"backups": backups, "total": len(backups), "backupsDirectory": str(self.folder)}
        hint = "There are no backups yet. Make one with backup_journal or `backstory backup`."
        return reply if backups else reply | {"hint": hint}

    def prune(self, keep_count: int) -> Reply:
        backups = self._newest_first()
        old = backups[keep_count:]
        for path in old:
            for file in files_of(path):
                file.unlink(missing_ok=True)
        kept = len(backups) - len(old)
        return {
            "success": True,
            "deleted": [path.name for path in old],
            "deletedCount": len(old),
            "keptCount": kept,
            "message": f"Backups deleted: {len(old)}. Kept: {kept}.",
        }

    def new_path(self, name: str) -> Path:
        if not _NAME.fullmatch(name) or len(name.encode()) > _NAME_BYTES:
            raise InvalidInput(
                f"name {name!r} cannot be a backup's file name.",
                "Use up to 100 letters, digits, spaces, dots, dashes and underscores.",
            )
        path = self.folder / f"{name.removesuffix(self.suffix)}{self.suffix}"
        if path.exists() or path.is_symlink():
            raise InvalidInput(f"The backup {path.name} already exists.", "Choose another name.")
        return path

    def find(self, given: str | Path) -> Path:
        """Text names a backup in the folder; only a `Path` can lead anywhere else."""
        if isinstance(given, Path):
            if given.is_file():
                return given
            raise NotFound(f"The backup {given} was not found.", "Check the path.")
        if "/" in given or "\\" in given:
            raise InvalidInput(
                "filename must be a backup's name, without folders.",
                "List the backups to see them.",
            )
        present = {path.name: path for path in self._newest_first()}
        # memory-journal-mcp's manual puts `backup_` before the name that was given.
        for name in (given, given + self.suffix, given.removeprefix("backup_")):
            if name in present:
                return present[name]
        raise NotFound(f"The backup {given!r} was not found.", "List the backups to see them.")

    def _newest_first(self) -> list[Path]:
        found = self.folder.glob(f"*{self.suffix}")
        files = [path for path in found if path.is_file() and not path.is_symlink()]
        return sorted(files, key=lambda path: (path.stat().st_mtime_ns, path.name), reverse=True)

    @staticmethod
    def _described(path: Path) -> Reply:
        state = path.stat()
        return {
            "filename": path.name,
            "path": str(path),
            "sizeBytes": state.st_size,
            "createdAt": stamp(datetime.fromtimestamp(state.st_mtime, UTC)),
        }


def back_up(volume: EmbeddedStore, name: str | None) -> Reply:
    file = volume.store.maintenance.file
    # Named for its journal, since a personal and a team journal may share the folder.
    unnamed = backup_files.new_path(file or Path(volume.source), "backup").stem
    backups = Backups.of(volume)
    path = backups.new_path(name) if name else backups.folder / f"{unnamed}{backups.suffix}"
    if file:
        with closing(SqliteDatabase(file, read_only=True)) as db:
            backup_files.write(db, path)
    else:
        _export(volume, path)
    return {
        "success": True,
        "message": f"Backed up to {path}.",
        "filename": path.name,
        "path": str(path),
        "sizeBytes": path.stat().st_size,
    }


def restore(volume: EmbeddedStore, given: str | Path) -> Reply:
    store = volume.store
    if store.maintenance.file:
        return restore_file(store.maintenance.file, given)

    backups = Backups.of(volume)
    path = backups.find(given)
    check_backup(path)
    safety = backups.new_path(backup_files.dated("before-restore"))
    # One turn at writing, so that every write is in the safety backup or comes after.
    with store.db.writing():
        previous = store.tallies.totals()[0]
        _export(volume, safety)
        restore_backup(volume, path)
    return _reply(path, Restored(store.tallies.totals()[0], previous, safety))


def restore_file(journal: Path, given: str | Path) -> Reply:
    path = Backups.beside(journal).find(given)
    return _reply(path, restoring.restore(journal, path))


def _export(volume: EmbeddedStore, path: Path) -> None:

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_backup(volume, path)


def _reply(backup: Path, restored: Restored) -> Reply:
    entries, previous, safety = restored
    kept = f" The journal as it was is kept as {safety}." if safety else ""
    return {
        "success": True,
        "message": f"Restored {backup.name}. Entries: {entries:,}.",
        "restoredFrom": backup.name,
        "previousEntryCount": previous,
        "newEntryCount": entries,
        "safetyBackup": safety and safety.name,
        "warning": f"Every change made since that backup is undone.{kept}",
        "revertedChanges": {
            "entries": "Entries, their history and their attachments are as the backup has them.",
            "tags": "Tags, merges included, are as the backup has them.",
            "relationships": "Links are as the backup has them.",
        },
    }


def write_backup(volume: EmbeddedStore, path: Path) -> int:
    """Name it .jsonl.gz: the compression's checksum is what shows a file that was cut short."""
    store = volume.store
    if not store.db.read_only:
        # Rows that another program wrote get the UUIDs that links are exported under.
        store.words.catch_up()
    return write_export(store, path)


def check_backup(path: Path) -> int:
    """How many entries it holds, if all of it can be read."""
    if not path.stat().st_size:
        raise StorageError(f"{path} is empty.", "Use another backup.")
    entries = 0
    for item in read_jsonl(path, trusted=True):
        if isinstance(item, Problem):
            raise StorageError(f"{path} is damaged at {': '.join(item)}", "Use another backup.")
        if isinstance(item, Draft) and item.number is None:
            raise InvalidInput(
                f"{path} is not a backup: {item.place} was not written by Backstory.",
                "Add its entries with `backstory import`.",
            )
        entries += isinstance(item, Draft)
    return entries


def restore_backup(volume: EmbeddedStore, path: Path) -> int:
    """All or nothing. The entries are found by keyword at once, and wait to be embedded."""
    store = volume.store
    if store.maintenance.file:
        raise InvalidInput(
            f"{path} is an export, and a SQLite journal is restored from a copy of its file.",
            "Read it into a new journal with `backstory import`.",
        )
    from backstory.store.postgres.maintenance import emptied

    check_backup(path)
    with emptied(store.db):
        restored = restore_export(volume, path).created
        store.metadata.start_epoch()
    store.db.tune()
    return restored
