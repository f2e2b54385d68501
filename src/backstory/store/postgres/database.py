"""The PostgreSQL driver: shared SQL in its dialect, transactions, and plain errors."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus

from backstory.errors import BackstoryError, PermissionDenied, StorageError
from backstory.store.database import Database, Row
from backstory.store.postgres.connections import Connection, Pool, connection_settings, shown

_TIMEOUT_SECONDS = 120.0
_MARK = re.compile(r"'[^']*'|(\bNOT IN |\bIN )?\?")
_LIST_TESTS = {"IN ": "= ANY({})", "NOT IN ": "<> ALL({})", None: "{}"}
# The lock keeps out other writers only, and the idle timeout takes it from a frozen one. Writes
# go by key: a scan planned while a table was small would be reused as an import filled it.
_LOCK_FOR_WRITING = """
    SET LOCAL lock_timeout = {milliseconds};
    LOCK TABLE backstory_journal IN EXCLUSIVE MODE;
    SET LOCAL lock_timeout = '120s';
    SET LOCAL idle_in_transaction_session_timeout = '120s';
    SET LOCAL enable_seqscan = off
"""


class _PostgresThread(threading.local):
    connection: Connection | None = None
    is_writing = False


class PostgresDatabase(Database):
    def __init__(self, url: str, *, read_only: bool = False) -> None:
        settings = connection_settings(url)
        self.location = shown(settings)
        self.read_only = read_only
        self._pool = Pool(settings, read_only=read_only)
        self._thread = _PostgresThread()
        self._write_lock = threading.Lock()

    @cached_property
    def pgvector(self) -> str:
        """The extension's schema, quoted. It need not be on the journal's search path."""
        sql = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
        return str(self.value(sql))

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._fetch(sql, parameters, prepare=None)

    def column_unprepared(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        """The first column of a query whose best plan depends on its parameters."""
        return [row[0] for row in self._fetch(sql, parameters, prepare=False)]

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if rows := list(rows):
            with self.connection() as connection:
                connection.cursor().executemany(_translated(sql), rows)

    @contextmanager
    def writing(self, timeout: float | None = None) -> Iterator[None]:
        if self.read_only:
            raise PermissionDenied(
                "This journal is open read-only.", "Open it without the read-only setting to write."
            )
        if self._thread.is_writing:
            yield
            return
        seconds = _TIMEOUT_SECONDS if timeout is None else timeout
        # Threads queue here, so that waiting writers do not take the readers' connections.
        if not self._write_lock.acquire(timeout=seconds):
            raise _explained(errors.LockNotAvailable(), self.location)
        self._thread.is_writing = True
        try:
            with self.transaction() as connection:
                lock = _LOCK_FOR_WRITING.format(milliseconds=max(1, round(1000 * seconds)))
                connection.execute(lock, prepare=False)
                yield
        finally:
            self._thread.is_writing = False
            self._write_lock.release()

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self.transaction("BEGIN ISOLATION LEVEL REPEATABLE READ"):
            yield

    def last_entry_id(self) -> int:
        return int(self.value("SELECT backstory_last_entry_id()"))

    def reserve_entry_ids(self, last: int) -> None:
        sql = "UPDATE backstory_journal SET highest_deleted_id = greatest(highest_deleted_id, ?)"
        self.run(sql, (last,))

    def tune(self) -> None:
        self.run(
            """ANALYZE memory_journal, entry_tags, tags, embeddings, backstory_words,
               backstory_vocabulary, backstory_project_words, backstory_files,
               backstory_tokens, backstory_passages"""
        )

    def scrub(self) -> bool:
        # Only rewriting the tables would do it, and that stops the whole team for its duration.
        return False

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """The thread's connection, lent from the pool for as long as the block lasts."""
        try:
            if held := self._thread.connection:
                yield held
                return
            with self._pool.lend() as self._thread.connection:
                try:
                    yield self._thread.connection
                finally:
                    self._thread.connection = None
        except psycopg.Error as error:
            # psycopg's exception carries the connection, and with it the password.
            raise _explained(error, self.location) from None

    @contextmanager
    def transaction(self, begin: str = "BEGIN") -> Iterator[Connection]:
        with self.connection() as connection:
            if connection.pgconn.transaction_status != TransactionStatus.IDLE:
                yield connection
                return
            connection.execute(begin, prepare=False)
            try:
                yield connection
            except BaseException:
                with suppress(psycopg.Error):
                    connection.rollback()
                raise
            # After an error that the caller caught, COMMIT rolls back and does not complain.
            if connection.execute("COMMIT", prepare=False).statusmessage != "COMMIT":
                raise errors.InFailedSqlTransaction("an earlier step failed, so nothing was saved")

    def _fetch(self, sql: str, parameters: Sequence[Any], prepare: bool | None) -> list[Row]:
        bound = [list(p) if isinstance(p, tuple) else p for p in parameters]
        with self.connection() as connection:
            cursor = connection.execute(_translated(sql) if bound else sql, bound, prepare=prepare)
            return [] if cursor.rownumber is None else cursor.fetchall()


@lru_cache(maxsize=512)
def _translated(sql: str) -> str:
    numbers = count(1)

    def numbered(mark: re.Match[str]) -> str:
        is_text = mark[0].startswith("'")
        return mark[0] if is_text else _LIST_TESTS[mark[1]].format(f"${next(numbers)}")

    return _MARK.sub(numbered, sql)


def _explained(error: psycopg.Error, location: str) -> BackstoryError:
    cause = error.diag.message_primary or str(error).partition("\n")[0]
    match error:
        case errors.InsufficientPrivilege() | errors.ReadOnlySqlTransaction():
            return PermissionDenied(
                f"The journal {location} does not allow this ({cause}).",
                "Connect to the primary server, as the role that owns the journal.",
            )
        case errors.LockNotAvailable() | errors.DeadlockDetected():
            fault = "is held by another program that has not finished writing"
            advice = "Wait for it, then try again."
        case errors.DiskFull():
            fault, advice = "cannot grow: the disk is full", "Free some space and try again."
        case errors.InvalidSchemaName():
            fault = "has no schema to live in"
            advice = "Create the schema that the connection's search_path names."
        case psycopg.OperationalError() if (error.sqlstate or "08").startswith(("08", "57P")):
            fault = f"cannot be reached ({cause.rpartition('failed: ')[2]})"
            advice = "Check that the server is running, and the URL and password; then try again."
        case _:
            fault, advice = f"refused the request ({cause})", "Run `backstory doctor`."
    return StorageError(f"The journal {location} {fault}.", advice)
