"""The turns of conversations, in order of time and then of id."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from backstory.model import TRANSCRIPT_ORIGINS, Entry, Filter
from backstory.store.database import Table
from backstory.store.entries import decoded
from backstory.store.filters import OF_SUBAGENT, OUTPUT, Clause, clauses_of, joined, where_sql

NO_TURNS = Clause("e.content_type = 'message' AND e.thread IS NOT NULL", excludes=True)
_SPOKEN = f"n.content_type NOT IN {OUTPUT}"
_PROMPT = f"{_SPOKEN} AND n.role = 'user'"
_METADATA = "COALESCE(e.metadata, '')"
_SCRIPTED, _WITHDRAWN = '%"scripted": true%', '%"withdrawn": true%'
_STANDS = """COALESCE(replace(n.metadata, '"withdrawn": true', '') = n.metadata, TRUE)"""
_SAID = f"{_SPOKEN} AND {_STANDS}"
_ANY = Filter(include_deleted=True, include_superseded=True)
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


class ThreadEnd(NamedTuple):
    """A thread's first or last message."""

    timestamp: str
    id: int
    thread: str
    # For a subagent, the thread that started it.
    parent: str | None
    is_scripted: bool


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
        """The ends of the first or latest exchanges of an entry's conversation, oldest first.

        Turns that were taken back are left out.
        """
        near, far = ("DESC", "ASC") if latest else ("ASC", "DESC")
        asked = self._of(entry_id, _turns(f"{_PROMPT} AND {_STANDS}", near), prompts + 1)
        sql = f"SELECT ({_nearby(True, _SAID)} LIMIT 1) FROM memory_journal e WHERE e.id IN ?"
        ids = {*asked, *self.db.column(sql, (asked,)), *self._of(entry_id, _turns(_SAID, near), 1)}
        if len(asked) <= prompts:
            ids.update(self._of(entry_id, _turns(_SAID, far), 1))
        sql = "SELECT id FROM memory_journal WHERE id IN ? ORDER BY timestamp, id"
        found = self.db.column(sql, ([*filter(None, ids)],))
        if len(asked) <= prompts:
            return found
        return found[found.index(asked[1]) :] if latest else found[: found.index(asked[-1])]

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
        """A long prompt counts once, although it is stored in parts."""
        whole = _together("n", "e")
        rows = self.db.rows(
            f"""SELECT e.id, ({_turns(_SPOKEN, "ASC", whole)} LIMIT 1),
                       ({_turns(f"{_SPOKEN} AND n.role = 'assistant'", "DESC", whole)} LIMIT 1),
                       (SELECT count(*) FROM memory_journal n WHERE {whole} AND {_PROMPT}
                        AND COALESCE(n.source_id, '') NOT LIKE '%+_')
                FROM memory_journal e WHERE e.id IN ?""",
            (ids,),
        )
        return {row[0]: Extent(*row[1:]) for row in rows}

    def openings(self, where: Filter) -> list[tuple[str, int]]:
        """The time and id of each one's first message that passes. Subagents' are left out."""
        return [(one.timestamp, one.id) for one in self._ends(where, "ASC") if not one.parent]

    def endings(self, where: Filter, branch: str | None = None) -> list[ThreadEnd]:
        """Each thread's last message that passes and was not taken back."""
        stands = Clause(f"{_METADATA} LIKE ?", (_WITHDRAWN,), excludes=True)
        return self._ends(where, "DESC", stands, *([_on_branch(branch)] if branch else []))

    def _ends(self, where: Filter, order: str, *more: Clause) -> list[ThreadEnd]:
        sql, parameters = joined([*clauses_of(replace(where, threads=())), *more])
        scope, of_scope = where_sql(replace(_ANY, threads=where.threads))
        if where.projects:
            scope += " AND COALESCE(e.project, '') IN ?"
            of_scope += (("", *where.projects),)
        # The concatenation keeps the planner from walking every message in order of time.
        rows = self.db.rows(
            f"""SELECT DISTINCT o.thread, o.id, o.timestamp, o.metadata
                FROM (SELECT DISTINCT thread, project, origin FROM memory_journal e
                      WHERE thread IS NOT NULL AND deleted_at IS NULL
                      AND content_type NOT IN {OUTPUT} AND {scope}) t
                CROSS JOIN memory_journal o WHERE o.id = (
                    SELECT e.id FROM memory_journal e
                    WHERE {_together("e", "t")} AND e.content_type NOT IN {OUTPUT}
                    AND e.content_type || '' = 'message' AND {sql}
                    ORDER BY e.timestamp {order}, e.id {order} LIMIT 1)""",
            (*of_scope, *parameters),
        )
        return [
            ThreadEnd(str(at or ""), number, thread, _parent_in(about), _is_scripted(about))
            for thread, number, at, about in rows
        ]

    def naming_file(self, where: Filter) -> list[str]:
        """The threads with a turn that passes a filter by file, and was not taken back."""
        sql, parameters = where_sql(where)
        return self.db.column(
            f"""SELECT DISTINCT e.thread || '' FROM memory_journal e
                WHERE {sql} AND e.thread || '' <> '' AND {_METADATA} NOT LIKE ?""",
            (*parameters, _WITHDRAWN),
        )

    def last_turns(
        self, where: Filter, limit: int, *, branch: str | None = None, scripted: bool = False
    ) -> list[int]:
        """The last turn of each of the latest conversations, but for subagents'."""
        sql, parameters = joined([*clauses_of(where), *([_on_branch(branch)] if branch else [])])
        rows = self.db.rows(
            f"""SELECT e.thread, e.id FROM memory_journal e
                WHERE e.content_type = 'message' AND e.role IN ('user', 'assistant')
                AND e.thread IS NOT NULL AND {sql}
                AND {_METADATA} NOT LIKE ? AND {_METADATA} NOT LIKE ?
                AND {_METADATA} {"" if scripted else "NOT"} LIKE ?
                ORDER BY e.timestamp DESC, e.id DESC LIMIT ?""",
            (
                *(*parameters, OF_SUBAGENT, _WITHDRAWN, _SCRIPTED),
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

    def first_folder(self, thread: str) -> str | None:
        """Where a conversation began, if its transcript was read on this machine."""
        states = self.db.column(
            """SELECT state FROM backstory_checkpoints
               WHERE origin LIKE ? AND replace(state, ?, '') <> state""",
            (f"{TRANSCRIPT_ORIGINS}%", f'"thread": {json.dumps(thread)}'),
        )
        own = (json.loads(state) for state in states)
        return next((one["began_in"] for one in own if one.get("began_in")), None)

    def turn_at(self, thread: str, moment: str, *, spoken: bool = False) -> int | None:
        """What a conversation was doing at a moment."""
        sql = f"""SELECT id FROM memory_journal n WHERE thread = ? AND timestamp <= ?
                  AND deleted_at IS NULL AND {_SPOKEN if spoken else "1 = 1"}
                  ORDER BY timestamp DESC, id DESC LIMIT 1"""
        return next(iter(self.db.column(sql, (thread, moment))), None)

    def calls(self, turn: Entry, tools: Sequence[str], limit: int) -> list[int]:
        """A conversation's latest calls of these tools, the oldest first."""
        named = " OR ".join(["lower(substr(n.content, 1, 20)) LIKE ?"] * len(tools))
        patterns = [f"{tool.lower()}%" for tool in tools]
        return self._of(
            turn.id,
            _turns(f"n.role = 'tool' AND ({named}) AND {_STANDS}", "DESC"),
            limit,
            *patterns,
        )

    def changing_calls(
        self, threads: Sequence[str], projects: Sequence[str], limit: int
    ) -> list[int]:
        """The latest calls that name a file, other than to read it, or that may show a commit."""
        sql, parameters = where_sql(Filter(threads=tuple(threads), projects=tuple(projects)))
        return self.db.column(
            f"""SELECT e.id FROM memory_journal e WHERE {sql} AND e.content_type || '' IN {OUTPUT}
                AND CASE WHEN e.files IS NULL THEN e.content LIKE ? OR e.content LIKE ?
                    ELSE e.content NOT LIKE ? END
                ORDER BY e.timestamp || '' DESC LIMIT ?""",
            (*parameters, "%git% commit%", "%[% %] %", "Read%", limit),
        )

    def _of(self, entry_id: int, turns: str, limit: int, *parameters: str) -> list[int]:
        """The first `limit` that the query `turns` gives for an entry, oldest first."""
        return self.db.column(
            f"""SELECT t.id FROM memory_journal e JOIN memory_journal t
                ON t.id IN ({turns} LIMIT ?) WHERE e.id = ? ORDER BY t.timestamp, t.id""",
            (*parameters, limit, entry_id),
        )


def _on_branch(branch: str) -> Clause:
    named = f'"branch": {json.dumps(branch, ensure_ascii=False)}'
    return Clause(f"replace({_METADATA}, ?, '') <> {_METADATA}", (named,))


def _parent_in(metadata: str | None) -> str | None:
    is_named = metadata and "parent_thread" in metadata
    parent = is_named and (decoded(metadata, dict) or {}).get("parent_thread")
    return parent if isinstance(parent, str) else None


def _is_scripted(metadata: str | None) -> bool:
    return _SCRIPTED.strip("%") in (metadata or "")
