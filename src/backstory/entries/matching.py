"""Finding the stored entries that imported drafts are, or link to."""

from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

from backstory.entries import records
from backstory.model import (
    Draft,
    DraftLink,
    Entry,
)
from backstory.store import Store
from backstory.store.entries import Identity
from backstory.text.times import now, seconds_of

identity_values = attrgetter(*Identity._fields)


class StoredMatches:
    """The stored entries that a batch of drafts, read from `origin`, might be."""

    def __init__(self, store: Store, drafts: list[Draft], origin: str) -> None:
        self._origin = origin
        self._by_uuid: dict[str, Identity] = {}
        self._by_source_id: dict[str | None, dict[str | None, Identity]] = defaultdict(dict)
        self._pending: set[object] = set()
        for identity in (
            *store.entries.with_uuids([draft.uuid for draft in drafts if draft.uuid]),
            *store.entries.with_source_ids([d.source_id for d in drafts if d.source_id]),
        ):
            self.add(identity)
        numbers = [draft.number for draft in drafts if draft.number and not draft.uuid]
        self._by_number: dict[int, Entry] = store.entries.get_many(numbers) if numbers else {}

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

    def is_copy(self, draft: Draft) -> bool:
        """Whether a journal exported it, so that its origin and digest are that journal's."""
        return bool(draft.uuid and draft.number and draft.origin != self._origin)

    def find(self, draft: Draft) -> Identity | None:
        if draft.uuid and (found := self._by_uuid.get(draft.uuid)):
            return found
        namesakes = self._by_source_id.get(draft.source_id, {})
        if found := namesakes.get(draft.origin):
            if not self.is_copy(draft) or found.source_digest == draft.source_digest:
                return found
            # Another machine read another file at the same path.
            draft.origin = None
        if draft.uuid:
            return None
        # The same row in a file that was moved or copied.
        same = (draft.source_digest, draft.project)
        twins = (one for one in namesakes.values() if (one.source_digest, one.project) == same)
        return next(twins, None) or self._with_its_number(draft)

    def _with_its_number(self, draft: Draft) -> Identity | None:
        """memory-journal-mcp's export of an entry that came here in its database."""
        entry = self._by_number.get(draft.number or 0)
        if entry and (entry.timestamp, entry.content) == (draft.timestamp, draft.content):
            return Identity(*identity_values(entry))
        return None


_CONNECTION_BATCH = 2_000


class _Link(NamedTuple):
    entry_id: int
    origin: str | None
    link: DraftLink


class _Succession(NamedTuple):
    entry_id: int
    origin: str | None
    # None for an entry that was reinstated.
    target: str | None
    moment: str | None
    changed_at: str | None


class Connections:
    """The links and supersessions between drafts, which are made once all are stored."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._links: list[_Link] = []
        self._successions: list[_Succession] = []
        self._stand_ins: dict[tuple[str | None, str | None], int] = {}
        self._written: set[int] = set()
        self.linked = 0
        self.unresolved = 0

    def keep(self, entry_id: int, draft: Draft, *, written: bool) -> None:
        if written:
            self._written.add(entry_id)
        if draft.links:
            self._links += (_Link(entry_id, draft.origin, link) for link in draft.links)
        if draft.superseded_by or draft.supersession_changed_at:
            times = draft.superseded_at, draft.supersession_changed_at
            self._successions.append(
                _Succession(entry_id, draft.origin, draft.superseded_by, *times)
            )

    def stand_in(self, entry_id: int, draft: Draft) -> None:
        """Links to the draft are to reach an entry that is stored under other names."""
        self._stand_ins[draft.origin, draft.source_id] = entry_id
        self._stand_ins[None, draft.uuid] = entry_id

    def make(self) -> None:
        # Links are listed in the order they were stored.
        self._links.sort(key=lambda kept: seconds_of(kept.link.created_at or ""))
        waiting: list[_Link | _Succession] = [*self._links, *self._successions]
        for start in range(0, len(waiting), _CONNECTION_BATCH):
            with self._store.writing():
                for kept in waiting[start : start + _CONNECTION_BATCH]:
                    if isinstance(kept, _Link):
                        self._link(*kept)
                    else:
                        self._supersede(kept)

    def _link(self, entry_id: int, origin: str | None, link: DraftLink) -> None:
        target, kind, description, created_at = link
        other = self._resolve(target, origin)
        if other and other != entry_id and not self._store.links.find(entry_id, other, kind):
            self._store.links.add(entry_id, other, kind, description, created_at or now())
            self.linked += 1

    def _supersede(self, given: _Succession) -> None:
        store = self._store
        other = self._resolve(given.target, given.origin) if given.target else None
        found = store.entries.get_many([given.entry_id, other or given.entry_id])
        entry, successor = found.get(given.entry_id), found.get(other or 0)
        if not entry or (not successor and (given.target or given.moment)):
            return
        theirs, ours = given.changed_at or "", entry.supersession_changed_at or ""
        was_interrupted = entry.superseded_at and not entry.superseded_by
        is_new = was_interrupted or not self._written.isdisjoint(found)
        # An export that is merely out of date must not undo what was decided here since.
        if (theirs and theirs < ours) or not (is_new or theirs > ours):
            return
        if not successor or not records.closes_circle(store, entry, successor):
            since = given.moment or entry.superseded_at
            records.set_successor(store, entry, successor, since, given.changed_at)

    def _resolve(self, target: str, origin: str | None) -> int | None:
        entries = self._store.entries
        found = entries.with_uuids([target.lower()]) or [
            one for one in entries.with_source_ids([target]) if one.origin == origin
        ]
        stand_in = self._stand_ins.get((origin, target)) or self._stand_ins.get((None, target))
        self.unresolved += not found and not stand_in
        return found[0].id if found else stand_in
