"""Putting a backup in a journal's place, under SQLite's locks, so that servers may stay open."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import apsw

from backstory.errors import InvalidInput, StorageError
from backstory.store.files import refuse_if_open
from backstory.store.foreign import private_copy
from backstory.store.sqlite import backup_files, open_sqlite
from backstory.store.sqlite.database import SqliteDatabase, explained, is_damage
from backstory.store.sqlite.maintenance import SqliteMaintenance
from backstory.store.sqlite.migrations import format_version, is_empty
from backstory.store.store import Store


class Restored(NamedTuple):
    entries: int
    # None if the journal was too damaged to count.
    previous_entries: int | None
    # None if there was nothing to keep.
    safety_backup: Path | None


def restore(journal: Path, backup: Path) -> Restored:
    """The journal may be damaged, missing, or in an older format."""
    if journal.exists() and journal.samefile(backup):
        raise InvalidInput(f"{backup} is the journal itself.", "Name one of its backups.")
    refuse_if_open(backup, "Back that journal up, and restore the backup.")
    with _checked_copy(backup) as staged, closing(SqliteDatabase(journal)) as db:
        try:
            return _replace(db, journal, staged)
        except StorageError as error:
            if not is_damage(error):
                raise
        remains = backup_files.new_path(journal, "before-restore", ".damaged")
        backup_files.write_bytes(journal, remains)
        _empty(db)
        return Restored(_replace(db, journal, staged).entries, None, remains)


@contextmanager
def _checked_copy(backup: Path) -> Iterator[Store]:
    """The backup in today's format, in a file of its own."""
    with private_copy(backup) as copy:
        try:
            with closing(SqliteDatabase(copy)) as db:
                faults = SqliteMaintenance(db, copy).damage()
                if faults or is_empty(db):
                    raise StorageError(faults[0] if faults else "It is empty.", "")
            staged = open_sqlite(str(copy), back_up=False)
        except StorageError as error:
            reason = error.message.replace(f"The journal {copy}", "It").replace(str(copy), "It")
            raise InvalidInput(
                f"{backup} cannot be restored. {reason}",
                "Choose another backup. The journal was left as it is.",
            ) from error
        with closing(staged):
            if staged.maintenance.index_faults():
                staged.maintenance.repair_indexes()
            with staged.writing():
                staged.metadata.start_epoch()
            yield staged


def _replace(db: SqliteDatabase, journal: Path, staged: Store) -> Restored:
    assert isinstance(staged.db, SqliteDatabase)
    format_version(db)
    db.use_log()
    entries = staged.tallies.totals()[0]
    with staged.db.connection() as source, db.new_connection() as target:
        _match_page_size(source, db.value("PRAGMA page_size"))
        with target.backup("main", source, "main") as copying:
            # This takes the write lock, so every write is in the safety backup or comes after.
            copying.step(0)
            previous, safety = 0, None
            if not is_empty(db):
                safety = backup_files.new_path(journal, "before-restore")
                backup_files.write(db, safety)
                previous = _carry_over(db, staged)
            copying.step(-1)
    db.empty_log()
    return Restored(entries, previous, safety)


def _match_page_size(connection: apsw.Connection, page_size: int) -> None:
    """A file in write-ahead mode accepts only pages of its own size."""
    if connection.pragma("page_size") != page_size:
        connection.pragma("journal_mode", "DELETE")
        connection.pragma("page_size", page_size)
        connection.execute("VACUUM")


def _carry_over(db: SqliteDatabase, staged: Store) -> int:
    """Keep what must not go back in time, and count the entries that are replaced."""
    with staged.db.writing():
        # An id that a caller has seen must never come to mean another entry.
        last = max(db.last_entry_id(), staged.db.last_entry_id())
        staged.db.run("DELETE FROM sqlite_sequence WHERE name = 'memory_journal'")
        staged.db.run("INSERT INTO sqlite_sequence VALUES ('memory_journal', ?)", (last,))
        if format_version(db):
            # Nor may a revoked token work again.
            staged.db.run("DELETE FROM backstory_access_tokens")
            for token in db.rows("SELECT * FROM backstory_access_tokens"):
                marks = ", ".join("?" * len(token))
                staged.db.run(f"INSERT INTO backstory_access_tokens VALUES ({marks})", token)
    columns = db.column("SELECT name FROM pragma_table_info('memory_journal')")
    live = "WHERE deleted_at IS NULL" if "deleted_at" in columns else ""
    return int(db.value(f"SELECT count(*) FROM memory_journal {live}"))


def _empty(db: SqliteDatabase) -> None:
    """In place: a new file would leave any open server writing to the old one."""
    try:
        with closing(apsw.Connection(db.address)) as connection:
            connection.set_busy_timeout(30_000)
            # SQLite asks for a read first, which keeps the file in write-ahead mode if it can be.
            with suppress(apsw.CorruptError, apsw.NotADBError):
                connection.execute("SELECT 1 FROM sqlite_schema").fetchall()
            connection.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 1)
            connection.execute("VACUUM")
    except apsw.Error as error:
        raise explained(error, db.location) from error
