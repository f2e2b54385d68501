"""Choosing tools by group, preset or name, as in `starter,+link_entries,-test_simple`."""

import logging
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from backstory.errors import Misconfigured
from backstory.mcp.tool import Tool

_GROUPS_OF = {"starter": ("core", "search"), "essential": ("core",), "export": ("io",)}
# memory-journal-mcp's groups and tools that have no counterpart here.
_ABSENT = re.compile(
    r"codemode|mj_execute_code|team(_\w+)?|\w*(github|kanban)\w*"
    r"|get_repo_insights|get_copilot_reviews"
)
_log = logging.getLogger(__name__)


class Selection(NamedTuple):
    tools: list[Tool]
    read_only: bool


def select_tools(tools: Sequence[Tool], text: str | None, usual: Sequence[Tool] = ()) -> Selection:
    """Rules apply in order: to the `usual` tools if the first one removes, otherwise to none.

    Where `usual` is only some of the tools, a first rule with + adds to them too.
    """
    usual = usual or tools
    rules = [rule.strip().lower() for rule in (text or "").split(",") if rule.strip()]
    if not rules:
        return Selection(list(usual), read_only=False)
    if rules == ["codemode"]:
        _log.warning("There is no code sandbox, so the starter tools are offered instead.")
        rules = ["starter"]
    sets = named_sets(tools)
    signs = ("-", "+") if len(usual) < len(tools) else ("-",)
    chosen = {tool.name for tool in usual} if rules[0].startswith(signs) else set()
    for rule in rules:
        named = _named(rule.lstrip("+- "), sets)
        chosen = chosen - named if rule.startswith("-") else chosen | named
    if read_only := any(rule.lstrip("+ ") == "readonly" for rule in rules):
        if writers := chosen - sets["readonly"]:
            _log.warning("readonly leaves out %s.", ", ".join(sorted(writers)))
        chosen -= writers
    if not chosen:
        raise Misconfigured(f"--tool-filter {text!r} leaves no tools.", "Try starter or full.")
    return Selection([tool for tool in tools if tool.name in chosen], read_only)


def named_sets(tools: Sequence[Tool]) -> dict[str, set[str]]:
    """The tools that each preset, group and tool name stands for."""
    sets = {
        "full": {tool.name for tool in tools},
        "readonly": {tool.name for tool in tools if not tool.writes},
    }
    for name, groups in (_GROUPS_OF | {tool.group: (tool.group,) for tool in tools}).items():
        sets[name] = {tool.name for tool in tools if tool.group in groups}
    return sets | {tool.name: {tool.name} for tool in tools}


def _named(name: str, sets: dict[str, set[str]]) -> set[str]:
    if name in sets:
        return sets[name]
    if _ABSENT.fullmatch(name):
        _log.warning("--tool-filter: Backstory has no %s, so that rule is ignored.", name)
        return set()
    # A misspelt rule could leave a tool on that was meant to be off.
    raise Misconfigured(
        f"--tool-filter names {name!r}, which is not a preset, a group or a tool.",
        f"Did you mean {get_close_matches(name, sets, n=1, cutoff=0)[0]!r}?",
    )
