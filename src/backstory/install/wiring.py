"""Adding Backstory to coding agents' settings, taking it out, and saying how things stand."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from backstory.agents.agent import Agent, Settings
from backstory.agents.catalogue import known_agents
from backstory.install.config_file import SettingsFile, UnusableConfig
from backstory.install.launch import flags_of, launch_with
from backstory.install.parts import Part, Permissions, Server, parts_of
from backstory.model import Reply


def found_agents() -> list[Agent]:
    return [agent for agent in known_agents() if _is_there(_settings_of(agent))]


def would_ask(agents: Sequence[Agent]) -> list[Agent]:
    """Those that ask before each search, and could be told not to."""
    return [
        agent
        for agent, part, _ in _parts(agents)
        if part.name == Permissions.name and _state_of(part)["state"] == "not installed"
    ]


def wire(
    agents: Sequence[Agent],
    options: Sequence[str],
    reading_tools: Sequence[str],
    *,
    allow_reading: bool,
    dry_run: bool,
) -> list[Reply]:
    """`options` are those that name the journal."""
    changes, touched, usual = [], set[Path](), _usual_entry(agents)
    for agent, part, change in _parts(agents):
        if part.name == Permissions.name and not allow_reading:
            continue
        launch = launch_with(options, reading_tools, Server(_settings_of(agent)).entry() or usual)
        try:
            state = "added" if part.programs() is None else "updated"
            change |= _saved(part.added(launch), state, touched, dry_run)
        except UnusableConfig as fault:
            change |= {"state": "failed", "error": str(fault)}
        if change["state"] == "failed" or (dry_run and change["state"] != "unchanged"):
            change["snippet"] = part.snippet(launch)
        changes.append(change)
    return changes


def recorded_options(agents: Sequence[Agent]) -> dict[str, list[str]]:
    """Those that name the journal, by flag, if these agents all have the same."""
    return flags_of(launch_with((), (), _usual_entry(agents)).options)


def _usual_entry(agents: Sequence[Agent]) -> Reply:
    """An agent that is set up together with others joins their journal, if they share one."""
    entries = [entry for agent in agents if (entry := Server(_settings_of(agent)).entry())]
    launches = [launch_with((), (), entry) for entry in entries]
    return entries[0] if launches and launches.count(launches[0]) == len(launches) else {}


def unwire(agents: Sequence[Agent], *, dry_run: bool) -> list[Reply]:
    staying = [a for a in known_agents() if a not in agents and Server(_settings_of(a)).entry()]
    shared = {part.path for _, part, _ in _parts(staying)}
    changes, touched = [], set[Path]()
    for _, part, change in _parts(agents):
        try:
            if part.path not in shared and (part.name != Permissions.name or part.programs() == []):
                changes.append(change | _saved(part.removed(), "removed", touched, dry_run))
        except UnusableConfig as fault:
            changes.append(change | {"state": "failed", "error": str(fault)})
    return changes


def steps_for(agents: Sequence[Agent], changes: Sequence[Reply]) -> list[str]:
    """What the user must do before these changes take effect."""
    changed = {change["agent"] for change in changes if change["state"] in ("added", "updated")}
    steps = ((agent, _settings_of(agent).step) for agent in agents if agent.name in changed)
    return [f"{agent.title}: {step}" for agent, step in steps if step]


def describe_wiring() -> list[Reply]:
    """A row for each settings file of each agent found, with `agent`, `part`, `path` and `state`.

    The state is `installed`, `not installed`, `broken` or `unreadable`. `error` says what is amiss.
    """
    parts = _parts(found_agents())
    return [row | _state_of(part) for _, part, row in parts if part.name != Permissions.name]


def _state_of(part: Part) -> Reply:
    try:
        programs = part.programs()
    except UnusableConfig as fault:
        return {"state": "unreadable", "error": str(fault)}
    if programs is None:
        return {"state": "not installed"}
    if missing := [program for program in programs if not shutil.which(program)]:
        return {"state": "broken", "error": f"{missing[0]} is gone; run `backstory install`"}
    if isinstance(part, Server) and "--profile" not in str(part.entry()):
        return {"state": "installed", "error": "with every tool; `backstory install` upgrades it"}
    return {"state": "installed"}


def _settings_of(agent: Agent) -> Settings:
    assert agent.settings
    return agent.settings()


def _is_there(settings: Settings) -> bool:
    # The hooks that VS Code shares with Copilot CLI make the folder of the one that is not there.
    names = [path.name for path in settings.folder.glob("*")]
    return settings.config.exists() or (settings.folder.is_dir() and names != ["hooks"])


def _parts(agents: Sequence[Agent]) -> Iterator[tuple[Agent, Part, Reply]]:
    for agent in agents:
        for part in parts_of(_settings_of(agent)):
            yield agent, part, {"agent": agent.name, "part": part.name, "path": str(part.path)}


def _saved(file: SettingsFile, state: str, touched: set[Path], dry_run: bool) -> Reply:
    if not file.is_changed:
        return {"state": "unchanged"}
    backup = None if dry_run else file.save(back_up=file.path not in touched)
    touched.add(file.path)
    return {"state": state, **({"backup": str(backup)} if backup else {})}
