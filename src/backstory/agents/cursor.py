"""Cursor: a line for each message, with no ids, no folder and no tool results."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import ClassVar

from backstory.agents.agent import Agent, HookList, InstructionFiles, Launch, Settings
from backstory.agents.events import (
    Called,
    Event,
    Reader,
    Record,
    Returned,
    Said,
    Unknown,
    contents,
    decoded,
    digest,
    key_of,
    mapping,
    mappings,
    string,
    text_of,
    without,
)
from backstory.agents.hook_events import HookDialect, HookInput, Moment, ToolResult
from backstory.checkout.paths import folders_along

_TRANSCRIPTS = "agent-transcripts"
_TIME = re.compile(
    r"<timestamp>\w+, ([^<(]{1,40}) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)</timestamp>"
)
_ADDED = ("timestamp", "user_info", "system_notification", "attached_files")
# Stands for the model's reasoning.
_WITHHELD = re.compile(r"^\[REDACTED\]$", re.MULTILINE)


def _settings() -> Settings:
    home = Path.home() / ".cursor"
    hooks = HookList(home / "hooks.json", _hooks, "jsonc", is_versioned=True)
    return Settings(home, home / "mcp.json", "jsonc", hooks=hooks)


def _hooks(launch: Launch) -> dict[str, Record]:
    matchers = {"postToolUse": "Shell|Read|Write", "postToolUseFailure": "Shell"}
    return {
        event: {"command": launch.hook_command(event), "timeout": launch.hook_seconds}
        | ({"matcher": matchers[event]} if event in matchers else {})
        for event in ("sessionStart", "beforeSubmitPrompt", *matchers, "preCompact", "stop")
    }


class CursorHooks(HookDialect):
    events: ClassVar[Mapping[str, Moment]] = {
        "sessionStart": Moment.START,
        "beforeSubmitPrompt": Moment.PROMPT,
        "postToolUse": Moment.TOOL_SUCCEEDED,
        "postToolUseFailure": Moment.TOOL_FAILED,
        "preCompact": Moment.COMPACTION,
        "stop": Moment.STOP,
        "sessionEnd": Moment.END,
    }
    heard_at = frozenset({Moment.START, Moment.PROMPT, Moment.TOOL_SUCCEEDED, Moment.TOOL_FAILED})

    def recognises(self, payload: Record) -> bool:
        return "cursor_version" in payload or "workspace_roots" in payload

    def standard(self, payload: Record) -> Record:
        roots = payload.get("workspace_roots")
        return payload | {
            "session_id": payload.get("conversation_id") or payload.get("session_id"),
            # A user's own hooks run in ~/.cursor.
            "cwd": payload.get("cwd") or (roots[0] if roots and isinstance(roots, list) else None),
            "error": payload.get("error_message"),
        }

    def outcome(self, payload: Record) -> ToolResult:
        result = mapping(decoded(payload.get("tool_output")))
        output = text_of([result.get(name) for name in ("output", "stdout", "stderr")])
        return ToolResult(output, failed=bool(result.get("exitCode")))

    def answer(self, event: str, text: str) -> Record:
        return {"additional_context": text}

    def notice(self, given: HookInput, text: str) -> Record:
        return super().notice(given, text) | {"user_message": text}


class Cursor(Reader):
    agent = "cursor"
    deletes_undone_turns = True

    @staticmethod
    def places() -> list[Path]:
        return sorted(Path.home().glob(f".cursor/projects/*/{_TRANSCRIPTS}"))

    @staticmethod
    def recognises(record: Record) -> bool:
        is_turn = record.get("role") in ("user", "assistant") and "type" not in record
        return is_turn and "content" in mapping(record.get("message"))

    def events(self, record: Record) -> Iterator[Event]:
        role, content = record.get("role"), mapping(record.get("message")).get("content")
        if role not in ("user", "assistant"):
            if record.get("type") != "turn_ended":
                yield Unknown(string(record.get("type") or role))
            return
        if not self.session.thread:
            self._begin(record)
        # A turn is known by all that came before it.
        marks, text = self.session.marks, text_of(content)
        key = marks["last"] = digest(marks.get("last"), role, content)
        if role == "user":
            self._note_time_in(text)
            _, opening, query = text.partition("<user_query>")
            words = query.rpartition("</user_query>")[0] if opening else without(text, *_ADDED)
            yield Said(key, role, "" if "<system_notification>" in text else words)
            return
        yield Said(key, role, _WITHHELD.sub("", text))
        for number, block in enumerate(mappings(content)):
            if block.get("type") == "tool_use":
                call, tool, given = f"{key}#{number}", string(block.get("name")), block.get("input")
                if tool == "CallMcpTool":
                    server, name = (
                        string(mapping(given).get(one)) for one in ("server", "toolName")
                    )
                    tool, given = f"mcp__{server}__{name}", mapping(given).get("arguments")
                yield Called(call, call, tool, given)
                yield Returned(call, call, "")
            elif block.get("type") not in ("text", "thinking"):
                yield Unknown(string(block.get("type")))

    def _begin(self, first: Record) -> None:
        session, folder = self.session, self.path.parent
        session.thread = self.path.name.partition(".")[0]
        session.parent = folder.parent.name if folder.name == "subagents" else ""
        # Cursor names the file for the conversation's id, unless someone has renamed it.
        is_id = key_of(session.thread) == session.thread
        session.marks["last"] = digest(session.thread if is_id else first)
        if project := next(
            (up.parent for up in self.path.parents if up.name == _TRANSCRIPTS), None
        ):
            trusted = mapping(decoded(contents(project / ".workspace-trusted")))
            found = string(trusted.get("workspacePath")) or _folder_called(project.name)
            session.folder = found or project.name

    def _note_time_in(self, text: str) -> None:
        if found := _TIME.search(text):
            offset = timedelta(hours=int(found[3] or 0), minutes=int(found[4] or 0))
            with suppress(ValueError):
                zone = timezone(-offset if found[2] == "-" else offset)
                moment = datetime.strptime(found[1], "%b %d, %Y, %I:%M %p").replace(tzinfo=zone)
                self.note_time(moment.isoformat())


def _folder_called(slug: str) -> str:
    """Empty unless just one folder fits: `a-b`, `a_b` and `a/b` have the same slug."""
    fitting = [folder for folder, is_whole in folders_along(slug) if is_whole]
    return fitting[0] if len(fitting) == 1 else ""


CURSOR = Agent(
    Cursor.agent,
    "Cursor",
    _settings,
    CursorHooks(),
    Cursor,
    "cursor-agent --resume {}",
    InstructionFiles(("AGENTS.md", ".cursorrules"), rules=(".cursor/rules/**/*.mdc",)),
)
