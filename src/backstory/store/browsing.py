"""Reads that range over a whole journal, for a person looking through it."""

from typing import Any, NamedTuple

from backstory.model import Entry, Filter
from backstory.store.database import Table
from backstory.store.filters import clauses_of, joined, where_sql

_NEWEST_FIRST = "ORDER BY e.timestamp DESC, e.id DESC LIMIT ?"
_KEPT_PAIR = "kept both "


class SourceCount(NamedTuple):
    content_type: str
    entries: int
    first: str | None
    last: str | None


class Browsing(Table):
    def per_day(self, where: Filter) -> list[tuple[str, int]]:
        """How many entries each UTC day has."""
        sql, parameters = _counting_sql(where)
        return self.db.rows(
            f"""SELECT substr(e.timestamp, 1, 10), count(*) FROM memory_journal e
                WHERE {sql} GROUP BY 1""",
            parameters,
        )

    def newest(self, where: Filter, limit: int, older_than: Entry | None = None) -> list[int]:
        """Pages follow on from an entry, so the last costs no more than the first."""
        sql, parameters = where_sql(where)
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
    """Pairs of entries that look alike, and that someone has said should both stand."""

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


def _counting_sql(where: Filter) -> tuple[str, tuple[Any, ...]]:
    """Looks up the few entries to leave out, so that a count can often stay within an index."""
    return joined(
        clause._replace(sql=f"e.id IN (SELECT e.id FROM memory_journal e WHERE {clause.sql})")
        if clause.excludes
        else clause
        for clause in clauses_of(where)
    )
