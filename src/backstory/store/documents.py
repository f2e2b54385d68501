"""The entries that were read from a repository's documents."""

from typing import NamedTuple

from backstory.model import Filter
from backstory.store.database import Table
from backstory.store.entries import decoded
from backstory.store.filters import where_sql


class StoredSection(NamedTuple):
    id: int
    source_id: str
    source_digest: str | None
    is_deleted: bool
    path: str
    headings: tuple[str, ...]
    # Set while only that branch has it.
    branch: str | None
    status: str | None


class Documents(Table):
    def sections(self, origin: str) -> list[StoredSection]:
        """Deleted ones too."""
        sql = """SELECT id, source_id, source_digest, deleted_at, files, metadata
                 FROM memory_journal WHERE content_type = 'doc' AND origin = ? ORDER BY id"""
        return [
            StoredSection(
                number,
                source_id,
                digest,
                deleted_at is not None,
                str((decoded(files, list) or [""])[0]),
                tuple(about.get("headings", ())),
                about.get("branch"),
                about.get("status"),
            )
            for number, source_id, digest, deleted_at, files, text in self.db.rows(sql, (origin,))
            for about in [decoded(text, dict) or {}]
        ]

    def of_readme(self, where: Filter) -> list[int]:
        """The sections of the README at the root, or where else a forge would find it."""
        sql, parameters = where_sql(where)
        ranges = [
            (f"{folder}{name}", f"{folder}{name}/")
            for folder in ("", ".github/", "docs/")
            for name in ("README", "Readme", "readme", "ReadMe")
        ]
        for bounds in ranges:
            if found := self.db.column(
                f"""SELECT e.id FROM memory_journal e WHERE e.id IN (SELECT entry_id
                        FROM backstory_files WHERE path >= ? AND path < ? AND mentioned = 0)
                    AND e.content_type || '' = 'doc' AND {sql}""",
                (*bounds, *parameters),
            ):
                return found
        return []

    def decisions(self, where: Filter, limit: int) -> list[int]:
        """The newest first."""
        sql, parameters = where_sql(where)
        # The concatenations keep the planner from walking every document in order of time.
        return self.db.column(
            f"""SELECT e.id FROM memory_journal e WHERE e.entry_type = 'project_decision'
                AND e.content_type || '' = 'doc' AND {sql}
                ORDER BY e.timestamp || '' DESC, e.id DESC LIMIT ?""",
            (*parameters, limit),
        )
