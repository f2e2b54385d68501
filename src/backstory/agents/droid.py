"""Factory's Droid: a header, then one message a line. A rewind goes on in a new file."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from backstory.agents.agent import (
    SERVER_NAME,
    Agent,
    HookList,
    InstructionFiles,
    Launch,
    Settings,
    hook_group,
    typed_server,
)
from backstory.agents.events import (
    ANSWER,
    PLAN,
    Called,
    Event,
    Reader,
    ReaderState,
    Record,
    Restarted,
    Returned,
    Said,
    Unknown,
    contents,
    decoded,
    is_plain_name,
    key_of,
    mapping,
    mappings,
    object_in,
    string,
    text_of,
    without,
)
from backstory.agents.hook_events import HookDialect, Moment
from backstory.agents.profiles import folder_in
from backstory.agents.words import Answers, answers_text

_HOME = "FACTORY_HOME_OVERRIDE"
# With each one's matcher. No event tells of a failed command.
_EVENTS = {
    "SessionStart": "",
    "UserPromptSubmit": "",
    "PostToolUse": "Read|Edit|MultiEdit|Create|ApplyPatch",
    "Stop": "",
}
_BOOKKEEPING = ("agent_turn_outcome", "compaction_state", "session_end", "todo_state")
_NOTICES = ("Request interrupted by user", "Request cancelled by user")
_SCRIPTED = ("api", "automation", "cli_exec", "sdk", "sessions_api")
_FAILED = re.compile(r"\[Process exited with code (?!0\])-?\d+\]\s*\Z")
_QUESTION = re.compile(r"^\d+\. \[question\] ", re.MULTILINE)
# A plan that is approved for a new session becomes that session's first prompt.
_CARRIED_PLAN = re.compile(
    r"Implement the following plan:\n+(?:User note: (.*?)\n\n)?(.*)"
    r"\nIf you need specific details from the planning session",
    re.DOTALL,
)


def _home() -> Path:
    return (folder_in(_HOME) or Path.home()) / ".factory"


def _settings() -> Settings:
    """An event's list in `hooks.json` hides its list in `settings.json`, so ours joins theirs."""
    home = _home()
    general = home / "settings.json"
    own = next(filter(Path.is_file, (home / "hooks.json", home / "hooks" / "hooks.json")), None)
    in_general, in_own = contents(general), contents(own) if own else ""
    events = [
        event
        for event in _EVENTS
        if not own or (f'"{event}"' in in_general and f'"{event}"' not in in_own)
    ]
    lists = [HookList(general, lambda launch: _hooks(launch, events), "jsonc")]
    if own and (others := [event for event in _EVENTS if event not in events]):
        lists = lists if events or SERVER_NAME in in_general else []
        lists.append(HookList(own, lambda launch: _hooks(launch, others), "jsonc", place=()))
    first, *more = lists
    return Settings(home, home / "mcp.json", server=typed_server, hooks=first, more_hooks=more)


def _hooks(launch: Launch, events: list[str]) -> dict[str, Record]:
    hook = {"type": "command", "timeout": launch.hook_seconds}
    return {
        event: hook_group(
            hook | {"command": launch.hook_command(event, windows_shell="cmd")}, _EVENTS[event]
        )
        for event in events
    }


class DroidHooks(HookDialect):
    heard_at: ClassVar[frozenset[Moment]] = HookDialect.heard_at - {Moment.TOOL_FAILED}

    def recognises(self, payload: Record) -> bool:
        path = string(payload.get("transcript_path")).replace("\\", "/")
        return super().recognises(payload) and "/.factory/sessions/" in path

    def standard(self, payload: Record) -> Record:
        # A subagent is a session of its own.
        if caller := payload.get("calling_session_id"):
            return payload | {"session_id": caller, "agent_id": payload.get("session_id")}
        return payload


class Droid(Reader):
    agent = "droid"
    question_tools = ("AskUser",)

    def __init__(self, path: Path, session: ReaderState) -> None:
        super().__init__(path, session)
        # By call id. No checkpoint comes between a call and its result.
        self._plans: dict[str, str] = {}

    @staticmethod
    def places() -> list[Path]:
        return [_home() / "sessions"]

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") == "session_start" and record.keys() >= {"id", "title"}

    def events(self, record: Record) -> Iterator[Event]:
        kind = string(record.get("type"))
        self.note_time(record.get("timestamp"))
        if kind == "session_start":
            yield from self._header(record)
        elif kind == "message":
            message = mapping(record.get("message"))
            # A fork copies a message with its id and time.
            key = key_of(record.get("id"), record.get("timestamp"), message.get("role"))
            if message.get("visibility") in (None, "both"):
                yield from self._message(key, message)
        elif kind not in _BOOKKEEPING:
            yield Unknown(kind)

    def answers(self, arguments: object, output: str) -> Answers:
        pairs = (one.partition("\n[answer] ") for one in _QUESTION.split(output)[1:])
        return [(question, answer) for question, _, answer in pairs]

    def _header(self, header: Record) -> Iterator[Event]:
        own, caller = string(header.get("id")), string(header.get("callingSessionId"))
        self.note_thread(caller or own, caller and own)
        self.session.folder = string(header.get("cwd"))
        self.session.is_scripted = not caller and self._is_exec
        source = string(header.get("parent"))
        if "forkedAtMessageId" in header and is_plain_name(source) and not caller:
            # A fork has the same header, but a rewind's title is the prompt that was taken back.
            is_renamed = header.get("sessionTitleAutoStage") or header.get(
                "isSessionTitleManuallySet"
            )
            prompt = "" if is_renamed else string(header.get("title")).removesuffix("...")
            yield Restarted(self.path.with_name(f"{source}.jsonl"), prompt)

    @cached_property
    def _is_exec(self) -> bool:
        tags = mappings(object_in(self.path.with_suffix(".settings.json")).get("tags"))
        return any(tag.get("name") == "exec" for tag in tags)

    def _message(self, key: str, message: Record) -> Iterator[Event]:
        role, content = string(message.get("role")), message.get("content")
        text = text_of(content)
        if role == "assistant":
            yield Said(key, role, text)
        elif role != "user":
            yield Unknown(role)
        elif text and message.get("isUserVisible") is not False:
            if source := message.get("userMessageSource"):
                self.session.is_scripted = source in _SCRIPTED
            yield from _prompt(key, without(text, "system-notification", "system-reminder").strip())
        for number, block in enumerate(mappings(content)):
            if block.get("type") == "tool_use":
                call_id, tool = string(block.get("id")), string(block.get("name"))
                if tool == "ExitSpecMode":
                    self._plans[call_id] = string(mapping(block.get("input")).get("plan"))
                yield Called(f"{key}#{number}", call_id, tool, block.get("input"))
            elif block.get("type") == "tool_result":
                yield from self._result(f"{key}#{number}", block)

    def _result(self, key: str, block: Record) -> Iterator[Event]:
        call_id = string(block.get("tool_use_id"))
        output = without(text_of(block.get("content")), "system-reminder")
        plan = self._plans.pop(call_id, "")
        verdict = mapping(decoded(output)) if plan else {}
        if verdict.get("approved") is not True:
            yield Returned(key, call_id, output, bool(_FAILED.search(output[-100:])))
        # A plan for a new session is read from there, with the comment.
        elif verdict.get("handoff"):
            yield Returned(key, call_id, "")
        else:
            yield Returned(key, call_id, plan, kind=PLAN)
            yield from _comment(key, string(verdict.get("userComment")))


def _prompt(key: str, text: str) -> Iterator[Event]:
    if carried := _CARRIED_PLAN.match(text):
        yield Said(key, "assistant", carried[2], PLAN)
        yield from _comment(key, carried[1] or "")
    elif text not in _NOTICES:
        yield Said(key, "user", text)


def _comment(key: str, comment: str) -> Iterator[Event]:
    if words := answers_text([("Approved the plan", comment)]):
        yield Said(f"{key}#answer", "user", words, ANSWER)


DROID = Agent(
    Droid.agent,
    "Droid",
    _settings,
    DroidHooks(),
    Droid,
    "droid --resume {}",
    InstructionFiles(("AGENTS.md",), ("CLAUDE.md",)),
    home_variables=(_HOME,),
    aliases=("factory",),
)
