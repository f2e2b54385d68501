"""Files kept inside the journal, each belonging to an entry."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from backstory.model import Attachment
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
