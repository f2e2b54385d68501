"""Storing what a source yields, in batches, without ever adding the same thing twice."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from operator import attrgetter

from backstory.checkout.deadline import Deadline
from backstory.embedding.backfill import embed_backlog
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries import records
from backstory.entries.cleaner import Cleaner, clean_imported, unchecked_notice
from backstory.entries.erasure import tombstones_against
from backstory.entries.gate import UNPLACED, InboundGate, Refusal
from backstory.entries.matching import Connections, StoredMatches, identity_values
from backstory.entries.snapshot import was_ever
from backstory.errors import InvalidInput, ModelUnavailable, StorageError
from backstory.model import (
    EDITABLE_FIELDS,
    Checkpoint,
    Draft,
    Entry,
    JournalRecord,
    Problem,
    Progress,
    Reply,
    SourceItem,
    no_progress,
)
from backstory.parameters import storable
from backstory.sources.own_export import ALIASES, EXCLUSIONS, TOMBSTONES
from backstory.store.backups import add_exclusions
from backstory.store.entries import Identity

# Small enough to be written in under half a second, after which other writers get a turn.
_BATCH_DRAFTS = 4_000
_BATCH_CHARACTERS = 3_000_000
# A slow source is stored this often. The first batch comes early, for a hook that may be cut short.
_FIRST_BATCH_SECONDS, _BATCH_SECONDS = 0.5, 1.5
_PROBLEMS_LISTED = 1_000
_ENOUGH_TO_RETUNE = 1_000
_ENOUGH_TO_REPACK = 10_000
_DIGESTED = tuple(name for name in EDITABLE_FIELDS if name not in ("project", "tags"))
_digested_values = attrgetter(*_DIGESTED)


@dataclass
class Report:
    created: int = 0
    updated: int = 0
    # Already stored, or deleted from this journal since.
    skipped: int = 0
    # By the rule or marker that kept them out.
    excluded: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    linked: int = 0
    unresolved: int = 0
    embedded: int = 0
    problems: list[Problem] = field(default_factory=list)
    redacted: Counter[str] = field(default_factory=Counter)
    unchecked: list[str] = field(default_factory=list)
    hint: str | None = None

    def note(self, problem: Problem) -> None:
        self.failed += 1
        if len(self.problems) < _PROBLEMS_LISTED:
            self.problems.append(problem)

    def reply(self) -> Reply:
        reply: Reply = {
            "success": not self.failed,
            "created": self.created,
            "updated": self.updated,
            "skipped": self.skipped,
            "failed": self.failed,
            "relationshipsLinked": self.linked,
            "vectorsIndexed": self.embedded,
            "errors": [{"place": place, "error": message} for place, message in self.problems],
        }
        if self.excluded:
            reasons = sorted(map(storable, self.excluded))
            reply |= {"excluded": self.excluded.total(), "excludedBy": reasons}
        reply |= unchecked_notice(self.unchecked)
        if self.unresolved:
            reply["warning"] = (
                f"Links left out because the entry they point to is not here: {self.unresolved:,}."
            )
        if self.redacted:
            reply |= {"redacted": sorted(self.redacted), "redactedCount": self.redacted.total()}
        return reply | {"degraded": True, "hint": self.hint} if self.hint else reply


class Importer:
    """Call `store` for each source, then `finish`."""

    def __init__(
        self,
        embedded_store: EmbeddedStore,
        *,
        redact: bool,
        progress: Progress = no_progress,
        verbatim: bool = False,
        by: str | None = None,
    ) -> None:
        """`verbatim` is for a restore, which must neither judge nor alter what a journal held."""
        self._verbatim = verbatim
        self._by = by
        self._embedded_store = embedded_store
        self._store = embedded_store.store
        self._redact = redact
        self._progress = progress
        self._connections = Connections(self._store)
        # A file may be a teammate's, and a later sync or restore would act on its tombstones.
        self._spared: set[str] | None = None
        self.report = Report()

    def store(
        self,
        items: Iterable[SourceItem],
        *,
        origin: str = "",
        project: str | None = None,
        total: int | None = None,
    ) -> None:
        """Checkpoints are filed under `origin`; `project` is for drafts that name none."""
        report, gate = self.report, InboundGate(self._store, origin, is_restore=self._verbatim)
        for batch, record in self._batches(items, project, gate):
            with self._store.writing():
                self._store_batch(gate.admit(batch), origin, project)
                for checkpoint in {c.name: c for c in batch if isinstance(c, Checkpoint)}.values():
                    self._store.sources.save_checkpoint(origin, checkpoint)
                if record:
                    self._store_record(record)
            done = report.created + report.updated + report.skipped + report.failed
            self._progress("Reading", done + gate.excluded.total() + gate.erased, total)
        report.excluded += gate.excluded
        report.skipped += gate.erased
        connections, self._connections = self._connections, Connections(self._store)
        connections.make()
        report.linked += connections.linked
        report.unresolved += connections.unresolved

    def embed(
        self, own: Sequence[str], last_month_only: bool = False, deadline: Deadline | None = None
    ) -> None:
        try:
            self.report.embedded += embed_backlog(
                self._embedded_store,
                self._progress,
                own=own,
                last_month_only=last_month_only,
                deadline=deadline,
            )
        except ModelUnavailable as error:
            self.report.hint = f"The entries are stored, and found by keyword only. {error}"

    def finish(self, *, wait: bool, own: Sequence[str] = ()) -> Report:
        """With `wait`, return only when everything is embedded, or the model proves missing."""
        if self.report.created >= _ENOUGH_TO_RETUNE:
            self._store.db.tune()
        if wait and not self.report.hint:
            self.embed(own)
        if self.report.embedded >= _ENOUGH_TO_REPACK:
            self._repack()
        return self.report

    def _repack(self) -> None:
        """Vectors are written newest first, which leaves a fifth of each page empty."""
        # Rewriting the file holds up other writers, so it must be mostly new to be worth it.
        if 2 * self.report.embedded >= self._store.vocabulary.totals()[0]:
            with suppress(StorageError):  # such as no room for the second copy
                self._store.db.scrub()

    def _batches(
        self, items: Iterable[SourceItem], project: str | None, gate: InboundGate
    ) -> Iterator[tuple[list[Draft | Refusal | Checkpoint], JournalRecord | None]]:
        """A record ends its batch."""
        batch: list[Draft | Refusal | Checkpoint] = []
        size, due = 0, time.monotonic() + _FIRST_BATCH_SECONDS
        for item in items:
            record = None
            if isinstance(item, JournalRecord):
                record = item
            elif isinstance(item, Checkpoint):
                batch.append(item)
            elif isinstance(item, Problem):
                self.report.note(item)
            elif refusal := gate.look_ahead(item):
                batch.append(refusal)
            elif self._clean(item, project):
                batch.append(item)
                size += len(item.content) + sum(len(one.data) for one in item.attachments)
                size += sum(len(old.fields.get("content", "")) for old in item.history)
            is_full = len(batch) >= _BATCH_DRAFTS or size >= _BATCH_CHARACTERS
            if is_full or record or time.monotonic() > due:
                yield batch, record
                batch, size, due = [], 0, time.monotonic() + _BATCH_SECONDS
        if batch:
            yield batch, None

    def _clean(self, draft: Draft, project: str | None) -> bool:
        if self._verbatim:
            return True
        cleaner = Cleaner(self._redact)
        try:
            clean_imported(cleaner, draft)
        except InvalidInput as error:
            self.report.note(Problem(draft.place, str(error)))
            return False
        if draft.source_id and not draft.source_digest:
            draft.source_digest = _digest(draft)
        draft.project = draft.project or project
        self.report.unchecked += cleaner.unchecked
        if cleaner.redacted:
            self.report.redacted.update(cleaner.redacted)
        return True

    def _store_batch(self, drafts: list[Draft], origin: str, project: str | None) -> None:
        known = StoredMatches(self._store, drafts, origin)
        new: list[Draft] = []
        for draft in drafts:
            if known.is_pending(draft):
                # It repeats a draft of this very batch, which must be stored to be compared.
                self._insert(new, known)
            if stored := known.find(draft):
                self._update(stored, draft, known, project)
            else:
                known.expect(draft)
                new.append(draft)
        self._insert(new, known)

    def _store_record(self, record: JournalRecord) -> None:
        if record.kind == TOMBSTONES:
            if self._spared is None:
                self._spared = set() if self._verbatim else tombstones_against(self._store)
            items = record.values["items"]
            self._store.sources.add_tombstones(one for one in items if one not in self._spared)
        elif record.kind == ALIASES:
            self._store.projects.join(record.values["items"])
        elif record.kind == EXCLUSIONS:
            add_exclusions(self._store.db, record.values["rules"])

    def _insert(self, drafts: list[Draft], known: StoredMatches) -> None:
        for draft, entry in zip(drafts, records.insert(self._store, drafts), strict=True):
            known.add(Identity(*identity_values(entry)))
            self._connections.keep(entry.id, draft, written=True)
        self.report.created += len(drafts)
        drafts.clear()

    def _update(
        self, stored: Identity, draft: Draft, known: StoredMatches, project: str | None
    ) -> None:
        same_source = (stored.origin, stored.source_id) == (draft.origin, draft.source_id)
        if not same_source or draft.uuid not in ("", stored.uuid):
            self._connections.stand_in(stored.id, draft)
        revised = False
        if same_source and not known.is_copy(draft):
            if not stored.deleted_at and stored.source_digest != draft.source_digest:
                revised = self._revise(records.require(self._store, stored.id), draft)
                self._store.entries.update(stored.id, {"source_digest": draft.source_digest})
                known.add(stored._replace(source_digest=draft.source_digest))
        elif draft.number and draft.uuid == stored.uuid and not stored.deleted_at:
            # An export that is merely out of date must not undo later edits.
            entry = records.require(self._store, stored.id)
            revised = not was_ever(self._store, entry, draft) and self._revise(entry, draft)
        if same_source and project == draft.project != stored.project and project:
            # Naming a project for rows that are already here moves them.
            entry = records.require(self._store, stored.id, deleted_too=True)
            if not entry.deleted_at and entry.project != project:
                records.revise(self._store, entry, {"project": project}, "import", self._by)
                revised = True
        self.report.updated += revised
        self.report.skipped += not revised
        self._connections.keep(stored.id, draft, written=revised)

    def _revise(self, entry: Entry, draft: Draft) -> bool:
        changes = {name: getattr(draft, name) for name in EDITABLE_FIELDS}
        changes["timestamp"] = draft.timestamp or entry.timestamp
        project = draft.project or UNPLACED
        if project.endswith(UNPLACED) or self._store.projects.has_left(entry.id, project):
            changes["project"] = entry.project
        return (
            records.revise(self._store, entry, changes, "import", self._by).version != entry.version
        )


def _digest(draft: Draft) -> str:
    values = (_digested_values(draft), sorted(draft.tags))
    # A repository's or a transcript's project is ours to name, and may be renamed.
    if draft.project and (draft.origin or "").startswith("file:"):
        values[1].append(draft.project)
    # Not repr, whose escapes change with Python's Unicode tables.
    return blake2b(ascii(values).encode(), digest_size=6).hexdigest()
