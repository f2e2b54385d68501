"""Which turns of a conversation the person took back, by a rewind, an undo or an edit.

A conversation is a tree of steps, usually one for each prompt. The steps from the root to the
latest one stand, and all others are withdrawn.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from backstory.agents.events import (
    Called,
    Event,
    Linked,
    Reader,
    ReaderState,
    Restarted,
    Returned,
    Said,
    Undone,
)
from backstory.agents.transcripts.records import open_records
from backstory.errors import BackstoryError, InvalidInput
from backstory.text.times import parse_moment, stamp

# What makes several entries of one turn: a reason given with it, and the pieces of a long text.
_ENTRY_SUFFIX = re.compile(r"(?:#answer)?(?:\+\d+)?\Z")
# How many records' ids go into a checkpoint, and how many are held in memory.
_SAVED_IDS, _HELD_IDS = 3, 100_000
_PROMPT_START = 2_000


class Rewind(NamedTuple):
    """How the turns of a thread stand now."""

    agent: str
    thread: str
    # By key, whether each is withdrawn.
    turns: dict[str, bool]
    # Set if a stored turn that is not listed was taken out of the transcript.
    is_complete: bool = False
    # If set, that holds only of turns from before this time.
    until: str = ""
    # Set if this is a conversation that the transcript was restarted from.
    is_of_source: bool = False

    def withdraws(self, source_id: str, time: str) -> bool | None:
        """None if the transcript does not say."""
        is_covered = self.is_complete and (not self.until or time < self.until)
        return self.turns.get(_key_in(source_id), is_covered or None)


class RewindWatch:
    """Notices a jump while a transcript is read. Where it leads takes `rewinds_in` to tell."""

    def __init__(self, session: ReaderState) -> None:
        self.is_suspected = False
        self._session = session
        self._in_step = set(session.latest)
        # Hashes of every id in the file so far, unless reading began part way or they are too many.
        self._earlier: set[int] | None = None if session.latest else set()

    def link(self, record: Linked) -> None:
        parent, session, earlier = record.parent, self._session, self._earlier
        if parent == "":
            self.is_suspected |= record.starts_step and bool(session.latest)
        elif parent is not None and parent not in self._in_step:
            # A link with no record of its own may lead into an earlier file.
            self.is_suspected |= earlier is None or hash(parent) in earlier or not record.id
        if record.starts_step:
            self._in_step.clear()
            session.latest = ()
        if parent is not None:
            self._in_step.add(record.id)
            session.latest = (record.id, *session.latest)[:_SAVED_IDS]
            if earlier is not None:
                earlier.add(hash(record.id))
                self._earlier = earlier if len(earlier) < _HELD_IDS else None


@dataclass(slots=True, eq=False)
class _Step:
    parent: "_Step | None" = field(repr=False)
    is_cancelled: bool = False


class _Tree:
    def __init__(self) -> None:
        self._root = self._latest = self._current = _Step(None)
        self._steps: dict[str, _Step] = {}
        self._first_steps: dict[str, _Step] = {}
        self._turns: dict[str, _Step] = {}
        self._is_repeat = False
        self._has_links = False

    def link(self, record: Linked) -> None:
        first = self._first_steps.get(record.id)
        self._is_repeat = first is not None and not first.is_cancelled
        # A link that leads nowhere withdraws nothing.
        step = self._latest
        if not self._is_repeat:
            if record.parent in self._steps:
                step, self._has_links = self._steps[record.parent or ""], True
            elif record.parent == "" and record.starts_step and self._has_links:
                step = self._root
            if record.starts_step:
                step = self._latest = _Step(step)
            if record.id:
                self._first_steps[record.id] = step
        self._current = step
        if record.id:
            self._steps[record.id] = step

    def undo(self, undone: Undone) -> None:
        path, target = self._path(), self._first_steps.get(undone.id)
        if not undone.id:
            steps = path[: min(undone.steps, len(path) - 1)]
        elif target is None or target not in path[:-1]:
            return
        elif undone.keeps_later:
            target.is_cancelled = True
            return
        else:
            steps = path[: path.index(target) + 1]
        for step in steps:
            step.is_cancelled = True
        self._latest = self._current = path[len(steps)]

    def add(self, key: str) -> None:
        if not self._is_repeat or key not in self._turns:
            self._turns[key] = self._current

    def withdrawn(self) -> dict[str, bool]:
        standing = {step for step in self._path() if not step.is_cancelled}
        return {key: step not in standing for key, step in self._turns.items()}

    def _path(self) -> list[_Step]:
        """From the latest step back to the root."""
        path = [self._latest]
        while parent := path[-1].parent:
            path.append(parent)
        return path


def rewinds_in(path: Path, kind: type[Reader], *, is_keyed_by_name: bool) -> Iterator[Rewind]:
    """Reads the whole transcript again, since a rewind can reach back to any turn."""
    trees: dict[str, _Tree] = defaultdict(_Tree)
    is_restarted = False
    for file in (*kind.earlier_files(path), path):
        reader = kind(file, ReaderState(is_keyed_by_name=is_keyed_by_name))
        for event in _events(reader):
            tree = trees[reader.thread]
            if isinstance(event, Linked):
                tree.link(event)
            elif isinstance(event, Undone):
                tree.undo(event)
            elif isinstance(event, Restarted):
                is_restarted = True
            elif isinstance(event, Said | Called | Returned):
                tree.add(_key_in(event.key))
    # Nothing may be left of it.
    trees.setdefault(reader.thread, _Tree())
    is_complete, until = reader.deletes_undone_turns, _stamp(reader.complete_until)
    for thread, tree in trees.items():
        yield Rewind(kind.agent, thread, tree.withdrawn(), is_complete, until)
    if is_restarted:
        # The source may have been deleted.
        with suppress(BackstoryError, OSError):
            yield from _left_behind(path, kind)


class _TurnTree:
    def __init__(self, path: Path, kind: type[Reader]) -> None:
        reader = kind(path, ReaderState())
        self.restart: Restarted | None = None
        # By each turn's key.
        self.times: dict[str, str] = {}
        self.prompts: dict[str, str] = {}
        for event in _events(reader):
            if isinstance(event, Restarted):
                self.restart = event
            elif isinstance(event, Said | Called | Returned):
                self.times[_key_in(event.key)] = _stamp(reader.session.time)
            if isinstance(event, Said) and event.role == "user" and event.text:
                self.prompts[event.key] = " ".join(event.text[:_PROMPT_START].split())
        self.thread = reader.thread


def _left_behind(path: Path, kind: type[Reader]) -> Iterator[Rewind]:
    """The turns that a restarted conversation's source had by then, and that were not copied."""
    own = _TurnTree(path, kind)
    if not own.restart:
        return
    source = _TurnTree(own.restart.source, kind)
    written = stamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
    new = (time for key, time in own.times.items() if key not in source.times)
    began = min(new, default=written)
    left = {
        key: True for key, time in source.times.items() if key not in own.times and time < began
    }
    first = next((text for key, text in source.prompts.items() if key in left), "")
    if not first or not first.startswith(own.restart.prompt):
        return
    # A copied turn is stored under the conversation that first had it.
    seen = {own.thread}
    while source.thread not in seen:
        seen.add(source.thread)
        yield Rewind(kind.agent, source.thread, left, is_of_source=True)
        source = _TurnTree(source.restart.source, kind) if source.restart else source


def _events(reader: Reader) -> Iterator[Event]:
    with open_records(reader.path) as records:
        for line in records.lines(0, 0):
            for record in line.records:
                yield from reader.events(record)
    yield from reader.last_events()


def _stamp(time: str) -> str:
    with suppress(InvalidInput):
        return time and stamp(parse_moment(time))
    return ""


def _key_in(source_id: str) -> str:
    return _ENTRY_SUFFIX.sub("", source_id)
