"""Who may use a shared server. Only a digest of each token is kept."""

from typing import NamedTuple

from backstory.store.database import Table


class Grant(NamedTuple):
    digest: str
    person: str
    access: str
    created_at: str
    # The row stays, so that revoking the last token does not leave a server open to all.
    revoked_at: str | None = None


_SELECT = f"SELECT {', '.join(Grant._fields)} FROM backstory_access_tokens"


class AccessTokens(Table):
    def all(self) -> list[Grant]:
        return [Grant(*row) for row in self.db.rows(f"{_SELECT} ORDER BY created_at, digest")]

    def live(self, digest: str) -> Grant | None:
        rows = self.db.rows(f"{_SELECT} WHERE digest = ? AND revoked_at IS NULL", (digest,))
        return Grant(*rows[0]) if rows else None

    def add(self, grant: Grant) -> None:
        columns = ", ".join(Grant._fields)
        self.db.run(
            f"INSERT INTO backstory_access_tokens ({columns}) VALUES (?, ?, ?, ?, ?)", grant
        )

    def revoke(self, digests: list[str], moment: str) -> None:
        sql = "UPDATE backstory_access_tokens SET revoked_at = ? WHERE digest IN ?"
        self.db.run(sql, (moment, digests))

    def keep_only(self, known: list[Grant], moment: str) -> None:
        """Revoke every other token, since it may have been revoked after the backup was made."""
        self.db.run(
            "DELETE FROM backstory_access_tokens WHERE digest IN ?", ([g.digest for g in known],)
        )
        self.revoke([grant.digest for grant in self.all() if not grant.revoked_at], moment)
        for grant in known:
            self.add(grant)

    def personal_entries(self) -> int:
        """Count the personal entries that a token would reveal, deleted ones included."""
        sql = "SELECT count(*) FROM memory_journal WHERE COALESCE(is_personal, 1) <> 0"
        return int(self.db.value(sql))

    def share_personal_entries(self) -> None:
        self.db.run("UPDATE memory_journal SET is_personal = 0 WHERE COALESCE(is_personal, 1) <> 0")
