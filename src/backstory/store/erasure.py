"""Erasing entries, and every trace of them in other tables."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from uuid import uuid4

from backstory.model import Entry, Version
from backstory.store.database import Table
from backstory.store.entries import decoded
from backstory.store.metadata import Metadata
from backstory.store.sources import Sources, copy_tombstones, tombstones_of, version_tombstones

# Set by every removal, and cleared once the database's files have been rewritten.
_UNSCRUBBED = "unscrubbed"
# Begins the name of the record of where an entry's edits were made.
EDITS = "edits:"
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class Erasure(Table):
    def remove(self, entries: Sequence[Entry], *, tombstones: bool) -> None:
        """Delete entries and add their tombstones. Foreign keys and triggers delete the rest."""
        ids = [entry.id for entry in entries]
        if tombstones:
            names = {t for one in entries for t in (*tombstones_of(one), *copy_tombstones(one))}
            Sources(self.db).renew_tombstones([*names])
        self._untag(ids)
        self.db.run("DELETE FROM memory_journal WHERE id IN ?", (ids,))
        noted = [f"{kind}{one.uuid or one.id}" for one in entries for kind in ("sighting:", EDITS)]
        self.db.run("DELETE FROM backstory_metadata WHERE name IN ?", (noted,))
        sql = "SELECT 1 FROM memory_journal WHERE thread = ? LIMIT 1"
        threads = {entry.thread for entry in entries if entry.thread}
        self.drop_checkpoints_naming([one for one in threads if not self.db.rows(sql, (one,))])
        self.note_removal()

    def drop_checkpoints_naming(self, threads: Iterable[str]) -> None:
        if names := set(map(json.dumps, threads)):
            self._drop_checkpoints(lambda state: not names.isdisjoint(_JSON_STRING.findall(state)))

    def remove_version(self, entry: Entry, version: Version) -> None:
        Sources(self.db).renew_tombstones(version_tombstones(entry, version))
        sql = "DELETE FROM backstory_versions WHERE entry_id = ? AND version = ?"
        self.db.run(sql, (entry.id, version.version))
        self.note_removal()

    def drop_checkpoints_holding(self, holds: Callable[[str], bool]) -> None:
        """Drop checkpoints that quote erased text. Tombstones filter the source's next read."""
        self._drop_checkpoints(
            lambda state: any(holds(json.loads(text)) for text in _JSON_STRING.findall(state))
        )

    def drop_checkpoints_of(self, origins: Sequence[str]) -> None:
        self.db.run("DELETE FROM backstory_checkpoints WHERE origin IN ?", (origins,))

    def with_subthreads(self, thread: str) -> set[str]:
        """A conversation and those of its subagents."""
        sql = """SELECT DISTINCT thread, metadata FROM memory_journal
                 WHERE thread IS NOT NULL AND metadata LIKE '%"parent_thread"%'"""
        pairs = {
            (child, str((decoded(metadata, dict) or {}).get("parent_thread")))
            for child, metadata in self.db.rows(sql)
        }
        found = {thread}
        while more := {child for child, parent in pairs if parent in found} - found:
            found |= more
        return found

    def unscrubbed(self) -> str | None:
        """The id of the last removal whose traces may still be in the database's files."""
        return Metadata(self.db).get(_UNSCRUBBED)

    def note_scrubbed(self, removal: str) -> None:
        sql = "DELETE FROM backstory_metadata WHERE name = ? AND value = ?"
        self.db.run(sql, (_UNSCRUBBED, removal))

    def note_removal(self) -> None:
        Metadata(self.db).set(_UNSCRUBBED, uuid4().hex)

    def _untag(self, ids: list[int]) -> None:
        sql = "DELETE FROM entry_tags WHERE entry_id IN ? RETURNING tag_id"
        uses = Counter(self.db.column(sql, (ids,)))
        sql = "UPDATE tags SET usage_count = usage_count - ? WHERE id = ?"
        self.db.run_many(sql, [(count, tag_id) for tag_id, count in uses.items()])
        self.db.run(
            """DELETE FROM tags WHERE id IN ?
               AND NOT EXISTS (SELECT 1 FROM entry_tags et WHERE et.tag_id = tags.id)""",
            (list(uses),),
        )

    def _drop_checkpoints(self, is_revealing: Callable[[str], bool]) -> None:
        rows = self.db.rows("SELECT origin, name, state FROM backstory_checkpoints")
        self.db.run_many(
            "DELETE FROM backstory_checkpoints WHERE origin = ? AND name = ?",
            [(origin, name) for origin, name, state in rows if is_revealing(state)],
        )
