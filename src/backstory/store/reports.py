"""Reads that range over a whole journal: pages, outlines and counts."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from backstory.model import STANDING_FACT_TYPES, Entry, Filter
from backstory.store.database import Table
from backstory.store.entries import decoded
from backstory.store.filters import Clause, clauses_of, joined, where_sql

_NEWEST_FIRST = "ORDER BY e.timestamp DESC, e.id DESC LIMIT ?"
_KEPT_PAIR = "kept both "


class SourceCount(NamedTuple):
    content_type: str
    entries: int
    first: str | None
    last: str | None


class Browsing(Table):
    def per_day(self, where: Filter, *more: Clause) -> list[tuple[str, int]]:
        """How many entries each UTC day has."""
        sql, parameters = _counting_sql(where, *more)
        return self.db.rows(
            f"""SELECT substr(e.timestamp, 1, 10), count(*) FROM memory_journal e
                WHERE {sql} GROUP BY 1""",
            parameters,
        )

    def newest(
        self, where: Filter, limit: int, older_than: Entry | None = None, *more: Clause
    ) -> list[int]:
        """The page after `older_than`. Unlike an offset, this is as fast for the last page."""
        sql, parameters = joined([*clauses_of(where), *more])
        if older_than:
            sql += " AND (e.timestamp, e.id) < (?, ?)"
            parameters += (older_than.timestamp, older_than.id)
        return self.db.column(
            f"SELECT e.id FROM memory_journal e WHERE {sql} {_NEWEST_FIRST}", (*parameters, limit)
        )

    def last_deleted(self, limit: int) -> list[int]:
        sql = """SELECT id FROM memory_journal WHERE deleted_at IS NOT NULL
                 ORDER BY deleted_at DESC LIMIT ?"""
        return self.db.column(sql, (limit,))

    def source(self, content_type: str) -> SourceCount:
        where = Filter(content_types=(content_type,), include_superseded=True)
        sql, parameters = _counting_sql(where)
        # One at a time, the two ends are each a single step into the index.
        figures = (
            self.db.value(f"SELECT {figure} FROM memory_journal e WHERE {sql}", parameters)
            for figure in ("count(*)", "min(e.timestamp)", "max(e.timestamp)")
        )
        return SourceCount(content_type, *figures)

    def entry_types(self) -> list[str]:
        return self.db.column("SELECT DISTINCT entry_type FROM memory_journal ORDER BY 1")

    def common_tags(self, limit: int) -> list[str]:
        return self.db.column("SELECT name FROM tags ORDER BY usage_count DESC LIMIT ?", (limit,))


class KeptPairs(Table):
    """Pairs of entries that look alike, and that someone chose to keep."""

    def all(self) -> list[tuple[int, ...]]:
        sql = "SELECT name FROM backstory_metadata WHERE name LIKE ?"
        names = self.db.column(sql, (f"{_KEPT_PAIR}%",))
        return [tuple(map(int, name.removeprefix(_KEPT_PAIR).split())) for name in names]

    def add(self, one: int, other: int) -> None:
        sql = "INSERT INTO backstory_metadata (name, value) VALUES (?, '') ON CONFLICT DO NOTHING"
        self.db.run(sql, (_pair_name(one, other),))

    def remove(self, one: int, other: int) -> None:
        self.db.run("DELETE FROM backstory_metadata WHERE name = ?", (_pair_name(one, other),))


def _pair_name(one: int, other: int) -> str:
    return f"{_KEPT_PAIR}{min(one, other)} {max(one, other)}"


def _counting_sql(where: Filter, *more: Clause) -> tuple[str, tuple[Any, ...]]:
    """Looks up the few entries to leave out, so that a count can often stay within an index."""
    return joined(
        clause._replace(sql=f"e.id IN (SELECT e.id FROM memory_journal e WHERE {clause.sql})")
        if clause.excludes
        else clause
        for clause in (*clauses_of(where), *more)
    )


_BLOCKER_TAGS = ("blocker", "blocked")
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


# This only narrows the commits down. `checkout.git.revert_in` decides.
_MAY_REVERT = "lower(e.content) LIKE ? OR lower(e.content) LIKE ?"
_REVERT_PATTERNS = ("revert%", "%this reverts commit %")
_SIGNIFICANT = ("decision", "lesson_learned")


class Naming(NamedTuple):
    entry_id: int
    # As the entry has it: the file, a folder above it, or the end of its path.
    path: str


class Outline(Table):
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
                           WHERE lower(ltrim(t.name, '#')) IN ?
                     UNION SELECT waiting FROM ({_WAITING}) w
                     EXCEPT SELECT * FROM ({_RESOLVED}) resolved"""
        return self._newest(chosen, (_BLOCKER_TAGS,), where, limit)

    def blocked_by(self, ids: Sequence[int]) -> dict[int, int]:
        return dict(self.db.rows(f"{_WAITING} AND r.from_entry_id IN ?", (ids,)))

    def notes_between(self, low: int, high: int, where: Filter) -> list[Entry]:
        """Notes with `low < id <= high`, with only the fields that staleness checks read."""
        sql, parameters = where_sql(where)
        rows = self.db.rows(
            f"""SELECT e.id, CAST(e.content AS TEXT), e.title, e.files, e.timestamp,
                       e.auto_context, e.uuid, e.version FROM memory_journal e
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
                version=version or 1,
            )
            for number, content, title, files, timestamp, auto_context, uuid, version in rows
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


_DAY = "substr(e.timestamp, 1, 10)"

ProjectColumn = Literal["project_number", "project"]


class DayTally(NamedTuple):
    day: str | None
    entry_type: str
    entries: int
    significant: int


class ProjectActivity(NamedTuple):
    project: int | str
    entries: int
    first_day: str | None
    last_day: str | None
    active_days: int


class Tallies(Table):
    def by_day(self, where: Filter) -> list[DayTally]:
        sql, parameters = where_sql(where)
        rows = self.db.rows(
            f"""SELECT {_DAY}, e.entry_type, count(*), count(e.significance_type)
                FROM memory_journal e WHERE {sql} GROUP BY 1, 2""",
            parameters,
        )
        return list(map(DayTally._make, rows))

    def by_project(self, column: ProjectColumn, where: Filter) -> list[ProjectActivity]:
        """The project with the most entries comes first."""
        sql, parameters = where_sql(where)
        rows = self.db.rows(
            f"""SELECT e.{column}, count(*), min({_DAY}), max({_DAY}), count(DISTINCT {_DAY})
                FROM memory_journal e WHERE e.{column} IS NOT NULL AND {sql}
                GROUP BY 1 ORDER BY 2 DESC, 1""",
            parameters,
        )
        return list(map(ProjectActivity._make, rows))

    def tags_by_project(
        self, column: ProjectColumn, where: Filter
    ) -> list[tuple[int | str, str, int]]:
        sql, parameters = where_sql(where)
        return self.db.rows(
            f"""SELECT e.{column}, t.name, count(*) FROM memory_journal e
                JOIN entry_tags et ON et.entry_id = e.id JOIN tags t ON t.id = et.tag_id
                WHERE e.{column} IS NOT NULL AND {sql} GROUP BY 1, 2""",
            parameters,
        )

    def links_by_type(self, where: Filter) -> dict[str, int]:
        """Links from the entries that pass to any that is not deleted."""
        sql, parameters = where_sql(where)
        return dict(
            self.db.rows(
                f"""SELECT r.relationship_type, count(*) FROM relationships r
                    CROSS JOIN memory_journal e CROSS JOIN memory_journal target
                    WHERE e.id = r.from_entry_id AND target.id = r.to_entry_id
                    AND target.deleted_at IS NULL AND {sql} GROUP BY 1""",
                parameters,
            )
        )

    def newest_linked(self, where: Filter, kind: str | None, limit: int) -> list[int]:
        """Entries with a link, of this kind if one is given, to one that is not deleted."""
        sql, parameters = where_sql(where)
        ends = " UNION ".join(
            f"""SELECT r.{near}_entry_id FROM relationships r
                JOIN memory_journal far ON far.id = r.{far}_entry_id
                WHERE far.deleted_at IS NULL {"AND r.relationship_type = ?" if kind else ""}"""
            for near, far in (("from", "to"), ("to", "from"))
        )
        return self.db.column(
            f"""SELECT e.id FROM memory_journal e WHERE e.id IN ({ends}) AND {sql}
                ORDER BY e.timestamp DESC, e.id DESC LIMIT ?""",
            (*((kind, kind) if kind else ()), *parameters, limit),
        )

    def newest_with_workflow_run(self, where: Filter, limit: int) -> list[int]:
        sql, parameters = where_sql(where)
        return self.db.column(
            f"""SELECT e.id FROM memory_journal e WHERE e.workflow_run_id IS NOT NULL AND {sql}
                ORDER BY e.timestamp DESC, e.id DESC LIMIT ?""",
            (*parameters, limit),
        )

    def totals(self) -> tuple[int, int, int, int]:
        """Live entries, deleted entries, links and tags."""
        entries, deleted, links, tags = self.db.rows(
            """SELECT (SELECT count(*) FROM memory_journal),
                      (SELECT count(*) FROM memory_journal WHERE deleted_at IS NOT NULL),
                      (SELECT count(*) FROM relationships), (SELECT count(*) FROM tags)"""
        )[0]
        return entries - deleted, deleted, links, tags
