"""What hooks and the brief read: the entries about a file, and how a conversation ended."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from backstory.model import STANDING_FACT_TYPES, Filter
from backstory.store.database import Table
from backstory.store.filters import where_sql

_NEWEST_FIRST = "ORDER BY e.timestamp DESC, e.id DESC LIMIT ?"
_METADATA = "COALESCE(e.metadata, '')"
_SUBAGENTS, _ON_A_BRANCH, _PLANS = '%"parent_thread":%', '%"branch":%', '%"turn": "plan"%'
# How far back to look for the latest conversations.
_RECENT_TURNS = 500
# A hand-written subject may only say so; git's own message also names the commit.
_IS_REVERT = "lower(e.content) LIKE ? OR lower(e.content) LIKE ?"
_REVERT_PATTERNS = ("revert%", "%this reverts commit %")


class Naming(NamedTuple):
    entry_id: int
    # As the entry has it: the file, a folder above it, or the end of its path.
    path: str


class Recollections(Table):
    def about_file(self, path: str, where: Filter, limit: int) -> list[Naming]:
        """Standing facts, decisions, lessons and reverts, the newest first."""
        parts = path.split("/")
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        above = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
        sql, parameters = where_sql(where)
        # The concatenations keep the planner from walking the whole journal by type or time.
        rows = self.db.rows(
            f"""SELECT e.id, f.path FROM backstory_files f
                JOIN memory_journal e ON e.id = f.entry_id
                WHERE f.path IN ? AND {sql} AND CASE e.content_type || ''
                    WHEN 'commit' THEN f.mentioned = 0 AND f.path = ? AND ({_IS_REVERT})
                    WHEN 'note' THEN (f.path IN ? AND f.mentioned = 0
                                      OR f.path IN ? AND f.mentioned = 1)
                        AND (e.entry_type IN ?
                             OR e.significance_type IN ('decision', 'lesson_learned'))
                    WHEN 'doc' THEN f.mentioned = 1 AND f.path IN ?
                        AND e.entry_type = 'project_decision'
                    ELSE 1 = 0 END
                ORDER BY e.timestamp || '' DESC, e.id DESC LIMIT ?""",
            (
                *([*endings, *above], *parameters, path, *_REVERT_PATTERNS),
                *(above, endings, STANDING_FACT_TYPES, endings, limit),
            ),
        )
        return [Naming(*row) for row in rows]

    def last_turn(self, where: Filter, branch: str | None) -> int | None:
        """Not a subagent's. A turn whose branch was not recorded may be on any."""
        sql, parameters = where_sql(where)
        on_branch = f'"branch": {json.dumps(branch, ensure_ascii=False) if branch else ""}'
        found = self.db.column(
            f"""SELECT e.id FROM memory_journal e
                 WHERE e.content_type = 'message' AND e.role IN ('user', 'assistant')
                 AND e.thread IS NOT NULL AND {sql} AND {_METADATA} NOT LIKE ?
                 AND ({_METADATA} NOT LIKE ? OR replace(e.metadata, ?, '') <> e.metadata)
                 {_NEWEST_FIRST}""",
            (*parameters, _SUBAGENTS, _ON_A_BRANCH, on_branch, 1),
        )
        return next(iter(found), None)

    def openings(self, where: Filter, limit: int) -> list[int]:
        """The prompt or plan that began each of the latest conversations, but for subagents'."""
        sql, parameters = where_sql(where)
        sql += " AND e.content_type = 'message'"
        threads = self.db.column(
            f"""SELECT e.thread FROM memory_journal e WHERE {sql} AND {_METADATA} NOT LIKE ?
                ORDER BY e.timestamp DESC LIMIT ?""",
            (*parameters, _SUBAGENTS, _RECENT_TURNS),
        )
        first = f"""SELECT e.id FROM memory_journal e WHERE e.thread = ? AND {sql}
                    AND (e.role = 'user' OR e.metadata LIKE ?) ORDER BY e.timestamp, e.id LIMIT 1"""
        latest = [*dict.fromkeys(filter(None, threads))][:limit]
        return [i for one in latest for i in self.db.column(first, (one, *parameters, _PLANS))]

    def calls(self, thread: str, tools: Sequence[str], limit: int) -> list[int]:
        """A conversation's latest calls of these tools, the oldest first."""
        named = " OR ".join(["lower(e.content) LIKE ?"] * len(tools))
        found = self.db.column(
            f"""SELECT e.id FROM memory_journal e WHERE e.thread = ? AND e.role = 'tool'
                AND e.deleted_at IS NULL AND ({named}) {_NEWEST_FIRST}""",
            (thread, *(f"{tool.lower()}%" for tool in tools), limit),
        )
        return found[::-1]
