"""Whole conversations, as people list and read them.

Unlike the exchanges of a search, these follow a transcript into any project that it moved to.
"""

from collections.abc import Sequence
from typing import NamedTuple

from backstory.model import Entry, Filter
from backstory.store.database import Table
from backstory.store.entries import decoded
from backstory.store.filters import OUTPUT, Clause, where_sql

NO_TURNS = Clause("e.content_type = 'message' AND e.thread IS NOT NULL", excludes=True)
_SPOKEN = f"n.content_type NOT IN {OUTPUT}"


class Extent(NamedTuple):
    opening: int | None
    last_reply: int | None
    prompts: int


def _together(one: str, other: str) -> str:
    return f"""{one}.thread = {other}.thread AND {one}.deleted_at IS NULL
        AND COALESCE({one}.origin, {one}.project, '')
            = COALESCE({other}.origin, {other}.project, '')"""


def _turns(condition: str, order: str) -> str:
    """Those of entry `e`'s conversation."""
    return f"""SELECT n.id FROM memory_journal n WHERE {_together("n", "e")} AND {condition}
               ORDER BY n.timestamp {order}, n.id {order}"""


class Conversations(Table):
    def openings(self, where: Filter) -> list[tuple[str, int]]:
        """The time and id of each one's first message that passes. Subagents' are left out."""
        sql, parameters = where_sql(where)
        # The concatenation keeps the planner from walking every message in order of time.
        rows = self.db.rows(
            f"""SELECT DISTINCT o.timestamp, o.id, o.metadata
                FROM (SELECT DISTINCT thread, project, origin FROM memory_journal n
                      WHERE thread IS NOT NULL AND deleted_at IS NULL AND {_SPOKEN}) t
                CROSS JOIN memory_journal o WHERE o.id = (
                    SELECT e.id FROM memory_journal e
                    WHERE {_together("e", "t")} AND e.content_type || '' = 'message' AND {sql}
                    ORDER BY e.timestamp, e.id LIMIT 1)""",
            parameters,
        )
        return [(str(at or ""), number) for at, number, about in rows if not _parent_in(about)]

    def extents(self, ids: Sequence[int]) -> dict[int, Extent]:
        rows = self.db.rows(
            f"""SELECT e.id, ({_turns(_SPOKEN, "ASC")} LIMIT 1),
                       ({_turns(f"{_SPOKEN} AND n.role = 'assistant'", "DESC")} LIMIT 1),
                       (SELECT count(*) FROM memory_journal n
                        WHERE {_together("n", "e")} AND {_SPOKEN} AND n.role = 'user')
                FROM memory_journal e WHERE e.id IN ?""",
            (ids,),
        )
        return {row[0]: Extent(*row[1:]) for row in rows}

    def beside(self, turn: Entry, count: int, *, before: bool) -> list[int]:
        """Up to `count` turns on one side, nearest first."""
        comparison, order = ("<", "DESC") if before else (">", "ASC")
        return self.db.column(
            f"""SELECT n.id FROM memory_journal n
                WHERE n.thread = ? AND n.deleted_at IS NULL
                AND COALESCE(n.origin, n.project, '') = ?
                AND (n.timestamp, n.id) {comparison} (?, ?)
                ORDER BY n.timestamp {order}, n.id {order} LIMIT ?""",
            (turn.thread, turn.origin or turn.project or "", turn.timestamp, turn.id, count),
        )

    def subagents(self, thread: str, since: str, before: str) -> list[int]:
        """The first message of each subagent that a conversation had at work in a period."""
        rows = self.db.rows(
            """SELECT id, thread, metadata FROM memory_journal
               WHERE content_type = 'message' AND timestamp >= ? AND timestamp < ?
               AND deleted_at IS NULL AND metadata LIKE '%"parent_thread"%'
               ORDER BY timestamp DESC, id DESC""",
            (since, before),
        )
        firsts = {own: number for number, own, about in rows if own and _parent_in(about) == thread}
        return list(firsts.values())

    def latest_turn(self, thread: str, moment: str) -> int | None:
        """What a conversation was doing at a moment."""
        sql = """SELECT id FROM memory_journal WHERE thread = ? AND timestamp <= ?
                 AND deleted_at IS NULL ORDER BY timestamp DESC, id DESC LIMIT 1"""
        return next(iter(self.db.column(sql, (thread, moment))), None)


def _parent_in(metadata: str | None) -> object:
    is_named = metadata and "parent_thread" in metadata
    return is_named and (decoded(metadata, dict) or {}).get("parent_thread")
