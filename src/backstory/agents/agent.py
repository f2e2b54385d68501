"""What is known of a coding agent: where it keeps things, and how to talk to it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from backstory.agents.hook_events import HookDialect
from backstory.agents.transcripts.events import Reader

Syntax = Literal["json", "jsonc", "toml"]


class Settings(NamedTuple):
    """The user-wide ones."""

    # Made by the agent when it first runs.
    folder: Path
    config: Path
    syntax: Syntax = "json"
    servers_key: str = "mcpServers"
    # Whether an entry must say that it is of type "stdio".
    is_typed: bool = False
    hooks: Path | None = None


class Agent(NamedTuple):
    name: str
    title: str
    # Asked for each time, since the environment decides where they are.
    settings: Callable[[], Settings] | None = None
    dialect: HookDialect | None = None
    reader: type[Reader] | None = None
    # The command that takes a conversation up again, with `{}` for its thread.
    resume: str = ""


def folder_in(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def app_folder(name: str) -> Path:
    """Under %APPDATA%, ~/Library/Application Support or $XDG_CONFIG_HOME."""
    from platformdirs import user_config_path

    return user_config_path(name, appauthor=False, roaming=True)
