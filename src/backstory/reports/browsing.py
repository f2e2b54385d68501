"""Finding one's way round a journal: the timeline, and what surrounds one entry."""

from collections import Counter
from dataclasses import replace
from heapq import nlargest
from typing import NamedTuple

from backstory.entries.cleaner import attachment_texts
from backstory.model import OUTPUT_TYPES, Entry, Filter, Relationship
from backstory.store import Store
from backstory.store.conversations import NO_TURNS

_MOST_LINKS = 100
_REDACTED = "[REDACTED:"


class ConversationSummary(NamedTuple):
    prompts: int
    last_reply: Entry | None


class TimelinePage(NamedTuple):
    entries: list[Entry]
    # By the id of the entry that stands for a conversation.
    summaries: dict[int, ConversationSummary]
    has_more: bool
    # These two cover every page.
    days: Counter[str]
    conversations: int


class Neighbourhood(NamedTuple):
    entries: list[Entry]
    links: list[Relationship]
    links_left_out: int


def timeline(store: Store, where: Filter, limit: int, older_than: int | None) -> TimelinePage:
    """A page of entries, newest first. A conversation is one row: its first turn that passes."""
    # A filter by tag, collection or role shows single turns, since those are what was chosen.
    is_grouped = not (where.tags or where.collection or where.role)
    where = replace(where, without_tool_output=is_grouped and where.content_types != OUTPUT_TYPES)
    others = [NO_TURNS] * is_grouped
    has_messages = "message" in where.content_types or not where.content_types
    with store.db.reading():
        last = store.entries.get(older_than) if older_than else None
        days = Counter(dict(store.browsing.per_day(where, *others)))
        ids = store.browsing.newest(where, limit + 1, last, *others) if days else []
        openings = store.conversations.openings(where) if is_grouped and has_messages else []
        days.update(moment[:10] for moment, _ in openings)
        older = (one for one in openings if not last or one < (last.timestamp, last.id))
        first_turns = [number for _, number in nlargest(limit + 1, older)]
        found = store.entries.get_many(ids + first_turns).values()
        shown = nlargest(limit, found, key=lambda entry: (entry.timestamp, entry.id))
        summaries = _summaries(store, [entry.id for entry in shown if entry.id in first_turns])
    return TimelinePage(shown, summaries, len(found) > limit, days, len(openings))


def _summaries(store: Store, first_turns: list[int]) -> dict[int, ConversationSummary]:
    extents = store.conversations.extents(first_turns)
    replies = store.entries.get_many([one.last_reply or 0 for one in extents.values()])
    return {
        entry_id: ConversationSummary(extent.prompts, replies.get(extent.last_reply or 0))
        for entry_id, extent in extents.items()
    }


def neighbourhood(store: Store, entry_id: int) -> Neighbourhood:
    """An entry's links, its neighbours' links, and the live entries at their ends."""
    with store.db.reading():
        own = store.links.touching([entry_id])
        near = {end for link in own[-_MOST_LINKS:] for end in link[1:3]} - {entry_id}
        further = [link for link in store.links.touching(list(near)) if entry_id not in link[1:3]]
        links = own[-_MOST_LINKS:] + further[-_MOST_LINKS:]
        found = store.entries.get_many(list({end for link in links for end in link[1:3]}))
    live = {entry.id: entry for entry in found.values() if not entry.deleted_at}
    between_live = [link for link in links if live.keys() >= set(link[1:3])]
    return Neighbourhood(list(live.values()), between_live, max(0, len(own) - _MOST_LINKS))


def redacted_attachments(store: Store, entry_id: int) -> set[str]:
    """The names of an entry's attachments from which a secret was removed."""
    names = (info.name for info in store.attachments.of([entry_id]).get(entry_id, ()))
    files = (store.attachments.get(entry_id, name) for name in names)
    return {
        file.name
        for file in files
        if file and any(_REDACTED in text for text in attachment_texts(file))
    }
