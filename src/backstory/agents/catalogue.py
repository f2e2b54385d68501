"""Every agent, and the way from any agent's hook payload to its answer."""

import json
import re

from backstory.agents.agent import Agent
from backstory.agents.aider import AIDER
from backstory.agents.claude import CLAUDE_CODE, CLAUDE_DESKTOP
from backstory.agents.codex import CODEX
from backstory.agents.copilot import COPILOT, VSCODE
from backstory.agents.cursor import CURSOR
from backstory.agents.events import Record, string
from backstory.agents.gemini import GEMINI
from backstory.agents.hook_events import HookDialect, HookInput
from backstory.agents.opencode import OPENCODE
from backstory.agents.qwen import QWEN
from backstory.agents.specstory import SPECSTORY
from backstory.errors import InvalidInput

# Claude Code is last, since others' payloads and transcripts resemble its own.
AGENTS = (
    AIDER,
    SPECSTORY,
    OPENCODE,
    QWEN,
    CURSOR,
    GEMINI,
    CODEX,
    VSCODE,
    COPILOT,
    CLAUDE_DESKTOP,
    CLAUDE_CODE,
)

_DIALECTS = {agent.name: agent.dialect for agent in AGENTS if agent.dialect}
# Safe in any shell, and never taken for an option.
_SESSION_ID = re.compile(r"\w[\w.-]*", re.ASCII)


def known_agents() -> list[Agent]:
    """Those that `install` can set up."""
    return sorted((agent for agent in AGENTS if agent.settings), key=lambda agent: agent.name)


def resume_command(thread: str, metadata: Record) -> str | None:
    """Takes up a turn's conversation, or a subagent's parent, when run in the project's folder."""
    thread = string(metadata.get("parent_thread")) or thread
    resume = next((agent.resume for agent in AGENTS if agent.name == metadata.get("agent")), "")
    return resume.format(thread) if resume and _SESSION_ID.fullmatch(thread) else None


def hook_input(event: str, payload: Record) -> HookInput:
    """`event` is any agent's name for it, or empty if the payload names it.

    Objects in the payload may be JSON text, as Claude Code passes them to a tool.
    """
    named = string(payload.get("hook_event_name"))
    moments = {
        _letters(name): moment for one in _DIALECTS.values() for name, moment in one.events.items()
    }
    if (moment := moments.get(_letters(event or named))) is None:
        raise InvalidInput(
            f"There is nothing to do at {(event or named)[:80]!r}.",
            f"The events are {', '.join(HookDialect.events)}, and other agents' names for them.",
        )
    senders = (name for name, dialect in _DIALECTS.items() if dialect.recognises(payload))
    agent = string(payload.get("agent"))
    agent = agent if agent in _DIALECTS else next(senders, "")
    given = HookInput(moment, named or event, agent)
    return _DIALECTS.get(agent, HookDialect()).read(given, payload)


def is_heard(given: HookInput) -> bool:
    """Whether an answer would reach the model. If not, a memory must not count as given."""
    return given.moment in _DIALECTS.get(given.agent, HookDialect()).heard_at


def compaction_mark(given: HookInput) -> bytes | None:
    return _DIALECTS.get(given.agent, HookDialect()).compaction_mark


def hook_reply(given: HookInput, text: str) -> str:
    """What to print, or return from the tool, to tell the model `text`. Empty text is silence."""
    if given.agent:
        return _DIALECTS[given.agent].reply(given, text)
    return text


def hook_notice(given: HookInput, text: str) -> str:
    """What to print to tell the person `text`."""
    return json.dumps(_DIALECTS[given.agent].notice(given, text)) if given.agent else text


def _letters(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
