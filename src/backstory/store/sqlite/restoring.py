"""Opening a backup, and restoring one under SQLite's locks so that servers may stay open."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from backstory.errors import InvalidInput, StorageError
from backstory.store.backups import KeptOnRestore, Restored
from backstory.store.database import Damaged
from backstory.store.files import files_of, refuse_if_open
from backstory.store.foreign import private_copy
from backstory.store.sqlite import open_sqlite
from backstory.store.sqlite.backups import SqliteBackups, read_summary, write_copy
from backstory.store.sqlite.database import SqliteDatabase, explained
from backstory.store.sqlite.maintenance import SqliteMaintenance
from backstory.store.sqlite.migrations import FORMAT_VERSION, format_version, is_empty
from backstory.store.store import Store

CarryOver = Callable[[Store, KeptOnRestore], None]


@contextmanager
def open_backup(backup: Path, rewrite: bool) -> Iterator[Store]:
    summary = read_summary(backup)
    if not summary.is_journal:
        raise StorageError(f"{backup} is damaged, or is not a journal.", "Use another backup.")
    if summary.format == FORMAT_VERSION and not rewrite:
        with closing(open_sqlite(str(backup), read_only=True)) as store:
            yield store
        return
    with private_copy(backup) as copy, closing(open_sqlite(str(copy), back_up=False)) as store:
        yield store
        if rewrite:
            assert isinstance(store.db, SqliteDatabase)
            write_copy(store.db, backup, summary.made_of)
            for file in files_of(backup)[1:]:
                file.unlink(missing_ok=True)


def restore(journal: Path, backup: Path, carry_over: CarryOver) -> Restored:
    backups = SqliteBackups(journal)
    if journal.exists() and journal.samefile(backup):
        raise InvalidInput(f"{backup} is the journal itself.", "Name one of its backups.")
    refuse_if_open(backup, "Back that journal up, and restore the backup.")
    with _checked_copy(backup) as staged, closing(SqliteDatabase(journal)) as db:
        with suppress(Damaged):
            return _replace(db, backups, staged, carry_over)
        damaged = backups.copy_damaged_file()
        _empty(db)
        return Restored(_replace(db, backups, staged, carry_over).entries, None, damaged)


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


def _replace(
    db: SqliteDatabase, backups: SqliteBackups, staged: Store, carry_over: CarryOver
) -> Restored:
    assert isinstance(staged.db, SqliteDatabase)
    format_version(db)
    db.use_log()
    with staged.db.connection() as source, db.new_connection() as target:
        _match_page_size(source, db.value("PRAGMA page_size"))
        with target.backup("main", source, "main") as copying:
            # This takes the write lock, so every write is in the safety backup or comes after.
            copying.step(0)
            previous, safety, kept = 0, None, KeptOnRestore.nothing()
            if not is_empty(db):
                backups.write(safety := backups.dated_path("before-restore"))
                previous, kept = _live_entries(db), _kept(db)
            carry_over(staged, kept)
            copying.step(-1)
    db.empty_log()
    return Restored(staged.tallies.totals()[0], previous, safety)


def _match_page_size(connection: apsw.Connection, page_size: int) -> None:
    """A file in write-ahead mode accepts only pages of its own size."""
    if connection.pragma("page_size") != page_size:
        connection.pragma("journal_mode", "DELETE")
        connection.pragma("page_size", page_size)
        connection.execute("VACUUM")


def _kept(db: SqliteDatabase) -> KeptOnRestore:
    if format_version(db):
        return KeptOnRestore.of(db)
    return KeptOnRestore.nothing()._replace(last_entry_id=db.last_entry_id())


def _live_entries(db: SqliteDatabase) -> int:
    columns = db.column("SELECT name FROM pragma_table_info('memory_journal')")
    live = "WHERE deleted_at IS NULL" if "deleted_at" in columns else ""
    return int(db.value(f"SELECT count(*) FROM memory_journal {live}"))


def _empty(db: SqliteDatabase) -> None:
    """Empty the file in place: a new one would leave any open server writing to the old one."""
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
