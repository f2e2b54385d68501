"""Pi: a tree of entries in one file, each naming its parent."""

import re
from collections.abc import Iterator
from pathlib import Path

from backstory.agents.agent import (
    SERVER_NAME,
    Agent,
    InstructionFiles,
    Launch,
    Settings,
    plain_server,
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
    Unknown,
    digest,
    mapping,
    mappings,
    object_in,
    string,
    text_of,
)
from backstory.agents.hook_events import PluginHooks
from backstory.agents.profiles import folder_in
from backstory.agents.words import Answers, explained, questions_in

_HOME, _SESSIONS = "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"
_BOOKKEEPING = (
    "branch_summary",
    "compaction",
    "context_edit",
    "custom",
    "custom_message",
    "label",
    "model_change",
    "session_info",
    "thinking_level_change",
    "usage",
)
_PROGRAMS_ROLES = ("system", "custom", "hookMessage", "branchSummary", "compactionSummary")
_SKILL = re.compile(r'<skill name="([^"\n]+)" location="[^"\n]+">\n.*?\n</skill>', re.DOTALL)
# Files that are named on the command line come before the prompt.
_FILES = re.compile(r'(?:<file name="[^"\n]+">(?:\n.*?\n|[^\n]*?)</file>\n)+', re.DOTALL)
# Pi has no tool for questions. These are the replies of the two that come as sample extensions.
_ANSWER = re.compile(r"(?:^|^([^\n]*?): )[Uu]ser (?:wrote: |selected: (?:\d+\. )?)", re.MULTILINE)


def _home() -> Path:
    return folder_in(_HOME) or Path.home() / ".pi" / "agent"


def _settings() -> Settings:
    extension = plugin_file(_home() / "extensions", Pi.agent)
    return Settings(_home(), _home() / "mcp.json", server=_server, hooks=extension)


def _server(launch: Launch) -> Record:
    # Otherwise only a script could call the tools.
    return plain_server(launch) | {"exposure": "direct"}


class Pi(Reader):
    agent = "pi"
    question_tools = ("question", "questionnaire")

    @staticmethod
    def places() -> list[Path]:
        chosen = string(object_in(_home() / "settings.json").get("sessionDir"))
        moved = Path.home() / chosen[2:] if chosen.startswith("~/") else Path(chosen)
        places = [_home() / "sessions", folder_in(_SESSIONS), moved]
        return [place for place in places if place and place.is_absolute()]

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") == "session" and record.keys() >= {"id", "timestamp", "cwd"}

    def events(self, record: Record) -> Iterator[Event]:
        kind, session = string(record.get("type")), self.session
        self.note_time(record.get("timestamp"))
        if kind == "session":
            session.thread, session.folder = string(record.get("id")), string(record.get("cwd"))
            return
        if "parentId" in record:
            # The person can go back to any entry.
            yield Linked(string(record.get("id")), string(record["parentId"]))
        if kind == "message":
            yield from self._message(mapping(record.get("message")))
        elif kind == "custom" and record.get("customType") == SERVER_NAME:
            session.is_scripted = mapping(record.get("data")).get("scripted") is True
        elif kind not in _BOOKKEEPING:
            yield Unknown(kind)

    def answers(self, arguments: object, output: str) -> Answers:
        asked = {
            string(one.get("label")) or f"Q{number}": one | {"question": one.get("prompt")}
            for number, one in enumerate(questions_in(arguments), 1)
        }
        _, *parts = _ANSWER.split(output)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return [explained(asked.get(label, mapping(arguments)), answer) for label, answer in pairs]

    def _message(self, message: Record) -> Iterator[Event]:
        role, content = string(message.get("role")), message.get("content")
        text = text_of(content)
        if role == "user":
            yield Said(self._key(text), role, _typed(text))
        elif role == "assistant":
            yield Said(self._key(role, text), role, text)
            for block in mappings(content):
                if block.get("type") == "toolCall":
                    call_id, tool = string(block.get("id")), string(block.get("name"))
                    given = block.get("arguments")
                    script = tool == "codemode" and mapping(given).get("code")
                    yield Called(self._key("call", call_id), call_id, tool, script or given)
        elif role == "toolResult":
            call_id, failed = string(message.get("toolCallId")), bool(message.get("isError"))
            yield Returned(self._key("result", call_id), call_id, text, failed)
        elif role == "bashExecution":
            # With `!!`, the person kept the command from the model.
            if not message.get("excludeFromContext"):
                key = self._key(role, command := string(message.get("command")))
                yield Called(key, key, "bash", {"command": command})
                failed = bool(message.get("exitCode"))
                yield Returned(key, key, string(message.get("output")), failed)
        elif role not in _PROGRAMS_ROLES:
            yield Unknown(role)

    def _key(self, *parts: str) -> str:
        """A fork copies an entry with its time. Old files gain their ids only when resumed."""
        return digest(self.agent, self.session.time, *parts)


def _typed(prompt: str) -> str:
    if skill := _SKILL.match(prompt):
        # The command says something only through its arguments.
        rest = prompt[skill.end() :].strip()
        return rest and f"/skill:{skill[1]} {rest}"
    return prompt[files.end() :] if (files := _FILES.match(prompt)) else prompt


PI = Agent(
    Pi.agent,
    "Pi",
    _settings,
    PluginHooks(),
    Pi,
    "pi --session {}",
    InstructionFiles(("AGENTS.md",), ("CLAUDE.md",)),
    home_variables=(_HOME, _SESSIONS),
)
