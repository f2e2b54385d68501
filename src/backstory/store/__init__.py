"""All SQL. The modules here serve both databases; `sqlite` and `postgres` hold what differs."""

import re
from contextlib import AbstractContextManager
from pathlib import Path

from backstory.errors import Misconfigured
from backstory.settings import is_postgres_url
from backstory.store.backups import Copies
from backstory.store.store import Store

__all__ = ["Store", "backups_of_file", "open_in_memory", "open_store", "scratch_schema"]


def open_store(location: str, *, read_only: bool = False) -> Store:
    """Open a journal, creating or migrating it first if need be."""
    if is_postgres_url(location):
        from backstory.store.postgres import open_postgres

        return open_postgres(location, read_only=read_only)
    if scheme := re.match(r"\s*([a-z][\w+.-]+)://", location, re.IGNORECASE):
        # Taken for a path, it would become a folder with the password in its name.
        raise Misconfigured(
            f"A journal cannot be opened at a {scheme[1]}:// address.",
            "Give a file's path, or a URL that starts with postgresql://.",
        )
    from backstory.store.sqlite import open_sqlite

    return open_sqlite(location, read_only=read_only)


def backups_of_file(journal: Path) -> Copies:
    """For a journal that may be too damaged to open."""
    from backstory.store.sqlite.backups import SqliteBackups

    return SqliteBackups(journal)


def open_in_memory() -> Store:
    """An empty journal that never touches the disk."""
    from backstory.store import sqlite

    return sqlite.open_in_memory()


def scratch_schema(url: str) -> AbstractContextManager[str]:
    """The URL of a new place on a PostgreSQL server, which is dropped afterwards."""
    from backstory.store.postgres import maintenance

    return maintenance.scratch_schema(url)
