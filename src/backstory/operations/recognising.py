"""Which stored entry a draft is, if any."""

from collections import defaultdict
from operator import attrgetter

from backstory.model import Draft, Entry
from backstory.store import Store
from backstory.store.entries import Identity
from backstory.store.sources import tombstones_of

identity_values = attrgetter(*Identity._fields)


class Known:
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

    def is_buried(self, draft: Draft) -> bool:
        return bool(self._buried) and not self._buried.isdisjoint(tombstones_of(draft))
