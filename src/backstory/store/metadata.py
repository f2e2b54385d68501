"""Facts about the journal itself, by name."""

from uuid import uuid4

from backstory.store.database import Table


class Metadata(Table):
    def get(self, name: str) -> str | None:
        value = self.db.value("SELECT value FROM backstory_metadata WHERE name = ?", (name,))
        return None if value is None else str(value)

    def set(self, name: str, value: str) -> None:
        self.db.run(
            """INSERT INTO backstory_metadata (name, value) VALUES (?, ?)
               ON CONFLICT (name) DO UPDATE SET value = excluded.value""",
            (name, value),
        )

    def epoch(self) -> str | None:
        """Changes when the journal is replaced wholesale, so that processes drop their caches."""
        return self.get("epoch")

    def start_epoch(self) -> None:
        self.set("epoch", uuid4().hex)
