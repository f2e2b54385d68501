"""What is stored beside an entry: its attachments, collections, versions, tags and links."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from backstory.model import CAUSAL_RELATIONSHIP_TYPES, Attachment, Filter, Relationship, Version
from backstory.store.database import Table
from backstory.store.filters import where_sql


class AttachmentInfo(NamedTuple):
    name: str
    size: int
    media_type: str | None
    created_at: str


class Attachments(Table):
    def of(self, ids: Sequence[int]) -> dict[int, list[AttachmentInfo]]:
        sql = """SELECT entry_id, name, length(data), media_type, created_at
                 FROM backstory_attachments WHERE entry_id IN ? ORDER BY entry_id, name"""
        found = defaultdict(list)
        for entry_id, *info in self.db.rows(sql, (ids,)):
            found[entry_id].append(AttachmentInfo(*info))
        return found

    def get(self, entry_id: int, name: str) -> Attachment | None:
        sql = """SELECT name, data, media_type, created_at FROM backstory_attachments
                 WHERE entry_id = ? AND name = ?"""
        rows = self.db.rows(sql, (entry_id, name))
        return Attachment(*rows[0]) if rows else None

    def texts(self, ids: Sequence[int]) -> dict[int, str]:
        """The text attachments of each entry, concatenated."""
        sql = "SELECT entry_id, data FROM backstory_attachments WHERE is_text = 1 AND entry_id IN ?"
        texts: dict[int, str] = defaultdict(str)
        for entry_id, data in self.db.rows(sql, (ids,)):
            texts[entry_id] += f"{data.decode()}\n"
        return dict(texts)

    def add(self, entry_id: int, attachment: Attachment) -> None:
        self.db.run(
            """INSERT INTO backstory_attachments
               (entry_id, is_text, name, data, media_type, created_at) VALUES (?, ?, ?, ?, ?, ?)""",
            (entry_id, int(attachment.text is not None), *attachment),
        )

    def remove(self, entry_id: int, name: str) -> bool:
        sql = "DELETE FROM backstory_attachments WHERE entry_id = ? AND name = ? RETURNING name"
        return bool(self.db.rows(sql, (entry_id, name)))


class Collections(Table):
    def of(self, ids: Sequence[int]) -> dict[int, list[str]]:
        sql = "SELECT entry_id, name FROM backstory_collections WHERE entry_id IN ? ORDER BY name"
        names = defaultdict(list)
        for entry_id, name in self.db.rows(sql, (ids,)):
            names[entry_id].append(name)
        return names

    def counts(self) -> list[tuple[str, int]]:
        return self.db.rows(
            """SELECT c.name, count(*) FROM backstory_collections c
               JOIN memory_journal e ON e.id = c.entry_id
               WHERE e.deleted_at IS NULL GROUP BY c.name ORDER BY c.name"""
        )

    def add(self, name: str, entry_id: int) -> None:
        self.db.run(
            """INSERT INTO backstory_collections (name, entry_id) VALUES (?, ?)
               ON CONFLICT DO NOTHING""",
            (name, entry_id),
        )

    def remove(self, name: str, entry_id: int) -> None:
        sql = "DELETE FROM backstory_collections WHERE name = ? AND entry_id = ?"
        self.db.run(sql, (name, entry_id))


class Versions(Table):
    def of(self, ids: Sequence[int]) -> dict[int, list[Version]]:
        """Oldest first."""
        sql = """SELECT entry_id, version, replaced_at, change, fields, changed_by
                 FROM backstory_versions WHERE entry_id IN ? ORDER BY entry_id, version"""
        versions = defaultdict(list)
        for entry_id, number, replaced_at, change, fields, by in self.db.rows(sql, (ids,)):
            versions[entry_id].append(Version(number, replaced_at, change, json.loads(fields), by))
        return versions

    def add(self, entry_id: int, version: Version) -> None:
        fields = json.dumps(version.fields, ensure_ascii=False)
        self.db.run(
            """INSERT INTO backstory_versions
               (entry_id, version, replaced_at, change, fields, changed_by)
               VALUES (?, ?, ?, ?, ?, ?)""",
            (entry_id, *version[:3], fields, version.changed_by),
        )

    def last_writer(self, entry_id: int) -> str | None:
        sql = "SELECT changed_by FROM backstory_versions WHERE entry_id = ? ORDER BY version DESC"
        return next(iter(self.db.column(f"{sql} LIMIT 1", (entry_id,))), None)

    def changed_since(self, moment: str) -> list[int]:
        """Entries written before a moment, and edited or deleted since."""
        return self.db.column(
            """SELECT id FROM memory_journal WHERE timestamp < ? AND id IN (
                   SELECT entry_id FROM backstory_versions WHERE replaced_at >= ?
                   UNION SELECT id FROM memory_journal WHERE deleted_at >= ?)""",
            (moment, moment, moment),
        )


class Tags(Table):
    """`usage_count` is kept by hand, not by trigger, because memory-journal-mcp does so too."""

    def of(self, ids: Sequence[int]) -> dict[int, list[str]]:
        """Each entry's tags, in the order they were given."""
        sql = """SELECT et.entry_id, t.name FROM entry_tags et JOIN tags t ON t.id = et.tag_id
                 WHERE et.entry_id IN ? ORDER BY et.rowid"""
        tags = defaultdict(list)
        for entry_id, name in self.db.rows(sql, (ids,)):
            tags[entry_id].append(name)
        return tags

    def counts(self, where: Filter) -> list[tuple[str, int]]:
        """The most used first."""
        sql, parameters = where_sql(where)
        return self.db.rows(
            f"""SELECT t.name, count(*) FROM entry_tags et JOIN tags t ON t.id = et.tag_id
                JOIN memory_journal e ON e.id = et.entry_id WHERE {sql}
                GROUP BY t.id, t.name ORDER BY count(*) DESC, t.id""",
            parameters,
        )

    def attach(self, tags: Mapping[int, Sequence[str]]) -> None:
        self.db.run_many(
            """INSERT INTO tags (name, usage_count) VALUES (?, ?) ON CONFLICT (name)
               DO UPDATE SET usage_count = tags.usage_count + excluded.usage_count""",
            Counter(name for names in tags.values() for name in names).items(),
        )
        self.db.run_many(
            "INSERT INTO entry_tags (entry_id, tag_id) SELECT ?, id FROM tags WHERE name = ?",
            [(entry_id, name) for entry_id, names in tags.items() for name in names],
        )

    def detach(self, entry_id: int) -> None:
        """Take all of an entry's tags away, and drop those that nothing else uses."""
        sql = "DELETE FROM entry_tags WHERE entry_id = ? RETURNING tag_id"
        if tag_ids := self.db.column(sql, (entry_id,)):
            self.db.run("UPDATE tags SET usage_count = usage_count - 1 WHERE id IN ?", (tag_ids,))
            self.db.run(
                """DELETE FROM tags WHERE id IN ?
                   AND NOT EXISTS (SELECT 1 FROM entry_tags et WHERE et.tag_id = tags.id)""",
                (tag_ids,),
            )


_COLUMNS = ", ".join(Relationship._fields)


class LinkCount(NamedTuple):
    links: int = 0
    causal: int = 0


class Links(Table):
    """Typed relationships. Those of a soft-deleted entry stay, in case it is restored."""

    def touching(self, ids: Sequence[int]) -> list[Relationship]:
        sql = f"""SELECT {_COLUMNS} FROM relationships WHERE from_entry_id IN ?
                  UNION SELECT {_COLUMNS} FROM relationships WHERE to_entry_id IN ? ORDER BY id"""
        return [Relationship(*row) for row in self.db.rows(sql, (ids, ids))]

    def counts(self, ids: Sequence[int]) -> dict[int, LinkCount]:
        links: Counter[int] = Counter()
        causal: Counter[int] = Counter()
        for link in self.touching(ids):
            ends = {link.from_entry_id, link.to_entry_id}
            links.update(ends)
            if link.relationship_type in CAUSAL_RELATIONSHIP_TYPES:
                causal.update(ends)
        return {entry_id: LinkCount(links[entry_id], causal[entry_id]) for entry_id in ids}

    def notable(self, where: Filter) -> list[tuple[int, str, str | None]]:
        """The id, time and significance of every entry that is linked or significant."""
        sql, parameters = where_sql(where)
        return self.db.rows(
            f"""SELECT e.id, e.timestamp, e.significance_type FROM memory_journal e WHERE e.id IN (
                    SELECT from_entry_id FROM relationships
                    UNION SELECT to_entry_id FROM relationships
                    UNION SELECT id FROM memory_journal WHERE significance_type IS NOT NULL)
                AND {sql}""",
            parameters,
        )

    def find(self, from_id: int, to_id: int, kind: str) -> Relationship | None:
        sql = f"""SELECT {_COLUMNS} FROM relationships
                  WHERE from_entry_id = ? AND to_entry_id = ? AND relationship_type = ?"""
        rows = self.db.rows(sql, (from_id, to_id, kind))
        return Relationship(*rows[0]) if rows else None

    def add(
        self, from_id: int, to_id: int, kind: str, description: str | None, created_at: str
    ) -> Relationship:
        sql = f"""INSERT INTO relationships ({", ".join(Relationship._fields[1:])})
                  VALUES (?, ?, ?, ?, ?) RETURNING {_COLUMNS}"""
        return Relationship(*self.db.rows(sql, (from_id, to_id, kind, description, created_at))[0])

    def remove(self, link_id: int) -> None:
        self.db.run("DELETE FROM relationships WHERE id = ?", (link_id,))


class Redaction(Table):
    """Rewrites rows that otherwise never change, to take a secret out of them."""

    def rewrite_version(self, entry_id: int, version: int, fields: Mapping[str, Any]) -> None:
        sql = "UPDATE backstory_versions SET fields = ? WHERE entry_id = ? AND version = ?"
        self.db.run(sql, (json.dumps(fields, ensure_ascii=False), entry_id, version))

    def rewrite_link(self, link_id: int, description: str | None) -> None:
        self.db.run("UPDATE relationships SET description = ? WHERE id = ?", (description, link_id))

    def drop_unused_tags(self, names: Sequence[str]) -> None:
        self.db.run(
            """DELETE FROM tags WHERE name IN ?
               AND NOT EXISTS (SELECT 1 FROM entry_tags et WHERE et.tag_id = tags.id)""",
            (names,),
        )
