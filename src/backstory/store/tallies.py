"""Counts over many entries. Days are cut from the text, which both databases can do."""

from typing import Literal, NamedTuple

from backstory.model import Filter
from backstory.store.database import Table
from backstory.store.filters import where_sql

_DAY = "substr(e.timestamp, 1, 10)"

ProjectColumn = Literal["project_number", "project"]


class DayTally(NamedTuple):
    day: str | None
    entry_type: str
    entries: int
    significant: int


class ProjectTally(NamedTuple):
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

    def by_project(self, column: ProjectColumn, where: Filter) -> list[ProjectTally]:
        """The largest first."""
        sql, parameters = where_sql(where)
        rows = self.db.rows(
            f"""SELECT e.{column}, count(*), min({_DAY}), max({_DAY}), count(DISTINCT {_DAY})
                FROM memory_journal e WHERE e.{column} IS NOT NULL AND {sql}
                GROUP BY 1 ORDER BY 2 DESC, 1""",
            parameters,
        )
        return list(map(ProjectTally._make, rows))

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
