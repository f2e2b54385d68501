"""One pass over transcript files, each picked up where the last pass left it."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

from backstory.agents.events import Dropped, ReaderState
from backstory.agents.transcripts.branches import Rewind, rewinds_in
from backstory.agents.transcripts.formats import READERS, Transcript, other_agent, recognise
from backstory.agents.transcripts.records import Records, open_records
from backstory.agents.transcripts.turns import Locate, TurnBuffer, stored_name
from backstory.errors import BackstoryError, InvalidInput
from backstory.limits import MB
from backstory.model import Checkpoint, Problem, SourceItem, origin_of
from backstory.text.times import stamp

# How much is read between checkpoints, and how much more while waiting for a good place for one.
_STRETCH_BYTES = 1 * MB
_LONGEST_STRETCH_BYTES = 16 * MB
_LINES_TO_RECOGNISE = 50
_LINES_TO_TELL_APART = 6
# Goes up when files are to be read again, because more is now made of them. 0.1 saved none.
_EDITION = 3

State = dict[str, Any]


class TranscriptPass:
    def __init__(self, checkpoints: dict[str, State], locate: Locate) -> None:
        self._checkpoints = checkpoints
        self._locate = locate
        # For each thread, the lowest `copy_rank` that it has been read with.
        self._ranks: dict[str, int] = {}
        # For each thread, the files in which it went on after a rewind.
        self._restarts: dict[str, set[str]] = defaultdict(set)
        for state in checkpoints.values():
            self._note(state)
        self._rewound = {_thread_in(one) for one in checkpoints.values() if "has_withdrawn" in one}
        self.files: Counter[str] = Counter()
        self.unknown: Counter[str] = Counter()
        self.own_calls = 0
        self.bytes_read = 0
        self.finished = 0
        self.unreadable = 0
        self.other_files = 0
        # For the caller to act on and clear.
        self.dropped: list[Dropped] = []
        self.rewinds: list[Rewind] = []

    def has_news(self, file: Transcript) -> bool:
        state = self._state(file)
        is_outdone = self._has_original(state) and not state.get("is_replaced")
        return is_outdone or state.get("seen") != [file.size, file.modified]

    def is_transcript(self, file: Transcript) -> bool:
        return "agent" in self._state(file)

    def why_foreign(self, file: Transcript) -> str | None:
        """Why the file is not a transcript, once it has been found not to be."""
        return self._state(file).get("foreign")

    def folder_of(self, file: Transcript) -> str:
        """Where its conversation began, going by its first lines. Empty if they do not say."""
        # Reading it in full reports what is wrong with it.
        with suppress(BackstoryError), open_records(Path(file.path)) as records:
            if agent := _opening_state(file, records).get("agent"):
                reader = READERS[agent](Path(file.path), ReaderState())
                for line in islice(records.lines(0, 0), _LINES_TO_RECOGNISE):
                    for record in line.records:
                        list(reader.events(record))
                        if reader.session.folder:
                            return reader.session.folder
        return ""

    def read(self, file: Transcript) -> Iterator[SourceItem]:
        before = self.bytes_read
        try:
            with open_records(Path(file.path)) as records:
                state = yield from self._read(file, records)
        except BackstoryError as error:
            yield Problem(file.path, str(error))
            self.unreadable += 1
            # Damage stays until the file changes; a permission or a package may come any time.
            state = {"foreign": error.message} if isinstance(error, InvalidInput) else {}
        self.finished += 1
        self.bytes_read = before + file.size
        if not state:
            self._checkpoints.pop(_name(file), None)
            return
        self._checkpoints[_name(file)] = state | {
            "seen": [file.size, file.modified],
            "edition": _EDITION,
        }
        self._note(state)
        yield Checkpoint(_name(file), self._checkpoints[_name(file)])

    def _note(self, state: State) -> None:
        thread = _thread_in(state)
        self._ranks[thread] = min(_rank(state), self._ranks.get(thread, _rank(state)))
        for source, path in state.get("restarts", {}).items():
            self._restarts[source].add(path)

    def _has_original(self, state: State) -> bool:
        thread, rank = _thread_in(state), _rank(state)
        return bool(thread) and self._ranks.get(thread, rank) < rank

    def _state(self, file: Transcript) -> State:
        state = self._checkpoints.get(_name(file), {})
        return state if state.get("edition") == _EDITION else {}

    def _is_keyed_by_name(self, file: Transcript) -> bool:
        state = self._checkpoints.get(_name(file), {})
        return "session" in state and state["session"].get(
            "is_keyed_by_name", "edition" not in state
        )

    def _read(self, file: Transcript, records: Records) -> Generator[SourceItem, None, State]:
        state, earlier = self._state(file), self._checkpoints.get(_name(file), {})
        is_anew = (
            "offset" not in state or records.fingerprint(state["offset"]) != state["fingerprint"]
        )
        if is_anew:
            state = _opening_state(file, records)
            if "agent" not in state:
                self.other_files += bool(state)
                return state
            if earlier.get("agent") in READERS and _rank(earlier) < _rank(state):
                # Its turns are stored under that reader's keys.
                state["agent"] = earlier["agent"]
            state["session"] = {"is_keyed_by_name": self._is_keyed_by_name(file)}
            if "has_withdrawn" in earlier:
                state |= {"has_withdrawn": True, "may_be_rewound": True}
        reader = READERS[state["agent"]](Path(file.path), ReaderState(**deepcopy(state["session"])))
        modified = stamp(datetime.fromtimestamp(max(0, file.modified / 1e9), UTC))
        turns = TurnBuffer(reader, self._locate, modified)
        state = dict(state)
        # Turns that were stored from past the checkpoint may be gone too.
        has_changed = state.pop("is_open", False) or (is_anew and "session" in earlier)
        # Another file may have given the thread its turns.
        has_changed |= bool(reader.copy_rank) and Path(file.path).stem in self._ranks
        turns.rewinds.is_suspected = state.get("may_be_rewound", False) or (
            has_changed and reader.deletes_undone_turns
        )
        self.files[reader.agent] += 1
        try:
            yield from self._stretches(file, records, turns, state)
            self._note_rewinds(turns, state)
        finally:
            self.unknown += turns.unknown
            self.own_calls += turns.own_calls
        return state

    def _note_rewinds(self, turns: TurnBuffer, state: State) -> None:
        reader, session = turns.reader, turns.reader.session
        if state.pop("may_be_rewound", False) and not state.get("is_replaced"):
            found = rewinds_in(reader.path, type(reader), is_keyed_by_name=session.is_keyed_by_name)
            for rewind in found:
                if rewind.is_of_source:
                    state.setdefault("restarts", {})[rewind.thread] = str(reader.path)
                if rewind.is_complete or "has_withdrawn" in state or any(rewind.turns.values()):
                    self.rewinds.append(rewind._replace(thread=stored_name(rewind.thread)))
                    self._rewound.add(rewind.thread)
                    state["has_withdrawn"] = True
        for path in self._restarts.get(reader.thread, ()):
            # It may have been read first, or have been deleted since.
            with suppress(BackstoryError):
                found = rewinds_in(Path(path), type(reader), is_keyed_by_name=False)
                self.rewinds += (one for one in found if one.is_of_source)
        if session.parent and session.parent in self._rewound:
            # It may have been started by a turn that is withdrawn already.
            self.rewinds.append(Rewind(reader.agent, stored_name(session.parent), {}))

    def _stretches(
        self, file: Transcript, records: Records, turns: TurnBuffer, state: State
    ) -> Iterator[SourceItem]:
        """Keeps `state` at the last line that left no call waiting for its result."""
        before, start = self.bytes_read, state["offset"]
        for line in records.lines(state["offset"], state["line"]):
            for record in line.records:
                turns.add(record, line.number)
                if folder := turns.reader.session.folder:
                    # Agents resume a conversation only from there.
                    state.setdefault("began_in", folder)
            if line.fault:
                yield Problem(f"{file.path}, line {line.number}", str(line.fault))
            is_overdue = line.end - start > _LONGEST_STRETCH_BYTES
            if is_overdue:
                turns.stop_waiting()
            if not turns.is_settled or line.is_document:
                state["is_open"] = True
                continue
            state.pop("is_open", None)
            state.update(offset=line.end, line=line.number)
            state["session"] = turns.reader.session.saved()
            # The next record may show a reply to have been a summary.
            if is_overdue or (line.end - start > _STRETCH_BYTES and not turns.ends_with_reply):
                yield from self._drain(records, turns, state)
                start, self.bytes_read = line.end, before + min(line.end, file.size)
                yield Checkpoint(_name(file), state | {"seen": None, "edition": _EDITION})
        turns.finish()
        yield from self._drain(records, turns, state)

    def _drain(self, records: Records, turns: TurnBuffer, state: State) -> Iterator[SourceItem]:
        if turns.reader.copy_rank:
            state["session"] = turns.reader.session.saved() | {"time": ""}
            state["is_replaced"] = self._has_original(state)
        if state.get("is_replaced"):
            turns.drop_all()
        yield from turns.take()
        self.dropped += turns.dropped
        turns.dropped.clear()
        state["fingerprint"] = records.fingerprint(state["offset"])
        if turns.rewinds.is_suspected:
            state["may_be_rewound"] = True


def rewound(state: State) -> State:
    """A checkpoint from which its file is read again."""
    return state | {"edition": None}


def _opening_state(file: Transcript, records: Records) -> State:
    """Has no agent if the file is not a transcript, or has no whole record yet."""
    lines = records.lines(0, 0)
    opening = [*islice(lines, _LINES_TO_TELL_APART)]
    if other := other_agent(file.path, [record for line in opening for record in line.records]):
        return {"foreign": f"It is a file of {other}, which is not supported."}
    first = opening[0] if opening else None
    for line in islice(chain(opening, lines), _LINES_TO_RECOGNISE):
        if line.records and (reader := recognise(line.records[0])):
            return {"agent": reader.agent, "offset": 0, "line": 0}
    if first and first.fault:
        return {"foreign": f"Line {first.number}: {first.fault.message}"}
    return {"foreign": "Its records are of another kind."} if first else {}


def _rank(state: State) -> int:
    return READERS[state["agent"]].copy_rank if state.get("agent") in READERS else 0


def _thread_in(state: State) -> str:
    session = state.get("session", {})
    return str(session.get("parent") or session.get("thread") or "")


def _name(file: Transcript) -> str:
    return origin_of("file", file.path)
