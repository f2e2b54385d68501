"""What an agent tells a hook, in terms that are the same for every agent, and how to answer it."""

import json
import re
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import ClassVar, NamedTuple

from backstory import limits
from backstory.agents.events import (
    Record,
    command_of,
    decoded,
    files_named,
    mapping,
    string,
    text_of,
)
from backstory.checkout.paths import local_path
from backstory.parameters import storable

_WRITTEN = ("new_string", "newString", "new_str")


class Moment(StrEnum):
    START = "start"
    SUBAGENT_START = "subagent start"
    PROMPT = "prompt"
    TOOL_SUCCEEDED = "tool succeeded"
    TOOL_FAILED = "tool failed"
    STOP = "stop"
    END = "end"
    COMPACTION = "compaction"


class HookInput(NamedTuple):
    moment: Moment
    # As the agent spells it.
    event: str = ""
    # Empty for a payload that names no event, which is answered in plain text.
    agent: str = ""
    # The thread that the conversation is stored under.
    session: str | None = None
    # Set inside a subagent, whose context is not its parent's.
    subagent: str | None = None
    transcript: Path | None = None
    folder: Path | None = None
    # Why a session starts: "startup", "resume", "clear", "compact" or "fork".
    source: str = ""
    prompt: str = ""
    tool: str = ""
    # As the agent gave them: absolute, or relative to the folder.
    files: tuple[str, ...] = ()
    # The first and last line that a tool read, if it did not read them all.
    lines: tuple[int, int] | None = None
    # The text that an edit put in.
    written: str = ""
    command: str = ""
    # What the tool printed, or the error that it failed with.
    output: str = ""
    # The agent gives no exit status, so only the output can tell that a command failed.
    may_have_failed: bool = False


class ToolResult(NamedTuple):
    output: str
    # None where the agent does not say.
    failed: bool | None


class HookDialect:
    """Claude Code's, which the other agents follow more or less closely."""

    events: ClassVar[Mapping[str, Moment]] = {
        "SessionStart": Moment.START,
        "SubagentStart": Moment.SUBAGENT_START,
        "UserPromptSubmit": Moment.PROMPT,
        "PostToolUse": Moment.TOOL_SUCCEEDED,
        "PostToolUseFailure": Moment.TOOL_FAILED,
        "Stop": Moment.STOP,
        "SubagentStop": Moment.STOP,
        "PreCompact": Moment.COMPACTION,
        "SessionEnd": Moment.END,
    }
    # When an answer reaches the model. Context given at a stop would restart the turn.
    heard_at: ClassVar[frozenset[Moment]] = frozenset(Moment) - {
        Moment.STOP,
        Moment.END,
        Moment.COMPACTION,
    }

    # What a compaction writes to the transcript, for an agent whose events do not tell of one.
    compaction_mark: ClassVar[bytes | None] = None

    def recognises(self, payload: Record) -> bool:
        """Agents run hooks from one another's settings, so the payload must tell who sent it."""
        return "hook_event_name" in payload

    def standard(self, payload: Record) -> Record:
        """The payload, with the fields that matter under Claude Code's names."""
        return payload

    def outcome(self, payload: Record) -> ToolResult:
        """Of a tool whose event is not that of a failure."""
        response = decoded(payload.get("tool_response"))
        streams = [mapping(response).get(name) for name in ("stdout", "stderr")]
        return ToolResult(text_of(streams) or text_of(response), failed=False)

    def answer(self, event: str, text: str) -> Record:
        return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}

    def notice(self, given: HookInput, text: str) -> Record:
        """For the person to see. The model is told too, for an agent that shows no such message."""
        reply = self.reply(given, f"{text} Tell the user so, and store no notes from it.")
        return {"systemMessage": text, **json.loads(reply)}

    def read(self, given: HookInput, payload: Record) -> HookInput:
        """Fills in all but the moment, the event and the agent."""
        payload = self.standard(payload)
        texts = {name: storable(text) for name, text in payload.items() if isinstance(text, str)}
        transcript, folder = texts.get("transcript_path"), texts.get("cwd")
        given = given._replace(
            session=texts.get("session_id", "")[: limits.NAME_CHARACTERS] or None,
            subagent=texts.get("agent_id", "")[: limits.NAME_CHARACTERS] or None,
            transcript=Path(local_path(transcript)).expanduser() if transcript else None,
            folder=Path(local_path(folder)) if folder else None,
            source=texts.get("source", ""),
            prompt=texts.get("prompt", ""),
        )
        if given.moment is Moment.TOOL_FAILED:
            # An interrupted command has no error to look up.
            is_interrupt = payload.get("is_interrupt") in (True, "true")
            outcome = ToolResult("" if is_interrupt else string(payload.get("error")), failed=True)
        elif given.moment is Moment.TOOL_SUCCEEDED:
            outcome = self.outcome(payload)
        else:
            return given
        arguments = decoded(payload.get("tool_input"))
        command = command_of(arguments)
        files = files_named(arguments)[: limits.FILES]
        return given._replace(
            moment=Moment.TOOL_FAILED if outcome.failed else Moment.TOOL_SUCCEEDED,
            tool=texts.get("tool_name", ""),
            files=tuple(storable(local_path(name)) for name in files),
            lines=_lines_read(mapping(arguments)),
            written=next((t for n in _WRITTEN if (t := string(mapping(arguments).get(n)))), ""),
            command=storable(command),
            output=storable(outcome.output),
            may_have_failed=bool(command) and outcome.failed is None,
        )

    def reply(self, given: HookInput, text: str) -> str:
        is_heard = bool(text) and given.moment in self.heard_at
        return json.dumps(self.answer(given.event, text) if is_heard else {})


class PluginHooks(HookDialect):
    def recognises(self, payload: Record) -> bool:
        """Our plugins speak as Claude Code does, and name their agent."""
        return False


def outcome_in(output: str, status: re.Pattern[str]) -> ToolResult:
    """For an agent that notes a command's exit status in its output."""
    codes = status.findall(output)
    return ToolResult(output, failed=bool(codes) and codes[-1] != "0")


def _lines_read(arguments: Record) -> tuple[int, int] | None:
    offset, limit = arguments.get("offset", 1), arguments.get("limit")
    if not isinstance(offset, int) or not isinstance(limit, int) or limit < 1:
        return None
    return max(offset, 1), max(offset, 1) + limit - 1
