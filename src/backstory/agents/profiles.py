"""Several profiles of one agent, such as a second `CLAUDE_CONFIG_DIR`.

A profile is a set of values for the variables that move an agent's folder. `install` remembers
each, so that other commands find it from a shell that does not have them.
"""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, TypeVar

from backstory import settings
from backstory.agents.events import contents, mapping, mappings, string
from backstory.replacing import replacing

T = TypeVar("T")

_POSTGRES = "postgresql"
_in_effect: ContextVar[dict[str, str] | None] = ContextVar("profile", default=None)


class AgentProfile(NamedTuple):
    agent: str
    # Empty for a variable that is not set.
    variables: dict[str, str]
    # As `journal_name` gives it. Empty if `install` was not told of a journal.
    journal: str = ""

    @classmethod
    def current(cls, agent: str, variables: Sequence[str]) -> "AgentProfile":
        return cls(agent, {name: str(folder_in(name) or "") for name in variables})

    def shown(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.variables.items() if value)

    def run(self, function: Callable[[], T]) -> T:
        """While it runs, `folder_in` gives this profile's folders."""
        token = _in_effect.set(self.variables)
        try:
            return function()
        finally:
            _in_effect.reset(token)


def folder_in(variable: str) -> Path | None:
    value = (_in_effect.get() or {}).get(variable, os.environ.get(variable))
    return Path(value).expanduser().absolute() if value else None


def journal_name(location: str) -> str:
    """A server's address is not kept, since it may hold a password."""
    if settings.is_postgres_url(location):
        return _POSTGRES
    return location and os.path.realpath(Path(location).expanduser())


def remembered(journal: str | None = None) -> list[AgentProfile]:
    """With a journal's location, only those whose conversations belong in it."""
    rows: object = None
    with suppress(ValueError, RecursionError):
        rows = json.loads(contents(_file()))
    profiles = [
        AgentProfile(
            string(row.get("agent")),
            {name: string(value) for name, value in mapping(row.get("variables")).items()},
            string(row.get("journal")),
        )
        for row in mappings(rows)
    ]
    if journal is None:
        return profiles
    name = journal_name(journal)
    is_taken = any(one.journal == name for one in profiles)
    return [one for one in profiles if one.journal == name or not (one.journal or is_taken)]


def remember(profiles: Sequence[AgentProfile]) -> None:
    """These, in place of all that were remembered."""
    if list(profiles) == remembered():
        return
    if not profiles:
        _file().unlink()
        return
    _file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(_file()) as partial:
        partial.write_text(json.dumps([one._asdict() for one in profiles], indent=2), "utf-8")


def _file() -> Path:
    return settings.data_folder() / "profiles.json"
