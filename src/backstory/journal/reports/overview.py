"""What a person needs to find their way round a journal."""

from dataclasses import replace
from typing import Any, Self

from backstory.journal.core import records
from backstory.journal.core.arguments import takes
from backstory.journal.core.context import Context, JournalBase
from backstory.journal.core.filters import FILTER_ARGUMENTS, filter_of
from backstory.model import CONTENT_TYPES, Entry, Filter, Reply
from backstory.replies import camel_cased, entry_reply, link_reply
from backstory.store import Store

_TAGS_OFFERED = 200
_NEIGHBOURS = 100


def timeline(store: Store, where: Filter, limit: int, older_than: int | None) -> Reply:
    """A page of entries, newest first, and how many each day has on all the pages."""
    where = replace(where, without_tool_output=not where.content_types)
    browsing = store.browsing
    with store.db.reading():
        last_seen = store.entries.get(older_than) if older_than else None
        days = dict(browsing.per_day(where))
        ids = browsing.newest(where, limit + 1, last_seen) if days else []
        entries = _in_order(store, ids[:limit])
    return {"entries": entries, "more": len(ids) > limit, "days": days}


def choices(context: Context, store: Store) -> Reply:
    """The values that are worth offering in a filter or a form."""
    browsing, here = store.browsing, context.projects.current
    others = [name for name in store.projects.names() if not here or name not in here.names]
    return {
        "project": here and here.name,
        "otherProjects": others,
        "entryTypes": browsing.entry_types(),
        "tags": browsing.common_tags(_TAGS_OFFERED),
        "collections": [name for name, _ in store.collections.counts()],
        "hasTeam": context.team is not None,
        "isEmpty": not browsing.newest(Filter(include_superseded=True), 1),
    }


def sources(store: Store) -> Reply:
    counts = map(store.browsing.source, CONTENT_TYPES)
    return {
        "sources": [camel_cased(count._asdict()) for count in counts],
        "projects": store.projects.names(),
    }


def last_deleted(store: Store, limit: int) -> Reply:
    return {"entries": _in_order(store, store.browsing.last_deleted(limit))}


def neighbourhood(store: Store, entry_id: int) -> Reply:
    """An entry's links, its neighbours' links, and the live entries at their ends."""
    with store.db.reading():
        own = store.links.touching([entry_id])
        near = {end for link in own[-_NEIGHBOURS:] for end in link[1:3]} - {entry_id}
        further = [link for link in store.links.touching(list(near)) if entry_id not in link[1:3]]
        links = own[-_NEIGHBOURS:] + further[-_NEIGHBOURS:]
        found = store.entries.get_many(list({end for link in links for end in link[1:3]}))
    live = {entry.id: entry for entry in found.values() if not entry.deleted_at}
    return {
        "links": [link_reply(link) for link in links if live.keys() >= set(link[1:3])],
        "entries": {entry.id: entry_reply(entry) for entry in live.values()},
        "leftOut": max(0, len(own) - _NEIGHBOURS),
    }


def _in_order(store: Store, ids: list[int]) -> list[Reply]:
    entries: dict[int, Entry] = store.entries.get_many(ids)
    return [entry_reply(entries[entry_id]) for entry_id in ids if entry_id in entries]


class Review(JournalBase):
    @takes(*FILTER_ARGUMENTS, unchecked=("older_than",))
    def _timeline(self, limit: int, *, older_than: int | None = None, **filters: Any) -> Reply:
        where = filter_of(self._context, filters)
        return timeline(self._context.personal.store, where, limit, older_than)

    def _choices(self) -> Reply:
        return choices(self._context, self._context.personal.store)

    def _source_counts(self) -> Reply:
        return sources(self._context.personal.store)

    def _last_deleted(self, limit: int) -> Reply:
        return last_deleted(self._context.personal.store, limit)

    def _neighbourhood(self, entry_id: int, *, source: str | None = None) -> Reply:
        return neighbourhood(self._context.volume(source).store, entry_id)

    def _duplicates(self, limit: int, *, older_than: int | None = None) -> Reply:
        from backstory.journal.entries.duplicates import find_duplicates

        where = filter_of(self._context, {}, notes=True)
        return find_duplicates(self._context.personal, where, limit, older_than)

    def _keep_both(self, one: int, other: int, *, remove: bool = False) -> None:
        """Stop offering two entries as duplicates or, with `remove`, start again."""
        store = self._context.personal.store
        pairs = store.kept_pairs
        with store.writing():
            records.require(store, one)
            records.require(store, other)
            (pairs.remove if remove else pairs.add)(one, other)

    def _team_alone(self) -> Self:
        """A view for reading in which the team's journal is the only one."""
        return self._with(replace(self._context, personal=self._context.volume("team"), team=None))
