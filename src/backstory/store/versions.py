"""What entries said before they were changed."""

import json
from collections import defaultdict
from collections.abc import Sequence

from backstory.model import Version
from backstory.store.database import Table


class Versions(Table):
    def of(self, ids: Sequence[int]) -> dict[int, list[Version]]:
        """Oldest first."""
        sql = """SELECT entry_id, version, replaced_at, change, fields FROM backstory_versions
                 WHERE entry_id IN ? ORDER BY entry_id, version"""
        versions = defaultdict(list)
        for entry_id, number, replaced_at, change, fields in self.db.rows(sql, (ids,)):
            versions[entry_id].append(Version(number, replaced_at, change, json.loads(fields)))
        return versions

    def add(self, entry_id: int, version: Version) -> None:
        self.db.run(
            """INSERT INTO backstory_versions (entry_id, version, replaced_at, change, fields)
               VALUES (?, ?, ?, ?, ?)""",
            (entry_id, *version[:3], json.dumps(version.fields, ensure_ascii=False)),
        )

    def changed_since(self, moment: str) -> list[int]:
        """Entries written before a moment, and edited or deleted since."""
        return self.db.column(
            """SELECT id FROM memory_journal WHERE timestamp < ? AND id IN (
                   SELECT entry_id FROM backstory_versions WHERE replaced_at >= ?
                   UNION SELECT id FROM memory_journal WHERE deleted_at >= ?)""",
            (moment, moment, moment),
        )
