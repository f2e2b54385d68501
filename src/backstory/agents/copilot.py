"""GitHub Copilot on the command line. VS Code runs its hooks too."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from backstory.agents.agent import (
    SERVER_NAME,
    Agent,
    HookList,
    InstructionFiles,
    Launch,
    Settings,
    typed_server,
)
from backstory.agents.events import (
    Called,
    Event,
    Reader,
    Record,
    Returned,
    Said,
    Unknown,
    decoded,
    key_of,
    mapping,
    string,
    text_of,
)
from backstory.agents.hook_events import HookDialect, Moment, ToolResult, outcome_in
from backstory.agents.profiles import folder_in
from backstory.agents.words import Answers, reason_in

_EXIT_STATUS = re.compile(r"(?:exited|completed) with (?:exit )?code (-?\d+)")
_CAMEL_CASE = {
    "sessionId": "session_id",
    "transcriptPath": "transcript_path",
    "toolName": "tool_name",
    "toolArgs": "tool_input",
    "toolResult": "tool_result",
    "agentId": "agent_id",
}
# An event's type is one of these, a dot and a name.
_SUBJECTS = (
    "session",
    "user",
    "assistant",
    "tool",
    "subagent",
    "hook",
    "system",
    "skill",
    "permission",
    "abort",
)
_ANSWER = re.compile(r"User (?:selected|responded):(.*)", re.DOTALL)
_REFUSAL = re.compile(
    r"(?:The user rejected this tool call|Plan not approved)\. User feedback:"
    r"(.*?)(?:\n\nPlease update the plan based on this feedback and try again\.)?",
    re.DOTALL,
)
_FROM_HOOKS = re.compile(r'\n\nTool "[^"\n]+" \w+\. Additional guidance from ')


def _settings() -> Settings:
    return Settings(_home(), _home() / "mcp-config.json", server=_server, hooks=hook_list())


def _server(launch: Launch) -> Record:
    return typed_server(launch) | {"tools": ["*"]}


def hook_list() -> HookList:
    return HookList(_home() / "hooks" / f"{SERVER_NAME}.json", _hooks, is_versioned=True)


def _hooks(launch: Launch) -> dict[str, Record]:
    """Under Claude Code's names, which both know. A failed command counts as a tool's success."""
    events = (
        "SessionStart",
        "SubagentStart",
        "UserPromptSubmit",
        "PostToolUse",
        "PreCompact",
        "Stop",
    )
    hook = {"type": "command", "timeoutSec": launch.hook_seconds}
    hooks: dict[str, Record] = {
        event: hook | {"command": launch.hook_command(event)} for event in events
    }
    hooks["PostToolUse"]["matcher"] = "bash|powershell|view|edit|create|apply_patch"
    return hooks


def _home() -> Path:
    return folder_in("COPILOT_HOME") or Path.home() / ".copilot"


class CopilotHooks(HookDialect):
    events: ClassVar[Mapping[str, Moment]] = {
        **HookDialect.events,
        "userPromptSubmitted": Moment.PROMPT,
        "agentStop": Moment.STOP,
    }

    def recognises(self, payload: Record) -> bool:
        return "timestamp" in payload and ("hook_event_name" in payload or "sessionId" in payload)

    def standard(self, payload: Record) -> Record:
        payload = {_CAMEL_CASE.get(name, name): value for name, value in payload.items()}
        # Inside a subagent, the session is given as the subagent's.
        return payload | {"session_id": payload.get("parent_agent_id") or payload.get("session_id")}

    def outcome(self, payload: Record) -> ToolResult:
        result = mapping(payload.get("tool_result"))
        output = string(result.get("text_result_for_llm") or result.get("textResultForLlm"))
        return outcome_in(output or text_of(payload.get("tool_response")), _EXIT_STATUS)

    def answer(self, event: str, text: str) -> Record:
        # The command line reads the one, and VS Code the other.
        return {"additionalContext": text} | super().answer(event, text)


class Copilot(Reader):
    """A log of events, in which those of subagents are mixed with their parent's."""

    agent = "copilot"
    deletes_undone_turns = True
    question_tools: ClassVar[tuple[str, ...]] = ("ask_user",)

    @staticmethod
    def places() -> list[Path]:
        sessions = _home() / "session-state"
        return [*sessions.glob("*/events.jsonl"), *sessions.glob("*.jsonl")]

    @staticmethod
    def recognises(record: Record) -> bool:
        kinds = ("session.start", "user.message", "assistant.message")
        return record.get("type") in kinds and isinstance(record.get("data"), dict)

    def events(self, record: Record) -> Iterator[Event]:
        kind, data, session = string(record.get("type")), mapping(record.get("data")), self.session
        self.note_time(record.get("timestamp"))
        if kind == "session.start":
            session.marks["session"] = string(data.get("sessionId"))
        if kind in ("session.start", "session.resume", "session.context_changed"):
            context = mapping(data.get("context")) or data
            session.folder = string(context.get("cwd")) or session.folder
            session.branch = string(context.get("branch"))
        subagent = record.get("agentId") or data.get("parentToolCallId")
        self.note_thread(session.marks.get("session"), subagent)
        key = key_of(record.get("id"), record.get("timestamp"), data)
        call_id = string(data.get("toolCallId"))
        if kind == "assistant.message":
            yield Said(key, "assistant", string(data.get("content")))
        elif kind == "user.message":
            # What has a source is a notification or a skill's text, or else a subagent's task.
            if subagent or data.get("source") in (None, "user"):
                yield Said(key, "user", string(data.get("content")))
        elif kind == "tool.execution_start":
            yield Called(key, call_id, string(data.get("toolName")), decoded(data.get("arguments")))
        elif kind == "tool.execution_complete":
            result, error = mapping(data.get("result")), mapping(data.get("error"))
            output = _FROM_HOOKS.split(text_of([result.get("content"), error.get("message")]))[0]
            failed = bool(outcome_in(output[-100:], _EXIT_STATUS).failed)
            yield Returned(key, call_id, output, failed, reason=reason_in(output, _REFUSAL))
        elif kind.partition(".")[0] not in _SUBJECTS:
            yield Unknown(kind)

    def answers(self, arguments: object, output: str) -> Answers:
        asked = mapping(arguments)
        return [(string(asked.get("question") or asked.get("message")), reason_in(output, _ANSWER))]


COPILOT = Agent(
    Copilot.agent,
    "Copilot CLI",
    _settings,
    CopilotHooks(),
    Copilot,
    "copilot --resume={}",
    InstructionFiles(("AGENTS.md", ".github/copilot-instructions.md")),
    home_variables=("COPILOT_HOME",),
    aliases=("github-copilot",),
)
