"""Backups, checks and repairs of a journal on a server, and scratch schemas for trials."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from urllib.parse import quote, urlencode
from uuid import uuid4

from backstory import settings
from backstory.errors import StorageError
from backstory.store.backups import EXPORT, Backup, ServerBackups
from backstory.store.database import Database
from backstory.store.postgres.connections import connection_settings
from backstory.store.postgres.database import PostgresDatabase

OWN_TABLES = r"""
    SELECT oid FROM pg_class WHERE relkind = 'r'
    AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'backstory_journal'::regclass)
    AND (relname LIKE 'backstory\_%'
         OR relname IN ('memory_journal', 'tags', 'entry_tags', 'relationships', 'embeddings'))"""
_OUT_OF_STEP = """
    SELECT entry_id FROM embeddings
    FULL JOIN (SELECT entry_id, count(*) AS passages FROM backstory_passages GROUP BY entry_id) p
    USING (entry_id)
    WHERE length(embedding) / (SELECT dimensions FROM backstory_space) IS DISTINCT FROM passages"""
_OLDER_SNAPSHOTS = """
    SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND age(backend_xmin) > age(?::text::xid)"""
# ANALYZE leaves an empty table's statistics as they were.
_SAMPLED_BUT_EMPTY = f"""
    SELECT DISTINCT relname FROM pg_class JOIN pg_stats
    ON tablename = relname AND quote_ident(schemaname) = relnamespace::regnamespace::text
    WHERE oid IN ({OWN_TABLES}) AND reltuples = 0
    AND concat(most_common_vals, histogram_bounds) ~ '[^-0-9{{}},.]'"""
_TIMEOUT_SECONDS = 30.0


_PREFIX = "postgres-"


class PostgresBackups(ServerBackups):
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
        return emptied(self._db)

    def _backup(self, path: Path, folder: str) -> Backup:
        if folder == self.folder.name or not folder.startswith(_PREFIX):
            return Backup(path, folder == self.folder.name)
        return Backup(path, False, folder)

    def _folders(self) -> list[Path]:
        return [self.folder, self.folder.parent]


class PostgresMaintenance:
    file = None

    def __init__(self, db: PostgresDatabase) -> None:
        self._db = db

    def backups(self) -> PostgresBackups:
        return PostgresBackups(self._db)

    def size(self) -> int:
        return int(self._db.value(f"SELECT sum(pg_total_relation_size(oid)) FROM ({OWN_TABLES}) t"))

    def damage(self) -> list[str]:
        """The server checks each page as it reads it, and counts those that fail."""
        sql = "SELECT checksum_failures FROM pg_stat_database WHERE datname = current_database()"
        failures = self._db.value(sql)
        return (
            [f"The server has read {failures:,} pages with a wrong checksum."] if failures else []
        )

    def index_faults(self) -> list[str]:
        invalid = self._db.column(
            f"""SELECT indexrelid::regclass::text FROM pg_index
                WHERE NOT indisvalid AND indrelid IN ({OWN_TABLES})"""
        )
        faults = [f"The index {name} is marked invalid." for name in invalid]
        if entries := self._db.value(f"SELECT count(*) FROM ({_OUT_OF_STEP}) wrong"):
            faults.append(f"The vector index is out of step for {entries:,} of the entries.")
        return faults

    def repair_indexes(self) -> None:
        with self._db.writing():
            ids = self._db.column(_OUT_OF_STEP)
            self._db.run("DELETE FROM backstory_passages WHERE entry_id IN ?", (ids,))
            # The trigger derives the passages again.
            self._db.run("UPDATE embeddings SET embedding = embedding WHERE entry_id IN ?", (ids,))
            for table in self._tables():
                self._db.run(f"REINDEX TABLE {table}")

    def compact(self) -> None:
        self._wait_for_old_snapshots()
        if self._db.value("SELECT has_table_privilege('pg_catalog.pg_statistic', 'DELETE')"):
            self._db.run(f"DELETE FROM pg_catalog.pg_statistic WHERE starelid IN ({OWN_TABLES})")
        self._vacuum(", ".join(self._tables()))
        # It holds old samples of the text. The server skips it if this role may not vacuum it.
        with suppress(StorageError):
            self._vacuum("pg_catalog.pg_statistic")
        if stale := self._db.column(_SAMPLED_BUT_EMPTY):
            raise StorageError(
                f"The server keeps samples of the rows that were in {', '.join(stale)}.",
                "Have a superuser run `backstory doctor --fix`.",
            )

    def _wait_for_old_snapshots(self) -> None:
        """VACUUM keeps any row that an open transaction may still see."""
        now = self._db.value("SELECT pg_snapshot_xmax(pg_current_snapshot())::xid::text")
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while self._db.rows(_OLDER_SNAPSHOTS, (now,)):
            if time.monotonic() > deadline:
                raise StorageError(
                    f"An open transaction on {self._db.location} can still see deleted rows.",
                    "End it and try again.",
                )
            time.sleep(0.05)

    def _vacuum(self, tables: str) -> None:
        # Other sessions queue behind VACUUM while it waits for its lock, so limit the wait.
        with self._db.connection() as connection:
            connection.execute(f"SET lock_timeout = '{_TIMEOUT_SECONDS}s'")
            try:
                connection.execute(f"VACUUM (FULL, ANALYZE) {tables}")
            finally:
                connection.execute("RESET lock_timeout")

    def _tables(self) -> list[str]:
        return self._db.column(f"SELECT oid::regclass::text FROM ({OWN_TABLES}) t")


# Foreign keys take the entries' links, versions and so on along. Not TRUNCATE, which would
# hold up searches until the restore was done.
_CONTENTS = (
    "memory_journal",
    "tags",
    "backstory_aliases",
    "backstory_checkouts",
    "backstory_moves",
    "backstory_checkpoints",
    "backstory_tombstones",
    "backstory_words",
    "backstory_files",
    "backstory_vocabulary",
    "backstory_project_words",
    "backstory_unembedded",
    "backstory_unindexed",
)


@contextmanager
def emptied(db: Database) -> Iterator[None]:
    """A transaction in which old ids may be used again. Access tokens and the model stay."""
    with db.writing():
        highest = db.last_entry_id()
        db.run("; ".join(f"DELETE FROM {table}" for table in _CONTENTS))
        db.run("UPDATE backstory_totals SET entries = 0, length = 0")
        db.run("UPDATE backstory_journal SET highest_deleted_id = 0")
        yield
        db.reserve_entry_ids(highest)


@contextmanager
def scratch_schema(url: str) -> Iterator[str]:
    """A URL from which only the new schema can be seen."""
    schema = f"backstory_scratch_{uuid4().hex}"
    settings = connection_settings(url)
    settings["options"] = f"{settings.get('options', '')} -csearch_path={schema}".strip()
    with closing(PostgresDatabase(url)) as db:
        db.run(f"CREATE SCHEMA {schema}")
        try:
            yield f"postgresql://?{urlencode(settings, quote_via=quote)}"
        finally:
            db.run(f"DROP SCHEMA {schema} CASCADE")
