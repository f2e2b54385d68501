"""What Backstory does at each of an agent's events, in a process of its own or in a server.

Nothing here imports the journal until there is something to look up.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from backstory import settings
from backstory.agents.catalogue import compaction_mark, hook_reply, is_heard
from backstory.agents.hook_events import HookInput, Moment
from backstory.errors import BackstoryError
from backstory.hook_files import HookFiles, digest_of
from backstory.hooks import prompts
from backstory.hooks.moments import FAILURE, FILE, PROMPT, START, turned_off
from backstory.hooks.session import Session

if TYPE_CHECKING:
    from backstory.journal import Journal

SPOKE, SILENT, TIMED_OUT, FAILED = "spoke", "silent", "timed out", "failed"
# Stands for the moment when it is reading history that goes wrong.
READING = "reading"
# What a session's file says of the brief. It is owed from a start or a compaction, until tried.
BRIEFED, _OWED, _TRIED = "briefed", "brief owed", "brief tried"

# Shares of a hook's time that each step leaves for those after it.
_FOR_ANSWERING = 0.5
_FOR_EMBEDDING = 0.4
_FOR_CLOSING = 0.17
_FOR_EXIT = 0.06

_STARTS = (Moment.START, Moment.SUBAGENT_START)
_EMPTYING = ("compact", "clear")
_PAUSES = (Moment.STOP, Moment.END, Moment.COMPACTION)


class Opener(Protocol):
    def __call__(self, *, read_only: bool) -> "AbstractContextManager[Journal]":
        """The journal, as seen from the agent's folder."""


class Answer(NamedTuple):
    text: str = ""
    # For `doctor`. It never quotes a prompt or an entry.
    why: str = ""
    # The entries that the text gives.
    entries: Sequence[str] = ()
    # What the session need not be told again.
    settled: Sequence[str] = ()


class Hook:
    def __init__(self, given: HookInput, location: str, deadline: float) -> None:
        self._given = given
        self._location = location
        self._files = HookFiles(location)
        self._session = Session(self._files, given)
        self._deadline = deadline
        self._seconds = deadline - time.time()
        self._moment = _moment_of(given)
        self._off = turned_off()
        self._note_compaction()
        self._silence = self._reason_for_silence()

    @property
    def is_idle(self) -> bool:
        """Whether `run` can do without the journal."""
        has_lookup = self._silence is None or self._owes_brief()
        return not (has_lookup or self._given.moment in (Moment.START, *_PAUSES))

    def run(
        self, say: Callable[[str], None], opener: Opener | None, in_server: bool = False
    ) -> None:
        """`say` is called once, by the deadline, with the agent's reply."""
        given, reading = self._given, None
        self._note_start()
        if opener and given.moment in (Moment.START, *_PAUSES):
            reserve = _FOR_ANSWERING if given.moment is Moment.START else _FOR_EMBEDDING
            reading = _started(partial(self._read, opener, reserve))
            reading.join(self._left(_FOR_ANSWERING if given.moment is Moment.START else _FOR_EXIT))
        self._answer(say, opener, in_server)
        if reading and opener and not in_server:
            reading.join(self._left(_FOR_EXIT))
            if not reading.is_alive():
                _started(partial(self._embed, opener, _FOR_CLOSING)).join(self._left(_FOR_EXIT))
        if reading and reading.is_alive() and given.moment in _PAUSES:
            self.record(TIMED_OUT, "It ran out of time reading history, and will go on next time.")

    def record(self, outcome: str, why: str, entries: Sequence[str] = ()) -> None:
        given = self._given
        event = {
            "at": self._deadline,
            "moment": self._moment or READING,
            "agent": given.agent,
            "session": digest_of(given.session or ""),
            "outcome": outcome,
            "why": why,
        }
        self._files.record(event | {"entries": list(entries)} if entries else event)
        if outcome == TIMED_OUT:
            complain(why)

    def _note_compaction(self) -> None:
        """Some agents tell of one only in their transcript."""
        mark = compaction_mark(self._given) if self._moment == PROMPT else None
        if mark and (position := self._session.compaction_at(mark)):
            self._session.start_over([_OWED], position)

    def _note_start(self) -> None:
        given = self._given
        if given.moment is Moment.COMPACTION:
            is_only_a_check = (
                compaction_mark(given) and given.transcript and given.transcript.is_file()
            )
            if not is_only_a_check:
                self._session.start_over([_OWED])
        elif given.moment is Moment.START and given.source in _EMPTYING:
            self._session.start_over([_OWED])
        elif given.moment is Moment.START and self._silence is None:
            self._session.add([_OWED])
            self._files.drop_old_sessions()

    def _owes_brief(self) -> bool:
        """After a start that ran out of time, or a compaction that no start follows."""
        is_owed = _OWED in self._session and _TRIED not in self._session
        return (
            is_owed and self._moment == PROMPT and START not in self._off and is_heard(self._given)
        )

    def _reason_for_silence(self) -> str | None:
        """None if there is something to look up. Empty if this is no moment to speak."""
        given = self._given
        if self._moment is None or self._moment in self._off or not is_heard(given):
            return ""
        if self._moment == START:
            is_own = given.moment is Moment.START or given.subagent
            is_new = not is_own or BRIEFED not in self._session or given.source in _EMPTYING
            return None if is_new else "This session has had its brief."
        if self._moment == PROMPT and not prompts.has_subject(given.prompt):
            return "The prompt has no subject."
        if self._moment == FAILURE and not prompts.error_of(given):
            return (
                "The output holds no error message." if given.moment is Moment.TOOL_FAILED else ""
            )
        is_there = os.path.isfile(os.path.expanduser(self._location))  # noqa: PTH111, PTH113
        return None if is_there or settings.is_postgres_url(self._location) else ""

    def _answer(self, say: Callable[[str], None], opener: Opener | None, in_server: bool) -> None:
        moments = [START] if self._owes_brief() else []
        if self._moment and self._silence is None:
            moments.append(self._moment)
        if not (moments and opener):
            say(hook_reply(self._given, ""))
            if self._silence:
                self.record(SILENT, self._silence)
            return
        results: list[Answer | Exception] = []

        def look_up() -> None:
            try:
                results.append(self._look_up(opener, moments, in_server))
            except Exception as error:
                results.append(error)

        _started(look_up).join(self._left(_FOR_EXIT))
        # What comes later is never heard, so it must not count as given.
        result = results[0] if results else None
        say(hook_reply(self._given, result.text if isinstance(result, Answer) else ""))
        if isinstance(result, Answer):
            self._session.add([*result.settled, *[_TRIED] * (START in moments)])
            self.record(SPOKE if result.text else SILENT, result.why, result.entries)
        elif result is None:
            self.record(TIMED_OUT, "It ran out of time.")
        else:
            complain(str(result))
            code = result.code if isinstance(result, BackstoryError) else type(result).__name__
            self.record(FAILED, f"It failed with {code}.")

    def _look_up(self, opener: Opener, moments: list[str], in_server: bool) -> Answer:
        from backstory.hooks.recall import Recall
        from backstory.journal.host import Host

        # Read-only, so that it neither waits for a lock nor embeds a backlog first.
        with opener(read_only=True) as journal:
            if PROMPT in moments and not in_server and Host(journal).has_small_backlog():
                embedding = _started(partial(self._embed, opener, _FOR_ANSWERING))
                embedding.join(self._left(_FOR_ANSWERING - _FOR_EXIT))
            return Recall(journal, self._given, self._session).answer(moments)

    def _read(self, opener: Opener, reserve: float) -> None:
        """This conversation first, then the repository, then whatever other agents have said."""
        from backstory.journal.host import Host

        own = self._given.transcript
        with suppress(BackstoryError), opener(read_only=False) as journal:
            steps: list[Callable[..., object]] = [
                *([partial(journal.ingest_transcripts, own)] if own else []),
                partial(journal.ingest_git, None),
                partial(Host(journal).sync_remembered),
                partial(journal.ingest_docs, None),
                partial(journal.ingest_transcripts, None),
            ]
            for step in steps:
                # A new session has no transcript yet, and a folder need not be a repository.
                with suppress(BackstoryError):
                    if seconds := self._left(reserve):
                        step(wait=False, time_limit=seconds / 2)

    def _embed(self, opener: Opener, reserve: float) -> None:
        from backstory.journal.host import Host

        stop = threading.Event()
        timer = threading.Timer(self._left(reserve), stop.set)
        timer.daemon = True
        timer.start()
        try:
            with suppress(BackstoryError), opener(read_only=False) as journal:
                if self._left(reserve):
                    Host(journal).embed_until(stop)
        finally:
            timer.cancel()

    def _left(self, reserve: float) -> float:
        return max(0.0, self._deadline - reserve * self._seconds - time.time())


def _moment_of(given: HookInput) -> str | None:
    if given.moment in _STARTS:
        return START
    if given.moment is Moment.PROMPT:
        return PROMPT
    if given.moment is Moment.TOOL_FAILED:
        # An edit that does not apply says nothing of the project.
        return FAILURE if given.command or not given.files else None
    if given.moment is Moment.TOOL_SUCCEEDED:
        return FILE if given.files else FAILURE if given.may_have_failed else None
    return None


def _started(work: Callable[[], None]) -> threading.Thread:
    """Nobody waits for it past the deadline. A transaction that is cut short is undone."""
    thread = threading.Thread(target=work, name="hook", daemon=True)
    thread.start()
    return thread


def complain(message: str) -> None:
    with suppress(OSError):
        print(f"backstory hook: {message}", file=sys.stderr, flush=True)
