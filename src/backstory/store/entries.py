"""Reading and writing entries."""

import dataclasses
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from backstory.model import Entry, Filter
from backstory.store.database import Database, Row, Table, insert_rows, paged
from backstory.store.details import Tags
from backstory.store.filters import where_sql

COLUMNS = tuple(field.name for field in dataclasses.fields(Entry) if field.name != "tags")
# The sqlite3 shell's readfile() stores a blob.
_SELECTED = ", ".join(
    "CAST(e.content AS TEXT)" if name == "content" else f"e.{name}" for name in COLUMNS
)
_ENCODED = ("is_personal", "files", "metadata")
_JSON = json.JSONEncoder(ensure_ascii=False)
_values_of = attrgetter(*COLUMNS)


class Identity(NamedTuple):
    """Enough of an entry to tell whether a draft is already stored."""

    id: int
    uuid: str
    origin: str | None
    source_id: str | None
    source_digest: str | None
    project: str | None
    deleted_at: str | None


class EntryTable(Table):
    def __init__(self, db: Database, tags: Tags) -> None:
        super().__init__(db)
        self._tags = tags

    def get(self, entry_id: int) -> Entry | None:
        """Also returns a deleted entry."""
        return self.get_many([entry_id]).get(entry_id)

    def get_many(self, ids: Sequence[int]) -> dict[int, Entry]:
        return {entry.id: entry for entry in self._select("e.id IN ?", (ids,))}

    def newest(self, where: Filter, limit: int, offset: int = 0) -> list[Entry]:
        sql, parameters = where_sql(where)
        order = "ORDER BY e.timestamp DESC, e.id DESC LIMIT ? OFFSET ?"
        return self._select(f"{sql} {order}", (*parameters, limit, offset))

    def after(self, entry_id: int, where: Filter, limit: int) -> list[Entry]:
        """The next page in order of id."""
        sql, parameters = where_sql(where)
        return self._select(
            f"e.id > ? AND {sql} ORDER BY e.id LIMIT ?", (entry_id, *parameters, limit)
        )

    def pages(self, where: Filter, size: int = 500) -> Iterator[list[Entry]]:
        """All that pass the filter, in order of id."""
        return paged(lambda last: self.after(last, where, size), attrgetter("id"))

    def count(self, where: Filter) -> int:
        sql, parameters = where_sql(where)
        return int(self.db.value(f"SELECT count(*) FROM memory_journal e WHERE {sql}", parameters))

    def passing(self, ids: Sequence[int], where: Filter) -> list[int]:
        sql, parameters = where_sql(where)
        return self.db.column(
            f"SELECT e.id FROM memory_journal e WHERE e.id IN ? AND {sql}", (ids, *parameters)
        )

    def with_content(self, content: str, where: Filter) -> list[Entry]:
        sql, parameters = where_sql(where)
        return self._select(f"e.content = ? AND {sql} ORDER BY e.id", (content, *parameters))

    def holding_any(self, texts: Sequence[str], where: Filter) -> list[int]:
        """Letter for letter. It reads all that passes the filter, which should be narrow."""
        sql, parameters = where_sql(where)
        held = " OR ".join(["replace(e.content, ?, '') <> e.content"] * len(texts)) or "1 = 0"
        return self.db.column(
            f"SELECT e.id FROM memory_journal e WHERE {sql} AND ({held})", (*parameters, *texts)
        )

    def changing(self, paths: Collection[str], where: Filter) -> list[Row]:
        """The id, time and path of each entry that lists one of these files, oldest first."""
        sql, parameters = where_sql(where)
        return self.db.rows(
            f"""SELECT e.id, e.timestamp, f.path FROM memory_journal e CROSS JOIN backstory_files f
                WHERE f.entry_id = e.id AND f.path || '' IN ? AND f.mentioned = 0 AND {sql}
                ORDER BY e.timestamp, e.id""",
            (tuple(paths), *parameters),
        )

    def commits_starting(self, hash_start: str, where: Filter) -> list[int]:
        sql, parameters = where_sql(where)
        return self.db.column(
            f"""SELECT e.id FROM memory_journal e WHERE e.source_id >= ? AND e.source_id < ?
                AND e.content_type || '' = 'commit' AND {sql}""",
            (hash_start, f"{hash_start}g", *parameters),
        )

    def superseded_by(self, entry_id: int) -> list[Entry]:
        return self._select("e.superseded_by = ? ORDER BY e.id", (entry_id,))

    def successor_id(self, entry_id: int) -> int | None:
        sql = "SELECT superseded_by FROM memory_journal WHERE id = ?"
        return next(iter(self.db.column(sql, (entry_id,))), None)

    def predecessor_ids(self, ids: Sequence[int]) -> list[int]:
        return self.db.column("SELECT id FROM memory_journal WHERE superseded_by IN ?", (ids,))

    def superseded_uuids(self, before: str | None) -> list[str]:
        """The UUIDs of entries that are superseded, or that were by a given time."""
        sql = "SELECT uuid FROM memory_journal WHERE superseded_at < ? AND uuid IS NOT NULL"
        return self.db.column(sql, (before or "~",))

    def predecessors(self, ids: Sequence[int]) -> dict[int, int]:
        """For each entry that supersedes others, the latest of them."""
        sql = """SELECT superseded_by, max(id) FROM memory_journal
                 WHERE superseded_by IN ? GROUP BY superseded_by"""
        return dict(self.db.rows(sql, (ids,)))

    def with_uuids(self, uuids: Sequence[str]) -> list[Identity]:
        return self._identities("uuid", uuids)

    def with_origin(self, origin: str) -> list[Identity]:
        return self._identities("origin", [origin])

    def with_source_ids(self, source_ids: Sequence[str]) -> list[Identity]:
        """Matches entries of any origin."""
        return self._identities("source_id", source_ids)

    def insert(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        by_column = zip(*map(_values_of, entries), strict=True)
        # Most columns are empty in every row, and binding their NULLs would double the work.
        columns = {
            name: [_encoded(name, value) for value in values] if name in _ENCODED else values
            for name, values in zip(COLUMNS, by_column, strict=True)
            if values.count(None) < len(values)
        }
        rows = [*zip(*columns.values(), strict=True)]
        insert_rows(self.db, "memory_journal", [*columns], rows)
        self._tags.attach({entry.id: entry.tags for entry in entries if entry.tags})

    def update(self, entry_id: int, changes: Mapping[str, Any]) -> None:
        columns = {name: _encoded(name, changes[name]) for name in COLUMNS if name in changes}
        if columns:
            assignments = ", ".join(f"{name} = ?" for name in columns)
            sql = f"UPDATE memory_journal SET {assignments} WHERE id = ?"
            self.db.run(sql, (*columns.values(), entry_id))
        if "tags" in changes:
            self._tags.detach(entry_id)
            self._tags.attach({entry_id: changes["tags"]})

    def _identities(self, column: str, values: Sequence[str]) -> list[Identity]:
        sql = f"SELECT {', '.join(Identity._fields)} FROM memory_journal WHERE {column} IN ?"
        return [Identity(*row) for row in self.db.rows(sql, (values,))] if values else []

    def _select(self, condition: str, parameters: Sequence[Any]) -> list[Entry]:
        sql = f"SELECT {_SELECTED} FROM memory_journal e WHERE {condition}"
        entries = [_entry_of(row) for row in self.db.rows(sql, parameters)]
        tags = self._tags.of([entry.id for entry in entries]) if entries else {}
        for entry in entries:
            entry.tags = tuple(tags.get(entry.id, ()))
        return entries


def _encoded(name: str, value: Any) -> Any:
    if name in ("files", "metadata"):
        return _JSON.encode(value) if value else None
    return int(value) if name == "is_personal" else value


def _entry_of(row: Row) -> Entry:
    values = dict(zip(COLUMNS, row, strict=True))
    values["is_personal"] = values["is_personal"] != 0
    values["files"] = tuple(decoded(values["files"], list) or ())
    values["metadata"] = decoded(values["metadata"], dict)
    values["timestamp"] = str(values["timestamp"] or "")
    values["version"] = values["version"] or 1
    return Entry(**values)


def decoded(text: str | None, kind: type) -> Any:
    """A JSON column's value; None if it is empty or another program put something else there."""
    try:
        value = json.loads(text) if text else None
    except (ValueError, TypeError):
        return None
    return value if isinstance(value, kind) else None
