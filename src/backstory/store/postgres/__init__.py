"""A journal in a PostgreSQL database, which any number of servers may share."""

import logging

from backstory.errors import Misconfigured, PermissionDenied
from backstory.store.store import Store

try:
    import psycopg  # noqa: F401
except ImportError as error:
    raise Misconfigured(
        "A postgresql:// journal needs the PostgreSQL driver, which is not installed.",
        "Install Backstory again with its extra: in its clone, `pip install '.[postgres]'`.",
    ) from error

from backstory.store.postgres.database import PostgresDatabase
from backstory.store.postgres.finder import PostgresFinder
from backstory.store.postgres.maintenance import PostgresMaintenance
from backstory.store.postgres.migrations import format_version, migrate

_log = logging.getLogger(__name__)


def open_postgres(url: str, *, read_only: bool = False) -> Store:
    db = PostgresDatabase(url, read_only=read_only)
    try:
        try:
            migrate(db)
        except PermissionDenied:
            if format_version(db) != 1:
                raise
            return _open_stand_in(db)
    except BaseException:
        db.close()
        raise
    return Store(db, PostgresFinder(db), PostgresMaintenance(db))


def _open_stand_in(db: PostgresDatabase) -> Store:
    from backstory.store.sqlite import stand_in_for_format_1

    advice = "Open it once as the role that owns it, without the read-only setting."

    def refusal() -> PermissionDenied:
        return PermissionDenied(f"{db.location} can only be read until it is migrated.", advice)

    store = stand_in_for_format_1(db, PostgresMaintenance(db), refusal)
    _log.warning("%s has an older format, so a copy of it is being read. %s", db.location, advice)
    return store
