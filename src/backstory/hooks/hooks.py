"""What Backstory does at each of an agent's events, in a process of its own or in a server.

Nothing here imports the journal until there is something to look up.
"""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from backstory import settings
from backstory.agents.catalogue import compaction_mark, hook_notice, hook_reply, is_heard
from backstory.agents.hook_events import HookInput, Moment
from backstory.errors import BackstoryError
from backstory.hook_files import HookFiles, digest_of
from backstory.hooks import prompts
from backstory.hooks.moments import FAILURE, FILE, PROMPT, START, turned_off
from backstory.hooks.session import Session
from backstory.text.off_the_record import asks_off_the_record, off_the_record_notice
from backstory.text.prompts import own_words

if TYPE_CHECKING:
    from backstory.hooks.catch_up import Opener

SPOKE, SILENT, TIMED_OUT, FAILED = "spoke", "silent", "timed out", "failed"
# Stands for the moment when it is reading history that goes wrong.
READING = "reading"
# What a session's file says of the brief. It is owed from a start or a compaction, until tried.
BRIEFED, _OWED, _TRIED = "briefed", "brief owed", "brief tried"

_STARTS = (Moment.START, Moment.SUBAGENT_START)
_EMPTYING = ("compact", "clear")
_PAUSES = (Moment.STOP, Moment.END, Moment.COMPACTION)


class Answer(NamedTuple):
    text: str = ""
    # For `doctor`. It never quotes a prompt or an entry.
    why: str = ""
    # The entries that the text gives.
    entries: Sequence[str] = ()
    # What the session need not be told again.
    settled: Sequence[str] = ()
    # Why each memory was given, in digests and numbers.
    evidence: Sequence[Mapping[str, object]] = ()
    starts_task: bool = False


class Hook:
    def __init__(self, given: HookInput, location: str, deadline: float) -> None:
        self._given = given
        self._location = location
        self._files = HookFiles(location)
        self._session = Session(self._files, given)
        self._deadline = deadline
        self._moment = _moment_of(given)
        self._off = turned_off()
        is_persons = self._moment == PROMPT and not given.subagent
        self._is_off_the_record = is_persons and asks_off_the_record(own_words(given.prompt))
        self._note_compaction()
        self._silence = self._reason_for_silence()

    @property
    def is_idle(self) -> bool:
        """Whether `run` can do without the journal."""
        return not (self._moments() or self.reads_history)

    @property
    def reads_history(self) -> bool:
        return self._given.moment in (Moment.START, *_PAUSES) or self._is_off_the_record

    def pass_over(self) -> str:
        """The agent's reply when there is nothing to look up."""
        if self._silence:
            self.record(SILENT, self._silence)
        return hook_reply(self._given, "")

    def run(self, say: Callable[[str], None], opener: "Opener", *, in_server: bool = False) -> None:
        """`say` is called once, by the deadline. If it raises, nothing counts as given."""
        if self.is_idle:
            say(self.pass_over())
            return
        from backstory.background import in_background
        from backstory.hooks.catch_up import CatchUp
        from backstory.hooks.recall import Recall

        given, moments = self._given, self._moments()
        catch_up = CatchUp(opener, self._deadline, given.session, in_server=in_server)
        if self._is_off_the_record:
            try:
                catch_up.go_off_the_record(given.transcript)
                notice = off_the_record_notice(given.session)
            except BackstoryError as error:
                notice = f"Backstory could not take this conversation off the record yet. {error}"
            say(hook_notice(given, notice))
            return
        if given.moment is Moment.START:
            self._files.drop_old_sessions()
            catch_up.before_brief(given.transcript)
        elif given.moment in _PAUSES and not catch_up.at_pause(given.transcript):
            self.record(TIMED_OUT, "It ran out of time reading history, and will go on next time.")

        def look_up() -> Answer:
            # Read-only, so that it neither waits for a lock nor embeds a backlog first.
            with opener(read_only=True) as journal:
                if PROMPT in moments and self._silence is None:
                    catch_up.before_search(journal)
                return Recall(journal, given, self._session).answer(moments)

        if moments:
            lookup = in_background(look_up, "hook", daemon=True)
            self._pass_on(
                lambda: lookup.result(catch_up.deadline.remaining()), say, START in moments
            )
        elif catch_up.went_off_the_record and given.moment is Moment.STOP:
            say(hook_notice(given, off_the_record_notice(given.session)))
        else:
            say(self.pass_over())
        catch_up.after_answering()

    def _pass_on(
        self, wait: Callable[[], Answer], say: Callable[[str], None], is_brief: bool
    ) -> None:
        """An answer that comes late is never heard, so it must not count as given."""
        try:
            answer = wait()
        except Exception as error:
            say(hook_reply(self._given, ""))
            if isinstance(error, TimeoutError):
                self.record(TIMED_OUT, "It ran out of time.")
            else:
                complain(str(error))
                code = error.code if isinstance(error, BackstoryError) else type(error).__name__
                self.record(FAILED, f"It failed with {code}.")
        else:
            say(hook_reply(self._given, answer.text))
            remember = self._session.start_task if answer.starts_task else self._session.add
            remember([*answer.settled, *[_TRIED] * is_brief])
            self.record(SPOKE if answer.text else SILENT, answer.why, answer)

    def record(self, outcome: str, why: str, answer: Answer | None = None) -> None:
        given = self._given
        event: dict[str, object] = {
            "at": self._deadline,
            "moment": self._moment or READING,
            "agent": given.agent,
            "session": digest_of(given.session or ""),
            "outcome": outcome,
            "why": why,
        }
        if answer and answer.entries:
            said = {"entries": answer.entries, "evidence": answer.evidence, "answered": time.time()}
            event |= said
        self._files.record(event)
        if outcome == TIMED_OUT:
            complain(why)

    def _note_compaction(self) -> None:
        """A supervisor and its worker both come here, and the second changes nothing."""
        given, mark = self._given, compaction_mark(self._given)
        if given.moment is Moment.START and given.source in _EMPTYING:
            self._session.start_over([_OWED])
        elif given.moment is Moment.START:
            self._session.add([_OWED])
        elif mark and given.transcript and os.path.isfile(given.transcript):  # noqa: PTH113
            # This agent's events do not tell whether it has compacted, but its transcript does.
            if self._moment == PROMPT and (position := self._session.compaction_at(mark)):
                self._session.start_over([_OWED], position)
        elif given.moment is Moment.COMPACTION:
            self._session.start_over([_OWED])

    def _moments(self) -> list[str]:
        """A prompt brings the brief too after a start that ran out of time, or a compaction."""
        is_owed = _OWED in self._session and _TRIED not in self._session and START not in self._off
        owed = [START] if is_owed and self._moment == PROMPT and is_heard(self._given) else []
        return [*owed, self._moment] if self._moment and self._silence is None else owed

    def _reason_for_silence(self) -> str | None:
        """None if there is something to look up. Empty if this is no moment to speak."""
        given = self._given
        if self._moment is None or self._moment in self._off or not is_heard(given):
            return ""
        if self._moment == START:
            is_own = given.moment is Moment.START or given.subagent
            is_new = not is_own or BRIEFED not in self._session
            return None if is_new else "This session has had its brief."
        if self._moment == PROMPT and not prompts.has_subject(given.prompt):
            return "The prompt has no subject."
        if self._moment == FAILURE and not prompts.error_of(given):
            return (
                "The output holds no error message." if given.moment is Moment.TOOL_FAILED else ""
            )
        is_there = os.path.isfile(os.path.expanduser(self._location))  # noqa: PTH111, PTH113
        return None if is_there or settings.is_postgres_url(self._location) else ""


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


def complain(message: str) -> None:
    with suppress(OSError):
        print(f"backstory hook: {message}", file=sys.stderr, flush=True)
