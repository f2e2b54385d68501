"""Key-value metadata about the journal itself."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from uuid import uuid4

from backstory.background import ProgressReporter
from backstory.errors import StorageError
from backstory.model import Progress
from backstory.store.database import Table
from backstory.store.entries import decoded

_PROGRESS = "progress"
# In seconds.
_PUBLISH_EVERY, _STOPPED_AFTER, _PUBLISH_TIMEOUT = 2.0, 20.0, 0.5


class Metadata(Table):
    def get(self, name: str) -> str | None:
        value = self.db.value("SELECT value FROM backstory_metadata WHERE name = ?", (name,))
        return None if value is None else str(value)

    def get_many(self, names: Sequence[str]) -> dict[str, str]:
        sql = "SELECT name, value FROM backstory_metadata WHERE name IN ?"
        return {name: str(value) for name, value in self.db.rows(sql, (names,))}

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

    @contextmanager
    def publishing_progress(self, progress: Progress) -> Iterator[Progress]:
        """Wrap `progress` so that other processes can see a long job's progress too."""
        has_published = False

        def publish(line: str) -> None:
            nonlocal has_published
            has_published = True
            with suppress(StorageError), self.db.writing(_PUBLISH_TIMEOUT):
                self.set(_PROGRESS, json.dumps([time.time(), line]))

        def report(step: str, done: int, total: int | None) -> None:
            reporter(step, done, total)
            progress(step, done, total)

        reporter = ProgressReporter(publish, _PUBLISH_EVERY)
        yield report
        if has_published:
            with suppress(StorageError), self.db.writing(_PUBLISH_TIMEOUT):
                self.db.run("DELETE FROM backstory_metadata WHERE name = ?", (_PROGRESS,))

    def published_progress(self) -> str | None:
        """The progress of a long job in any process, unless that has stopped."""
        moment, line = decoded(self.get(_PROGRESS), list) or (0, None)
        return line if abs(time.time() - moment) < _STOPPED_AFTER else None


_PREFIX = "sighting:"


class SnapshotTable(Table):
    def of(self, entry_keys: Sequence[str], projects: Sequence[str]) -> dict[str, dict[str, str]]:
        """This project's snapshots only, since an entry of no project is read in any checkout."""
        sql = "SELECT name, value FROM backstory_metadata WHERE name IN ?"
        rows = self.db.rows(sql, ([_PREFIX + key for key in entry_keys],))
        records = {name.removeprefix(_PREFIX): decoded(value, dict) or {} for name, value in rows}
        return {key: r["names"] for key, r in records.items() if r.get("project") in projects}

    def record(self, entry_key: str, project: str, names: Mapping[str, str]) -> None:
        value = json.dumps({"project": project, "names": names})
        Metadata(self.db).set(_PREFIX + entry_key, value)
