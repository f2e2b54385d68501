"""Opening a journal or a backup. Only this module chooses between the two databases."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from backstory.errors import Misconfigured
from backstory.settings import is_postgres_url
from backstory.store import Store
from backstory.store.backups import FileBackups, KeptOnRestore, Restored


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


def backups_of_file(journal: Path) -> FileBackups:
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


def open_backup(backup: Path, *, rewrite: bool = False) -> AbstractContextManager[Store]:
    """A copy of a journal's file, in today's format. `rewrite` saves changes back to it."""
    from backstory.store.sqlite import restoring

    return restoring.open_backup(backup, rewrite)


def restore_file(
    journal: Path, backup: Path, carry_over: Callable[[Store, KeptOnRestore], None]
) -> Restored:
    """Replace a journal's file, which may be damaged, missing, or in an older format.

    `carry_over` is given the store that is about to replace it, while no one else can write.
    """
    from backstory.store.sqlite import restoring

    return restoring.restore(journal, backup, carry_over)
