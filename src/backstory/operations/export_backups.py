"""Backups of a journal that has no file to copy: its full export."""

from pathlib import Path

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import InvalidInput, StorageError
from backstory.model import Draft, Problem
from backstory.operations.exporting import write_export
from backstory.operations.import_files import restore_export
from backstory.sources.json_files import read_jsonl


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
