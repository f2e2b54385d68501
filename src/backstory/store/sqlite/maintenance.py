"""Checking and repairing a journal's file."""

import re
from pathlib import Path

import apsw

from backstory.errors import StorageError
from backstory.store.database import Damaged
from backstory.store.sqlite import drop_in
from backstory.store.sqlite.backups import SqliteBackups
from backstory.store.sqlite.database import SqliteDatabase
from backstory.store.sqlite.drop_in import OldIndex, reset_index
from backstory.store.sqlite.migrations import todays_schema

_OF_AN_INDEX = re.compile(r"missing from index|entries in index|entry in index|values differ from")


class SqliteMaintenance:
    def __init__(self, db: SqliteDatabase, file: Path | None) -> None:
        self._db = db
        self.file = file

    def backups(self) -> SqliteBackups:
        assert self.file, "a journal in memory has none"
        return SqliteBackups(self.file)

    def size(self) -> int:
        return int(self._db.value("PRAGMA page_count") * self._db.value("PRAGMA page_size"))

    def damage(self) -> list[str]:
        return [line for line in self._check("quick_check") if not _OF_AN_INDEX.search(line)]

    def index_faults(self) -> list[str]:
        faults = []
        if self._check("integrity_check"):
            faults.append("An index of SQLite's disagrees with its table.")
        if missing := self._missing():
            faults.append(f"Triggers or indexes are missing: {', '.join(sorted(missing))}.")
        if not self._has_sound_keyword_index():
            faults.append("The keyword index is corrupt.")
        with self._db.new_connection() as connection:
            faults += [
                f"memory-journal-mcp's keyword index {index.name} is corrupt or incomplete."
                for index in OldIndex.all_in(connection)
                if not index.is_sound()
            ]
        return faults

    def repair_indexes(self) -> None:
        with self._db.writing(), self._db.connection() as connection:
            self._db.run("REINDEX")
            for definition in self._missing().values():
                self._db.run(definition)
            drop_in.prepare(connection)
            reset_index(connection, "backstory_fts")
            self._db.run("INSERT INTO backstory_fts (backstory_fts) VALUES ('rebuild')")
            self._db.rebuild_old_indexes()

    def compact(self) -> None:
        self._db.tune()
        if not self._db.scrub():
            raise StorageError(
                f"Another program is reading {self._db.location}, so its log was not emptied.",
                "Close that program and try again.",
            )

    def _missing(self) -> dict[str, str]:
        present = set(self._db.column("SELECT name FROM sqlite_schema WHERE type <> 'table'"))
        return {name: sql for name, sql in todays_schema().items() if name not in present}

    def _check(self, pragma: str) -> list[str]:
        try:
            with self._db.new_connection() as connection:
                # Without their modules, keyword indexes are checked as pages only.
                connection.drop_modules(None)
                report = "\n".join(
                    str(row[0]) for row in connection.execute(f"PRAGMA {pragma}(20)")
                )
        except Damaged as error:
            return [error.message]
        return [line for line in report.splitlines() if line != "ok" and "*** in" not in line]

    def _has_sound_keyword_index(self) -> bool:
        # FTS5 compares itself with its source only in a write, so compare the counts of words.
        held = "SELECT term, doc FROM temp.terms"
        counted = "SELECT word, entries FROM backstory_vocabulary"
        with self._db.new_connection() as connection:
            try:
                connection.execute(
                    "CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, backstory_fts, row)"
                )
                verdict = connection.execute("PRAGMA integrity_check(backstory_fts)").get
                return verdict == "ok" and not any(
                    connection.execute(f"{one} EXCEPT {other} LIMIT 1").fetchall()
                    for one, other in ((held, counted), (counted, held))
                )
            except (apsw.CorruptError, apsw.SQLError):
                return False
