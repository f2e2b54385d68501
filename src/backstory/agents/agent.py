"""What is known of a coding agent: where it keeps things, and how to talk to it."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from platformdirs import user_config_path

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
    settings: Settings
    dialect: HookDialect | None = None
    reader: type[Reader] | None = None


def folder_in(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def app_folder(name: str) -> Path:
    """Under %APPDATA%, ~/Library/Application Support or $XDG_CONFIG_HOME."""
    return user_config_path(name, appauthor=False, roaming=True)
