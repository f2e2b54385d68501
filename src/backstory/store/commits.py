"""Commits, and the tool calls that made them."""

from backstory.store.database import Table


class Commits(Table):
    def hashes(self, origin: str) -> list[str]:
        """Of those read from one repository."""
        sql = """SELECT source_id FROM memory_journal
                 WHERE content_type = 'commit' AND origin = ? AND source_id NOT LIKE ?"""
        return self.db.column(sql, (origin, "%+%"))
