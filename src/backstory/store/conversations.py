"""The turns of conversations, in order of time and then of id."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from backstory.model import Entry, Filter
from backstory.store.database import Table
from backstory.store.entries import decoded
from backstory.store.filters import OF_SUBAGENT, OUTPUT, Clause, where_sql

NO_TURNS = Clause("e.content_type = 'message' AND e.thread IS NOT NULL", excludes=True)
_SPOKEN = f"n.content_type NOT IN {OUTPUT}"
_PROMPT = f"{_SPOKEN} AND n.role = 'user'"
_METADATA = "COALESCE(e.metadata, '')"
_SCRIPTED, _WITHDRAWN = '%"scripted": true%', '%"withdrawn": true%'
# How far back to look for the latest conversations.
_RECENT_TURNS = 500


class ExchangeIds(NamedTuple):
    # Before a thread's first prompt, its opening turn: an approved plan can start a session.
    prompt: int | None
    closing: int | None


class Extent(NamedTuple):
    opening: int | None
    last_reply: int | None
    prompts: int


def _together(one: str, other: str) -> str:
    """Follows a transcript into any project that it moved to, for a person who reads it."""
    return f"""{one}.thread = {other}.thread AND {one}.deleted_at IS NULL
        AND COALESCE({one}.origin, {one}.project, '')
            = COALESCE({other}.origin, {other}.project, '')"""


# What a search or a hook adds to a turn must be of that turn's own project.
_IN_PROJECT = f"{_together('n', 'e')} AND COALESCE(n.project, '') = COALESCE(e.project, '')"


def _turns(condition: str, order: str, scope: str = _IN_PROJECT) -> str:
    """Those of entry `e`'s conversation."""
    return f"""SELECT n.id FROM memory_journal n WHERE {scope} AND {condition}
               ORDER BY n.timestamp {order}, n.id {order}"""


def _nearby(
    before: bool, condition: str = "1 = 1", *, itself: bool = False, scope: str = _IN_PROJECT
) -> str:
    """The turns on one side of entry `e`, nearest first."""
    comparison, order = ("<", "DESC") if before else (">", "ASC")
    side = f"(n.timestamp, n.id) {comparison}{'=' * itself} (e.timestamp, e.id)"
    return _turns(f"{side} AND {condition}", order, scope)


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


class Conversations(Table):
    def around(
        self, entry_id: int, turns: int, *, spoken: bool = False, any_project: bool = False
    ) -> tuple[list[int], list[int]]:
        """Up to `turns` ids before an entry and as many after it, both oldest first."""
        condition = _SPOKEN if spoken else "1 = 1"
        scope = _together("n", "e") if any_project else _IN_PROJECT
        before, after = (
            self._of(entry_id, _nearby(side, condition, scope=scope), turns)
            for side in (True, False)
        )
        return before, after

    def outline(self, entry_id: int, prompts: int, *, latest: bool) -> list[int]:
        """The first prompts of an entry's conversation or its latest, and the turn at that end."""
        order = "DESC" if latest else "ASC"
        asked = self._of(entry_id, _turns(_PROMPT, order), prompts)
        end = self._of(entry_id, _turns(_SPOKEN, order), 1)
        return list(dict.fromkeys([*asked, *end] if latest else [*end, *asked]))

    def neighbours(self, ids: Sequence[int]) -> dict[int, tuple[int | None, ...]]:
        """The two spoken turns before each entry and the two after, skipping tool output."""
        turns = ", ".join(
            f"({_nearby(before, _SPOKEN)} LIMIT 1 OFFSET {skipped})"
            for before, skipped in ((True, 1), (True, 0), (False, 0), (False, 1))
        )
        sql = f"SELECT e.id, {turns} FROM memory_journal e WHERE e.id IN ?"
        return {row[0]: row[1:] for row in self.db.rows(sql, (ids,))}

    def exchanges(self, ids: Sequence[int]) -> dict[int, ExchangeIds]:
        """The exchange of each turn, tool output included."""
        return {row[0]: ExchangeIds(*row[1:]) for row in self.db.rows(_EXCHANGES, (ids,))}

    def extents(self, ids: Sequence[int]) -> dict[int, Extent]:
        whole = _together("n", "e")
        rows = self.db.rows(
            f"""SELECT e.id, ({_turns(_SPOKEN, "ASC", whole)} LIMIT 1),
                       ({_turns(f"{_SPOKEN} AND n.role = 'assistant'", "DESC", whole)} LIMIT 1),
                       (SELECT count(*) FROM memory_journal n WHERE {whole} AND {_PROMPT})
                FROM memory_journal e WHERE e.id IN ?""",
            (ids,),
        )
        return {row[0]: Extent(*row[1:]) for row in rows}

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

    def last_turns(
        self, where: Filter, limit: int, *, branch: str | None = None, scripted: bool = False
    ) -> list[int]:
        """The last turn of each of the latest conversations, but for subagents'."""
        sql, parameters = where_sql(where)
        on_branch = f'"branch": {json.dumps(branch, ensure_ascii=False)}'
        rows = self.db.rows(
            f"""SELECT e.thread, e.id FROM memory_journal e
                WHERE e.content_type = 'message' AND e.role IN ('user', 'assistant')
                AND e.thread IS NOT NULL AND {sql}
                AND {_METADATA} NOT LIKE ? AND {_METADATA} NOT LIKE ?
                AND {_METADATA} {"" if scripted else "NOT"} LIKE ?
                {"AND replace(e.metadata, ?, '') <> e.metadata" if branch else ""}
                ORDER BY e.timestamp DESC, e.id DESC LIMIT ?""",
            (
                *(*parameters, OF_SUBAGENT, _WITHDRAWN, _SCRIPTED),
                *([on_branch] if branch else []),
                _RECENT_TURNS if limit > 1 else 1,
            ),
        )
        latest: dict[str, int] = {}
        for thread, number in rows:
            latest.setdefault(thread, number)
        return list(latest.values())[:limit]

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

    def touching(self, path: str, where: Filter) -> set[str | int]:
        """The threads that worked on a file or spoke of it, and the ids of its commits."""
        sql, parameters = where_sql(where)
        parts = path.split("/")
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        # The concatenation keeps the planner from walking the whole journal by type.
        rows = self.db.rows(
            f"""SELECT DISTINCT e.thread, CASE WHEN e.thread IS NULL THEN e.id END
                FROM backstory_files f JOIN memory_journal e ON e.id = f.entry_id
                WHERE f.path IN ? AND (f.path = ? OR f.mentioned = 1) AND {sql}
                AND e.content_type || '' IN ('message', 'commit') LIMIT ?""",
            (endings, path, *parameters, _RECENT_TURNS),
        )
        return {thread or number for thread, number in rows}

    def last_plan(self, turn: Entry) -> int | None:
        plans = _turns(f"{_SPOKEN} AND n.metadata LIKE ?", "DESC")
        return next(iter(self._of(turn.id, plans, 1, '%"turn": "plan"%')), None)

    def turn_at(self, thread: str, moment: str, *, spoken: bool = False) -> int | None:
        """What a conversation was doing at a moment."""
        sql = f"""SELECT id FROM memory_journal n WHERE thread = ? AND timestamp <= ?
                  AND deleted_at IS NULL AND {_SPOKEN if spoken else "1 = 1"}
                  ORDER BY timestamp DESC, id DESC LIMIT 1"""
        return next(iter(self.db.column(sql, (thread, moment))), None)

    def calls(self, turn: Entry, tools: Sequence[str], limit: int) -> list[int]:
        """A conversation's latest calls of these tools, the oldest first."""
        named = " OR ".join(["lower(n.content) LIKE ?"] * len(tools))
        patterns = [f"{tool.lower()}%" for tool in tools]
        return self._of(turn.id, _turns(f"n.role = 'tool' AND ({named})", "DESC"), limit, *patterns)

    def _of(self, entry_id: int, turns: str, limit: int, *parameters: str) -> list[int]:
        """The first `limit` that the query `turns` gives for an entry, oldest first."""
        return self.db.column(
            f"""SELECT t.id FROM memory_journal e JOIN memory_journal t
                ON t.id IN ({turns} LIMIT ?) WHERE e.id = ? ORDER BY t.timestamp, t.id""",
            (*parameters, limit, entry_id),
        )


def _parent_in(metadata: str | None) -> object:
    is_named = metadata and "parent_thread" in metadata
    return is_named and (decoded(metadata, dict) or {}).get("parent_thread")
