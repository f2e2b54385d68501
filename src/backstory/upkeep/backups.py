"""Making, listing, pruning and restoring backups."""

from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from backstory.entries import erasure
from backstory.errors import BackstoryError, InvalidInput, StorageError
from backstory.model import Draft, Problem, Reply
from backstory.opening import open_store, restore_file
from backstory.sources.json_files import read_jsonl
from backstory.store import Store
from backstory.store.backups import (
    Backup,
    Backups,
    FileBackups,
    KeptOnRestore,
    Restored,
    ServerBackups,
    add_exclusions,
)
from backstory.sync.restoring import SyncedEntry, keep_restored, synced_entries
from backstory.text.times import now, stamp
from backstory.transfer.export import write_export

# When a journal is lost, so is the count of ids that it gave out after its last backup.
_ID_GAP = 1_000_000


def listing(backups: Backups) -> Reply:
    listed = [_described(backup) for backup in backups.listed()]
    reply = {"backups": listed, "total": len(listed), "backupsDirectory": str(backups.folder)}
    hint = "There are no backups yet. Make one with backup_journal or `backstory backup`."
    return reply if listed else reply | {"hint": hint}


def _described(backup: Backup) -> Reply:
    state = backup.path.stat()
    return {
        "filename": backup.path.name,
        "path": str(backup.path),
        "sizeBytes": state.st_size,
        "createdAt": stamp(datetime.fromtimestamp(state.st_mtime, UTC)),
        "automatic": backup.is_automatic,
        **({} if backup.is_own else {"journal": backup.other or "unknown"}),
    }


def prune(backups: Backups, keep_count: int) -> Reply:
    listed = backups.listed()
    own = [backup for backup in listed if backup.is_own]
    old = own[keep_count:]
    for backup in old:
        backups.remove(backup)
    kept = len(listed) - len(old)
    reply = {
        "success": True,
        "deleted": [backup.path.name for backup in old],
        "deletedCount": len(old),
        "keptCount": kept,
        "message": f"Backups deleted: {len(old)}. Kept: {kept}.",
    }
    if spared := ", ".join(str(backup.path) for backup in listed if not backup.is_own):
        reply["hint"] = f"These may be another journal's, and are yours to delete: {spared}."
    return reply


def back_up(store: Store, name: str | None) -> Reply:
    backups = store.backups
    path = backups.named_path(name) if name else backups.dated_path("backup")
    if isinstance(backups, FileBackups):
        backups.write(path)
    else:
        _export(store, path)
    return {
        "success": True,
        "message": f"Backed up to {path}.",
        "filename": path.name,
        "path": str(path),
        "sizeBytes": path.stat().st_size,
    }


def provenance(backup: Backup) -> str | None:
    """What to say before restoring a backup that is not known to be the journal's own."""
    if backup.other:
        return f"{backup.path.name} is a backup of another journal, {backup.other}."
    return None if backup.is_own else f"{backup.path.name} does not say whose backup it is."


def restore(store: Store, given: str | Path, other_journal: bool, include_erased: bool) -> Reply:
    backups = store.backups
    if isinstance(backups, FileBackups):
        return restore_copy(backups, given, other_journal, include_erased)
    assert isinstance(backups, ServerBackups)
    restoring = _Restore(backups, given, other_journal, include_erased)
    check_export(restoring.backup.path)
    # One turn at writing, so that every write is in the safety backup or comes after.
    with store.db.writing():
        previous, lasting = store.tallies.totals()[0], KeptOnRestore.of(store.db)
        _export(store, safety := backups.dated_path("before-restore"))
        restoring.synced = synced_entries(store)
        with backups.emptied():
            erasure.load_export(store, restoring.backup.path)
            restoring.carry_over(store, lasting)
            store.metadata.start_epoch()
    store.db.tune()
    return restoring.reply(Restored(store.tallies.totals()[0], previous, safety))


def restore_copy(
    backups: FileBackups, given: str | Path, other_journal: bool, include_erased: bool
) -> Reply:
    restoring = _Restore(backups, given, other_journal, include_erased)
    # A journal that is lost or damaged has nothing to undo, and catches up at its next sync.
    with suppress(BackstoryError), closing(open_store(str(backups.journal), read_only=True)) as old:
        restoring.synced = synced_entries(old)

    def carry_over(staged: Store, lasting: KeptOnRestore) -> None:
        restoring.carry_over(staged, lasting)
        if staged.erasure.unscrubbed():
            erasure.scrub(staged)

    return restoring.reply(restore_file(backups.journal, restoring.backup.path, carry_over))


class _Restore:
    def __init__(
        self, backups: Backups, given: str | Path, other_journal: bool, include_erased: bool
    ) -> None:
        self._backups, self._include_erased = backups, include_erased
        self._erased = erasure.Remnants()
        self.synced: dict[str, SyncedEntry] = {}
        self.backup = backups.find(given)
        if self.backup.belongs_to_neighbour and not other_journal:
            raise InvalidInput(
                f"{provenance(self.backup)} Restoring it would replace this journal with that one.",
                "Name that journal with --db or --source, or pass --other-journal to go ahead.",
            )
        self._notes: list[str] = []

    def carry_over(self, restored: Store, current: KeptOnRestore) -> None:
        """Erasures, exclusions, revocations and the count of ids do not go back in time."""
        apart = self._backups.saved_erasures()
        highest = max(restored.db.last_entry_id(), apart.last_entry_id)
        is_lost = self.backup.is_own and current.last_entry_id < highest
        lasting = current.joined(apart if is_lost else apart._replace(exclusions={}))
        self._notes = []
        if is_lost:
            lasting = lasting._replace(last_entry_id=round(highest / _ID_GAP + 1) * _ID_GAP)
            self._backups.save_erasures(lasting)
            self._notes.append(
                f"New entries are numbered from {lasting.last_entry_id + 1:,}, so that none takes "
                "the id of one that was lost."
            )
        live = {grant.digest for grant in restored.access_tokens.all() if not grant.revoked_at}
        if live - {grant.digest for grant in lasting.tokens}:
            self._notes.append(
                "The backup's access tokens are revoked, since some may have been already. "
                "Make new ones with `backstory token create`."
            )
        with restored.writing():
            restored.db.reserve_entry_ids(lasting.last_entry_id)
            restored.access_tokens.keep_only(lasting.tokens, now())
            add_exclusions(restored.db, lasting.exclusions)
            self._apply_erasures(restored, lasting.tombstones)
            keep_restored(restored, self.synced)

    def _apply_erasures(self, restored: Store, tombstones: list[str]) -> None:
        known = restored.sources.known_tombstones(tombstones)
        restored.sources.add_tombstones(tombstones)
        since = restored.sources.known_tombstones(tombstones) - known
        self._erased = erased = erasure.erased_since(restored, since)
        if self._include_erased:
            restored.sources.lift_tombstones(sorted(erased.tombstones))
        else:
            erased.remove_from(restored)
        fate = "are back" if self._include_erased else "stay out"
        counts = {"Entries": len(erased) - len(erased.versions), "Versions": len(erased.versions)}
        self._notes += [
            f"{kind} that were erased since {fate}: {count:,}."
            for kind, count in counts.items()
            if count
        ]
        if erased and not self._include_erased:
            self._notes.append("`backstory restore --include-erased` brings them back.")

    def reply(self, restored: Restored) -> Reply:
        entries, previous, safety = restored
        name, kept = self.backup.path.name, f"The journal as it was is kept as {safety}."
        erased = len(self._erased.entries | self._erased.outdated)
        warnings = [
            provenance(self.backup) if previous else None,
            "Every change made since that backup is undone.",
            *self._notes,
            kept if safety else None,
        ]
        return {
            "success": True,
            "message": f"Restored {name}. Entries: {entries:,}.",
            "restoredFrom": name,
            "previousEntryCount": previous,
            "newEntryCount": entries,
            "erasedBroughtBack" if self._include_erased else "erasedLeftOut": erased,
            "safetyBackup": safety and safety.name,
            "warning": " ".join(filter(None, warnings)),
            "revertedChanges": {
                "entries": "Entries, their history and their attachments are as the backup has "
                "them.",
                "tags": "Tags, merges included, are as the backup has them.",
                "relationships": "Links are as the backup has them.",
            },
        }


def _export(store: Store, path: Path) -> None:
    """It is compressed, and the compression's checksum is what shows a file that was cut short."""
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not store.db.read_only:
        # Rows that another program wrote get the UUIDs that links are exported under.
        store.words.catch_up()
    write_export(store, path)


def check_export(path: Path) -> None:
    if not path.stat().st_size:
        raise StorageError(f"{path} is empty.", "Use another backup.")
    for item in read_jsonl(path, trusted=True):
        if isinstance(item, Problem):
            raise StorageError(f"{path} is damaged at {': '.join(item)}", "Use another backup.")
        if isinstance(item, Draft) and item.number is None:
            raise InvalidInput(
                f"{path} is not a backup: {item.place} was not written by Backstory.",
                "Add its entries with `backstory import`.",
            )
