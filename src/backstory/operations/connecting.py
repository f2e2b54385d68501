"""Links and successors of imported entries, which may point forwards and so are made last."""

from typing import NamedTuple

from backstory.model import Draft, DraftLink
from backstory.operations import records
from backstory.store import Store
from backstory.text.times import now, seconds_of

_BATCH = 2_000


class _Link(NamedTuple):
    entry_id: int
    origin: str | None
    link: DraftLink


class _Succession(NamedTuple):
    entry_id: int
    origin: str | None
    target: str
    moment: str | None


class Connections:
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
        if draft.superseded_by:
            self._successions.append(
                _Succession(entry_id, draft.origin, draft.superseded_by, draft.superseded_at)
            )

    def stand_in(self, entry_id: int, draft: Draft) -> None:
        """Links to the draft are to reach an entry that is stored under other names."""
        self._stand_ins[draft.origin, draft.source_id] = entry_id
        self._stand_ins[None, draft.uuid] = entry_id

    def make(self) -> None:
        # Links are listed in the order they were stored.
        self._links.sort(key=lambda kept: seconds_of(kept.link.created_at or ""))
        waiting: list[_Link | _Succession] = [*self._links, *self._successions]
        for start in range(0, len(waiting), _BATCH):
            with self._store.writing():
                for kept in waiting[start : start + _BATCH]:
                    if isinstance(kept, _Link):
                        self._link(*kept)
                    else:
                        self._supersede(*kept)

    def _link(self, entry_id: int, origin: str | None, link: DraftLink) -> None:
        target, kind, description, created_at = link
        other = self._resolve(target, origin)
        if other and other != entry_id and not self._store.links.find(entry_id, other, kind):
            self._store.links.add(entry_id, other, kind, description, created_at or now())
            self.linked += 1

    def _supersede(self, entry_id: int, origin: str | None, target: str, at: str | None) -> None:
        store = self._store
        other = self._resolve(target, origin)
        found = store.entries.get_many([entry_id, other or entry_id])
        entry, successor = found.get(entry_id), found.get(other or 0)
        if not entry or not successor:
            return
        was_interrupted = entry.superseded_at and not entry.superseded_by
        if not was_interrupted and self._written.isdisjoint(found):
            return  # nothing is new, and the entry may have been reinstated here since
        if entry.id not in (
            later.id for later in (successor, *records.successors(store, successor))
        ):
            # An entry stands for as long as its successor is deleted.
            at = at or (None if successor.deleted_at else entry.superseded_at or now())
            store.entries.update(entry_id, {"superseded_by": other, "superseded_at": at})

    def _resolve(self, target: str, origin: str | None) -> int | None:
        entries = self._store.entries
        found = entries.with_uuids([target.lower()]) or [
            one for one in entries.with_source_ids([target]) if one.origin == origin
        ]
        stand_in = self._stand_ins.get((origin, target)) or self._stand_ins.get((None, target))
        self.unresolved += not found and not stand_in
        return found[0].id if found else stand_in
