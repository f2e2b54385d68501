"""GitHub Copilot, in VS Code and on the command line. Both run the hooks in `~/.copilot`."""

import re
from collections.abc import Mapping
from typing import ClassVar

from backstory.agents.agent import Agent, Settings, app_folder
from backstory.agents.hook_events import HookDialect, Moment, Outcome, outcome_in
from backstory.agents.transcripts.events import Record, mapping, string, text_of

_EXIT_STATUS = re.compile(r"(?:exited|completed) with (?:exit )?code (-?\d+)")
_CAMEL_CASE = {
    "sessionId": "session_id",
    "transcriptPath": "transcript_path",
    "toolName": "tool_name",
    "toolArgs": "tool_input",
    "toolResult": "tool_result",
}


def vscode() -> Agent:
    home = app_folder("Code")
    settings = Settings(home, home / "User" / "mcp.json", "jsonc", "servers", is_typed=True)
    return Agent("vscode", "VS Code", settings, CopilotHooks())


class CopilotHooks(HookDialect):
    events: ClassVar[Mapping[str, Moment]] = {
        **HookDialect.events,
        "userPromptSubmitted": Moment.PROMPT,
        "agentStop": Moment.STOP,
    }
    heard_at = HookDialect.heard_at - {Moment.PROMPT}

    def recognises(self, payload: Record) -> bool:
        return "timestamp" in payload and ("hook_event_name" in payload or "sessionId" in payload)

    def standard(self, payload: Record) -> Record:
        return {_CAMEL_CASE.get(name, name): value for name, value in payload.items()}

    def outcome(self, payload: Record) -> Outcome:
        result = mapping(payload.get("tool_result"))
        output = string(result.get("text_result_for_llm") or result.get("textResultForLlm"))
        return outcome_in(output or text_of(payload.get("tool_response")), _EXIT_STATUS)

    def answer(self, event: str, text: str) -> Record:
        # The command line reads the one, and VS Code the other.
        return {"additionalContext": text} | super().answer(event, text)
