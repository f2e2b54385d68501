"""The turns of a conversation, in order of time and then of id."""

from collections.abc import Sequence

from backstory.store.database import Table
from backstory.store.filters import OUTPUT


def _nearby(before: bool, condition: str = "") -> str:
    """The turns on one side of entry `e`, nearest first."""
    comparison, order = ("<", "DESC") if before else (">", "ASC")
    return f"""SELECT n.id FROM memory_journal n
               WHERE n.thread = e.thread AND (n.timestamp, n.id) {comparison} (e.timestamp, e.id)
               AND n.deleted_at IS NULL AND COALESCE(n.project, '') = COALESCE(e.project, '')
               AND COALESCE(n.origin, '') = COALESCE(e.origin, '') {condition}
               ORDER BY n.timestamp {order}, n.id {order}"""


class Threads(Table):
    def around(self, entry_id: int, turns: int) -> tuple[list[int], list[int]]:
        """Up to `turns` ids before an entry and as many after it, both oldest first."""
        before, after = (
            self.db.column(
                f"""SELECT t.id FROM memory_journal e JOIN memory_journal t
                    ON t.id IN ({_nearby(side)} LIMIT ?) WHERE e.id = ?
                    ORDER BY t.timestamp, t.id""",
                (turns, entry_id),
            )
            for side in (True, False)
        )
        return before, after

    def neighbours(self, ids: Sequence[int]) -> dict[int, tuple[int | None, ...]]:
        """The two spoken turns before each entry and the two after, skipping tool output."""
        turns = ", ".join(
            f"({_nearby(before, _SPOKEN)} LIMIT 1 OFFSET {skipped})"
            for before, skipped in ((True, 1), (True, 0), (False, 0), (False, 1))
        )
        sql = f"SELECT e.id, {turns} FROM memory_journal e WHERE e.id IN ?"
        return {row[0]: row[1:] for row in self.db.rows(sql, (ids,))}


_SPOKEN = f"AND n.content_type NOT IN {OUTPUT}"
