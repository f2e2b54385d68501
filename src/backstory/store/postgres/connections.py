"""Reading a `postgresql://` URL without showing its password, and a pool that connects on demand.

psycopg's own pool connects in the background with a growing delay: a caller waits out a timeout
instead of hearing "wrong password", and goes on waiting after the server is back.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from backstory.errors import Misconfigured, StorageError
from backstory.store.database import Row

Connection = psycopg.Connection[Row]

MOST_CONNECTIONS = 10
_WAIT_SECONDS = 30.0
# Compiling a query takes longer than any of ours runs, and a journal is mostly read from memory.
_SESSION = """
    SET jit = off; SET random_page_cost = 1.1; SET work_mem = '32MB';
    SET standard_conforming_strings = on; SET default_transaction_isolation = 'read committed';
    SET hnsw.iterative_scan = relaxed_order; SET hnsw.ef_search = 100;
"""


class _PlainNumber(Loader):
    """Sums and averages as SQLite gives them; a Decimal cannot go into JSON."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return float(text) if b"." in text else int(text)


class Pool:
    def __init__(self, settings: dict[str, Any], *, read_only: bool) -> None:
        self._settings = settings
        self._session = _SESSION + "SET default_transaction_read_only = on" * read_only
        self._idle: list[Connection] = []
        self._slots = threading.Semaphore(MOST_CONNECTIONS)
        self._closed = False

    @contextmanager
    def lend(self) -> Iterator[Connection]:
        if self._closed:
            raise StorageError("This journal has been closed.", "Open it again.")
        if not self._slots.acquire(timeout=_WAIT_SECONDS):
            raise psycopg.OperationalError("every connection is waiting for an answer")
        try:
            connection = self._reuse() or self._connect()
            try:
                yield connection
            finally:
                self._take_back(connection)
        finally:
            self._slots.release()

    def close(self) -> None:
        self._closed = True
        while connection := self._reuse():
            connection.close()

    def _reuse(self) -> Connection | None:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
            try:
                # No round trip: a closed connection has an error message waiting, and then EOF.
                connection.pgconn.consume_input()
                connection.pgconn.consume_input()
            except psycopg.OperationalError:
                connection.close()
            else:
                return connection

    def _connect(self) -> Connection:
        connection = psycopg.connect(
            **self._settings, autocommit=True, cursor_factory=psycopg.RawCursor
        )
        try:
            connection.adapters.register_loader("numeric", _PlainNumber)
            connection.execute(self._session)
        except BaseException:
            connection.close()
            raise
        return connection

    def _take_back(self, connection: Connection) -> None:
        if self._closed or connection.pgconn.transaction_status != TransactionStatus.IDLE:
            connection.close()
        else:
            self._idle.append(connection)


# The URL may override each of these.
_DEFAULTS = {
    "fallback_application_name": "backstory",
    "connect_timeout": 3,
    # A server that has vanished is given up after about half a minute, not two hours.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# With an @ anywhere else, libpq would read part of a password as a name, and quote it in errors.
_UNAMBIGUOUS = re.compile(r"([^@/?]*@)?[^@\0]*")


def connection_settings(url: str) -> dict[str, Any]:
    rest = url.partition("://")[2].strip()
    try:
        given: dict[str, Any] = conninfo_to_dict(f"postgresql://{rest}")
    except (psycopg.Error, UnicodeError):
        # Not raised from here: libpq's complaint quotes the URL, and would stay attached.
        pass
    else:
        if _UNAMBIGUOUS.fullmatch(rest) and _names_are_plausible(given):
            return _DEFAULTS | given | {"client_encoding": "UTF8"}
    raise Misconfigured(
        "The PostgreSQL URL is malformed. It is not shown, since it may hold a password.",
        "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? % & or space in the "
        "password percent-encoded (@ is %40), or put the password in PGPASSWORD.",
    )


def shown(settings: dict[str, Any]) -> str:
    user = f"{settings['user']}@" if "user" in settings else ""
    port = f":{settings['port']}" if "port" in settings else ""
    return f"postgresql://{user}{settings.get('host', '')}{port}/{settings.get('dbname', '')}"


def _names_are_plausible(given: dict[str, Any]) -> bool:
    others = (value for name, value in given.items() if not name.endswith("password"))
    return bool(re.fullmatch(r"[\d,]*", given.get("port", ""))) and not any(
        "password=" in value.lower() for value in others
    )
