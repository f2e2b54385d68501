"""Where the exports that back up a journal on a server are kept."""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from hashlib import blake2b
from pathlib import Path

from backstory import settings
from backstory.store.backups import EXPORT, Backup, Exports
from backstory.store.postgres.database import PostgresDatabase

_PREFIX = "postgres-"


class PostgresBackups(Exports):
    """Each journal has a folder. Format 1 kept all journals' exports in the one above."""

    suffix = EXPORT

    def __init__(self, db: PostgresDatabase) -> None:
        self._db = db
        database, schema = db.rows("SELECT current_database(), current_schema()")[0]
        # Not the role, of which one person may use several.
        server = db.location.partition("://")[2].rpartition("@")[2].rpartition("/")[0]
        digest = blake2b(f"{server}\n{database}\n{schema}".encode(), digest_size=4).hexdigest()
        self.label = re.sub(r"\W", "_", database, flags=re.ASCII)
        self.folder = settings.data_folder() / "backups" / f"{_PREFIX}{self.label}-{digest}"

    def identify(self, paths: Iterable[Path]) -> list[Backup]:
        return [self._backup(path, path.absolute().parent.name) for path in paths]

    def emptied(self) -> AbstractContextManager[None]:
        from backstory.store.postgres.maintenance import emptied

        return emptied(self._db)

    def _backup(self, path: Path, folder: str) -> Backup:
        if folder == self.folder.name or not folder.startswith(_PREFIX):
            return Backup(path, folder == self.folder.name)
        return Backup(path, False, folder)

    def _folders(self) -> list[Path]:
        return [self.folder, self.folder.parent]
