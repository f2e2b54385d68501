"""Facts about the journal itself, by name."""

import json
from collections.abc import Mapping, Sequence
from uuid import uuid4

from backstory.store.database import Table
from backstory.store.entries import decoded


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


_PREFIX = "sighting:"


class Sightings(Table):
    def of(self, entry_keys: Sequence[str], projects: Sequence[str]) -> dict[str, dict[str, str]]:
        """Only those made in this project: an entry of no project is read in any checkout."""
        sql = "SELECT name, value FROM backstory_metadata WHERE name IN ?"
        rows = self.db.rows(sql, ([_PREFIX + key for key in entry_keys],))
        records = {name.removeprefix(_PREFIX): decoded(value, dict) or {} for name, value in rows}
        return {key: r["names"] for key, r in records.items() if r.get("project") in projects}

    def record(self, entry_key: str, project: str, names: Mapping[str, str]) -> None:
        value = json.dumps({"project": project, "names": names})
        Metadata(self.db).set(_PREFIX + entry_key, value)
