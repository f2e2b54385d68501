"""What a person needs to find their way round a journal."""

from dataclasses import replace
from typing import Any

from backstory.journal.core import records
from backstory.journal.core.arguments import takes
from backstory.journal.core.context import Context
from backstory.journal.core.filters import FILTER_ARGUMENTS, filter_of
from backstory.journal.finding.listing import list_entries
from backstory.model import CONTENT_TYPES, Entry, Filter, Reply
from backstory.replies import camel_cased, entry_reply, link_reply
from backstory.store import Store

_TAGS_OFFERED = 200
_NEIGHBOURS = 100


class Overview:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.personal.store

    @takes(*FILTER_ARGUMENTS, unchecked=("older_than",))
    def timeline(self, limit: int, *, older_than: int | None = None, **filters: Any) -> Reply:
        """A page of entries, newest first, and how many each day has on all the pages."""
        store, where = self._store, filter_of(self._context, filters)
        where = replace(where, without_tool_output=not where.content_types)
        with store.db.reading():
            last_seen = store.entries.get(older_than) if older_than else None
            days = dict(store.browsing.per_day(where))
            ids = store.browsing.newest(where, limit + 1, last_seen) if days else []
            entries = _in_order(store, ids[:limit])
        return {"entries": entries, "more": len(ids) > limit, "days": days}

    def choices(self) -> Reply:
        """The values that are worth offering in a filter or a form."""
        store, here = self._store, self._context.projects.current
        others = [name for name in store.projects.names() if not here or name not in here.names]
        return {
            "project": here and here.name,
            "otherProjects": others,
            "entryTypes": store.browsing.entry_types(),
            "tags": store.browsing.common_tags(_TAGS_OFFERED),
            "collections": [name for name, _ in store.collections.counts()],
            "hasTeam": self._context.team is not None,
            "isEmpty": not store.browsing.newest(Filter(include_superseded=True), 1),
        }

    def source_counts(self) -> Reply:
        counts = map(self._store.browsing.source, CONTENT_TYPES)
        return {
            "sources": [camel_cased(count._asdict()) for count in counts],
            "projects": self._store.projects.names(),
        }

    def health(self) -> Reply:
        store = self._store
        names = ("entryCount", "deletedEntryCount", "relationshipCount", "tagCount")
        counts = dict(zip(names, store.tallies.totals(), strict=True))
        return {"path": store.db.location, "sizeBytes": store.maintenance.size(), **counts}

    def last_deleted(self, limit: int) -> Reply:
        return {"entries": _in_order(self._store, self._store.browsing.last_deleted(limit))}

    def significant(self, limit: int) -> Reply:
        where = replace(filter_of(self._context, {}), significant=True)
        return list_entries(self._context, where, limit, "importance")

    def workflow_runs(self, limit: int) -> Reply:
        ids = self._store.tallies.newest_with_workflow_run(filter_of(self._context, {}), limit)
        return {"entries": _in_order(self._store, ids)}

    def neighbourhood(self, entry_id: int, *, source: str | None = None) -> Reply:
        """An entry's links, its neighbours' links, and the live entries at their ends."""
        store = self._context.volume(source).store
        with store.db.reading():
            own = store.links.touching([entry_id])
            near = {end for link in own[-_NEIGHBOURS:] for end in link[1:3]} - {entry_id}
            further = [
                link for link in store.links.touching(list(near)) if entry_id not in link[1:3]
            ]
            links = own[-_NEIGHBOURS:] + further[-_NEIGHBOURS:]
            found = store.entries.get_many(list({end for link in links for end in link[1:3]}))
        live = {entry.id: entry for entry in found.values() if not entry.deleted_at}
        return {
            "links": [link_reply(link) for link in links if live.keys() >= set(link[1:3])],
            "entries": {entry.id: entry_reply(entry) for entry in live.values()},
            "leftOut": max(0, len(own) - _NEIGHBOURS),
        }

    def duplicates(self, limit: int, *, older_than: int | None = None) -> Reply:
        from backstory.journal.entries.duplicates import find_duplicates

        where = filter_of(self._context, {}, notes=True)
        return find_duplicates(self._context.personal, where, limit, older_than)

    def keep_both(self, one: int, other: int, *, remove: bool = False) -> None:
        """Stop offering two entries as duplicates or, with `remove`, start again."""
        store = self._store
        pairs = store.kept_pairs
        with store.writing():
            records.require(store, one)
            records.require(store, other)
            (pairs.remove if remove else pairs.add)(one, other)


def _in_order(store: Store, ids: list[int]) -> list[Reply]:
    entries: dict[int, Entry] = store.entries.get_many(ids)
    return [entry_reply(entries[entry_id]) for entry_id in ids if entry_id in entries]
