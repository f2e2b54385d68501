"""Entries read from elsewhere: checkpoints, tombstones, and a repository's commits and docs."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from backstory.model import (
    CLAUDE_MEM,
    COPYING_AGENT,
    Checkpoint,
    Draft,
    Entry,
    Fields,
    Filter,
    Version,
    origin_of,
)
from backstory.store.database import Table
from backstory.store.entries import decoded
from backstory.store.filters import where_sql

_TOMBSTONE_PAGE = 1000
_VERSION, _COPY = "version:", "copy:"
# Tombstones are never deleted. `lift:T` cancels T, and `lift:lift:T` cancels that in turn. So any
# two sets of them merge by union, in a sync, an import or a restore, and the last act wins.
_LIFT = "lift:"
_CLAUDE_MEM = origin_of("file", CLAUDE_MEM)


def tombstones_of(entry: Fields) -> list[str]:
    """A digest of each name it could be imported under. A plain source id could leak text."""
    names = _exact_names(entry)
    if entry.source_id and entry.source_digest:
        # The same row in a file that was moved or copied.
        names.append(f"\n{entry.source_id}\n{entry.source_digest}")
        if entry.source_id.partition("#")[0].lower().endswith((".md", ".markdown")):
            # The same note under a new name.
            names.append(f"{entry.origin}\n\n{entry.source_digest}")
    return list(map(_digest, names))


def thread_tombstone(origin: str | None, thread: str) -> str:
    """Keeps out a whole conversation, with the turns that have yet to be read."""
    return _digest(f"thread\n{origin}\n{thread}")


def project_tombstone(name: str) -> str:
    """Blocks nothing. It keeps a forgotten project's name from being taken for another's."""
    return _digest(f"project\n{name.lower()}")


def tombstones_blocking(draft: Fields) -> list[str]:
    copies = [_no_copies(draft)] if _is_copy(draft) else []
    return [*tombstones_of(draft), *_of_threads(draft), *copies]


def copy_tombstones(entry: Fields) -> list[str]:
    """For an erased turn, which another agent's copy of the conversation has under another id.

    Erasing an original keeps out the whole copy. Erasing a copy keeps out the original turn, for
    as long as the copy's own tombstone is in force.
    """
    if not entry.is_turn:
        return []
    if not _is_copy(entry):
        return [_no_copies(entry)]
    return [f"{_COPY}{turn_likeness(entry)}:{_digest(_exact_names(entry)[-1])}"]


def turn_likeness(turn: Fields) -> str:
    """The same in each agent's copy. A turn's source digest is its length, so no text is hashed."""
    return _digest(f"{turn.conversation}\n{turn.role}\n{turn.source_digest}")


def _is_copy(entry: Fields) -> bool:
    return entry.is_turn and (entry.metadata or {}).get("agent") == COPYING_AGENT


def _no_copies(turn: Fields) -> str:
    return _digest(f"copies\n{turn.conversation}")


def exact_tombstones(entry: Fields) -> list[str]:
    """Tombstones that match only this entry, not a copy of it from another source."""
    return [*map(_digest, _exact_names(entry)), *_of_threads(entry)]


def version_tombstones(entry: Entry, version: Version) -> list[str]:
    """Tombstones for one version. They don't hash its text, which could then be guessed."""
    names = map(_digest, _own_names(entry))
    return [f"{_VERSION}{name}:{version.version}:{version.replaced_at}" for name in names]


def _own_names(entry: Fields) -> list[str]:
    names = [entry.uuid] if entry.uuid else []
    number = entry.id if isinstance(entry, Entry) else getattr(entry, "number", None)
    # Another program's row is given a random UUID, of version 4, at each import.
    if number and (entry.uuid or "")[14:15] in ("", "4"):
        names.append(f"number\n{number}\n{entry.timestamp}")
    return names


def _exact_names(entry: Fields) -> list[str]:
    return _own_names(entry) + ([f"{entry.origin}\n{entry.source_id}"] if entry.source_id else [])


def _of_threads(entry: Fields) -> list[str]:
    threads = (entry.thread, (entry.metadata or {}).get("parent_thread"))
    origins = [entry.origin, *[origin_of("transcripts", "")] * (entry.origin == _CLAUDE_MEM)]
    return [
        thread_tombstone(one, thread) for one in origins for thread in threads if thread and one
    ]


def _digest(name: str) -> str:
    return blake2b(name.encode(errors="replace"), digest_size=12).hexdigest()


class ErasedVersions:
    """Erased versions, by number and time: after a restore, an edit may reuse a number."""

    def __init__(self, tombstones: Iterable[str]) -> None:
        self._of_name: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for tombstone in (one for one in tombstones if one.startswith(_VERSION)):
            name, _, rest = tombstone.removeprefix(_VERSION).partition(":")
            number, _, replaced_at = rest.partition(":")
            self._of_name[name].add((number, replaced_at))

    def of(self, entry: Fields) -> set[tuple[str, str]]:
        """The number and replacement time of each of the entry's erased versions."""
        names = map(_digest, _own_names(entry)) if self._of_name else ()
        return {erased for name in names for erased in self._of_name.get(name, ())}

    def has(self, entry: Fields, version: Version) -> bool:
        return (str(version.version), version.replaced_at) in self.of(entry)

    def is_current_in(self, entry: Entry) -> bool:
        """Whether a backup's copy of an entry is at a version that was erased since."""
        return any(
            number == str(entry.version) and (entry.updated_at or "") < replaced_at
            for number, replaced_at in self.of(entry)
        )

    def may_be_current_in(self, draft: Draft) -> bool:
        """Whether the draft predates the edit. It need not say which version it is."""
        return any((draft.updated_at or "") < replaced_at for _, replaced_at in self.of(draft))


class Sources(Table):
    def checkpoints(
        self, origin: str, names: Sequence[str] | None = None
    ) -> dict[str, dict[str, Any]]:
        """All of an origin's, or only those with these names."""
        sql = "SELECT name, state FROM backstory_checkpoints WHERE origin = ?"
        if names is None:
            rows = self.db.rows(sql, (origin,))
        else:
            rows = self.db.rows(f"{sql} AND name IN ?", (origin, names))
        return {name: json.loads(state) for name, state in rows}

    def checkpoint(self, origin: str, name: str) -> dict[str, Any]:
        sql = "SELECT state FROM backstory_checkpoints WHERE origin = ? AND name = ?"
        return dict(json.loads(self.db.value(sql, (origin, name)) or "{}"))

    def forget_checkpoint(self, origin: str, name: str) -> None:
        sql = "DELETE FROM backstory_checkpoints WHERE origin = ? AND name = ?"
        self.db.run(sql, (origin, name))

    def save_checkpoint(self, origin: str, *checkpoints: Checkpoint) -> None:
        self.db.run_many(
            """INSERT INTO backstory_checkpoints (origin, name, state) VALUES (?, ?, ?)
               ON CONFLICT (origin, name) DO UPDATE SET state = excluded.state""",
            [(origin, name, json.dumps(state)) for name, state in checkpoints],
        )

    def add_tombstones(self, tombstones: Iterable[str]) -> None:
        """Merge in tombstones, such as another machine's. One that was lifted stays lifted."""
        sql = "INSERT INTO backstory_tombstones (digest) VALUES (?) ON CONFLICT DO NOTHING"
        self.db.run_many(sql, [(digest,) for digest in tombstones])

    def renew_tombstones(self, tombstones: Sequence[str]) -> None:
        """Put tombstones in force for a new erasure, even if they were lifted."""
        lifted = self.lifted(tombstones)
        self.add_tombstones(sorted(tombstones))
        if lifted:
            self.lift_tombstones([_LIFT + one for one in lifted])

    def lift_tombstones(self, tombstones: Sequence[str]) -> None:
        """Let what they name be stored again, here and wherever the journal is synced."""
        if in_force := self.known_tombstones(tombstones):
            self.renew_tombstones([_LIFT + one for one in in_force])

    def known_tombstones(self, tombstones: Sequence[str]) -> set[str]:
        """Those that are in force."""
        found = self._stored(tombstones)
        return found - self._cancelled(found)

    def lifted(self, tombstones: Sequence[str]) -> set[str]:
        return self._cancelled(self._stored(tombstones))

    def _stored(self, tombstones: Sequence[str]) -> set[str]:
        sql = "SELECT digest FROM backstory_tombstones WHERE digest IN ?"
        return set(self.db.column(sql, (tombstones,))) if tombstones else set()

    def _cancelled(self, stored: set[str]) -> set[str]:
        lifts = self.known_tombstones([_LIFT + one for one in stored]) if stored else ()
        return {lift.removeprefix(_LIFT) for lift in lifts}

    def erased_copies(self) -> set[str]:
        """The `turn_likeness` of each turn that was erased from a copy of its conversation."""
        sql = "SELECT digest FROM backstory_tombstones WHERE digest > ? AND digest < ?"
        pairs = [one.split(":")[1:] for one in self.db.column(sql, (_COPY, f"{_COPY}~"))]
        in_force = self.known_tombstones([pair[-1] for pair in pairs])
        return {pair[0] for pair in pairs if pair[-1] in in_force}

    def erased_versions(self) -> ErasedVersions:
        sql = "SELECT digest FROM backstory_tombstones WHERE digest > ? AND digest < ?"
        return ErasedVersions(
            self.known_tombstones(self.db.column(sql, (_VERSION, f"{_VERSION}~")))
        )

    def without_erased_versions(self, drafts: list[Draft]) -> list[Draft]:
        erased = self.erased_versions()
        kept = [draft for draft in drafts if not erased.may_be_current_in(draft)]
        for draft in kept:
            draft.history = [old for old in draft.history if not erased.has(draft, old)]
        return kept

    def has_tombstones(self) -> bool:
        return bool(self.db.rows("SELECT 1 FROM backstory_tombstones LIMIT 1"))

    def tombstone_pages(self) -> Iterator[list[str]]:
        sql = "SELECT digest FROM backstory_tombstones WHERE digest > ?"
        return ([digest for (digest,) in page] for page in self.db.pages(sql, _TOMBSTONE_PAGE, ""))


class CommitTable(Table):
    def hashes(self, origin: str) -> list[str]:
        """The hashes of the commits read from one repository."""
        sql = """SELECT source_id FROM memory_journal
                 WHERE content_type = 'commit' AND origin = ? AND source_id NOT LIKE ?"""
        return self.db.column(sql, (origin, "%+%"))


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
        """Includes deleted sections."""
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
        """The sections of the README at the root, or in `.github/` or `docs/`."""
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
