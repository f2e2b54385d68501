"""The SQLite driver: pooled connections, transactions, and errors that say what to do."""

import json
import random
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import apsw

from backstory.errors import BackstoryError, StorageError
from backstory.store import files
from backstory.store.database import Damaged, Database, Row, read_only_refusal
from backstory.store.sqlite import drop_in
from backstory.store.sqlite.drop_in import OldIndex

# Longer than a migration, restore or VACUUM of a very large journal takes.
_TIMEOUT_SECONDS = 120.0
_PRAGMAS = """
    PRAGMA foreign_keys = ON;
    PRAGMA synchronous = FULL;
    -- On macOS a plain fsync stops at the drive's cache.
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 8000000;
    PRAGMA cache_size = -8000;
"""
_ANALYZE = "ANALYZE memory_journal; ANALYZE entry_tags"


class _SqliteThread(threading.local):
    connection: apsw.Connection | None = None
    timeout = _TIMEOUT_SECONDS
    waiting_since = 0.0


class SqliteDatabase(Database):
    def __init__(
        self, path: Path | None, *, read_only: bool = False, exclusive: bool = False
    ) -> None:
        """With no path, the database lives in memory.

        An `exclusive` connection shuts others out, and so needs no file to share with them.
        """
        self._is_exclusive = exclusive
        self.path = path.absolute() if path else None
        self.location = str(self.path or "memory")
        self.read_only = read_only
        self.address = str(self.path or f"file:/{uuid4().hex}?vfs=memdb")
        self._idle: list[apsw.Connection] = []
        self._thread = _SqliteThread()
        self._closed = False
        if self.path and not read_only:
            _create_privately(self.path)
        if self.path:
            files.note_open(self, self.path)

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        bound = [json.dumps(p) if isinstance(p, list | tuple) else p for p in parameters]
        with self.connection() as connection:
            return connection.execute(_translated(sql), bound).fetchall()

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.connection() as connection:
            connection.executemany(sql, rows)

    @contextmanager
    def writing(self, timeout: float | None = None) -> Iterator[None]:
        if self.read_only:
            raise read_only_refusal()
        with self.connection() as connection:
            if connection.in_transaction:
                yield
                return
            try:
                # A deferred transaction that reads and then writes fails instead of waiting.
                with self._transaction("BEGIN IMMEDIATE", timeout):
                    drop_in.prepare(connection)
                    yield
                    drop_in.finish(connection)
            except BaseException:
                with suppress(apsw.Error):
                    drop_in.choose_triggers(connection)
                raise

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._transaction("BEGIN", None):
            yield

    def last_entry_id(self) -> int:
        return int(
            self.value(
                """SELECT max(
                       (SELECT COALESCE(max(id), 0) FROM memory_journal),
                       (SELECT COALESCE(max(seq), 0) FROM sqlite_sequence
                        WHERE name = 'memory_journal'))"""
            )
        )

    def reserve_entry_ids(self, last: int) -> None:
        last = max(last, self.last_entry_id())
        self.run("DELETE FROM sqlite_sequence WHERE name = 'memory_journal'")
        self.run("INSERT INTO sqlite_sequence VALUES ('memory_journal', ?)", (last,))

    def tune(self) -> None:
        with self.writing():
            self.run(_ANALYZE)
            # Every segment costs each query word a seek. The work is bounded, in pages.
            self.run("INSERT INTO backstory_fts (backstory_fts, rank) VALUES ('merge', -4000)")

    def scrub(self) -> bool:
        with self.writing():
            self.run("INSERT INTO backstory_fts (backstory_fts) VALUES ('optimize')")
            is_rebuilt = self.rebuild_old_indexes()
            # The planner's statistics keep samples of indexed values, such as threads.
            if self.rows("SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_stat4'"):
                self.run(f"DELETE FROM sqlite_stat4; {_ANALYZE}")
        # Rebalancing leaves copies of rows in the slack of pages, where only VACUUM reaches.
        self.run("VACUUM")
        return self.empty_log() and is_rebuilt

    def rebuild_old_indexes(self) -> bool:
        with self.writing(), self.connection() as connection:
            return all([index.rebuild() for index in OldIndex.all_in(connection)])  # noqa: C419 (each)

    def copy_into(self, address: str) -> None:
        """Write a consistent copy of the journal to an empty database."""
        # On a connection of its own, since the caller's may be holding the write lock.
        with self.new_connection() as connection:
            connection.execute("VACUUM INTO ?", (address,))

    @contextmanager
    def new_connection(self) -> Iterator[apsw.Connection]:
        """A connection outside the pool, closed when the block ends."""
        try:
            with closing(self._connect()) as connection:
                yield connection
        except apsw.Error as error:
            raise explained(error, self.location) from error

    def use_log(self) -> None:
        """Switch to write-ahead logging, in which readers and the writer never block each other."""
        with self.connection() as connection:
            for tries in count():
                try:
                    # Rows of token bits run to a few kilobytes, and waste less of a larger page.
                    connection.pragma("page_size", 8192)
                    connection.pragma("journal_mode", "WAL")
                    return
                except apsw.BusyError:
                    # Of two processes that switch at once, SQLite fails one without waiting.
                    if not self._keep_waiting(tries):
                        raise

    def empty_log(self, timeout: float = 2.0) -> bool:
        """Move the write-ahead log into the file; False if a reader is still using it."""
        with self._waiting(timeout):
            return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def release_memory(self) -> None:
        # Taken out of the pool meanwhile, so that no other thread is using them.
        idle = []
        with suppress(IndexError):
            while True:
                idle.append(self._idle.pop())
        for connection in reversed(idle):
            connection.release_memory()
            self._idle.append(connection)
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        files.note_closed(self)
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def connection(self) -> Iterator[apsw.Connection]:
        """The thread's connection, lent from the pool for as long as the block lasts."""
        held = self._thread.connection
        try:
            if held is None:
                self._thread.connection = self._borrow()
            yield self._thread.connection  # type: ignore[misc]
        except apsw.Error as error:
            raise self._explained(error) from error
        finally:
            if held is None and (borrowed := self._thread.connection):
                self._thread.connection = None
                self._idle.append(borrowed)
                if self._closed:
                    self.close()

    @contextmanager
    def _transaction(self, begin: str, timeout: float | None) -> Iterator[None]:
        with self.connection() as connection:
            if connection.in_transaction:
                yield
                return
            with self._waiting(timeout):
                connection.execute(begin)
            try:
                yield
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    @contextmanager
    def _waiting(self, timeout: float | None) -> Iterator[None]:
        self._thread.timeout = _TIMEOUT_SECONDS if timeout is None else timeout
        try:
            yield
        finally:
            self._thread.timeout = _TIMEOUT_SECONDS

    def _explained(self, error: apsw.Error) -> BackstoryError:
        return explained(error, self.location)

    def _borrow(self) -> apsw.Connection:
        if self._closed:
            raise StorageError("This journal has been closed.", "Open it again.")
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def _connect(self) -> apsw.Connection:
        flags = apsw.SQLITE_OPEN_READONLY if self.read_only else apsw.SQLITE_OPEN_READWRITE
        if not self.path:
            flags |= apsw.SQLITE_OPEN_CREATE
        # A path is absolute, and so is never taken for a URI.
        connection = apsw.Connection(self.address, flags=flags | apsw.SQLITE_OPEN_URI)
        connection.set_busy_handler(self._keep_waiting)
        try:
            if self._is_exclusive:
                connection.pragma("locking_mode", "EXCLUSIVE")
            connection.execute(_PRAGMAS).fetchall()
        except apsw.Error:
            connection.close()
            raise
        return connection

    def _keep_waiting(self, earlier_tries: int) -> bool:
        # SQLite's own handler backs off to 100 ms, and would starve behind a bulk import.
        if not earlier_tries:
            self._thread.waiting_since = time.monotonic()
        time.sleep(random.uniform(0.0005, 0.003))
        return time.monotonic() - self._thread.waiting_since < self._thread.timeout


@lru_cache(maxsize=512)
def _translated(sql: str) -> str:
    return sql.replace("IN ?", "IN (SELECT value FROM json_each(?))")


def _create_privately(path: Path) -> None:
    """Create the file for its owner only. SQLite's side files inherit its permissions."""
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
    except OSError as error:
        raise StorageError(
            f"Cannot create the journal {path}: {error.strerror}.",
            "Choose a folder you can write to with --db or BACKSTORY_DB.",
        ) from error


def explained(error: apsw.Error, location: str) -> BackstoryError:
    match error:
        case apsw.BusyError() | apsw.LockedError():
            fault = "is held by another program that has not finished writing"
            advice = "Close that program or wait for it, then try again."
        case apsw.FullError():
            fault, advice = "cannot grow: the disk is full", "Free some space and try again."
        case apsw.NotADBError():
            fault = "is not a SQLite database, or is encrypted or damaged"
            advice = "Check the path given with --db. The file was left as it is."
        case apsw.CorruptError():
            fault = "is damaged or cut short"
            advice = "Run `backstory doctor`, or bring back a backup with `backstory restore`."
        case apsw.ReadOnlyError() | apsw.CantOpenError() | apsw.PermissionsError():
            fault = f"cannot be opened or written ({error})"
            advice = (
                "Check that the path names a file, and that you may write to it and its folder."
            )
        case apsw.IOError():
            fault = f"cannot be read or written ({error})"
            advice = "Check that the disk has room and is still attached, then try again."
        case _:
            fault, advice = f"refused the request ({error})", "Run `backstory doctor`."
    kind = Damaged if isinstance(error, apsw.CorruptError | apsw.NotADBError) else StorageError
    return kind(f"The journal {location} {fault}.", advice)


def is_short_of_room(error: BackstoryError) -> bool:
    """Whether the disk is full. Even a reader needs room, for the log's shared index."""
    code = getattr(error.__cause__, "extendedresult", None)
    return code in (apsw.SQLITE_FULL, apsw.SQLITE_IOERR_SHMSIZE)


def is_unwritable(error: BackstoryError) -> bool:
    return isinstance(error.__cause__, apsw.ReadOnlyError | apsw.CantOpenError)
