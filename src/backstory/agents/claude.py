"""Claude Code: one record a line, each naming its session, folder and time."""

from collections.abc import Iterator
from pathlib import Path

from backstory.agents.agent import Agent, Settings, app_folder, folder_in
from backstory.agents.hook_events import HookDialect
from backstory.agents.transcripts.events import (
    Called,
    Event,
    Reader,
    Record,
    Returned,
    Said,
    Unknown,
    key_of,
    mapping,
    mappings,
    string,
    text_of,
    without,
)

_BOOKKEEPING = frozenset(
    {
        "agent-name",
        "ai-title",
        "custom-title",
        "file-history-snapshot",
        "last-prompt",
        "mode",
        "permission-mode",
        "pr-link",
        "progress",
        "queue-operation",
        "summary",
        "system",
        "worktree-state",
    }
)
# What the program adds to the user's words.
_ADDED = (
    "system-reminder",
    "user-prompt-submit-hook",
    "session-start-hook",
    "task-notification",
    "local-command-caveat",
    "local-command-stdout",
    "local-command-stderr",
    "ide_opened_file",
    "ide_selection",
    "command-message",
)
_NOT_THE_USERS = ("[Request interrupted by user", "This session is being continued from a previous")
_HOUSEKEEPING_AGENTS = ("acompact", "aprompt_suggestion")
_USERS_SHELL = "!"


def claude_code() -> Agent:
    config = (folder_in("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
    settings = Settings(_home(), config, is_typed=True, hooks=_home() / "settings.json")
    return Agent(ClaudeCode.agent, "Claude Code", settings, HookDialect(), ClaudeCode)


def claude_desktop() -> Agent:
    home = app_folder("Claude")
    settings = Settings(home, home / "claude_desktop_config.json")
    return Agent("claude-desktop", "Claude Desktop", settings)


def _home() -> Path:
    return folder_in("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"


class ClaudeCode(Reader):
    agent = "claude-code"

    @staticmethod
    def folders() -> list[Path]:
        return [_home() / "projects"]

    @staticmethod
    def recognises(record: Record) -> bool:
        is_turn = record.get("type") in ("user", "assistant") and "role" in mapping(
            record.get("message")
        )
        marks = ("sessionId", "parentUuid", "leafUuid", "isSnapshotUpdate")
        return is_turn or ("type" in record and any(mark in record for mark in marks))

    def events(self, record: Record) -> Iterator[Event]:
        session, kind = self.session, string(record.get("type"))
        session.thread = string(record.get("sessionId")) or session.thread
        session.folder = string(record.get("cwd")) or session.folder
        self.note_time(record.get("timestamp"))
        if string(record.get("agentId")).startswith(_HOUSEKEEPING_AGENTS):
            return
        if kind in ("user", "assistant"):
            yield from self._turn(record, kind)
        elif kind == "attachment":
            # A prompt typed while the agent is working arrives this way.
            queued = mapping(record.get("attachment"))
            if queued.get("type") == "queued_command" and not queued.get("isMeta"):
                yield from self._prompt(record, text_of(queued.get("prompt")))
        elif kind not in _BOOKKEEPING:
            yield Unknown(kind)

    def _turn(self, record: Record, role: str) -> Iterator[Event]:
        message = mapping(record.get("message"))
        content = message.get("content")
        is_generated = message.get("model") == "<synthetic>" or any(
            map(record.get, ("isMeta", "isCompactSummary", "isApiErrorMessage"))
        )
        blocks = mappings(content)
        spoken = [block for block in blocks if block.get("type") == "text"] if blocks else content
        if not is_generated and (text := text_of(spoken)):
            if role == "user":
                yield from self._prompt(record, text)
            else:
                yield Said(self._key(record, text), role, text)
        for number, block in enumerate(blocks):
            if block.get("type") == "tool_use":
                key = f"{self._key(record, block)}#{number}"
                name, arguments = string(block.get("name")), block.get("input")
                yield Called(key, string(block.get("id")), name, arguments)
            elif block.get("type") == "tool_result":
                call_id = string(block.get("tool_use_id"))
                output = without(text_of(block.get("content")), "system-reminder")
                yield Returned(f"{self._key(record, call_id)}#{number}", call_id, output)

    def _prompt(self, record: Record, text: str) -> Iterator[Event]:
        key, text = self._key(record, text), without(text, *_ADDED).strip()
        if text.startswith("<bash-input>"):
            yield Called(key, _USERS_SHELL, "Bash", {"command": _inside(text, "bash-input")})
        elif text.startswith(("<bash-stdout>", "<bash-stderr>")):
            output = _inside(text, "bash-stdout") + "\n" + _inside(text, "bash-stderr")
            yield Returned(key, _USERS_SHELL, output)
        elif text.startswith("<command-name>"):
            name, arguments = _inside(text, "command-name"), _inside(text, "command-args")
            # A slash command says something only through its arguments.
            if arguments.strip():
                yield Said(key, "user", f"{name} {arguments}")
        elif not text.startswith(_NOT_THE_USERS):
            yield Said(key, "user", text)

    def _key(self, record: Record, content: object) -> str:
        # Forks and compactions copy a record with its uuid and time, under another session.
        return key_of(record.get("uuid"), record.get("timestamp"), content)


def _inside(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
