"""Storing what a source yields, in batches, without ever adding the same thing twice."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from operator import attrgetter

from backstory.errors import InvalidInput, ModelUnavailable
from backstory.model import (
    EDITABLE_FIELDS,
    Checkpoint,
    Draft,
    Problem,
    Progress,
    Reply,
    SourceItem,
    no_progress,
)
from backstory.operations import records
from backstory.operations.cleaning import Cleaner
from backstory.search.backfill import embed_backlog
from backstory.search.volume import Volume
from backstory.store.entries import Identity
from backstory.store.sources import tombstones_of
from backstory.text.times import now

# Short enough that other writers get a turn several times a second.
_BATCH_DRAFTS = 2_000
_BATCH_CHARACTERS = 1_500_000
_BATCH_SECONDS = 0.25
_PROBLEMS_LISTED = 1_000
_ENOUGH_TO_RETUNE = 1_000
_DIGESTED = tuple(name for name in EDITABLE_FIELDS if name != "project")
_digested_values = attrgetter(*_DIGESTED)


@dataclass
class Report:
    created: int = 0
    updated: int = 0
    # Already stored, or deleted from this journal since.
    skipped: int = 0
    failed: int = 0
    linked: int = 0
    embedded: int = 0
    problems: list[Problem] = field(default_factory=list)
    redacted: Counter[str] = field(default_factory=Counter)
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
        if self.redacted:
            reply |= {"redacted": sorted(self.redacted), "redactedCount": self.redacted.total()}
        return reply | {"degraded": True, "hint": self.hint} if self.hint else reply


class Importer:
    """Call `store` for each source, then `finish`."""

    def __init__(self, volume: Volume, *, redact: bool, progress: Progress = no_progress) -> None:
        self._volume = volume
        self._store = volume.store
        self._redact = redact
        self._progress = progress
        self._connected: list[tuple[int, Draft]] = []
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
        report = self.report
        for drafts, checkpoints in self._batches(items, project):
            with self._store.writing():
                self._store_batch(drafts)
                for checkpoint in checkpoints:
                    self._store.sources.save_checkpoint(origin, checkpoint)
            done = report.created + report.updated + report.skipped + report.failed
            self._progress("Reading", done, total)
        self._connect()

    def finish(self, *, wait: bool) -> Report:
        """With `wait`, return only when everything is embedded, or the model proves missing."""
        if self.report.created >= _ENOUGH_TO_RETUNE:
            self._store.db.tune()
        try:
            self.report.embedded = embed_backlog(self._volume, self._progress) if wait else 0
        except ModelUnavailable as error:
            self.report.hint = f"The entries are stored, and found by keyword only. {error}"
        return self.report

    def _batches(
        self, items: Iterable[SourceItem], project: str | None
    ) -> Iterator[tuple[list[Draft], list[Checkpoint]]]:
        drafts: list[Draft] = []
        checkpoints: dict[str, Checkpoint] = {}
        size, started = 0, time.monotonic()
        for item in items:
            if isinstance(item, Checkpoint):
                checkpoints[item.name] = item
            elif isinstance(item, Problem):
                self.report.note(item)
            elif self._clean(item, project):
                drafts.append(item)
                size += len(item.content) + sum(len(one.data) for one in item.attachments)
            is_full = len(drafts) >= _BATCH_DRAFTS or size >= _BATCH_CHARACTERS
            if is_full or time.monotonic() - started > _BATCH_SECONDS:
                yield drafts, list(checkpoints.values())
                drafts, checkpoints, size, started = [], {}, 0, time.monotonic()
        if drafts or checkpoints:
            yield drafts, list(checkpoints.values())

    def _clean(self, draft: Draft, project: str | None) -> bool:
        cleaner = Cleaner(self._redact)
        try:
            cleaner.draft(draft)
        except InvalidInput as error:
            self.report.note(Problem(draft.place, str(error)))
            return False
        draft.project = draft.project or project
        if draft.source_id and not draft.source_digest:
            values = repr(_digested_values(draft)).encode()
            draft.source_digest = blake2b(values, digest_size=6).hexdigest()
        if cleaner.redacted:
            self.report.redacted.update(cleaner.redacted)
        return True

    def _store_batch(self, drafts: list[Draft]) -> None:
        known = _Known(self._volume, drafts)
        new: list[Draft] = []
        for draft in drafts:
            if known.is_pending(draft):
                # It repeats a draft of this very batch, which must be stored to be compared.
                self._insert(new, known)
            if stored := known.find(draft):
                self._update(stored, draft, known)
            elif known.is_buried(draft):
                self.report.skipped += 1
            else:
                known.expect(draft)
                new.append(draft)
        self._insert(new, known)

    def _insert(self, drafts: list[Draft], known: "_Known") -> None:
        for draft, entry in zip(drafts, records.insert(self._store, drafts), strict=True):
            known.add(Identity(entry.id, *_identity_values(entry)))
            self._keep_connections(entry.id, draft)
        self.report.created += len(drafts)
        drafts.clear()

    def _update(self, stored: Identity, draft: Draft, known: "_Known") -> None:
        same_source = (stored.origin, stored.source_id) == (draft.origin, draft.source_id)
        if stored.deleted_at or not same_source or stored.source_digest == draft.source_digest:
            self.report.skipped += 1
        else:
            changes = {name: getattr(draft, name) for name in _DIGESTED}
            if not draft.timestamp:
                del changes["timestamp"]
            records.revise(self._store, records.require(self._store, stored.id), changes, "import")
            self._store.entries.update(stored.id, {"source_digest": draft.source_digest})
            known.add(stored._replace(source_digest=draft.source_digest))
            self.report.updated += 1
        self._keep_connections(stored.id, draft)

    def _keep_connections(self, entry_id: int, draft: Draft) -> None:
        if draft.links or draft.superseded_by:
            names = ("origin", "links", "superseded_by", "superseded_at", "place")
            light = Draft(content="", **{name: getattr(draft, name) for name in names})
            self._connected.append((entry_id, light))

    def _connect(self) -> None:
        """Links may point forwards, so they wait until every draft is stored."""
        store = self._store
        while batch := self._connected[:_BATCH_DRAFTS]:
            del self._connected[:_BATCH_DRAFTS]
            with store.writing():
                for entry_id, draft in batch:
                    for target, kind, description, created_at in draft.links:
                        other = self._resolve(target, draft)
                        if (
                            other
                            and other != entry_id
                            and not store.links.find(entry_id, other, kind)
                        ):
                            store.links.add(entry_id, other, kind, description, created_at or now())
                            self.report.linked += 1
                    if draft.superseded_by and (other := self._resolve(draft.superseded_by, draft)):
                        moment = draft.superseded_at or now()
                        store.entries.update(
                            entry_id, {"superseded_by": other, "superseded_at": moment}
                        )

    def _resolve(self, target: str, draft: Draft) -> int | None:
        entries = self._store.entries
        kin = [one for one in entries.with_source_ids([target]) if one.origin == draft.origin]
        return next((one.id for one in (*entries.with_uuids([target]), *kin)), None)


_identity_values = attrgetter(*Identity._fields[1:])


class _Known:
    """The stored entries that a batch of drafts might be."""

    def __init__(self, volume: Volume, drafts: list[Draft]) -> None:
        store = volume.store
        self._by_uuid: dict[str, Identity] = {}
        self._by_source_id: dict[str | None, dict[str | None, Identity]] = defaultdict(dict)
        self._pending: set[object] = set()
        for identity in (
            *store.entries.with_uuids([draft.uuid for draft in drafts if draft.uuid]),
            *store.entries.with_source_ids([d.source_id for d in drafts if d.source_id]),
        ):
            self.add(identity)
        self._buried: set[str] = set()
        if store.sources.has_tombstones():
            self._buried = store.sources.buried([name for d in drafts for name in tombstones_of(d)])

    def add(self, identity: Identity) -> None:
        self._by_uuid[identity.uuid] = identity
        if identity.source_id:
            self._by_source_id[identity.source_id][identity.origin] = identity
        self._pending -= {identity.uuid, (identity.origin, identity.source_id)}

    def expect(self, draft: Draft) -> None:
        if draft.uuid:
            self._pending.add(draft.uuid)
        if draft.source_id:
            self._pending.add((draft.origin, draft.source_id))

    def is_pending(self, draft: Draft) -> bool:
        return draft.uuid in self._pending or (draft.origin, draft.source_id) in self._pending

    def find(self, draft: Draft) -> Identity | None:
        namesakes = self._by_source_id.get(draft.source_id, {})
        if found := self._by_uuid.get(draft.uuid) or namesakes.get(draft.origin):
            return found
        # The same row in a file that was moved or copied.
        same = (draft.source_digest, draft.project)
        twins = (one for one in namesakes.values() if (one.source_digest, one.project) == same)
        return None if draft.uuid else next(twins, None)

    def is_buried(self, draft: Draft) -> bool:
        return bool(self._buried) and not self._buried.isdisjoint(tombstones_of(draft))
