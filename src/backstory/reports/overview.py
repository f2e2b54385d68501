"""What a person needs to find their way round a journal."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from heapq import nlargest
from typing import Any

from backstory.arguments import takes
from backstory.checkout.drift import FileSnapshot
from backstory.context import Context
from backstory.conversations.dialogue import read_dialogue
from backstory.entries import records
from backstory.errors import BackstoryError
from backstory.model import CONTENT_TYPES, OUTPUT_TYPES, Entry, Filter, Reply
from backstory.projects.lookup import labels
from backstory.projects.registry import Registry
from backstory.replies import camel_cased, entry_reply, link_reply
from backstory.search.filters import FILTER_ARGUMENTS, filter_of
from backstory.search.listing import list_entries
from backstory.status.drift import snapshot_key, snapshots_of
from backstory.status.review import restore_snapshot
from backstory.status.status import add_status, landing_of
from backstory.store import Store
from backstory.store.conversations import NO_TURNS

_TAGS_OFFERED = 200
_NEIGHBOURS = 100
# The mark that stands for a secret. UTF-16 of either byte order holds the second.
_REDACTED = (b"[REDACTED:", "[REDACTED:".encode("utf-16-le")[:-1])


class Overview:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.personal.store

    @takes(*FILTER_ARGUMENTS, unchecked=("older_than",))
    def timeline(self, limit: int, *, older_than: int | None = None, **filters: Any) -> Reply:
        """A page of entries, newest first, and how many each day has on all the pages.

        A conversation is one row: its first turn that passes, with `conversation` to describe it.
        """
        store, where = self._store, filter_of(self._context, filters)
        # Whoever tagged or collected a turn meant that turn.
        is_grouped = not (where.tags or where.collection)
        where = replace(
            where, without_tool_output=is_grouped and where.content_types != OUTPUT_TYPES
        )
        others = [NO_TURNS] * is_grouped
        has_messages = "message" in where.content_types or not where.content_types
        with store.db.reading():
            last = store.entries.get(older_than) if older_than else None
            days = Counter(dict(store.browsing.per_day(where, *others)))
            ids = store.browsing.newest(where, limit + 1, last, *others) if days else []
            openings = store.conversations.openings(where) if is_grouped and has_messages else []
            days.update(moment[:10] for moment, _ in openings)
            older = (one for one in openings if not last or one < (last.timestamp, last.id))
            begun = [number for _, number in nlargest(limit + 1, older)]
            found = store.entries.get_many(ids + begun).values()
            shown = nlargest(limit, found, key=lambda entry: (entry.timestamp, entry.id))
            rows = [(entry, entry_reply(entry)) for entry in shown]
            self._describe([reply for entry, reply in rows if entry.id in begun])
        add_status([reply for _, reply in rows], landing_of(self._context, shown))
        return {
            "entries": [reply for _, reply in rows],
            "more": len(found) > limit,
            "days": days,
            "conversations": len(openings),
        }

    def _describe(self, openings: list[Reply]) -> None:
        extents = self._store.conversations.extents([opening["id"] for opening in openings])
        replies = self._store.entries.get_many([one.last_reply or 0 for one in extents.values()])
        for opening in openings:
            extent = extents[opening["id"]]
            ended = replies.get(extent.last_reply or 0)
            opening["conversation"] = {
                "prompts": extent.prompts,
                "ended": ended and entry_reply(ended),
            }

    def dialogue(self, entry_id: int, size: int | None = None, *, source: str | None) -> Reply:
        return read_dialogue(self._context.embedded_store(source).store, entry_id, size)

    def choices(self, *, with_team: bool = False) -> Reply:
        """The values that are worth offering in a filter or a form."""
        context, here = self._context, self._context.projects.current
        offered, of_team = _values_in(self._store), {}
        if with_team and context.team:
            with suppress(BackstoryError):
                of_team = context.team.attempt(lambda team: _values_in(team.store))
        choices = {
            name: [*dict.fromkeys(own + of_team.get(name, []))] for name, own in offered.items()
        }
        projects = choices.pop("projects")
        return choices | {
            "project": here and here.name,
            "otherProjects": [name for name in projects if not here or name not in here.names],
            "folders": self.folders(),
            "hasTeam": context.team is not None,
            "isEmpty": not self._store.browsing.newest(Filter(include_superseded=True), 1),
            "teamHasEntries": bool(of_team.get("entryTypes")),
        }

    def folders(self) -> dict[str, str]:
        """Of the projects that are named by a root commit, which means nothing to a person."""
        return labels(Registry(self._store))

    def state_of(self, entry_id: int, *, source: str | None = None) -> Reply:
        """The entry alone, even if it is deleted, and the last of those that superseded it."""
        store = self._context.embedded_store(source).store
        entry = records.require(store, entry_id, deleted_too=True)
        latest = [entry, *records.successors(store, entry)][-1]
        return {"entry": entry_reply(entry), "latest": entry_reply(latest)}

    def is_covered(self, entry: Reply, project: str) -> bool:
        """Whether what is written in `project` is found wherever the entry is."""
        chosen = self._context.projects.chosen(project)
        return chosen is None or entry.get("project") in chosen.names

    def redacted_attachments(self, entry_id: int, *, source: str | None = None) -> set[str]:
        attachments = self._context.embedded_store(source).store.attachments
        names = (info.name for info in attachments.of([entry_id]).get(entry_id, ()))
        files = (attachments.get(entry_id, name) for name in names)
        return {file.name for file in files if file and any(m in file.data for m in _REDACTED)}

    def sighting(self, entry_id: int, *, source: str | None = None) -> FileSnapshot:
        """What the entry is compared with to find it stale, which confirming it replaces."""
        key = snapshot_key(records.require(self._context.embedded_store(source).store, entry_id))
        return snapshots_of(self._context, [key]).get(key, {})

    def restore_sighting(
        self, entry_id: int, sighting: FileSnapshot, *, source: str | None
    ) -> None:
        entry = records.require(self._context.embedded_store(source).store, entry_id)
        restore_snapshot(self._context, entry, sighting)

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
        store = self._context.embedded_store(source).store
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
        from backstory.notes.duplicates import find_duplicates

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


def _values_in(store: Store) -> dict[str, list[str]]:
    return {
        "projects": store.projects.names(),
        "entryTypes": store.browsing.entry_types(),
        "tags": store.browsing.common_tags(_TAGS_OFFERED),
        "collections": [name for name, _ in store.collections.counts()],
    }


def _in_order(store: Store, ids: list[int]) -> list[Reply]:
    entries: dict[int, Entry] = store.entries.get_many(ids)
    return [entry_reply(entries[entry_id]) for entry_id in ids if entry_id in entries]
