"""Command-line options made from a journal method's arguments."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from backstory.arguments import signature_of
from backstory.parameters import PARAMETERS, Parameter

F = TypeVar("F", bound=Callable[..., Any])

_ALIASES = {
    "entry_type": ["--type"],
    "tags": ["--tag", "-t"],
    "limit": ["-n"],
    "significance_type": ["--significance"],
    "is_personal": ["--personal/--no-personal"],
    "share_with_team": ["--share"],
    "start_date": ["--since"],
    "end_date": ["--until"],
}
# A wrong value for one of these is a usage error (exit 2). For any other it is bad input.
_SWITCHES = ("mode", "match", "sort_by", "source", "on_conflict", "format", "group_by")
_TYPES: dict[str, Any] = {"integer": int, "number": float}


def options_of(method: Callable[..., Any], *, without: tuple[str, ...] = ()) -> Callable[[F], F]:
    """One option for each optional argument. An option that is not given passes None."""
    signature = signature_of(method)

    def decorate(function: F) -> F:
        for name in reversed(signature.names):
            if name not in without and name not in signature.required:
                function = _option(PARAMETERS[name], signature.defaults.get(name))(function)
        return function

    return decorate


def _option(parameter: Parameter, default: Any) -> Callable[[F], F]:
    flag = f"--{parameter.name.replace('_', '-')}"
    details: dict[str, Any] = {"default": None, "help": parameter.help}
    if parameter.kind == "boolean":
        details["is_flag"] = True
        flag += "" if default is False else f"/--no-{flag[2:]}"
    elif parameter.name in _SWITCHES:
        details["type"] = click.Choice(parameter.choices, case_sensitive=False)
    elif parameter.kind == "strings":
        details |= {"multiple": True, "callback": _listed, "metavar": "A,B"}
    elif parameter.kind == "object":
        details |= {"callback": _parsed, "metavar": "JSON"}
    else:
        details["type"] = _TYPES.get(parameter.kind, str)
        details["metavar"] = "DATE" if parameter.kind == "date" else None
    if parameter.choices and parameter.name not in _SWITCHES:
        details["help"] += f" One of: {', '.join(parameter.choices)}."
    if default and parameter.kind != "boolean":
        details["help"] += f" [default: {default}]"
    return click.option(flag, *_ALIASES.get(parameter.name, []), parameter.name, **details)


def _listed(context: click.Context, option: click.Parameter, given: Any) -> list[str] | None:
    return [item for items in given for item in _items(items)] if given else None


def _items(given: str) -> list[str]:
    """Agents and scripts write a list as JSON. A path may start with a bracket too."""
    if not re.fullmatch(r"""\s*\[\s*(["'].*)?\]\s*""", given, re.DOTALL):
        return given.split(",")
    try:
        return list(json.loads(given))
    except (ValueError, RecursionError):
        raise click.BadParameter('write the list as a,b or as ["a","b"]') from None


def _parsed(context: click.Context, option: click.Parameter, given: str | None) -> Any:
    try:
        return given and json.loads(given)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}") from None
