"""Adding Backstory to coding agents' settings, taking it out, and saying how things stand."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from backstory.agents.agent import Agent, Launch, Settings
from backstory.agents.catalogue import AGENTS, PASSED_VARIABLES, RECORDED_VARIABLES, known_agents
from backstory.agents.profiles import AgentProfile, journal_name, remember, remembered
from backstory.install.config_file import SettingsFile, UnusableConfig
from backstory.install.parts import Component, Permissions, Server, parts_of
from backstory.model import Reply

_WITH_VALUES = ("--db", "--team-db", "--model")
# Covers the start of Python, or of the server, on top of the hook's own two seconds.
_HOOK_SECONDS = 10


def found_agents() -> list[Agent]:
    return [agent for agent in known_agents() if _is_there(_settings_of(agent))]


def _found_in_every_profile() -> list[Agent]:
    return [agent for agent in _in_every_profile(known_agents()) if _is_there(_settings_of(agent))]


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
    if not dry_run:
        _remember_profiles(agents)
    return changes


def _remember_profiles(agents: Sequence[Agent]) -> None:
    """This shell's profiles, and the default ones, which an earlier release may have set up."""
    profiles = remembered()
    # An agent that cannot be set up still has transcripts to be found.
    for agent in (*agents, *(agent for agent in AGENTS if not agent.settings)):
        default = AgentProfile(agent.name, dict.fromkeys(agent.home_variables, ""))
        for profile in (AgentProfile.current(agent.name, agent.home_variables), default):
            entry = Server(profile.run(agent.settings)).entry() if agent.settings else {}
            if profile.variables and (entry or (profile != default and not agent.settings)):
                journal = flags_of(launch_with((), (), entry).options).get("--db", ["", ""])[1]
                profiles = [one for one in profiles if one[:2] != profile[:2]]
                profiles.append(profile._replace(journal=journal_name(journal)))
    moved = {profile.agent for profile in profiles if profile.shown()}
    remember(sorted((profile for profile in profiles if profile.agent in moved), key=str))


def _in_every_profile(agents: Sequence[Agent]) -> list[Agent]:
    """Each as this shell has it, and again for each other profile that `install` has set up."""
    others = [
        agent._replace(settings=partial(profile.run, agent.settings), profile=profile.shown())
        for profile in remembered()
        for agent in agents
        if agent.name == profile.agent and agent.settings
    ]
    return list({(one.name, _paths_of(one)): one for one in (*agents, *others)}.values())


def _paths_of(agent: Agent) -> tuple[Path, ...]:
    return tuple(part.path for part in parts_of(_settings_of(agent)))


def recorded_options(agents: Sequence[Agent]) -> dict[str, list[str]]:
    """Those that name the journal, by flag, if these agents all have the same."""
    return flags_of(launch_with((), (), _usual_entry(agents)).options)


def _usual_entry(agents: Sequence[Agent]) -> Reply:
    """An agent that is set up together with others joins their journal, if they share one."""
    entries = [entry for agent in agents if (entry := Server(_settings_of(agent)).entry())]
    launches = [launch_with((), (), entry) for entry in entries]
    return entries[0] if launches and launches.count(launches[0]) == len(launches) else {}


def unwire(named: Sequence[Agent], *, dry_run: bool) -> list[Reply]:
    """From every profile. With no agent named, from all that are found."""
    agents = _in_every_profile(named) or _found_in_every_profile()
    names = {agent.name for agent in agents}
    others = _in_every_profile([agent for agent in known_agents() if agent.name not in names])
    staying = [agent for agent in others if Server(_settings_of(agent)).entry()]
    shared = {part.path for _, part, _ in _parts(staying)}
    changes, touched = [], set[Path]()
    for _, part, change in _parts(agents):
        try:
            if part.path not in shared and (part.name != Permissions.name or part.programs() == []):
                changes.append(change | _saved(part.removed(), "removed", touched, dry_run))
        except UnusableConfig as fault:
            changes.append(change | {"state": "failed", "error": str(fault)})
    if not dry_run:
        # One that could not be cleaned must be found again.
        names -= {change["agent"] for change in changes if change["state"] == "failed"}
        remember([profile for profile in remembered() if profile.agent not in names])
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
    parts = _parts(_found_in_every_profile())
    return [
        row | _state_of(part, agent.profile)
        for agent, part, row in parts
        if part.name != Permissions.name
    ]


def _state_of(part: Component, profile: str = "") -> Reply:
    try:
        programs = part.programs()
    except UnusableConfig as fault:
        return {"state": "unreadable", "error": str(fault)}
    if programs is None:
        return {"state": "not installed"}
    if missing := [program for program in programs if not shutil.which(program)]:
        remedy = "run `backstory install`" + (profile and f" with {profile}")
        return {"state": "broken", "error": f"{missing[0]} is gone; {remedy}"}
    return {"state": "installed"}


def _settings_of(agent: Agent) -> Settings:
    assert agent.settings
    return agent.settings()


def _is_there(settings: Settings) -> bool:
    # The hooks that VS Code shares with Copilot CLI make the folder of the one that is not there.
    names = [path.name for path in settings.folder.glob("*")]
    return settings.config.exists() or (settings.folder.is_dir() and names != ["hooks"])


def _parts(agents: Sequence[Agent]) -> Iterator[tuple[Agent, Component, Reply]]:
    for agent in agents:
        for part in parts_of(_settings_of(agent)):
            yield agent, part, {"agent": agent.name, "part": part.name, "path": str(part.path)}


def _saved(file: SettingsFile, state: str, touched: set[Path], dry_run: bool) -> Reply:
    if not file.is_changed:
        return {"state": "unchanged"}
    backup = None if dry_run else file.save(back_up=file.path not in touched)
    touched.add(file.path)
    return {"state": state, **({"backup": str(backup)} if backup else {})}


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
        for name in RECORDED_VARIABLES
        if values.get(name) and (name in os.environ or "$" not in str(values[name]))
    }
    seconds = _HOOK_SECONDS
    with suppress(ValueError, OverflowError):
        seconds += max(0, round(float(environment.get("BACKSTORY_HOOK_SECONDS", ""))))
    return Launch(
        launcher(),
        [word for words in flags.values() for word in words],
        environment,
        [*PASSED_VARIABLES, *(name for name in RECORDED_VARIABLES if name not in environment)],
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
