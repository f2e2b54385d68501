"""What a server offers and to whom, whatever the transport."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from backstory.errors import BackstoryError, NotFound, PermissionDenied
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.mcp.roots import allowed_path
from backstory.mcp.tool import Tool
from backstory.model import Reply
from backstory.parameters import PARAMETERS, unknown_argument

_log = logging.getLogger(__name__)


class Caller(NamedTuple):
    """The default is the journal's owner, on their own machine."""

    author: str | None = None
    may_write: bool = True
    is_admin: bool = True


class Service:
    def __init__(self, journal: Journal, tools: Sequence[Tool], roots: Sequence[Path] = ()) -> None:
        """Tools may use files under `roots`, and in the backups folder."""
        self.journal = journal
        self._roots = roots
        self._tools = {tool.name: tool for tool in tools}

    def tools(self, caller: Caller) -> list[Tool]:
        return [tool for tool in self._tools.values() if not _refusal(tool, caller)]

    def call(self, name: str, arguments: Mapping[str, Any], caller: Caller) -> Reply:
        """Never raises: a failure is a reply too."""
        try:
            tool = self._tool(name, caller)
            if unknown := [argument for argument in arguments if argument not in tool.arguments]:
                raise unknown_argument(unknown[0], tool.arguments)
            paths = {
                name: str(allowed_path(PARAMETERS[name].check(given), self._roots, self.journal))
                for name in tool.paths
                if (given := arguments.get(name)) is not None
            }
            return tool.method(self.journal_for(caller), **{**arguments, **paths})
        except BackstoryError as error:
            return error.reply()
        except Exception as error:
            _log.exception("%s failed", name)
            return BackstoryError(
                f"{name} failed unexpectedly ({type(error).__name__}).",
                "Try again. If it keeps failing, run `backstory doctor` and read the server's log.",
            ).reply()

    def journal_for(self, caller: Caller) -> Journal:
        return Host(self.journal).acting_for(caller.author) if caller.author else self.journal

    def _tool(self, name: str, caller: Caller) -> Tool:
        tool = self._tools.get(name)
        if tool is None:
            raise NotFound(
                f"This server has no tool {name!r}.", "List the tools to see which it has."
            )
        if refusal := _refusal(tool, caller):
            raise refusal
        return tool


def _refusal(tool: Tool, caller: Caller) -> PermissionDenied | None:
    if tool.writes and not caller.may_write:
        return PermissionDenied(
            f"{tool.name} writes, and your access is read-only.", "Ask for read-write access."
        )
    if tool.admin and not caller.is_admin:
        return PermissionDenied(f"{tool.name} needs an admin token.", "Ask an admin to run it.")
    return None
