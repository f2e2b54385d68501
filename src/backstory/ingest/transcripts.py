"""Reading agents' transcripts into the journal, each conversation under its own project."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain
from math import ceil
from pathlib import Path

from backstory import limits
from backstory.agents.catalogue import AGENTS
from backstory.agents.transcripts.formats import Transcript, find_transcripts
from backstory.agents.transcripts.reading import TranscriptPass, rewound
from backstory.agents.transcripts.turns import ORIGIN
from backstory.checkout.repository import checkout_root
from backstory.context import Context
from backstory.entries.exclusions import Exclusions
from backstory.errors import InvalidInput
from backstory.ingest.placement import Placement
from backstory.ingest.source import HistorySource, PassResult, TranscriptCounts
from backstory.ingest.transcript_repairs import Repairs
from backstory.model import SourceItem
from backstory.text.times import start_of_last_month

_READ_IN_A_MOMENT, _OPENED_IN_A_MOMENT = 20 * limits.MB, 200
# About ten seconds of reading.
_MOST_URGENT = 120 * limits.MB
_AGENTS = ", ".join(sorted(agent.title for agent in AGENTS if agent.reader))
_READ = f"Backstory reads those of {_AGENTS}."


class TranscriptSource(HistorySource):
    origin = ORIGIN

    def __init__(
        self,
        context: Context,
        path: Path | None,
        *,
        newest_first: bool,
        off_the_record: bool = False,
        is_hooks_own: bool = False,
    ) -> None:
        """With `is_hooks_own`, `path` is the conversation that is going on in this folder."""
        store, here = context.personal.store, context.projects.folder
        Exclusions(store).reopen(ORIGIN, rewound)
        self._placement = Placement(store, context.projects, off_the_record=off_the_record)
        self._reading = TranscriptPass(store.sources.checkpoints(ORIGIN), self._placement.locate)
        self._repairs = Repairs(store, self._reading, context.redact)
        self._path, self._hook_folder = path, here if is_hooks_own else None
        self._files = files = find_transcripts(
            path, checkout_root(here) or here, journal=store.db.location
        )
        unread = filter(self._reading.has_news, reversed(files) if newest_first else files)
        self._unread = _subagents_first([*unread])
        # None where all is read in a moment.
        self._urgent: list[Transcript] | None = None
        self._rest = self._unread
        if _size_of(self._unread) > _READ_IN_A_MOMENT:
            self._urgent = self._of_last_month(context.projects.own_names(), newest_first)
            urgent = set(self._urgent)
            self._rest = (
                [] if context.recent_only_until else [f for f in self._unread if f not in urgent]
            )
        self._size = _size_of(self._urgent or []) + _size_of(self._rest)

    def urgent_items(self) -> Iterable[SourceItem] | None:
        return None if self._urgent is None else self._items_of(self._urgent)

    def items(self) -> Iterable[SourceItem]:
        return self._items_of(self._rest)

    def _items_of(self, files: list[Transcript]) -> Iterable[SourceItem]:
        read = chain.from_iterable(map(self._read, files))
        return self._repairs.made_for(self._placement.placed(read))

    def _read(self, file: Transcript) -> Iterable[SourceItem]:
        self._placement.begin(file, self._hook_folder)
        return self._reading.read(file)

    def _of_last_month(self, own: Sequence[str], is_short_of_time: bool) -> list[Transcript]:
        """This project's, or outside a project all. If they are many, the newest."""
        since = start_of_last_month().timestamp() * 1e9
        recent = sorted((file for file in self._unread if file.modified >= since), reverse=True)
        found, size = set(), 0
        for file in recent[: _OPENED_IN_A_MOMENT if is_short_of_time else None]:
            self._placement.begin(file, self._hook_folder)
            if not own or self._placement.locate(self._reading.folder_of(file)).project in own:
                found.add(file)
                if (size := size + file.size) > _MOST_URGENT:
                    break
        return [file for file in self._unread if file in found]

    def position(self, stored: int) -> tuple[str, int, int | None]:
        done = self._reading.bytes_read
        return "Reading MB", ceil(done / limits.MB), ceil(self._size / limits.MB)

    def settle(self) -> PassResult:
        reading, path = self._reading, self._path
        if path and not path.is_dir():
            _check_is_transcript(reading, self._files[0])
        # A subagent's transcript may have been read after its parent's.
        for parent in self._placement.reads.parents:
            self._placement.reads.hide_stored(parent, own_reads=False)
        more = reading.finished < len(self._unread)
        is_empty = not more and not any(map(reading.is_transcript, self._files))
        counts = TranscriptCounts(
            by_agent=dict(reading.files),
            other_files=reading.other_files,
            unreadable=reading.unreadable,
            unknown_records=dict(reading.unknown),
            own_calls=reading.own_calls,
            off_the_record=self._placement.off_the_record.turns,
            withdrawn=self._repairs.withdrawn,
            repaired=self._repairs.count,
        )
        hint = f"No transcripts are in {path or 'the usual folders'}. {_READ}" if is_empty else None
        if unplaced := self._placement.count_unplaced():
            hint = (
                f"Conversations whose project could not be told, and which no project sees: "
                f"{unplaced:,}. `backstory projects` lists them, and `projects move` places one."
            )
        return PassResult(more, hint, transcripts=counts)


def _subagents_first(files: list[Transcript]) -> list[Transcript]:
    """Each just before its parent, where its place tells which that is: the parent may quote it."""

    def session(file: Transcript) -> tuple[str, bool]:
        parent, is_subagent, _ = file.path.rpartition(f"{os.sep}subagents{os.sep}")
        return (parent, False) if is_subagent else (file.path.removesuffix(".jsonl"), True)

    places = {session(file): place for place, file in enumerate(files)}

    def order(file: Transcript) -> tuple[int, bool]:
        name, is_parent = session(file)
        return places.get((name, True), places[name, is_parent]), is_parent

    return sorted(files, key=order)


def _size_of(files: list[Transcript]) -> int:
    return sum(file.size for file in files)


def _check_is_transcript(reading: TranscriptPass, file: Transcript) -> None:
    if reason := reading.why_foreign(file):
        raise InvalidInput(
            f"{file.path} is not a transcript. {reason} {_READ}",
            "Give a file as the agent wrote it. For a file of entries, use `backstory import`.",
        )
