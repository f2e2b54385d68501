"""A tool: a journal method, offered under a name, with a schema drawn from the catalogue."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from backstory.arguments import signature_of
from backstory.model import Reply
from backstory.parameters import PARAMETERS, Parameter

_SCHEMAS: dict[str, dict[str, Any]] = {
    "date": {"type": "string"},
    "strings": {"type": "array", "items": {"type": "string"}},
    "ids": {"type": "array", "items": {"type": "integer"}},
}


@dataclass(frozen=True)
class Tool:
    name: str
    # What `--tool-filter` calls it by, along with others.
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
    # Whether a shared server keeps it for admins.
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
