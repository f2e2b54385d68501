"""OpenCode: messages made of parts, in a database or as `opencode export` gives them."""

import re
from collections.abc import Iterator
from pathlib import Path

from backstory.agents.agent import (
    Agent,
    InstructionFiles,
    Launch,
    Settings,
    plugin_file,
)
from backstory.agents.events import (
    Called,
    Event,
    Linked,
    Reader,
    Record,
    Returned,
    Said,
    Undone,
    Unknown,
    digest,
    mapping,
    mappings,
    string,
    text_of,
)
from backstory.agents.hook_events import PluginHooks
from backstory.agents.profiles import folder_in
from backstory.agents.words import Answers, quoted_answers, reason_in

_UNSPOKEN = (
    "agent",
    "compaction",
    "file",
    "patch",
    "reasoning",
    "retry",
    "snapshot",
    "step-finish",
    "step-start",
    "subtask",
    "text",
)
_REFUSAL = re.compile(
    r"(?:Error: )?The user rejected permission to use this specific tool call"
    r" with the following feedback: (.*)",
    re.DOTALL,
)


def _settings() -> Settings:
    home = (folder_in("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"
    config = home / "opencode.jsonc"
    plugin = plugin_file(home / "plugins", OpenCode.agent)
    config = config if config.exists() else config.with_suffix(".json")
    return Settings(home, config, "jsonc", "mcp", _server, plugin)


def _server(launch: Launch) -> Record:
    return {"type": "local", "command": launch.server, "environment": dict(launch.environment)}


class OpenCode(Reader):
    agent = "opencode"
    deletes_undone_turns = True
    question_tools = ("question",)

    @staticmethod
    def places() -> list[Path]:
        # It follows XDG on every system, and names a database for each release channel.
        data = folder_in("XDG_DATA_HOME") or Path.home() / ".local" / "share"
        return sorted(data.glob("opencode/opencode*.db"))

    @staticmethod
    def recognises(record: Record) -> bool:
        return "messages" in record and "directory" in mapping(record.get("info"))

    def events(self, record: Record) -> Iterator[Event]:
        about, session = mapping(record.get("info")), self.session
        session.thread, session.parent = string(about.get("id")), string(about.get("parentID"))
        session.folder = string(about.get("directory"))
        # `opencode run` has nobody to ask.
        rules = mappings(about.get("permission"))
        denied = {string(rule.get("permission")) for rule in rules if rule.get("action") == "deny"}
        session.is_scripted = {"question", "plan_enter"} <= denied and not session.parent
        # Undone messages are deleted only at the next prompt, so that they can be redone.
        first_undone = mapping(about.get("revert")).get("messageID")
        for message in mappings(record.get("messages")):
            info = mapping(message.get("info"))
            if first_undone and info.get("id") == first_undone:
                session.marks["undone"] = ""
            yield Linked()
            self.note_time(mapping(info.get("time")).get("created"))
            role = string(info.get("role"))
            if role not in ("user", "assistant"):
                yield Unknown(role)
            # On a user's message, `summary` is a list of changes.
            elif info.get("summary") is not True:
                yield from _message(role, mapping(info.get("time")), mappings(message.get("parts")))
            if "undone" in session.marks:
                yield Undone(steps=1)

    def answers(self, arguments: object, output: str) -> Answers:
        return quoted_answers(arguments, output)


def _message(role: str, times: Record, parts: list[Record]) -> Iterator[Event]:
    """A fork copies messages under new ids, but with their times."""
    created = times.get("created")
    if role == "user":
        text = text_of([part for part in parts if _is_spoken(part)])
        yield Said(digest("opencode", created, text), role, text)
        return
    for number, part in enumerate(parts):
        kind, state = string(part.get("type")), mapping(part.get("state"))
        key = digest("opencode", created, number, part.get("callID") or part.get("text"))
        has_arrived = "completed" in times or "time" not in part or "end" in mapping(part["time"])
        if _is_spoken(part) and has_arrived:
            yield Said(key, role, text_of(part))
        elif kind == "tool" and state.get("status") != "pending":
            yield Called(key, key, string(part.get("tool")), state.get("input"))
            failed = bool(mapping(state.get("metadata")).get("exit"))
            output = text_of([state.get("output"), state.get("error")])
            reason = reason_in(string(state.get("error")), _REFUSAL)
            yield Returned(key, key, output, failed, reason=reason)
        elif kind != "tool" and kind not in _UNSPOKEN:
            yield Unknown(kind)


def _is_spoken(part: Record) -> bool:
    return part.get("type") == "text" and not (part.get("synthetic") or part.get("ignored"))


OPENCODE = Agent(
    OpenCode.agent,
    "OpenCode",
    _settings,
    PluginHooks(),
    OpenCode,
    "opencode --session {}",
    InstructionFiles(("AGENTS.md",), ("CLAUDE.md",)),
)
