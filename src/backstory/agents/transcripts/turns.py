"""Events gathered into entries: one for a message, one for a tool call with its output."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from backstory import limits
from backstory.agents.events import (
    ANSWER,
    REPORT,
    Called,
    Dropped,
    Event,
    Linked,
    Reader,
    Record,
    Restarted,
    Returned,
    Said,
    Undone,
    Unknown,
    command_of,
    describe_call,
    files_named,
    without,
)
from backstory.agents.transcripts.branches import RewindWatch
from backstory.agents.transcripts.echo import (
    MEMORY_TAG,
    is_own_call,
    is_own_output,
    may_be_own_call,
)
from backstory.agents.words import answers_text, refusal_text, spoken_part, typed_part
from backstory.checkout.paths import is_absolute, local_path, path_inside
from backstory.errors import InvalidInput
from backstory.model import Draft, origin_of
from backstory.sources.cutting import pieces, shorten
from backstory.text.private import private_texts
from backstory.text.times import parse_moment, stamp

ORIGIN = origin_of("transcripts", "")
CALL_CHARACTERS = 600
OUTPUT_CHARACTERS = 2_000
# Reading or editing a file echoes its text, which the repository already has. An error is short.
FILE_OUTPUT_CHARACTERS = 400

_REFUSED = "The user refused this call."
_FILES_PER_REPLY = 20
_REMEMBERED_CALLS = 50
_UNKNOWN_KINDS = 50
# Colours would glue themselves to words, and hide a secret from its pattern.
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")

# The transcript may come from another system than the one reading it.


class Place(NamedTuple):
    project: str | None = None
    # The top of the checkout, spelled as the conversation spells it.
    root: str = ""


Locate = Callable[[str], Place]
"""Given the working folder that a transcript names, which may be empty or long gone."""


@dataclass(slots=True)
class _PendingTurn:
    role: str
    text: str
    files: tuple[str, ...]
    thread: str
    time: str
    place: Place
    line: int
    metadata: Record
    output: str = ""
    call_id: str = ""
    is_command: bool = False
    may_be_own: bool = False
    folder: str = ""
    # The arguments of a call that asks the person something.
    asked: object = None


class TurnBuffer:
    """Holds turns until they are taken, since later records complete or repeat them."""

    def __init__(self, reader: Reader, locate: Locate, default_time: str) -> None:
        self.reader = reader
        self.unknown: Counter[str] = Counter()
        self.own_calls = 0
        self.dropped: list[Dropped] = []
        self._session = reader.session
        self._locate = locate
        self._time = default_time
        self._line = 0
        self._turns: dict[str, _PendingTurn] = {}
        # Call ids, and the key of each one's turn.
        self._unanswered: dict[str, str] = {}
        self._last_reason = ""
        self.rewinds = RewindWatch(reader.session)

    @property
    def is_settled(self) -> bool:
        """Whether reading could start afresh from here and miss nothing."""
        # Only the next turn can tell a subagent's report from its narration.
        may_have_reported = bool(self._session.parent) and self.ends_with_reply
        return self.reader.is_settled and not self._unanswered and not may_have_reported

    @property
    def ends_with_reply(self) -> bool:
        return bool(self._turns) and next(reversed(self._turns.values())).role == "assistant"

    def add(self, record: Record, line: int) -> None:
        self._line = line
        self._take_in(self.reader.events(record))

    def finish(self) -> None:
        self._take_in(self.reader.last_events())

    def _take_in(self, events: Iterator[Event]) -> None:
        for event in events:
            match event:
                case Linked():
                    self.rewinds.link(event)
                case Said():
                    self._said(event)
                case Called():
                    self._called(event)
                case Returned():
                    self._returned(event)
                case Undone() | Restarted():
                    self.rewinds.is_suspected = True
                case Dropped():
                    self._drop(event)
                case Unknown(kind):
                    is_named = kind in self.unknown or len(self.unknown) < _UNKNOWN_KINDS
                    self.unknown[(is_named and _clean(kind[:40])) or "other"] += 1

    def stop_waiting(self) -> None:
        self._unanswered.clear()

    def drop_all(self) -> None:
        for key in [*self._turns]:
            self._drop(Dropped(key))

    def take(self) -> Iterator[Draft]:
        turns, self._turns = self._turns, {}
        _mark_reports([turn for turn in turns.values() if turn.text or turn.output])
        private: list[str] = []
        for key, turn in turns.items():
            if turn.role == "user":
                private += private_texts(turn.text)
            else:
                # The agent saw it, and may repeat it without the tags.
                for text in private:
                    turn.text = turn.text.replace(text, "[REDACTED:private]")
                    turn.output = turn.output.replace(text, "[REDACTED:private]")
            yield from self._drafts(key, turn)

    def _said(self, said: Said) -> None:
        own = typed_part(said.text) if said.role == "user" else spoken_part(said.text)
        text = _clean(without(own, MEMORY_TAG)).strip()
        if not text and said.text.strip():
            self._drop(Dropped(said.key))
            return
        if said.role == "user" and text and said.kind != ANSWER:
            # The user interrupted any call that is still open. A subagent's task does not.
            turns, thread = self._turns, stored_name(self._session.thread)
            self._unanswered = {
                call: key
                for call, key in self._unanswered.items()
                if self._session.parent and key in turns and turns[key].thread != thread
            }
            self._session.touched = ()
        turn = self._hold(said.key, said.role, text, tuple(self._session.touched))
        if said.kind:
            turn.metadata["turn"] = said.kind

    def _called(self, call: Called) -> None:
        session, self._last_reason = self._session, ""
        others = [own for own in session.own_calls if own != call.call_id]
        if (earlier := self._turns.get(call.key)) and earlier.role == "tool":
            # A call takes the place of an earlier one with its key.
            self._unanswered.pop(earlier.call_id, None)
        if is_own_call(call.tool, call.arguments):
            self.own_calls += 1
            self._unanswered.pop(call.call_id, None)
            self._drop(Dropped(call.key))
            session.own_calls = (*others, call.call_id)[-_REMEMBERED_CALLS:]
            return
        session.own_calls = tuple(others)
        text = _clean(describe_call(call.tool, call.arguments))
        root = self._locate(session.folder).root
        files = tuple(
            _clean(recorded)
            for path in files_named(call.arguments)[: limits.FILES]
            if len(recorded := recorded_path(path, session.folder, root)) <= limits.PATH_CHARACTERS
        )
        if files:
            session.touched = tuple(dict.fromkeys((*session.touched, *files)))[-_FILES_PER_REPLY:]
        text = shorten(without(text, MEMORY_TAG), CALL_CHARACTERS)
        turn = self._hold(call.key, "tool", text, files)
        turn.files, turn.is_command = files, bool(command_of(call.arguments))
        turn.call_id = call.call_id
        turn.may_be_own = may_be_own_call(call.tool, call.arguments)
        turn.asked = (call.arguments or {}) if call.tool in self.reader.question_tools else None
        self._unanswered[call.call_id] = call.key

    def _returned(self, result: Returned) -> None:
        key = self._unanswered.get(result.call_id, "")
        call = self._turns.get(key)
        if result.reason:
            self._complete(result._replace(output=_REFUSED, failed=False))
            self._refused(key or result.key, call.text if call else "", result.reason)
            return
        asked = call.asked if call else None
        if asked is not None and (text := answers_text(self.reader.answers(asked, result.output))):
            result = result._replace(output=text, kind=ANSWER)
        self._complete(result)

    def _refused(self, key: str, call: str, reason: str) -> None:
        # Calls made together are refused together, each with the same reason.
        if reason != self._last_reason:
            self._said(Said(f"{key}#answer", "user", refusal_text(call, reason), ANSWER))
        self._last_reason = reason

    def _complete(self, result: Returned) -> None:
        if result.call_id in self._session.own_calls:
            return
        key = self._unanswered.pop(result.call_id, None)
        turn = self._turns.get(key or "")
        if is_own_output(result.output, is_likely=bool(turn and turn.may_be_own)):
            self.own_calls += 1
            self._drop(Dropped(key or result.key))
            return
        if key is None:
            turn = self._hold(result.key, "tool", "", ())
        if turn is None:
            return
        output = _clean(without(result.output, MEMORY_TAG)).strip()
        if result.kind and output:
            turn.role = "user" if result.kind == ANSWER else "assistant"
            turn.text, turn.output, turn.files = output, "", ()
            turn.metadata["turn"] = result.kind
            if key not in (None, result.key):
                # Release 0.1 stored it apart from its call if the subagent's turns came between.
                self._drop(Dropped(result.key))
            return
        turn.output = shorten(output, FILE_OUTPUT_CHARACTERS if turn.files else OUTPUT_CHARACTERS)
        if result.failed and turn.is_command:
            turn.metadata["failed"] = True

    def _drop(self, turn: Dropped) -> None:
        self._turns.pop(turn.key, None)
        self.dropped.append(turn)

    def _hold(self, key: str, role: str, text: str, files: tuple[str, ...]) -> _PendingTurn:
        session = self._session
        if turn := self._turns.get(key):
            turn.role, turn.text = role, text or turn.text
            return turn
        about = {"agent": self.reader.agent, "parent_thread": session.parent}
        # Git calls a detached checkout's branch HEAD.
        about["branch"] = "" if session.branch == "HEAD" else session.branch
        metadata: Record = {name: stored_name(value) for name, value in about.items() if value}
        if session.is_scripted:
            metadata["scripted"] = True
        place = self._locate(session.folder)
        thread = stored_name(self.reader.thread)
        turn = _PendingTurn(role, text, files, thread, session.time, place, self._line, metadata)
        turn.folder = session.folder
        self._turns[key] = turn
        return turn

    def _drafts(self, key: str, turn: _PendingTurn) -> Iterator[Draft]:
        with suppress(InvalidInput):
            self._time = stamp(parse_moment(turn.time)) if turn.time else self._time
        text = f"{turn.text}\n\n{turn.output}".strip()
        parts = pieces(text, is_output=turn.role == "tool")
        for number, content in enumerate(filter(str.strip, parts), 1):
            yield Draft(
                content=content,
                content_type="tool" if turn.role == "tool" else "message",
                entry_type="development_note",
                timestamp=self._time,
                project=turn.place.project,
                thread=turn.thread,
                author=turn.role,
                role=turn.role,
                files=turn.files,
                metadata=dict(turn.metadata),
                origin=ORIGIN,
                source_id=key if number == 1 else f"{key}+{number}",
                # A turn changes only by growing: a fork's copy, with its other thread and time,
                # is no new version. A hash would also let a redacted password be guessed.
                source_digest=str(len(content)),
                folder=turn.folder,
                repository=self._session.repository,
                place=f"{self.reader.path}, line {turn.line}",
            )


def _mark_reports(turns: list[_PendingTurn]) -> None:
    """What a subagent says last, or before it is given more to do, is its report."""
    following: dict[str, str] = {}
    for turn in reversed(turns):
        is_last = following.get(turn.thread, "user") == "user"
        if is_last and turn.role == "assistant" and "parent_thread" in turn.metadata:
            turn.metadata.setdefault("turn", REPORT)
        following[turn.thread] = ANSWER if turn.metadata.get("turn") == ANSWER else turn.role


def stored_name(text: str) -> str:
    return _clean(text[: limits.NAME_CHARACTERS])


def _clean(text: str) -> str:
    """JSON can carry NULs and halves of surrogate pairs, which a database cannot."""
    if "\x1b" in text:
        text = _TERMINAL_CODE.sub("", text)
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    text = text.replace("\0", "")
    # One character is found many times faster than two.
    return text.replace("\r\n", "\n") if "\r" in text else text


def recorded_path(path: str, folder: str, root: str) -> str:
    """Relative to the root if it is inside it, with forward slashes."""
    if is_absolute(path) or path.startswith(("~/", "~\\")):
        full = local_path(path)
    else:
        full = posixpath.join(local_path(folder), path.replace("\\", "/"))
    return (root and path_inside(full, root)) or posixpath.normpath(full.replace("\\", "/"))
