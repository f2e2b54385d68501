"""Typed relationships between entries. Those of a soft-deleted entry stay, for its return."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from backstory.model import CAUSAL_RELATIONSHIP_TYPES, Filter, Relationship
from backstory.store.database import Table
from backstory.store.filters import where_sql

_COLUMNS = ", ".join(Relationship._fields)


class LinkCount(NamedTuple):
    links: int = 0
    causal: int = 0


class Links(Table):
    def touching(self, ids: Sequence[int]) -> list[Relationship]:
        sql = f"""SELECT {_COLUMNS} FROM relationships WHERE from_entry_id IN ?
                  UNION SELECT {_COLUMNS} FROM relationships WHERE to_entry_id IN ? ORDER BY id"""
        return [Relationship(*row) for row in self.db.rows(sql, (ids, ids))]

    def counts(self, ids: Sequence[int]) -> dict[int, LinkCount]:
        links: Counter[int] = Counter()
        causal: Counter[int] = Counter()
        for link in self.touching(ids):
            ends = {link.from_entry_id, link.to_entry_id}
            links.update(ends)
            if link.relationship_type in CAUSAL_RELATIONSHIP_TYPES:
                causal.update(ends)
        return {entry_id: LinkCount(links[entry_id], causal[entry_id]) for entry_id in ids}

    def notable(self, where: Filter) -> list[tuple[int, str, str | None]]:
        """The id, time and significance of every entry that is linked or significant."""
        sql, parameters = where_sql(where)
        return self.db.rows(
            f"""SELECT e.id, e.timestamp, e.significance_type FROM memory_journal e WHERE e.id IN (
                    SELECT from_entry_id FROM relationships
                    UNION SELECT to_entry_id FROM relationships
                    UNION SELECT id FROM memory_journal WHERE significance_type IS NOT NULL)
                AND {sql}""",
            parameters,
        )

    def find(self, from_id: int, to_id: int, kind: str) -> Relationship | None:
        sql = f"""SELECT {_COLUMNS} FROM relationships
                  WHERE from_entry_id = ? AND to_entry_id = ? AND relationship_type = ?"""
        rows = self.db.rows(sql, (from_id, to_id, kind))
        return Relationship(*rows[0]) if rows else None

    def add(
        self, from_id: int, to_id: int, kind: str, description: str | None, created_at: str
    ) -> Relationship:
        sql = f"""INSERT INTO relationships ({", ".join(Relationship._fields[1:])})
                  VALUES (?, ?, ?, ?, ?) RETURNING {_COLUMNS}"""
        return Relationship(*self.db.rows(sql, (from_id, to_id, kind, description, created_at))[0])

    def remove(self, link_id: int) -> None:
        self.db.run("DELETE FROM relationships WHERE id = ?", (link_id,))
