"""Bringing stored turns into line with a later reading of their transcripts.

The importer replaces a turn's text when it has changed. This does the rest, in place: a turn keeps
its id, and what a person has made of it.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

from backstory.agents.events import Dropped
from backstory.agents.transcripts.turns import ORIGIN
from backstory.entries import records
from backstory.entries.cleaner import Cleaner
from backstory.errors import InvalidInput
from backstory.model import Checkpoint, Draft, Entry, SourceItem
from backstory.store import Store
from backstory.text.times import now

_CHANGE = "import"
_OWN_METADATA = ("agent", "branch", "failed", "parent_thread", "turn")


class Repairs:
    def __init__(self, store: Store, dropped: list[Dropped], redact: bool) -> None:
        """The reading adds to `dropped` as it goes."""
        self._store = store
        self._dropped = dropped
        self._cleaner = Cleaner(redact)
        self.count = 0

    def made_for(self, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        """The same items, each stretch of them once the journal is ready for it."""
        stretch: list[SourceItem] = []
        for item in items:
            stretch.append(item)
            if isinstance(item, Checkpoint):
                self._repair([draft for draft in stretch if isinstance(draft, Draft)])
                yield from stretch
                stretch.clear()
        yield from stretch

    def _repair(self, drafts: list[Draft]) -> None:
        store, dropped = self._store, dict(self._dropped)
        self._dropped.clear()
        drafted = {draft.source_id or "": draft for draft in drafts}
        known = store.entries.with_source_ids([*dropped, *drafted])
        ids = [one.id for one in known if one.origin == ORIGIN and not one.deleted_at]
        if not ids:
            return
        with store.writing():
            versions = store.versions.of(ids)
            for entry in store.entries.get_many(ids).values():
                is_edited = any(old.change != _CHANGE for old in versions.get(entry.id, ()))
                if draft := drafted.get(entry.source_id or ""):
                    self._align(entry, draft, is_edited)
                elif not is_edited and dropped[entry.source_id or ""] in ("", entry.thread):
                    records.revise(store, entry, {"deleted_at": now()}, _CHANGE)
                    self.count += 1

    def _align(self, entry: Entry, draft: Draft, is_edited: bool) -> None:
        is_copy = draft.thread != entry.thread and not _is_rightful(entry, draft)
        keeps_text = is_copy or is_edited
        if keeps_text:
            draft.source_digest = entry.source_digest
        if is_copy or not self._changes(entry, draft, keeps_text):
            return
        try:
            self._cleaner.draft(draft := copy(draft))
        except InvalidInput:
            return  # the importer reports it
        if changes := self._changes(entry, draft, keeps_text):
            # No version: nothing that was said changes, and this may befall every turn at once.
            self._store.entries.update(entry.id, changes)
            self.count += draft.source_digest == entry.source_digest

    def _changes(self, entry: Entry, draft: Draft, keeps_text: bool) -> dict[str, Any]:
        theirs = {k: v for k, v in (entry.metadata or {}).items() if k not in _OWN_METADATA}
        metadata = theirs | (draft.metadata or {})
        if keeps_text and entry.role != draft.role:
            metadata.pop("turn", None)
        wanted: dict[str, Any] = {"metadata": metadata}
        if draft.thread != entry.thread:
            wanted |= {"thread": draft.thread, "timestamp": draft.timestamp}
        if not keeps_text:
            names = ("role", "author", "content_type", "files")
            wanted |= {name: getattr(draft, name) for name in names}
        return {name: value for name, value in wanted.items() if getattr(entry, name) != value}


def _is_rightful(entry: Entry, draft: Draft) -> bool:
    """Whether the turn belongs in the draft's thread: copies are made later, if they are dated."""
    if draft.timestamp == entry.timestamp:
        return (draft.metadata or {}).get("parent_thread") == entry.thread
    return draft.timestamp < entry.timestamp
