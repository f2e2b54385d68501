"""What a person needs to find their way round a journal."""

from dataclasses import replace

from backstory.model import CONTENT_TYPES, Entry, Filter, Reply
from backstory.operations.context import Context
from backstory.replies import camel_cased, entry_reply, link_reply
from backstory.store import Store
from backstory.store.reports import Browsing

_TAGS_OFFERED = 200
_NEIGHBOURS = 100


def timeline(store: Store, where: Filter, limit: int, older_than: int | None) -> Reply:
    """A page of entries, newest first, and how many each day has on all the pages."""
    where = replace(where, without_tool_output=not where.content_types)
    browsing = Browsing(store.db)
    with store.db.reading():
        last_seen = store.entries.get(older_than) if older_than else None
        days = dict(browsing.per_day(where))
        ids = browsing.newest(where, limit + 1, last_seen) if days else []
        entries = _in_order(store, ids[:limit])
    return {"entries": entries, "more": len(ids) > limit, "days": days}


def choices(context: Context, store: Store) -> Reply:
    """The values that are worth offering in a filter or a form."""
    browsing, here = Browsing(store.db), context.projects.current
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
    counts = map(Browsing(store.db).source, CONTENT_TYPES)
    return {
        "sources": [camel_cased(count._asdict()) for count in counts],
        "projects": store.projects.names(),
    }


def last_deleted(store: Store, limit: int) -> Reply:
    return {"entries": _in_order(store, Browsing(store.db).last_deleted(limit))}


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
