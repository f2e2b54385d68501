"""The coding agents that can be wired up, and where each keeps its user-wide settings."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from platformdirs import user_config_path

Dialect = Literal["json", "jsonc", "toml"]


class Agent(NamedTuple):
    name: str
    title: str
    # Made by the agent when it first runs.
    folder: Path
    config: Path
    dialect: Dialect = "json"
    servers_key: str = "mcpServers"
    # Whether an entry must say that it is of type "stdio".
    is_typed: bool = False
    hooks: Path | None = None


def known_agents() -> list[Agent]:
    home = Path.home()
    moved_claude = _folder_in("CLAUDE_CONFIG_DIR")
    claude = moved_claude or home / ".claude"
    codex = _folder_in("CODEX_HOME") or home / ".codex"
    gemini = (_folder_in("GEMINI_CLI_HOME") or home) / ".gemini"
    cursor, desktop, code = home / ".cursor", _app_folder("Claude"), _app_folder("Code")
    return [
        Agent(
            "claude-code",
            "Claude Code",
            claude,
            (moved_claude or home) / ".claude.json",
            is_typed=True,
            hooks=claude / "settings.json",
        ),
        Agent("claude-desktop", "Claude Desktop", desktop, desktop / "claude_desktop_config.json"),
        Agent("codex", "Codex", codex, codex / "config.toml", "toml", "mcp_servers"),
        Agent("cursor", "Cursor", cursor, cursor / "mcp.json", "jsonc"),
        Agent(
            "vscode", "VS Code", code, code / "User" / "mcp.json", "jsonc", "servers", is_typed=True
        ),
        Agent("gemini", "Gemini CLI", gemini, gemini / "settings.json", "jsonc"),
    ]


def _folder_in(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def _app_folder(name: str) -> Path:
    """Under %APPDATA%, ~/Library/Application Support or $XDG_CONFIG_HOME."""
    return user_config_path(name, appauthor=False, roaming=True)
