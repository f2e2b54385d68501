"""What Backstory puts into an agent's settings, a part at a time, and how each is taken out."""

import json
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from backstory.agents.agent import (
    SERVER_NAME,
    AllowList,
    HookList,
    Launch,
    OwnFile,
    Settings,
    program_of,
)
from backstory.install.config_file import ConfigFile, SettingsFile, UnusableConfig, snippet

# Windows may spell the program's name in any case.
_OWN_HOOK = re.compile(r"""(?:^|[\s/\\'"])(?i:backstory(?:\.exe)?)['"]?\s(?:.*\s)?'?hook\b""")
_OWN_FILE = "Written by `backstory install`"
_PLUGIN_PROGRAM = re.compile(r'"program": \[(".*?")[,\]]')


class Component(ABC):
    """Something of ours in one file. Any method may raise `UnusableConfig`."""

    name: str
    path: Path

    @abstractmethod
    def added(self, launch: Launch) -> SettingsFile: ...

    @abstractmethod
    def removed(self) -> SettingsFile: ...

    @abstractmethod
    def programs(self) -> list[str] | None:
        """Those that it starts, or None if it is not there."""

    @abstractmethod
    def snippet(self, launch: Launch) -> str: ...


class Server(Component):
    name = "server"

    def __init__(self, settings: Settings) -> None:
        self.path, self._settings = settings.config, settings
        self._place = (settings.servers_key, SERVER_NAME)

    def entry(self) -> dict[str, Any]:
        with suppress(UnusableConfig):
            if isinstance(entry := self._open().get(self._place), dict):
                return entry
        return {}

    def added(self, launch: Launch) -> SettingsFile:
        config, entry = self._open(), self._wanted(launch)
        if config.get(self._place) is None:
            config.put(self._place, entry)
            return config
        if config.get((*self._place, "command")) is None:
            raise UnusableConfig(f"it already has a remote server named {SERVER_NAME}")
        # One value at a time, to keep what the user added.
        for name, value in entry.items():
            place = (*self._place, name)
            theirs = config.get(place)
            if isinstance(value, dict) and theirs is not None:
                for variable, text in value.items():
                    config.put((*place, variable), text)
            elif name == "env_vars" and isinstance(theirs, list):
                config.put(place, [*theirs, *(one for one in value if one not in theirs)])
            elif theirs is None or name in ("type", "command", "args"):
                config.put(place, value)
        return config

    def removed(self) -> SettingsFile:
        config = self._open()
        if config.get((*self._place, "command")) is not None:
            config.drop(self._place)
        return config

    def programs(self) -> list[str] | None:
        command = self._open().get((*self._place, "command"))
        if command is None:
            return None
        return [str(word) for word in (command[:1] if isinstance(command, list) else [command])]

    def snippet(self, launch: Launch) -> str:
        return snippet(self._settings.syntax, {self._place[0]: {SERVER_NAME: self._wanted(launch)}})

    def _wanted(self, launch: Launch) -> dict[str, Any]:
        return {name: value for name, value in self._settings.server(launch).items() if value}

    def _open(self) -> ConfigFile:
        return ConfigFile(self.path, self._settings.syntax)


class Hooks(Component):
    name = "hooks"

    def __init__(self, hooks: HookList) -> None:
        self.path, self._hooks = hooks.path, hooks

    def added(self, launch: Launch) -> SettingsFile:
        config = self._open()
        if self._hooks.is_versioned and config.get(("version",)) is None:
            config.put(("version",), 1)
        _put_hooks(config, self._hooks.place, self._hooks.items(launch))
        return config

    def removed(self) -> SettingsFile:
        config = self._open()
        _put_hooks(config, self._hooks.place, {})
        if config.is_changed and config.get(()) == {"version": 1} and config.was_made_by_us:
            config.drop(("version",))
        return config

    def programs(self) -> list[str] | None:
        lists = _hook_lists(self._open(), self._hooks.place).values()
        own = [hook for items in lists for item in items for hook in _own_hooks(item)]
        return [program_of(hook["command"]) for hook in own if "command" in hook] if own else None

    def snippet(self, launch: Launch) -> str:
        hooks: dict[str, Any] = {event: [one] for event, one in self._hooks.items(launch).items()}
        for name in reversed(self._hooks.place):
            hooks = {name: hooks}
        return snippet("json", ({"version": 1} if self._hooks.is_versioned else {}) | hooks)

    def _open(self) -> ConfigFile:
        return ConfigFile(self.path, self._hooks.syntax)


class Permissions(Component):
    name = "permissions"

    def __init__(self, allowed: AllowList) -> None:
        self.path, self._allowed = allowed.path, allowed

    def added(self, launch: Launch) -> SettingsFile:
        config, rules = self._open()
        missing = [rule for rule in self._rules(launch) if rule not in rules]
        config.put(self._allowed.place, [*rules, *missing])
        return config

    def removed(self) -> SettingsFile:
        config, rules = self._open()
        if (theirs := [rule for rule in rules if not self._is_own(rule)]) != rules:
            config.put_list(self._allowed.place, theirs)
        return config

    def programs(self) -> list[str] | None:
        return [] if any(map(self._is_own, self._open()[1])) else None

    def snippet(self, launch: Launch) -> str:
        outer, inner = self._allowed.place
        return snippet("json", {outer: {inner: self._rules(launch)}})

    def _rules(self, launch: Launch) -> list[str]:
        return [self._allowed.prefix + tool for tool in launch.reading_tools]

    def _is_own(self, rule: object) -> bool:
        return isinstance(rule, str) and rule.startswith(self._allowed.prefix)

    def _open(self) -> tuple[ConfigFile, list[Any]]:
        config = ConfigFile(self.path, "json")
        return config, config.get_list(self._allowed.place)


class WholeFile(Component):
    def __init__(self, name: str, file: OwnFile) -> None:
        self.name, self.path, self._file = name, file.path, file

    def added(self, launch: Launch) -> SettingsFile:
        file = SettingsFile(self.path)
        if file.text and _OWN_FILE not in file.text:
            raise UnusableConfig("it is not Backstory's")
        file.text = self.snippet(launch)
        return file

    def removed(self) -> SettingsFile:
        file = SettingsFile(self.path)
        file.text = "" if _OWN_FILE in file.text else file.text
        return file

    def programs(self) -> list[str] | None:
        text = SettingsFile(self.path).text
        return [*map(json.loads, _PLUGIN_PROGRAM.findall(text))] if _OWN_FILE in text else None

    def snippet(self, launch: Launch) -> str:
        return self._file.text(launch)


def parts_of(settings: Settings) -> list[Component]:
    parts: list[Component] = [Server(settings)]
    if hooks := settings.hooks:
        parts.append(Hooks(hooks) if isinstance(hooks, HookList) else WholeFile("plugin", hooks))
    parts += map(Hooks, settings.more_hooks)
    if allowed := settings.permissions:
        parts.append(
            Permissions(allowed)
            if isinstance(allowed, AllowList)
            else WholeFile(Permissions.name, allowed)
        )
    return parts


def _put_hooks(config: ConfigFile, place: tuple[str, ...], wanted: dict[str, Any]) -> None:
    """Leaves these as our only hooks, whatever an earlier release wrote."""
    for event in {**_hook_lists(config, place), **wanted}:
        items = config.get_list((*place, event))
        ours = [wanted[event]] if event in wanted else []
        if [item for item in items if _own_hooks(item)] != ours:
            config.put_list((*place, event), [*_others(items), *ours])


def _hook_lists(config: ConfigFile, place: tuple[str, ...]) -> dict[str, list[Any]]:
    config.get((*place, "Stop"))  # refuses a `hooks` that is not an object
    found = config.get(place) or {}
    return {event: items for event, items in found.items() if isinstance(items, list)}


def _hooks_in(item: Any) -> list[Any]:
    """An item is a hook, or a group of them."""
    hooks = item.get("hooks", [item]) if isinstance(item, dict) else None
    return hooks if isinstance(hooks, list) else []


def _own_hooks(item: Any) -> list[Any]:
    return [
        hook
        for hook in _hooks_in(item)
        if isinstance(hook, dict)
        if (hook.get("server"), hook.get("tool")) == (SERVER_NAME, "hook")
        or _OWN_HOOK.search(str(hook.get("command")))
    ]


def _others(items: list[Any]) -> list[Any]:
    """The items less our hooks, one of which the user may have moved in with their own."""
    kept = []
    for item in items:
        own = _own_hooks(item)
        if not own:
            kept.append(item)
        elif theirs := [hook for hook in _hooks_in(item) if hook not in own]:
            kept.append(item | {"hooks": theirs})
    return kept
