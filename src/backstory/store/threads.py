"""The turns of a conversation, in order of time and then of id."""

from collections.abc import Sequence
from typing import NamedTuple

from backstory.store.database import Table
from backstory.store.filters import OUTPUT

_SPOKEN = f"AND n.content_type NOT IN {OUTPUT}"


class Exchange(NamedTuple):
    """A prompt and all that follows it, up to the next."""

    # Before a thread's first prompt, its opening turn: an approved plan can start a session.
    prompt: int | None
    # Its last reply. Those before it are narration between tool calls.
    closing: int | None


def _nearby(before: bool, condition: str = "", *, itself: bool = False) -> str:
    """The turns on one side of entry `e`, nearest first."""
    comparison, order = ("<", "DESC") if before else (">", "ASC")
    return _turns(
        f"AND (n.timestamp, n.id) {comparison}{'=' * itself} (e.timestamp, e.id) {condition}", order
    )


def _turns(condition: str, order: str) -> str:
    return f"""SELECT n.id FROM memory_journal n
               WHERE n.thread = e.thread AND n.deleted_at IS NULL
               AND COALESCE(n.project, '') = COALESCE(e.project, '')
               AND COALESCE(n.origin, '') = COALESCE(e.origin, '') {condition}
               ORDER BY n.timestamp {order}, n.id {order}"""


_PROMPT = f"{_SPOKEN} AND n.role = 'user'"
_REPLY_BEFORE_NEXT_PROMPT = f"""{_SPOKEN} AND n.role = 'assistant'
    AND n.timestamp BETWEEN e.timestamp AND COALESCE(following.timestamp, '~')
    AND (n.timestamp, n.id) >= (e.timestamp, e.id)
    AND (following.id IS NULL OR (n.timestamp, n.id) < (following.timestamp, following.id))"""
_EXCHANGES = f"""
    SELECT e.id,
           COALESCE(({_nearby(True, _PROMPT, itself=True)} LIMIT 1),
                    ({_turns(_SPOKEN, "ASC")} LIMIT 1)),
           ({_turns(_REPLY_BEFORE_NEXT_PROMPT, "DESC")} LIMIT 1)
    FROM memory_journal e
    LEFT JOIN memory_journal following ON following.id = ({_nearby(False, _PROMPT)} LIMIT 1)
    WHERE e.id IN ?"""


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

    def exchanges(self, ids: Sequence[int]) -> dict[int, Exchange]:
        """The exchange of each turn, tool output included."""
        return {row[0]: Exchange(*row[1:]) for row in self.db.rows(_EXCHANGES, (ids,))}
