"""Every agent, and the way from any agent's hook payload to its answer."""

import json
import os
import re
from pathlib import Path

from backstory.agents.agent import Agent
from backstory.agents.aider import AIDER
from backstory.agents.claude import CLAUDE_CODE, CLAUDE_DESKTOP
from backstory.agents.cline import CLINE
from backstory.agents.codex import CODEX
from backstory.agents.copilot import COPILOT
from backstory.agents.cursor import CURSOR
from backstory.agents.droid import DROID
from backstory.agents.events import Record, is_plain_name, string
from backstory.agents.gemini import GEMINI
from backstory.agents.hook_events import HookDialect, HookInput, Moment
from backstory.agents.opencode import OPENCODE
from backstory.agents.pi import PI
from backstory.agents.qwen import QWEN
from backstory.agents.specstory import SPECSTORY
from backstory.agents.vscode import VSCODE
from backstory.checkout.paths import local_path
from backstory.errors import InvalidInput

# Claude Code is last, since others' payloads and transcripts resemble its own.
AGENTS = (
    AIDER,
    SPECSTORY,
    OPENCODE,
    PI,
    CLINE,
    DROID,
    QWEN,
    CURSOR,
    GEMINI,
    CODEX,
    VSCODE,
    COPILOT,
    CLAUDE_DESKTOP,
    CLAUDE_CODE,
)

# Agents pass on only some of their environment, and a desktop program never saw this shell's.
RECORDED_VARIABLES = (
    "BACKSTORY_HOOK_SECONDS",
    "BACKSTORY_REDACT",
    *dict.fromkeys(name for agent in AGENTS for name in agent.home_variables),
    "HF_ASSETS_CACHE",
    "HF_ENDPOINT",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_HUB_OFFLINE",
    "PGDATABASE",
    "PGHOST",
    "PGPASSFILE",
    "PGPORT",
    "PGSERVICE",
    "PGSERVICEFILE",
    "PGSSLCERT",
    "PGSSLKEY",
    "PGSSLMODE",
    "PGSSLROOTCERT",
    "PGUSER",
    "TEAM_AUTHOR",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
)
# Secrets, what is set for one session, and what is recorded as an option.
PASSED_VARIABLES = (
    "BACKSTORY_DB",
    "BACKSTORY_MODEL",
    "TEAM_DB_PATH",
    "BACKSTORY_HOOKS_OFF",
    "BACKSTORY_OFF_THE_RECORD",
    "HF_TOKEN",
    "PGPASSWORD",
)

_DIALECTS = {agent.name: agent.dialect for agent in AGENTS if agent.dialect}


def known_agents() -> list[Agent]:
    """Those that `install` can set up."""
    return sorted((agent for agent in AGENTS if agent.settings), key=lambda agent: agent.name)


def resume_command(thread: str, metadata: Record) -> str | None:
    """Takes up a turn's conversation, or a subagent's parent, when run in the project's folder."""
    thread = string(metadata.get("parent_thread")) or thread
    resume = next((agent.resume for agent in AGENTS if agent.name == metadata.get("agent")), "")
    return resume.format(thread) if resume and is_plain_name(thread) else None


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
    dialect = _DIALECTS.get(agent, HookDialect())
    return _in_files_project(dialect.read(given, payload), dialect.standard(payload))


def _in_files_project(given: HookInput, payload: Record) -> HookInput:
    """A workspace may hold several repositories, or have several roots. The file's own answers."""
    if given.moment is not Moment.TOOL_SUCCEEDED or not (given.files and given.folder):
        return given
    listed = payload.get("workspace_roots")
    named = filter(string, listed if isinstance(listed, list) else [])
    others = [Path(local_path(root)) for root in named]
    files = [Path(os.path.normpath(given.folder / name)) for name in given.files]
    roots = [root for root in (given.folder, *others) if files[0].is_relative_to(root)]
    if not roots:
        return given
    root = max(roots, key=lambda one: len(one.parts))
    inner = [up for up in files[0].parents if up.is_relative_to(root) and up != root]
    # In a repository, a `.git` that is a file belongs to a submodule, which is part of it.
    is_top = os.path.isdir if os.path.lexists(root / ".git") else os.path.lexists
    folder = next((up for up in inner if is_top(up / ".git")), root)
    return (
        given
        if folder == given.folder
        else given._replace(folder=folder, files=tuple(map(str, files)))
    )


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
