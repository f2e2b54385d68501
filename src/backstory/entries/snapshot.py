"""Stored entries turned back into drafts, with all that belongs to them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from backstory.entries import records
from backstory.model import (
    EDITABLE_FIELDS,
    Draft,
    DraftLink,
    Entry,
    Filter,
    JournalRecord,
    Relationship,
)
from backstory.sources.own_export import ALIASES, EXCLUSIONS, TOMBSTONES, entry_row, record_row
from backstory.store.backups import exclusions_of
from backstory.store.store import Store
from backstory.text.times import seconds_of

EVERYTHING = Filter(include_deleted=True, include_superseded=True)


class Exported(NamedTuple):
    entry: Entry
    draft: Draft
    # The draft's links, as stored.
    links: list[Relationship]


def in_order(store: Store, where: Filter) -> Iterator[Exported]:
    """By id. The caller holds the transaction that makes the pages one moment."""
    for page in store.entries.pages(where):
        yield from with_links(store, page)


def with_links(store: Store, entries: Sequence[Entry]) -> Iterator[Exported]:
    ids = [entry.id for entry in entries]
    outgoing = defaultdict(list)
    for link in store.links.touching(ids):
        outgoing[link.from_entry_id].append(link)
    named = {link.to_entry_id for entry_id in ids for link in outgoing[entry_id]}
    named |= {entry.superseded_by for entry in entries if entry.superseded_by}
    uuids = {other.id: other.uuid for other in store.entries.get_many(list(named)).values()}
    collections = store.collections.of(ids)
    for entry in entries:
        # A program that leaves foreign keys off can leave a link to nowhere.
        links = [link for link in outgoing[entry.id] if uuids.get(link.to_entry_id)]
        draft = Draft(
            **records.fields_of(entry),
            place=f"entry {entry.id}",
            number=entry.id,
            superseded_by=uuids.get(entry.superseded_by or 0),
            links=[DraftLink(uuids[link.to_entry_id], *link[3:]) for link in links],
            collections=tuple(sorted(collections.get(entry.id, ()))),
        )
        yield Exported(entry, draft, links)


def with_details(store: Store, entries: Sequence[Entry]) -> Iterator[Exported]:
    attached = store.attachments.of([entry.id for entry in entries])
    for entry, draft, links in with_links(store, entries):
        # One entry at a time, since either can be large.
        if entry.version > 1:
            draft.history = store.versions.of([entry.id]).get(entry.id, [])
        for name in sorted(info.name for info in attached.get(entry.id, ())):
            if attachment := store.attachments.get(entry.id, name):
                draft.attachments.append(attachment)
        yield Exported(entry, draft, links)


def whole(store: Store, where: Filter = EVERYTHING) -> Iterator[Draft | JournalRecord]:
    """Drafts with their history and attachments; for the whole journal, its records too."""
    for page in store.entries.pages(where):
        yield from (item.draft for item in with_details(store, page))
    if where == EVERYTHING:
        if rules := exclusions_of(store.db):
            yield JournalRecord(EXCLUSIONS, {"rules": rules})
        yield from (JournalRecord(ALIASES, {"items": names}) for names in store.projects.families())
        yield from (
            JournalRecord(TOMBSTONES, {"items": page}) for page in store.sources.tombstone_pages()
        )


def rows(store: Store, where: Filter = EVERYTHING) -> Iterator[dict[str, Any]]:
    """The lines of a full export."""
    for item in whole(store, where):
        yield entry_row(item) if isinstance(item, Draft) else record_row(item)


def was_ever(store: Store, entry: Entry, draft: Draft) -> bool:
    """Whether the draft says only what the entry says now or said in an earlier version."""
    given = _state({name: getattr(draft, name) for name in EDITABLE_FIELDS})
    if given == _state({name: getattr(entry, name) for name in EDITABLE_FIELDS}):
        return True
    versions = store.versions.of([entry.id]).get(entry.id, [])
    return any(given == _state(records.restored(version)) for version in versions)


def _state(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without the differences that a trip through a text file brings."""
    state = {name: values.get(name) or None for name in EDITABLE_FIELDS}
    state["content"] = re.sub(r"\r\n?", "\n", str(state["content"])).strip()
    state["timestamp"] = seconds_of(str(state["timestamp"]))
    return {name: list(v) if isinstance(v, tuple) else v for name, v in state.items()}
