"""What the journal remembers of its sources: how far each was read, and what must not return."""

import json
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import Any

from backstory.model import Checkpoint, Fields
from backstory.store.database import Table

_TOMBSTONE_PAGE = 1000


def tombstones_of(entry: Fields) -> list[str]:
    """Digests of the names it could return under; a source's id may itself be revealing."""
    names = [entry.uuid] if entry.uuid else []
    if entry.source_id:
        names.append(f"{entry.origin}\n{entry.source_id}")
    if entry.source_id and entry.source_digest:
        # The same row in a file that was moved or copied.
        names.append(f"\n{entry.source_id}\n{entry.source_digest}")
    return [blake2b(name.encode(), digest_size=12).hexdigest() for name in names]


class Sources(Table):
    def checkpoints(self, origin: str) -> dict[str, dict[str, Any]]:
        sql = "SELECT name, state FROM backstory_checkpoints WHERE origin = ?"
        return {name: json.loads(state) for name, state in self.db.rows(sql, (origin,))}

    def save_checkpoint(self, origin: str, checkpoint: Checkpoint) -> None:
        self.db.run(
            """INSERT INTO backstory_checkpoints (origin, name, state) VALUES (?, ?, ?)
               ON CONFLICT (origin, name) DO UPDATE SET state = excluded.state""",
            (origin, checkpoint.name, json.dumps(checkpoint.state)),
        )

    def bury(self, tombstones: Iterable[str]) -> None:
        sql = "INSERT INTO backstory_tombstones (digest) VALUES (?) ON CONFLICT DO NOTHING"
        self.db.run_many(sql, [(digest,) for digest in tombstones])

    def buried(self, tombstones: Sequence[str]) -> set[str]:
        sql = "SELECT digest FROM backstory_tombstones WHERE digest IN ?"
        return set(self.db.column(sql, (tombstones,)))

    def has_tombstones(self) -> bool:
        return bool(self.db.rows("SELECT 1 FROM backstory_tombstones LIMIT 1"))

    def tombstone_pages(self) -> Iterator[list[str]]:
        sql = "SELECT digest FROM backstory_tombstones WHERE digest > ? ORDER BY digest LIMIT ?"
        page = [""]
        while page := self.db.column(sql, (page[-1], _TOMBSTONE_PAGE)):
            yield page
