"""Bringing stored turns into line with a later reading of their transcripts.

The importer replaces a turn's text when it has changed. This does the rest, in place: a turn keeps
its id, and what a person has made of it.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

from backstory.agents.transcripts.branches import Rewind
from backstory.agents.transcripts.formats import READERS
from backstory.agents.transcripts.reading import TranscriptPass
from backstory.agents.transcripts.turns import ORIGIN
from backstory.entries import records
from backstory.entries.cleaner import Cleaner
from backstory.entries.gate import InboundGate
from backstory.errors import InvalidInput
from backstory.model import Checkpoint, Draft, Entry, JournalRecord, SourceItem
from backstory.sources.own_export import TOMBSTONES
from backstory.store import Store
from backstory.text.times import now

_CHANGE = "import"
# The importer stores all that came before a record, and this one changes nothing.
_END_OF_BATCH = JournalRecord(TOMBSTONES, {"items": []})
_OWN_METADATA = ("agent", "branch", "failed", "parent_thread", "scripted", "turn", "withdrawn")


class Repairs:
    def __init__(self, store: Store, reading: TranscriptPass, redact: bool) -> None:
        self._store = store
        # The reading adds to both as it goes.
        self._dropped, self._rewinds = reading.dropped, reading.rewinds
        self._cleaner = Cleaner(redact)
        self._gate = InboundGate(store)
        self.count = 0
        self.withdrawn = 0

    def made_for(self, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        """The same items, each stretch of them once the journal is ready for it."""
        stretch: list[SourceItem] = []
        for item in items:
            stretch.append(item)
            if isinstance(item, Checkpoint):
                self._repair([draft for draft in stretch if isinstance(draft, Draft)])
                yield from stretch[:-1]
                stretch.clear()
                if self._rewinds:
                    # Between the turns and their checkpoint, so that a killed pass does it again.
                    yield _END_OF_BATCH
                    self._mark_withdrawn()
                yield item
        yield from stretch

    def _mark_withdrawn(self) -> None:
        while self._rewinds:
            rewind = self._rewinds.pop(0)
            with self._store.writing():
                turns = self._turns_in(rewind.thread, rewind)
                before = [(turn.metadata or {}).get("withdrawn") for turn in turns]
                marks = [
                    self._mark(one, rewind.withdraws(one.source_id or "", one.timestamp))
                    for one in turns
                ]
                if any(before) or any(marks):
                    self._mark_subagents(rewind, [turn.timestamp for turn in turns], marks)

    def _mark_subagents(self, rewind: Rewind, times: list[str], marks: list[bool]) -> None:
        """Their turns stand or fall with the turn that started them."""
        for thread in self._store.erasure.with_subthreads(rewind.thread) - {rewind.thread}:
            turns = self._turns_in(thread, rewind)
            if turns and (place := bisect_right(times, turns[0].timestamp)):
                for turn in turns:
                    self._mark(turn, marks[place - 1])

    def _turns_in(self, thread: str, rewind: Rewind) -> list[Entry]:
        found = self._store.entries.get_many([*self._store.projects.in_threads([thread])]).values()
        turns = (one for one in found if one.origin == ORIGIN and not one.deleted_at)
        own = (turn for turn in turns if (turn.metadata or {}).get("agent") == rewind.agent)
        return sorted(own, key=lambda turn: (turn.timestamp, turn.id))

    def _mark(self, turn: Entry, is_withdrawn: bool | None) -> bool:
        """None leaves it as it is. Returns how it then stands."""
        metadata = dict(turn.metadata or {})
        was_withdrawn = bool(metadata.pop("withdrawn", False))
        if is_withdrawn is None or is_withdrawn == was_withdrawn:
            return was_withdrawn
        metadata |= {"withdrawn": True} if is_withdrawn else {}
        self._store.entries.update(turn.id, {"metadata": metadata})
        self.withdrawn += is_withdrawn
        return is_withdrawn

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
                    if not self._gate.exclusion_of(draft):
                        self._align(entry, draft, is_edited)
                elif not is_edited and dropped[entry.source_id or ""] in ("", entry.thread):
                    records.revise(store, entry, {"deleted_at": now()}, _CHANGE)
                    self.count += 1

    def _align(self, entry: Entry, draft: Draft, is_edited: bool) -> None:
        is_copy = draft.thread != entry.thread and not _is_rightful(entry, draft)
        keeps_text = is_copy or is_edited
        if keeps_text:
            draft.source_digest = entry.source_digest
        about = draft.metadata or {}
        # A turn that an undo deleted stands again once it is back. Any other keeps its mark.
        is_back = not is_copy and READERS[about["agent"]].deletes_undone_turns
        if (entry.metadata or {}).get("withdrawn") and not is_back:
            draft.metadata = about | {"withdrawn": True}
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
