"""How the files and symbols that entries name stood when they were last checked."""

import json
from collections.abc import Mapping, Sequence

from backstory.store.database import Table
from backstory.store.entries import decoded
from backstory.store.metadata import Metadata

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
