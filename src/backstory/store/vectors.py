"""Each entry's embeddings, and the backlog of entries that are not embedded yet."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from backstory.model import titled
from backstory.store.database import Table
from backstory.store.filters import OUTPUT
from backstory.text.times import stamp, start_of_last_month

# Longer than any batch takes, but short, so that a killed process delays others little.
_CLAIM_SECONDS = 10.0
# An agent's narration and its longest reports take half the work, and are seldom an answer.
NARRATION_BYTES, REPORT_BYTES = 200, 6_000
_LOW_PRIORITY = f"""e.thread IS NOT NULL AND (octet_length(content) > {REPORT_BYTES}
    OR COALESCE(e.role, '') = 'assistant' AND octet_length(content) < {NARRATION_BYTES})"""


class Space(NamedTuple):
    """The model that all of a journal's vectors come from."""

    model: str
    fingerprint: str
    dimensions: int


class Encoded(NamedTuple):
    # One int8 vector per passage, end to end.
    vectors: bytes
    # Two little-endian uint32 per passage: its first character, and how many tokens it keeps.
    layout: bytes
    # One sign bit per dimension for each kept token, after the journal's rotation.
    bits: bytes


class Vectors(Table):
    def space(self) -> Space | None:
        rows = self.db.rows("SELECT model, fingerprint, dimensions FROM backstory_space")
        return Space(*rows[0]) if rows else None

    def rotation(self) -> bytes:
        return bytes(self.db.value("SELECT rotation FROM backstory_space"))

    def start_space(self, space: Space, rotation: bytes) -> None:
        """Forget all vectors, and queue every entry for this model."""
        for table in ("backstory_space", "backstory_tokens", "embeddings", "backstory_unembedded"):
            self.db.run(f"DELETE FROM {table}")
        self.db.run(
            """INSERT INTO backstory_space (model, fingerprint, dimensions, rotation)
               VALUES (?, ?, ?, ?)""",
            (*space, rotation),
        )
        self.db.run(
            f"""INSERT INTO backstory_unembedded (entry_id) SELECT id FROM memory_journal
               WHERE deleted_at IS NULL AND content_type NOT IN {OUTPUT}"""
        )

    def count(self) -> int:
        return int(self.db.value("SELECT count(*) FROM embeddings"))

    def of(self, ids: Sequence[int]) -> dict[int, bytes]:
        sql = "SELECT entry_id, embedding FROM embeddings WHERE entry_id IN ?"
        return dict(self.db.rows(sql, (ids,)))

    def tokens(self, ids: Sequence[int]) -> dict[int, tuple[bytes, bytes]]:
        """Each entry's layout and bits."""
        sql = "SELECT entry_id, layout, bits FROM backstory_tokens WHERE entry_id IN ?"
        return {row[0]: row[1:] for row in self.db.rows(sql, (ids,))}

    def backlog(self, up_to: int | None = None) -> int:
        if up_to is None:
            return int(self.db.value("SELECT count(*) FROM backstory_unembedded"))
        sql = "SELECT count(*) FROM (SELECT 1 FROM backstory_unembedded LIMIT ?) AS waiting"
        return int(self.db.value(sql, (up_to,)))

    def waiting(self, limit: int) -> list[int]:
        """The newest of the backlog, claimed or not."""
        sql = "SELECT entry_id FROM backstory_unembedded ORDER BY entry_id DESC LIMIT ?"
        return self.db.column(sql, (limit,))

    def by_priority(self, projects: Sequence[str], limit: int) -> tuple[list[int], list[int]]:
        """The backlog's first ids: these projects' last month, and then all the rest."""
        is_own = "COALESCE(e.project, '') IN ?" if projects else "1 = 1"
        rows = self.db.rows(
            f"""SELECT entry_id, is_recent FROM (
                    SELECT entry_id, timestamp, is_own, is_own AND timestamp >= ? AS is_recent,
                           low_priority
                    FROM (SELECT entry_id, COALESCE(e.timestamp, '') AS timestamp,
                                 {is_own} AS is_own, {_LOW_PRIORITY} AS low_priority
                          FROM backstory_unembedded LEFT JOIN memory_journal e ON e.id = entry_id
                    ) waiting) ranked
                ORDER BY is_own DESC, is_recent DESC, is_recent AND low_priority,
                         timestamp DESC, entry_id DESC LIMIT ?""",
            (stamp(start_of_last_month()), *([("", *projects)] if projects else []), limit),
        )
        return [i for i, is_recent in rows if is_recent], [i for i, recent in rows if not recent]

    def claim(self, ids: Sequence[int]) -> list[int]:
        """Reserve those that are still waiting, and that no other process is embedding."""
        moment = time.time()
        with self.db.writing():
            claimed = self.db.column(
                """UPDATE backstory_unembedded SET claimed_until = ?
                   WHERE entry_id IN ? AND claimed_until NOT BETWEEN ? AND ? RETURNING entry_id""",
                (moment + _CLAIM_SECONDS, ids, moment, moment + 10 * _CLAIM_SECONDS),
            )
        return sorted(claimed, reverse=True)

    def release(self, ids: Sequence[int]) -> None:
        """Give up the claim on whichever of these are still waiting."""
        if self.db.rows("SELECT 1 FROM backstory_unembedded WHERE entry_id IN ? LIMIT 1", (ids,)):
            with self.db.writing():
                sql = "UPDATE backstory_unembedded SET claimed_until = 0 WHERE entry_id IN ?"
                self.db.run(sql, (ids,))

    def texts(self, ids: Sequence[int]) -> dict[int, str]:
        """The text to embed, for those of the entries that should have vectors."""
        sql = f"""SELECT id, title, CAST(content AS TEXT) FROM memory_journal
                 WHERE id IN ? AND deleted_at IS NULL AND content_type NOT IN {OUTPUT}"""
        return {row[0]: titled(*row[1:]) for row in self.db.rows(sql, (ids,))}

    def save(self, model: str, encoded: Mapping[int, Encoded], done: Sequence[int]) -> None:
        """Store vectors, and take the entries in `done` off the backlog."""
        self.db.run_many(
            """INSERT INTO embeddings (entry_id, embedding, model_name) VALUES (?, ?, ?)
               ON CONFLICT (entry_id)
               DO UPDATE SET embedding = excluded.embedding, model_name = excluded.model_name""",
            [(entry_id, encoded[entry_id].vectors, model) for entry_id in sorted(encoded)],
        )
        self.db.run_many(
            """INSERT INTO backstory_tokens (entry_id, layout, bits) VALUES (?, ?, ?)
               ON CONFLICT (entry_id)
               DO UPDATE SET layout = excluded.layout, bits = excluded.bits""",
            [(entry_id, *encoded[entry_id][1:]) for entry_id in sorted(encoded)],
        )
        self.db.run("DELETE FROM backstory_unembedded WHERE entry_id IN ?", (done,))
