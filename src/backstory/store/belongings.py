"""What belongs to an entry: its attachments, collections and earlier versions."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from backstory.model import Attachment, Version
from backstory.store.database import Table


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
        """The text attachments of each entry, run together."""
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
