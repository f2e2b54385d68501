"""A tool is a journal method with a name and a schema. `--tool-filter` chooses among tools."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

from backstory.arguments import signature_of
from backstory.errors import Misconfigured
from backstory.model import Reply
from backstory.parameters import PARAMETERS, Parameter

_SCHEMAS: dict[str, dict[str, Any]] = {
    "date": {"type": "string"},
    "strings": {"type": "array", "items": {"type": "string"}},
    "ids": {"type": "array", "items": {"type": "integer"}},
}
_GROUPS_OF = {"starter": ("core", "search"), "essential": ("core",), "export": ("io",)}
# memory-journal-mcp's groups and tools that have no counterpart here.
_ABSENT = re.compile(
    r"codemode|mj_execute_code|team(_\w+)?|\w*(github|kanban)\w*"
    r"|get_repo_insights|get_copilot_reviews"
)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tool:
    name: str
    # The name that selects it and related tools in `--tool-filter`.
    group: str
    # Takes the journal first, and is decorated with `takes`.
    method: Callable[..., Reply]
    description: str
    # Unless set, all of the method's arguments.
    only: tuple[str, ...] | None = None
    # Accepted but not advertised: every argument listed costs every agent tokens.
    unlisted: tuple[str, ...] = ()
    writes: bool = False
    # Whether what it does cannot be undone.
    destroys: bool = False
    # Whether a shared server offers it only to admins.
    admin: bool = False
    # Arguments that name files, which must lie under the allowed roots.
    paths: tuple[str, ...] = ()
    # Claude Code otherwise shows a tool's name alone, until the agent looks it up.
    always_loaded: bool = False

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        return signature_of(self.method).names if self.only is None else self.only

    def schema(self) -> dict[str, Any]:
        listed = [name for name in self.arguments if name not in self.unlisted]
        schema: dict[str, Any] = {
            "type": "object",
            "properties": {name: _schema_of(PARAMETERS[name]) for name in listed},
        }
        if required := signature_of(self.method).required:
            schema["required"] = list(required)
        return schema


def _schema_of(parameter: Parameter) -> dict[str, Any]:
    schema = dict(_SCHEMAS.get(parameter.kind, {"type": parameter.kind}))
    if parameter.choices and parameter.kind == "strings":
        schema["items"] = {"type": "string", "enum": list(parameter.choices)}
    elif parameter.choices:
        schema["enum"] = list(parameter.choices)
    if parameter.explained:
        schema["description"] = parameter.help
    return schema


class ChosenTools(NamedTuple):
    tools: list[Tool]
    read_only: bool


def select_tools(
    tools: Sequence[Tool], text: str | None, usual: Sequence[Tool] = ()
) -> ChosenTools:
    """Apply the rules in order, starting from no tools.

    If the first rule removes, start from the `usual` tools instead. The same goes for a first
    rule with +, where `usual` is only some of the tools.
    """
    usual = usual or tools
    rules = [rule.strip().lower() for rule in (text or "").split(",") if rule.strip()]
    if not rules:
        return ChosenTools(list(usual), read_only=False)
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
    return ChosenTools([tool for tool in tools if tool.name in chosen], read_only)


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
