"""The entries that are about a file."""

from typing import NamedTuple

from backstory.model import STANDING_FACT_TYPES, Filter
from backstory.store.database import Table
from backstory.store.filters import where_sql

# This only narrows the commits down. `checkout.git.revert_in` decides.
_MAY_REVERT = "lower(e.content) LIKE ? OR lower(e.content) LIKE ?"
_REVERT_PATTERNS = ("revert%", "%this reverts commit %")
_SIGNIFICANT = ("decision", "lesson_learned")


class Naming(NamedTuple):
    entry_id: int
    # As the entry has it: the file, a folder above it, or the end of its path.
    path: str


class Recollections(Table):
    def about_file(self, path: str, where: Filter, limit: int) -> list[Naming]:
        """Standing facts, decisions, lessons and what may be reverts, the newest first."""
        parts = path.split("/")
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        above = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
        sql, parameters = where_sql(where)
        # The concatenations keep the planner from walking the whole journal by type or time.
        rows = self.db.rows(
            f"""SELECT e.id, f.path FROM backstory_files f
                JOIN memory_journal e ON e.id = f.entry_id
                WHERE f.path IN ? AND {sql} AND CASE e.content_type || ''
                    WHEN 'commit' THEN f.mentioned = 0 AND f.path = ? AND ({_MAY_REVERT})
                    WHEN 'note' THEN (f.path IN ? AND f.mentioned = 0
                                      OR f.path IN ? AND f.mentioned = 1)
                        AND (e.entry_type IN ?
                             OR e.significance_type IN ?)
                    WHEN 'doc' THEN f.mentioned = 1 AND f.path IN ?
                        AND e.entry_type = 'project_decision'
                    ELSE 1 = 0 END
                ORDER BY e.timestamp || '' DESC, e.id DESC LIMIT ?""",
            (
                *([*endings, *above], *parameters, path, *_REVERT_PATTERNS),
                *(above, endings, STANDING_FACT_TYPES, _SIGNIFICANT, endings, limit),
            ),
        )
        return [Naming(*row) for row in rows]

    def first_standing(self, where: Filter) -> str | None:
        """The time of the oldest entry that `about_file` could give, other than a revert."""
        sql, parameters = where_sql(where)
        found = self.db.column(
            f"""SELECT min(e.timestamp || '') FROM memory_journal e WHERE e.id IN (
                    SELECT id FROM memory_journal WHERE entry_type IN ?
                    UNION SELECT id FROM memory_journal WHERE significance_type IN ?
                ) AND {sql}""",
            (STANDING_FACT_TYPES, _SIGNIFICANT, *parameters),
        )
        return next(iter(found), None)
