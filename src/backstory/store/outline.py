"""The few entries that sum a project up, and light reads of its many notes."""

from collections.abc import Sequence

from backstory.model import Entry, Filter
from backstory.store.database import Table
from backstory.store.entries import decoded
from backstory.store.filters import where_sql

_BLOCKER_TAGS = ("blocker", "blocked", "Blocker", "Blocked")
_RESOLVED = """SELECT r.from_entry_id FROM relationships r
               JOIN memory_journal o ON o.id = r.to_entry_id AND o.deleted_at IS NULL
               WHERE r.relationship_type = 'resolved'
               UNION SELECT r.to_entry_id FROM relationships r
               JOIN memory_journal o ON o.id = r.from_entry_id AND o.deleted_at IS NULL
               WHERE r.relationship_type = 'resolved'
               UNION SELECT id FROM memory_journal WHERE significance_type = 'blocker_resolved'"""
_WAITING = f"""SELECT r.from_entry_id AS waiting, r.to_entry_id AS cause FROM relationships r
               JOIN memory_journal b ON b.id = r.to_entry_id
               WHERE r.relationship_type = 'blocked_by' AND b.deleted_at IS NULL
               AND b.superseded_at IS NULL AND b.id NOT IN ({_RESOLVED})"""
# How far back to look for the latest conversations.
_RECENT_TURNS = 500


class Outline(Table):
    def decisions(self, where: Filter, limit: int) -> list[int]:
        chosen = """SELECT id FROM memory_journal WHERE entry_type = 'project_decision'
                    UNION SELECT id FROM memory_journal WHERE significance_type = 'decision'"""
        return self._newest(chosen, (), where, limit)

    def of_types(self, types: Sequence[str], where: Filter, limit: int) -> list[int]:
        chosen = "SELECT id FROM memory_journal WHERE entry_type IN ?"
        return self._newest(chosen, (types,), where, limit)

    def blockers(self, where: Filter, limit: int) -> list[int]:
        """Flags, entries tagged as blockers and entries blocked by another, until resolved."""
        chosen = f"""SELECT id FROM memory_journal WHERE entry_type = 'flag'
                     UNION SELECT et.entry_id FROM entry_tags et JOIN tags t ON t.id = et.tag_id
                           WHERE t.name IN ?
                     UNION SELECT waiting FROM ({_WAITING}) w
                     EXCEPT SELECT * FROM ({_RESOLVED}) resolved"""
        return self._newest(chosen, (_BLOCKER_TAGS,), where, limit)

    def blocked_by(self, ids: Sequence[int]) -> dict[int, int]:
        return dict(self.db.rows(f"{_WAITING} AND r.from_entry_id IN ?", (ids,)))

    def openings(self, where: Filter, limit: int) -> list[int]:
        """The user's first turn in each of the latest conversations; `where` selects messages."""
        sql, parameters = where_sql(where)
        threads = self.db.column(
            f"SELECT e.thread FROM memory_journal e WHERE {sql} ORDER BY e.timestamp DESC LIMIT ?",
            (*parameters, _RECENT_TURNS),
        )
        first = f"""SELECT e.id FROM memory_journal e WHERE e.thread = ? AND e.role = 'user'
                    AND {sql} ORDER BY e.timestamp, e.id LIMIT 1"""
        latest = [*dict.fromkeys(filter(None, threads))][:limit]
        return [found for one in latest for found in self.db.column(first, (one, *parameters))]

    def notes_between(self, low: int, high: int, where: Filter) -> list[Entry]:
        """Those with an id above `low`, up to `high`, with only what tells what they name."""
        sql, parameters = where_sql(where)
        rows = self.db.rows(
            f"""SELECT e.id, CAST(e.content AS TEXT), e.title, e.files, e.timestamp,
                       e.auto_context, e.uuid FROM memory_journal e
                WHERE e.id > ? AND e.id <= ? AND e.content_type || '' = 'note' AND {sql}""",
            (low, high, *parameters),
        )
        return [
            Entry(
                id=number,
                content=content,
                title=title,
                files=tuple(decoded(files, list) or ()),
                timestamp=str(timestamp or ""),
                auto_context=auto_context,
                uuid=uuid,
            )
            for number, content, title, files, timestamp, auto_context, uuid in rows
        ]

    def edited_since(self, moment: str) -> list[int]:
        sql = "SELECT DISTINCT entry_id FROM backstory_versions WHERE replaced_at >= ?"
        return self.db.column(sql, (moment,))

    def _newest(
        self, chosen: str, values: Sequence[object], where: Filter, limit: int
    ) -> list[int]:
        sql, parameters = where_sql(where)
        # The concatenations keep the planner from walking the whole journal in order of time.
        return self.db.column(
            f"""SELECT e.id FROM memory_journal e WHERE e.id IN ({chosen})
                AND e.content_type || '' = 'note' AND {sql}
                ORDER BY e.timestamp || '' DESC, e.id DESC LIMIT ?""",
            (*values, *parameters, limit),
        )
