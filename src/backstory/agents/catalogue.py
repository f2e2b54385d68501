"""Every agent, and the way from any agent's hook payload to its answer."""

import re

from backstory.agents import claude, codex, copilot, cursor, gemini
from backstory.agents.agent import Agent
from backstory.agents.hook_events import HookDialect, HookInput
from backstory.agents.transcripts.events import Record, string
from backstory.errors import InvalidInput


def known_agents() -> list[Agent]:
    """Claude Code is last, since others' payloads and transcripts resemble its own."""
    return [
        cursor.cursor(),
        gemini.gemini(),
        codex.codex(),
        copilot.vscode(),
        claude.claude_desktop(),
        claude.claude_code(),
    ]


def hook_input(event: str, payload: Record) -> HookInput:
    """`event` is any agent's name for it, or empty if the payload names it.

    Objects in the payload may be JSON text, as Claude Code passes them to a tool.
    """
    named = string(payload.get("hook_event_name"))
    dialects = _dialects()
    moments = {
        _letters(name): moment for one in dialects.values() for name, moment in one.events.items()
    }
    if (moment := moments.get(_letters(event or named))) is None:
        raise InvalidInput(
            f"There is nothing to do at {(event or named)[:80]!r}.",
            f"The events are {', '.join(HookDialect.events)}, and other agents' names for them.",
        )
    senders = (name for name, dialect in dialects.items() if dialect.recognises(payload))
    agent = string(payload.get("agent"))
    agent = agent if agent in dialects else next(senders, "")
    given = HookInput(moment, named or event, agent)
    return dialects.get(agent, HookDialect()).read(given, payload)


def is_heard(given: HookInput) -> bool:
    """Whether an answer would reach the model. If not, a memory must not count as given."""
    return given.moment in _dialects().get(given.agent, HookDialect()).heard_at


def hook_reply(given: HookInput, text: str) -> str:
    """What to print, or return from the tool, to tell the model `text`. Empty text is silence."""
    if given.agent:
        return _dialects()[given.agent].reply(given, text)
    return text


def _dialects() -> dict[str, HookDialect]:
    return {agent.name: agent.dialect for agent in known_agents() if agent.dialect}


def _letters(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
