"""What sync remembers: each entry's lineage, and which file of the folder holds it as it is now."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from backstory.store.database import Row, Table, insert_rows

# A branch's copy of a shared note has one of these, then that note's UUID, as its `source_id`.
COPY, FORMER_COPY = "branch-copy:", "branch-copy-ended:"
# Documents and those copies are not synced: every machine reads them from its own checkout.
_IS_SYNCED = "e.content_type <> 'doc' AND substr(COALESCE(e.source_id, ''), 1, 11) <> 'branch-copy'"


class BranchCopy(NamedTuple):
    id: int
    uuid: str
    origin: str
    # The UUID of the note that it is a copy of.
    original: str


class Synced(NamedTuple):
    entry_id: int
    # The entry's id across all synced journals.
    name: str
    # As JSON.
    lineage: str
    # None until the folder is known to hold all that the lineage says.
    file: str | None = None
    # Whether it points to an entry that has yet to arrive.
    waiting: int = 0
    # Set by triggers, so that a change is noticed whichever program makes it.
    changed: int = 0


_COLUMNS = ", ".join(Synced._fields)


class SyncState(Table):
    def of(self, ids: Sequence[int]) -> dict[int, Synced]:
        return {one.entry_id: one for one in self._select("entry_id IN ?", ids)}

    def named(self, names: Sequence[str]) -> dict[str, Synced]:
        return {one.name: one for one in self._select("name IN ?", names)}

    def add(self, rows: Sequence[Synced]) -> None:
        insert_rows(self.db, "backstory_synced", Synced._fields, rows)

    def save(self, rows: Iterable[Synced]) -> None:
        self.db.run_many(
            """UPDATE backstory_synced SET lineage = ?, file = ?, waiting = ?, changed = ?
               WHERE entry_id = ?""",
            [(*one[2:], one.entry_id) for one in rows],
        )

    def new(self) -> list[int]:
        """The entries that have no lineage yet."""
        return self.db.column(
            f"""SELECT e.id FROM memory_journal e WHERE {_IS_SYNCED}
                AND NOT EXISTS (SELECT 1 FROM backstory_synced s WHERE s.entry_id = e.id)"""
        )

    def changed(self) -> list[int]:
        return self._ids("changed = 1")

    def waiting(self) -> list[int]:
        return self._ids("waiting = 1")

    def unwritten(self) -> list[int]:
        return self._ids("file IS NULL")

    def unwritten_tombstones(self, limit: int) -> list[str]:
        sql = "SELECT digest FROM backstory_tombstones WHERE sync_file IS NULL LIMIT ?"
        return self.db.column(sql, (limit,))

    def file_entries(self, file: str, ids: Sequence[int]) -> None:
        self.db.run("UPDATE backstory_synced SET file = ? WHERE entry_id IN ?", (file, ids))

    def file_tombstones(self, file: str, tombstones: Sequence[str]) -> None:
        sql = "UPDATE backstory_tombstones SET sync_file = ? WHERE digest IN ?"
        self.db.run(sql, (file, tombstones))

    def release(self, file: str) -> None:
        """Forget what a file held. What is not found there again is written anew."""
        self.db.run("UPDATE backstory_synced SET file = NULL WHERE file = ?", (file,))
        self.db.run("UPDATE backstory_tombstones SET sync_file = NULL WHERE sync_file = ?", (file,))

    def counts(self) -> list[tuple[str | None, str, int]]:
        """Count the entries that sync carries, by project and content type."""
        return self.db.rows(
            f"""SELECT e.project, e.content_type, count(*) FROM memory_journal e WHERE {_IS_SYNCED}
                GROUP BY e.project, e.content_type"""
        )

    def shared(self) -> list[Row]:
        """The id, UUID, project and `sharing` of each entry that is shared, or is to be."""
        return self.db.rows(
            "SELECT id, uuid, project, sharing FROM memory_journal WHERE sharing IS NOT NULL"
        )

    def tags_like(self, word: str) -> list[str]:
        """Tags that end with it, in any letter case."""
        return self.db.column("SELECT name FROM tags WHERE lower(name) LIKE ?", (f"%{word}",))

    def copies(self) -> list[BranchCopy]:
        sql = """SELECT id, uuid, origin, source_id FROM memory_journal
                 WHERE source_id > ? AND source_id < ?"""
        rows = self.db.rows(sql, (COPY, f"{COPY}~"))
        return [BranchCopy(*row)._replace(original=row[3].removeprefix(COPY)) for row in rows]

    def copies_of(self, uuids: Sequence[str]) -> list[int]:
        """Also those whose branches have ended."""
        names = [kind + uuid for uuid in uuids for kind in (COPY, FORMER_COPY)]
        return self.db.column("SELECT id FROM memory_journal WHERE source_id IN ?", (names,))

    def replace_in_sharing(self, old: str, new: str) -> None:
        self.db.run(
            """UPDATE memory_journal SET sharing = replace(sharing, ?, ?)
               WHERE sharing IS NOT NULL AND sharing <> replace(sharing, ?, '')""",
            (json.dumps(old), json.dumps(new), json.dumps(old)),
        )

    def team_folders(self) -> list[dict[str, Any]]:
        """The checkpoint of each team folder's last read."""
        sql = """SELECT state FROM backstory_checkpoints
                 WHERE origin > 'shared:' AND origin < 'shared;' AND name = 'read'"""
        return [json.loads(state) for state in self.db.column(sql)]

    def once_clashing(self) -> list[int]:
        sql = "SELECT DISTINCT entry_id FROM backstory_versions WHERE change = 'clash'"
        return self.db.column(sql)

    def _ids(self, condition: str) -> list[int]:
        return sorted(self.db.column(f"SELECT entry_id FROM backstory_synced WHERE {condition}"))

    def _select(self, condition: str, values: Sequence[int] | Sequence[str]) -> list[Synced]:
        sql = f"SELECT {_COLUMNS} FROM backstory_synced WHERE {condition}"
        return [Synced(*row) for row in self.db.rows(sql, (values,))] if values else []
