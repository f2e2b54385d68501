"""Starting Backstory from any agent as it would start from this shell."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from backstory.agents.agent import Launch

# Agents pass on only some of their environment, and a desktop program never saw this shell's.
_RECORDED = (
    "BACKSTORY_HOOK_SECONDS",
    "BACKSTORY_REDACT",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "COPILOT_HOME",
    "GEMINI_CLI_HOME",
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
    "QWEN_HOME",
    "QWEN_RUNTIME_DIR",
    "TEAM_AUTHOR",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
)
# Secrets, what is set for one session, and what is recorded as an option.
_PASSED_ON = (
    "BACKSTORY_DB",
    "BACKSTORY_MODEL",
    "TEAM_DB_PATH",
    "BACKSTORY_HOOKS_OFF",
    "BACKSTORY_OFF_THE_RECORD",
    "HF_TOKEN",
    "PGPASSWORD",
)
_WITH_VALUES = ("--db", "--team-db", "--model")
# Covers the start of Python, or of the server, on top of the hook's own two seconds.
_HOOK_SECONDS = 10


def launcher() -> list[str]:
    """Starts this very installation, with no help from PATH, which desktop programs lack."""
    script = shutil.which("backstory", path=sysconfig.get_path("scripts"))
    if script and Path(script).is_absolute():
        return [Path(script).as_posix()]
    # Without -P, a project's own modules could stand in for ours.
    return [Path(sys.executable).as_posix(), "-P", "-m", "backstory"]


def launch_with(
    options: Sequence[str], reading_tools: Sequence[str], earlier: Mapping[str, Any]
) -> Launch:
    """What the `earlier` server entry says holds unless it is given anew."""
    lists = [words for name in ("command", "args") if isinstance(words := earlier.get(name), list)]
    flags = flags_of([str(word) for words in lists for word in words]) | flags_of(options)
    known = earlier.get("env") or earlier.get("environment")
    values = (known if isinstance(known, dict) else {}) | dict(os.environ)
    if not any(word.lower().startswith("postgres") for words in flags.values() for word in words):
        values = {name: value for name, value in values.items() if not name.startswith("PG")}
    # A value with a $ is the agent's to expand.
    environment = {
        name: str(values[name])
        for name in _RECORDED
        if values.get(name) and (name in os.environ or "$" not in str(values[name]))
    }
    seconds = _HOOK_SECONDS
    with suppress(ValueError, OverflowError):
        seconds += max(0, round(float(environment.get("BACKSTORY_HOOK_SECONDS", ""))))
    return Launch(
        launcher(),
        [word for words in flags.values() for word in words],
        environment,
        [*_PASSED_ON, *(name for name in _RECORDED if name not in environment)],
        seconds,
        reading_tools,
    )


def flags_of(words: Sequence[str]) -> dict[str, list[str]]:
    flags = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, _, value = word.partition("=")
        if name in _WITH_VALUES and (value or following):
            flags[name] = [name, value or following]
        elif word == "--no-redact":
            flags[word] = [word]
    return flags
