"""What is known of a coding agent: where it keeps things, and how to talk to it."""

import json
import re
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from backstory.agents.events import Reader, Record
from backstory.agents.hook_events import HookDialect

Syntax = Literal["json", "jsonc", "toml"]

SERVER_NAME = "backstory"
# PowerShell ends a quoted word at any of these, unless it is doubled.
_QUOTE = re.compile("['‘’‚‛]")
_POWERSHELL_PROGRAM = re.compile(r"& '((?:[^']|'')*)'")
_BEFORE_PROGRAM = re.compile(r"env$|call$|&$|\w+=")


class Launch(NamedTuple):
    """How an agent is to start Backstory."""

    program: Sequence[str]
    # Those that name the journal.
    options: Sequence[str]
    environment: Mapping[str, str]
    # Variables that must come from the agent's own environment, such as passwords.
    passed_on: Sequence[str]
    # How long an agent is to wait for a hook, which gives up sooner by itself.
    hook_seconds: int
    # The tools that only read.
    reading_tools: Sequence[str]

    @property
    def server(self) -> list[str]:
        return [*self.program, "serve", "--profile", "agent", *self.options]

    def hook_command(self, event: str, *, windows_shell: str = "powershell") -> str:
        words = [*self.program, "hook", event, *self.options]
        if sys.platform != "win32":
            variables = [f"{name}={value}" for name, value in self.environment.items()]
            words = ["env", *variables, *words] if variables else words
        elif windows_shell == "powershell":
            # Variables are set for the whole account there, so every agent has them.
            return " ".join(["&", *("'" + _QUOTE.sub(r"\g<0>\g<0>", word) + "'" for word in words)])
        elif windows_shell == "cmd":
            # `cmd /c` would strip a quote that opened the line.
            quoted = (word if word.isalnum() else f'"{word}"' for word in words)
            return " ".join(["call", *quoted])
        return shlex.join(words)

    def hook_tool(self, agent: str, event: str, *fields: str) -> Record:
        """A hook that the running server answers. The agent fills in the payload's fields."""
        filled = {
            name: f"${{{name}}}" for name in ("session_id", "transcript_path", "cwd", *fields)
        }
        return {
            "type": "mcp_tool",
            "server": SERVER_NAME,
            "tool": "hook",
            "input": {"agent": agent, "hook_event_name": event, **filled},
            "timeout": self.hook_seconds,
        }


def program_of(hook_command: str) -> str:
    """The program that a hook's command starts, in any of those shells."""
    if quoted := _POWERSHELL_PROGRAM.match(hook_command):
        return re.sub(f"({_QUOTE.pattern})\\1", r"\1", quoted[1])
    with suppress(ValueError, StopIteration):
        return next(word for word in shlex.split(hook_command) if not _BEFORE_PROGRAM.match(word))
    return hook_command


def plain_server(launch: Launch) -> Record:
    program, *arguments = launch.server
    return {"command": program, "args": arguments, "env": dict(launch.environment)}


def typed_server(launch: Launch) -> Record:
    return {"type": "stdio"} | plain_server(launch)


def hook_group(hook: Record, matcher: str = "") -> Record:
    return ({"matcher": matcher} if matcher else {}) | {"hooks": [hook]}


class HookList(NamedTuple):
    """Lists of hooks by event, in a file that may hold other hooks too."""

    path: Path
    items: Callable[[Launch], dict[str, Record]]
    syntax: Syntax = "json"
    is_versioned: bool = False
    place: tuple[str, ...] = ("hooks",)


class AllowList(NamedTuple):
    path: Path
    place: tuple[str, ...]
    # What a tool's name has before it.
    prefix: str


class OwnFile(NamedTuple):
    """A file that holds nothing else."""

    path: Path
    text: Callable[[Launch], str]


def plugin_file(folder: Path, agent: str) -> OwnFile:
    """For an agent whose hooks are JavaScript: `plugin.js`, followed by the agent's own script."""

    def text(launch: Launch) -> str:
        how = {"program": launch.program, "options": launch.options, "env": launch.environment}
        given = json.dumps(how | {"seconds": launch.hook_seconds, "agent": agent})
        shared, own = (Path(__file__).with_name(f"{name}.js") for name in ("plugin", agent))
        return f"{shared.read_text('utf-8').replace('LAUNCH', given)}\n{own.read_text('utf-8')}"

    return OwnFile(folder / f"{SERVER_NAME}.js", text)


class Settings(NamedTuple):
    """The user-wide ones."""

    # Made by the agent when it first runs.
    folder: Path
    config: Path
    syntax: Syntax = "json"
    servers_key: str = "mcpServers"
    server: Callable[[Launch], Record] = plain_server
    hooks: HookList | OwnFile | None = None
    # How to let the tools that only read run unasked, where the agent would ask.
    permissions: AllowList | OwnFile | None = None
    # What only the user can do.
    step: str = ""
    # For an agent whose hooks are spread over several files.
    more_hooks: Sequence[HookList] = ()


class InstructionFiles(NamedTuple):
    """The files of a repository that an agent reads by itself when it starts."""

    # Patterns, tried in every folder from the working one up to the root.
    files: tuple[str, ...]
    # Read only if there is none of those.
    otherwise: tuple[str, ...] = ()
    # Read unless their front matter ties them to certain paths.
    rules: tuple[str, ...] = ()
    # Whether `@path` in a file brings that one in too.
    imports: bool = False


class Agent(NamedTuple):
    name: str
    title: str
    # Asked for each time, since the environment decides where they are.
    settings: Callable[[], Settings] | None = None
    dialect: HookDialect | None = None
    reader: type[Reader] | None = None
    # The command that takes a conversation up again, with `{}` for its thread.
    resume: str = ""
    instructions: InstructionFiles | None = None
    # The environment variables that move its folder.
    home_variables: tuple[str, ...] = ()
    # Other names that people type for it.
    aliases: tuple[str, ...] = ()
    # In a copy whose `settings` are those of a remembered profile, the variables that name it.
    profile: str = ""


def app_folder(name: str) -> Path:
    """Under %APPDATA%, ~/Library/Application Support or $XDG_CONFIG_HOME."""
    from platformdirs import user_config_path

    return user_config_path(name, appauthor=False, roaming=True)
