"""Checking and repairing a journal's file."""

from pathlib import Path

from backstory.store.sqlite.database import SqliteDatabase


class SqliteUpkeep:
    def __init__(self, db: SqliteDatabase) -> None:
        self._db = db

    @property
    def file(self) -> Path | None:
        return self._db.path

    def size(self) -> int:
        return int(self._db.value("PRAGMA page_count") * self._db.value("PRAGMA page_size"))

    def damage(self) -> list[str]:
        return [line for line in self._db.column("PRAGMA integrity_check(20)") if line != "ok"]

    def index_faults(self) -> list[str]:
        lines = self._db.column("PRAGMA integrity_check(backstory_fts)")
        return [line for line in lines if line != "ok"]

    def repair_indexes(self) -> None:
        with self._db.writing():
            self._db.run("INSERT INTO backstory_fts (backstory_fts) VALUES ('rebuild')")

    def compact(self) -> None:
        self._db.tune()
        self._db.scrub()
