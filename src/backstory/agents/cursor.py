"""Cursor."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from backstory.agents.agent import Agent, Settings
from backstory.agents.hook_events import HookDialect, Moment, Outcome
from backstory.agents.transcripts.events import Record, decoded, mapping, text_of


def cursor() -> Agent:
    home = Path.home() / ".cursor"
    return Agent("cursor", "Cursor", Settings(home, home / "mcp.json", "jsonc"), CursorHooks())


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
    heard_at = frozenset({Moment.START, Moment.TOOL_SUCCEEDED, Moment.TOOL_FAILED})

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

    def outcome(self, payload: Record) -> Outcome:
        result = mapping(decoded(payload.get("tool_output")))
        output = text_of([result.get(name) for name in ("output", "stdout", "stderr")])
        return Outcome(output, failed=bool(result.get("exitCode")))

    def answer(self, event: str, text: str) -> Record:
        return {"additional_context": text}
