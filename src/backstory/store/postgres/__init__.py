"""A journal in a PostgreSQL database, which any number of servers may share."""

from backstory.errors import Misconfigured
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
from backstory.store.postgres.migrations import migrate


def open_postgres(url: str, *, read_only: bool = False) -> Store:
    db = PostgresDatabase(url, read_only=read_only)
    try:
        migrate(db)
    except BaseException:
        db.close()
        raise
    return Store(db, PostgresFinder(db), PostgresMaintenance(db))
