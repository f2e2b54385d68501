"""Named sets of entries. A collection exists for as long as it has a member."""

from collections import defaultdict
from collections.abc import Sequence

from backstory.store.database import Table


class Collections(Table):
    def of(self, ids: Sequence[int]) -> dict[int, list[str]]:
        sql = "SELECT entry_id, name FROM backstory_collections WHERE entry_id IN ? ORDER BY name"
        names = defaultdict(list)
        for entry_id, name in self.db.rows(sql, (ids,)):
            names[entry_id].append(name)
        return names

    def counts(self) -> list[tuple[str, int]]:
        return self.db.rows(
            """SELECT c.name, count(*) FROM backstory_collections c
               JOIN memory_journal e ON e.id = c.entry_id
               WHERE e.deleted_at IS NULL GROUP BY c.name ORDER BY c.name"""
        )

    def add(self, name: str, entry_id: int) -> None:
        self.db.run(
            """INSERT INTO backstory_collections (name, entry_id) VALUES (?, ?)
               ON CONFLICT DO NOTHING""",
            (name, entry_id),
        )

    def remove(self, name: str, entry_id: int) -> None:
        sql = "DELETE FROM backstory_collections WHERE name = ? AND entry_id = ?"
        self.db.run(sql, (name, entry_id))
