"""What the web page and the MCP resources read, beyond the public methods."""

from dataclasses import replace
from typing import Any

from backstory.arguments import takes
from backstory.checkout.drift import FileSnapshot
from backstory.context import Context
from backstory.conversations.dialogue import read_dialogue
from backstory.entries import records
from backstory.model import CONTENT_TYPES, Entry, Filter, Reply
from backstory.projects.lookup import labels
from backstory.projects.registry import Registry
from backstory.replies import camel_cased, entry_reply, link_reply
from backstory.reports import browsing
from backstory.search.filters import FILTER_ARGUMENTS, filter_of
from backstory.search.listing import list_entries
from backstory.status.drift import snapshot_key, snapshots_of
from backstory.status.review import restore_snapshot
from backstory.status.status import add_status, landing_of, status_fields, status_of
from backstory.store import Store
from backstory.team import read_team

_TAGS_OFFERED = 200


class Overview:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._store = context.personal.store

    @takes(*FILTER_ARGUMENTS, "role", unchecked=("older_than",))
    def timeline(self, limit: int, *, older_than: int | None = None, **filters: Any) -> Reply:
        """A page of entries, newest first, and how many each day has on all the pages.

        A conversation is one row: its first turn that passes, with `conversation` to describe it.
        """
        page = browsing.timeline(self._store, filter_of(self._context, filters), limit, older_than)
        entries = [entry_reply(entry) for entry in page.entries]
        for reply in entries:
            if summary := page.summaries.get(reply["id"]):
                ended = summary.last_reply and entry_reply(summary.last_reply)
                reply["conversation"] = {"prompts": summary.prompts, "ended": ended}
        known = landing_of(self._context, page.entries)
        add_status(entries, known)
        # Only notes are compared with the code: a page of commits would take too long.
        notes = [row for row, entry in enumerate(page.entries) if entry.content_type == "note"]
        statuses = status_of(
            self._context, [page.entries[n] for n in notes], [known[n] for n in notes]
        )
        add_status([entries[row] for row in notes], statuses)
        return {
            "entries": entries,
            "more": page.has_more,
            "days": page.days,
            "conversations": page.conversations,
        }

    def dialogue(self, entry_id: int, size: int | None = None, *, source: str | None) -> Reply:
        store = self._context.embedded_store(source).store
        dialogue = read_dialogue(store, entry_id, size)
        # Lists mark it by its opening, and a search by the hit, which may be of a later branch.
        turns = [
            records.require(store, one, deleted_too=True)
            for one in (dialogue["opening"]["id"], entry_id)
        ]
        statuses = landing_of(self._context, turns)
        dialogue["opening"] |= status_fields(
            next((s for s in statuses if not s.has_landed), statuses[0])
        )
        return dialogue

    def choices(self, *, with_team: bool = False) -> Reply:
        """The values that are worth offering in a filter or a form."""
        context, here = self._context, self._context.projects.current
        offered = _values_in(self._store)
        shared = read_team(context.team if with_team else None, lambda team: _values_in(team.store))
        of_team = shared.results[0] if shared.results else {}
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
            "isUnread": bool(here and set(here.names).isdisjoint(offered["projects"])),
            "teamHasEntries": bool(of_team.get("entryTypes")),
        }

    def folders(self) -> dict[str, str]:
        """A readable name for each project that is named by its root commit."""
        return labels(Registry(self._store))

    def state_of(self, entry_id: int, *, source: str | None = None) -> Reply:
        """The entry alone, even if it is deleted, and the last of those that superseded it."""
        store = self._context.embedded_store(source).store
        entry = records.require(store, entry_id, deleted_too=True)
        latest = [entry, *records.successors(store, entry)][-1]
        return {"entry": entry_reply(entry), "latest": entry_reply(latest)}

    def is_covered(self, entry: Reply, project: str) -> bool:
        """Whether an entry written in `project` would be found wherever this one is."""
        chosen = self._context.projects.chosen(project)
        return chosen is None or entry.get("project") in chosen.names

    def redacted_attachments(self, entry_id: int, *, source: str | None = None) -> set[str]:
        return browsing.redacted_attachments(self._context.embedded_store(source).store, entry_id)

    def snapshot(self, entry_id: int, *, source: str | None = None) -> FileSnapshot:
        """What the entry is compared with to find it stale, which confirming it replaces."""
        key = snapshot_key(records.require(self._context.embedded_store(source).store, entry_id))
        return snapshots_of(self._context, [key]).get(key, {})

    def restore_snapshot(
        self, entry_id: int, snapshot: FileSnapshot, *, source: str | None
    ) -> None:
        entry = records.require(self._context.embedded_store(source).store, entry_id)
        restore_snapshot(self._context, entry, snapshot)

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

    def pull_request(self, number: int, limit: int) -> Reply:
        from backstory.reports.conversations import of_pull_request

        context = self._context.for_one_call()
        return of_pull_request(context, filter_of(context, {"pr_number": number}), limit)

    def workflow_runs(self, limit: int) -> Reply:
        ids = self._store.tallies.newest_with_workflow_run(filter_of(self._context, {}), limit)
        return {"entries": _in_order(self._store, ids)}

    def neighbourhood(self, entry_id: int, *, source: str | None = None) -> Reply:
        """An entry's links, its neighbours' links, and the live entries at their ends."""
        found = browsing.neighbourhood(self._context.embedded_store(source).store, entry_id)
        return {
            "links": [link_reply(link) for link in found.links],
            "entries": {entry.id: entry_reply(entry) for entry in found.entries},
            "leftOut": found.links_left_out,
        }

    def duplicates(self, limit: int, *, older_than: int | None = None) -> Reply:
        from backstory.notes.duplicates import find_duplicates

        where = filter_of(self._context, {}, notes=True)
        found = find_duplicates(self._context.personal, where, limit, older_than)
        pairs = [
            {
                "older": entry_reply(older),
                "newer": entry_reply(newer),
                "similarity": round(cosine, 3),
            }
            for older, newer, cosine in found.pairs
        ]
        return {"pairs": pairs, "compared": found.compared, "next": found.next}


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
