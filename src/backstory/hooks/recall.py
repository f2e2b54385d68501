"""What each hook asks of the journal, and what its session is to remember of the answer."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from backstory.agents.hook_events import HookInput, Moment
from backstory.agents.instructions import loaded_anyway
from backstory.briefing.code import TouchedFile
from backstory.briefing.memories import Known, Memory, Shortlisted, key_of, text_of
from backstory.hook_files import digest_of
from backstory.hooks import prompts
from backstory.hooks.framing import PREAMBLE, framed
from backstory.hooks.hooks import BRIEFED, Answer
from backstory.hooks.moments import FAILURE, FILE, PROMPT, START
from backstory.hooks.session import TASK, Session
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.text.prompts import own_words

_BRIEF_TOKENS, _SUBAGENT_TOKENS = 1000, 300
_FILES_AT_ONCE = 10
_ENDING, _FRAMED = "last conversation", "told how to open an id"
# The frame, and a heading inside it.
_FRAME_CHARACTERS = len(framed("")) + 40


class Recall:
    def __init__(self, journal: Journal, given: HookInput, session: Session) -> None:
        self._given = given
        self._session = session
        self._briefer = Host(journal).briefer
        # What an earlier part of this answer has settled.
        self._said: set[str] = set()

    def answer(self, moments: Sequence[str]) -> Answer:
        ways = {START: self._start, PROMPT: self._prompt, FAILURE: self._failure, FILE: self._file}
        answer = _joined([ways[moment]() for moment in moments])
        if not answer.text:
            return answer
        text = framed(answer.text, is_first=START in moments or _FRAMED not in self._session)
        return answer._replace(text=text, settled=[*answer.settled, _FRAMED])

    def __contains__(self, key: object) -> bool:
        return key in self._said or (isinstance(key, str) and key in self._session)

    def _start(self) -> Answer:
        given = self._given
        if given.source == "fork" and self._session.has_read(PREAMBLE):
            return Answer(
                why="The session that this one forks has had its brief.", settled=[BRIEFED]
            )
        is_subagent = given.moment is Moment.SUBAGENT_START or bool(given.subagent)
        brief = self._briefer.brief(
            _SUBAGENT_TOKENS if is_subagent else _BRIEF_TOKENS,
            given.session,
            only_standing=is_subagent,
        )
        turns = brief.get("lastConversation", {}).get("turns", [])
        entries = [entry for part in brief.values() if isinstance(part, list) for entry in part]
        if not (shown := [*dict.fromkeys(map(_key_of, [*turns, *entries]))]):
            answer = Answer(why="Nothing is recorded for this project.")
            return self._for_subagent(answer) if is_subagent else answer
        # What was cut short is still worth recalling.
        settled = [_key_of(entry) for entry in (*turns, *entries) if "truncated" not in entry]
        settled += [BRIEFED, _ENDING] if turns else [BRIEFED]
        self._said.update(settled)
        if not is_subagent:
            return Answer(brief["text"], "A session started, or was compacted.", shown, settled)
        return self._for_subagent(Answer(brief["text"], "A subagent started.", shown, settled))

    def _for_subagent(self, brief: Answer) -> Answer:
        """It is told what its parent was told of the task, since its context is its own."""
        known = replace(self._known(self._session.parent), spent=0)
        if not self._given.subagent:
            known = replace(known, given=self._said)
        task = self._about_task("", (), known) if known.shortlist else Answer()
        task = task._replace(settled=[*task.settled, *map(_line_of, known.shortlist)])
        answer = _joined([brief, task])
        # One that has no id cannot be told from its parent.
        return answer if self._given.subagent else answer._replace(settled=())

    def _prompt(self) -> Answer:
        text = own_words(self._given.prompt)
        if prompts.asks_to_resume(text):
            return self._ending()
        error = prompts.pasted_error(text)
        if error and (seen := self._seen(error, only_failures=False)).text:
            return seen._replace(settled=[*seen.settled, _spent(seen.text)], starts_task=True)
        return self._about_task(text, (), self._known(self._session))

    def _file(self) -> Answer:
        given = self._given
        paths = (self._briefer.recorded(self._folder / f) for f in given.files[:_FILES_AT_ONCE])
        files = {
            f"file:{digest_of(f'{path} {given.lines} {given.written}')}": path
            for path in paths
            if path
        }
        touched = [
            TouchedFile(path, given.lines, given.written)
            for key, path in files.items()
            if key not in self
        ]
        if not touched:
            return Answer(why="There is nothing new about the file.")
        answer = self._about_task("", touched, self._known(self._session))
        return answer._replace(settled=[*answer.settled, *files]) if answer.text else answer

    def _about_task(self, text: str, files: Sequence[TouchedFile], known: Known) -> Answer:
        from backstory.briefing.task import TASK_CHARACTERS, Task

        task = Task(text, files, TASK_CHARACTERS - _FRAME_CHARACTERS)
        found = self._briefer.for_task(task, known)
        starts_task = bool(text and found.shortlist) and not found.is_same_task
        settled = [*found.settled, *map(_line_of, found.shortlist if starts_task else ())]
        if not found.memories:
            return Answer(why=found.reason, settled=settled, starts_task=starts_task)
        answer = _giving(found.memories, "It bears on the task.")
        return answer._replace(settled=[*settled, _spent(answer.text)], starts_task=starts_task)

    def _ending(self) -> Answer:
        if _ENDING in self:
            return Answer(why="The agent knows where the last conversation ended.")
        if ending := self._briefer.last_conversation(self._given.session):
            keys = [_key_of(turn) for turn in ending.turns]
            return Answer(ending.text, "The prompt asks to resume.", keys, [_ENDING])
        return Answer(why="There is no earlier conversation on this branch.")

    def _failure(self) -> Answer:
        only_failures = self._given.moment is not Moment.TOOL_FAILED
        return self._seen(prompts.error_of(self._given), only_failures)

    def _seen(self, error: str, only_failures: bool) -> Answer:
        key = f"error:{digest_of(prompts.gist_of(error))}"
        if key in self:
            return Answer(why="The agent has been told of this error.")
        known = self._known(self._session)
        if not (memories := self._briefer.for_error(error, known, only_failures=only_failures)):
            return Answer(why="The error is new, or the agent has what is known of it.")
        answer = _giving(memories, "The error was seen before.")
        text = f"This error was seen before.\n\n{answer.text}"
        return answer._replace(text=text, settled=[key, *answer.entries])

    def _known(self, session: Session) -> Known:
        """The task in hand is that of `session`."""
        lines = session.task
        shortlist = [
            Shortlisted(source, int(number), float(line[2]), line[3])
            for line in lines
            if line[0] == "lead" and len(line) == 4
            for source, _, number in [line[1].partition(":")]
        ]
        spent = sum(int(line[1]) for line in lines if line[0] == "spent" and len(line) == 3)
        has_read = self._session.has_read
        return Known(self, has_read, self._loaded, self._given.session, shortlist, spent)

    @property
    def _folder(self) -> Path:
        return self._given.folder or Path()

    @cached_property
    def _loaded(self) -> set[str]:
        return loaded_anyway(self._given.agent, self._folder)


def _giving(memories: Sequence[Memory], why: str) -> Answer:
    keys = [key for memory in memories for key in memory.keys]
    return Answer(text_of(memories), why, keys, evidence=[*map(_evidence_of, memories)])


def _evidence_of(memory: Memory) -> Reply:
    """For the hooks' log, which holds no text: `activity.py` finds the names again by digest."""
    evidence = memory.evidence
    return {
        "entries": memory.keys,
        "size": "line" if memory.is_line else "digest",
        "confidence": evidence.confidence and round(evidence.confidence, 2),
        "names": [digest_of(name) for name in evidence.names],
        "files": [digest_of(path) for path in evidence.files],
        "error": evidence.has_error,
    }


def _joined(answers: Sequence[Answer]) -> Answer:
    text = "\n\n".join(answer.text for answer in answers if answer.text)
    return Answer(
        text,
        " ".join(answer.why for answer in answers if answer.text or not text).strip(),
        [key for answer in answers for key in answer.entries],
        [key for answer in answers for key in answer.settled],
        [one for answer in answers for one in answer.evidence],
        any(answer.starts_task for answer in answers),
    )


def _key_of(summary: Reply) -> str:
    return key_of(summary["source"], summary["id"])


def _line_of(lead: Shortlisted) -> str:
    return f"{TASK}lead {key_of(lead.source, lead.entry_id)} {lead.behind:.3f} {lead.size}"


def _spent(text: str) -> str:
    """With the time, so that two answers of one length are two lines."""
    return f"{TASK}spent {len(text) + _FRAME_CHARACTERS} {time.time_ns()}"
