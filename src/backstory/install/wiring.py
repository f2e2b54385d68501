"""Adding Backstory to coding agents' settings, taking it out, and saying how things stand."""

import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from backstory.agents.agent import Agent, Settings, Syntax
from backstory.agents.catalogue import known_agents
from backstory.install.config_file import ConfigFile, UnusableConfig, snippet
from backstory.model import Reply

SERVER_NAME = "backstory"
HOOK_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop")
# The hook gives up well before this; Claude Code's own default is minutes.
_HOOK_TIMEOUT_SECONDS = 5
_OWN_HOOK = re.compile(r"""(?:^|[\s/\\'"])backstory(?:\.exe)?['"]?\s(?:.*\s)?hook\b""")


class _Part(Protocol):
    """Something of ours in one file. `options` are those that name the journal."""

    name: str
    path: Path
    syntax: Syntax

    def add(self, config: ConfigFile, options: Sequence[str]) -> None: ...
    def remove(self, config: ConfigFile) -> None: ...
    def programs(self, config: ConfigFile) -> list[str]: ...
    def settings(self, options: Sequence[str]) -> dict[str, Any]: ...


class _Server:
    name = "server"

    def __init__(self, settings: Settings) -> None:
        self.path, self.syntax = settings.config, settings.syntax
        self._place = (settings.servers_key, SERVER_NAME)
        self._kind = {"type": "stdio"} if settings.is_typed else {}

    def add(self, config: ConfigFile, options: Sequence[str]) -> None:
        existing = config.get(self._place)
        if existing is None:
            config.put(self._place, self._entry(options))
        elif config.get((*self._place, "command")) is None:
            raise UnusableConfig(f"it already has a remote server named {SERVER_NAME}")
        else:
            # One at a time, to keep what the user added, such as `env`.
            for name, value in self._entry(options).items():
                config.put((*self._place, name), value)

    def remove(self, config: ConfigFile) -> None:
        if self.programs(config):
            config.drop(self._place)

    def programs(self, config: ConfigFile) -> list[str]:
        command = config.get((*self._place, "command"))
        return [] if command is None else [str(command)]

    def settings(self, options: Sequence[str]) -> dict[str, Any]:
        return {self._place[0]: {SERVER_NAME: self._entry(options)}}

    def _entry(self, options: Sequence[str]) -> dict[str, Any]:
        program, *arguments = launcher()
        return self._kind | {"command": program, "args": [*arguments, "serve", *options]}


class _Hooks:
    name = "hooks"
    syntax: Syntax = "json"

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, config: ConfigFile, options: Sequence[str]) -> None:
        for event, (group,) in self.settings(options)["hooks"].items():
            groups = _groups(config, event)
            if _own_commands(groups) != _own_commands([group]):
                config.put(("hooks", event), [*_others(groups), group])

    def remove(self, config: ConfigFile) -> None:
        config.get(("hooks", "Stop"))  # refuses a `hooks` that is not an object
        for event in config.get(("hooks",)) or {}:
            groups = config.get(("hooks", event))
            if not isinstance(groups, list) or not _own_commands(groups):
                continue
            if others := _others(groups):
                config.put(("hooks", event), others)
            else:
                config.drop(("hooks", event))

    def programs(self, config: ConfigFile) -> list[str]:
        commands = [one for event in HOOK_EVENTS for one in _own_commands(_groups(config, event))]
        return [_program_of(command) for command in commands]

    def settings(self, options: Sequence[str]) -> dict[str, Any]:
        def group(event: str) -> dict[str, Any]:
            # Claude Code runs hooks in a POSIX shell, which on Windows is Git Bash.
            command = shlex.join([*launcher(), "hook", event, *options])
            hook = {"type": "command", "command": command, "timeout": _HOOK_TIMEOUT_SECONDS}
            return {"hooks": [hook]}

        return {"hooks": {event: [group(event)] for event in HOOK_EVENTS}}


def launcher() -> list[str]:
    """Starts this very installation, with no help from PATH, which desktop programs lack."""
    script = shutil.which("backstory", path=sysconfig.get_path("scripts"))
    if script and Path(script).is_absolute():
        return [Path(script).as_posix()]
    # Without -P, a project's own modules could stand in for ours.
    return [Path(sys.executable).as_posix(), "-P", "-m", "backstory"]


def found_agents() -> list[Agent]:
    places = ((agent, agent.settings()) for agent in known_agents() if agent.settings)
    return [agent for agent, at in places if at.folder.is_dir() or at.config.exists()]


def wire(agents: Sequence[Agent], options: Sequence[str], *, dry_run: bool) -> list[Reply]:
    changes = []
    for part, change in _parts(agents):
        try:
            config = ConfigFile(part.path, part.syntax)
            was_there = part.programs(config)
            part.add(config, options)
            change |= _saved(config, "updated" if was_there else "added", dry_run)
        except UnusableConfig as fault:
            change |= {"state": "failed", "error": str(fault)}
        if change["state"] == "failed" or (dry_run and change["state"] != "unchanged"):
            change["snippet"] = snippet(part.syntax, part.settings(options))
        changes.append(change)
    return changes


def unwire(agents: Sequence[Agent], *, dry_run: bool) -> list[Reply]:
    changes = []
    for part, change in _parts(agents):
        try:
            config = ConfigFile(part.path, part.syntax)
            part.remove(config)
            changes.append(change | _saved(config, "removed", dry_run))
        except UnusableConfig as fault:
            changes.append(change | {"state": "failed", "error": str(fault)})
    return changes


def describe_wiring() -> list[Reply]:
    """A row for each settings file of each agent found, with `agent`, `part`, `path` and `state`.

    The state is `installed`, `not installed`, `broken` or `unreadable`; the last two have `error`.
    """
    return [row | _state_of(part) for part, row in _parts(found_agents())]


def _state_of(part: _Part) -> Reply:
    try:
        programs = part.programs(ConfigFile(part.path, part.syntax))
    except UnusableConfig as fault:
        return {"state": "unreadable", "error": str(fault)}
    if missing := [program for program in programs if not shutil.which(program)]:
        return {"state": "broken", "error": f"{missing[0]} is gone; run `backstory install`"}
    return {"state": "installed" if programs else "not installed"}


def _parts(agents: Sequence[Agent]) -> Iterator[tuple[_Part, Reply]]:
    for agent in agents:
        assert agent.settings
        at = agent.settings()
        parts: list[_Part] = [_Server(at), *([_Hooks(at.hooks)] if at.hooks else [])]
        for part in parts:
            yield part, {"agent": agent.name, "part": part.name, "path": str(part.path)}


def _saved(config: ConfigFile, state: str, dry_run: bool) -> Reply:
    if not config.is_changed:
        return {"state": "unchanged"}
    backup = None if dry_run else config.save()
    return {"state": state, **({"backup": str(backup)} if backup else {})}


def _groups(config: ConfigFile, event: str) -> list[Any]:
    groups = config.get(("hooks", event))
    if groups is not None and not isinstance(groups, list):
        raise UnusableConfig(f"hooks.{event} is not a list")
    return groups or []


def _hooks_in(group: Any) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _is_own(hook: Any) -> bool:
    return isinstance(hook, dict) and bool(_OWN_HOOK.search(str(hook.get("command"))))


def _own_commands(groups: list[Any]) -> list[str]:
    return [hook["command"] for group in groups for hook in _hooks_in(group) if _is_own(hook)]


def _others(groups: list[Any]) -> list[Any]:
    """The groups less our hooks, one of which the user may have moved in with their own."""
    kept = []
    for group in groups:
        theirs = [hook for hook in _hooks_in(group) if not _is_own(hook)]
        if theirs == _hooks_in(group):
            kept.append(group)
        elif theirs:
            kept.append(group | {"hooks": theirs})
    return kept


def _program_of(command: str) -> str:
    with suppress(ValueError):
        return shlex.split(command)[0]
    return command
