"""Rewriting what is otherwise never changed, to take a secret out of it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from backstory.store.database import Table


class Redaction(Table):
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
