"""What a server offers and to whom, whatever the transport."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from backstory.checkout.paths import real_path
from backstory.errors import BackstoryError, NotFound, PermissionDenied
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.mcp import budget
from backstory.mcp.tool import Tool
from backstory.model import Reply
from backstory.parameters import PARAMETERS, unknown_argument
from backstory.store.backups import BACKUP_ENDINGS
from backstory.store.files import files_of

_NO_PROJECT = (
    "The server was started in no project and the client named no folder, so {}. Pass project: "
    "the repository's path."
)
_log = logging.getLogger(__name__)


class Caller(NamedTuple):
    """The default is the journal's owner, on their own machine."""

    author: str | None = None
    may_write: bool = True
    is_admin: bool = True
    # Where the client says that it works.
    folder: Path | None = None


class Service:
    def __init__(
        self,
        journal: Journal | Future[Journal],
        tools: Sequence[Tool],
        roots: Sequence[Path] = (),
        *,
        for_agent: bool = False,
        has_team: bool = False,
    ) -> None:
        """Tools may use files under `roots`, and in the backups folder.

        `journal` may still be opening, and only the calls that need it wait. Until it is open,
        `has_team` says whether it has a team journal.
        """
        self.for_agent = for_agent
        # Set for a server on stdio that was started outside any project.
        self.needs_client_folder = False
        # Answers the unlisted tool `hook`, whose payload names files on this machine.
        self.hooks: Callable[[Mapping[str, Any]], str] | None = None
        self._journal = journal
        self._has_team = has_team
        self._roots = roots
        self._tools = {tool.name: tool for tool in tools}
        self._in_folder: dict[Path, Journal] = {}

    @property
    def journal(self) -> Journal:
        return self._journal.result() if isinstance(self._journal, Future) else self._journal

    @journal.setter
    def journal(self, journal: Journal) -> None:
        self._journal = journal

    @property
    def has_team(self) -> bool:
        if isinstance(self._journal, Future):
            return self._has_team
        return Host(self._journal).has_team()

    def tools(self, caller: Caller) -> list[Tool]:
        return [tool for tool in self._tools.values() if not _refusal(tool, caller)]

    def writes(self, name: str) -> bool:
        return name in self._tools and self._tools[name].writes

    def call(self, name: str, arguments: Mapping[str, Any], caller: Caller) -> Reply:
        """Never raises: a failure is a reply too."""
        reply = self._call(name, arguments, caller)
        return budget.within(reply, budget.REPLY_CHARACTERS) if self.for_agent else reply

    def release_memory(self) -> None:
        """Never waits for a journal that is still being opened."""
        opening = self._journal
        if not isinstance(opening, Future) or (opening.done() and not opening.exception()):
            Host(self.journal).housekeeping.release_memory()

    def journal_for(self, caller: Caller) -> Journal:
        journal = self.journal
        if folder := caller.folder:
            if folder not in self._in_folder:
                view = Host(journal).working_in(folder, own_project=self.for_agent)
                self._in_folder[folder] = view
            journal = self._in_folder[folder]
        return Host(journal).acting_for(caller.author) if caller.author else journal

    def _call(self, name: str, arguments: Mapping[str, Any], caller: Caller) -> Reply:
        try:
            tool = self._tool(name, caller)
            if unknown := [argument for argument in arguments if argument not in tool.arguments]:
                raise unknown_argument(unknown[0], tool.arguments)
            paths = {
                name: str(allowed_path(PARAMETERS[name].check(given), self._roots, self.journal))
                for name in tool.paths
                if (given := arguments.get(name)) is not None
            }
            journal = self.journal_for(caller)
            reply = tool.method(journal, **{**arguments, **paths})
            if self.needs_client_folder and not arguments.get("project"):
                return self._warn_if_no_project(reply, tool, journal)
            return reply
        except BackstoryError as error:
            return error.reply()
        except Exception as error:
            _log.exception("%s failed", name)
            return BackstoryError(
                f"{name} failed unexpectedly ({type(error).__name__}).",
                "Try again. If it keeps failing, run `backstory doctor` and read the server's log.",
            ).reply()

    def _warn_if_no_project(self, reply: Reply, tool: Tool, journal: Journal) -> Reply:
        if "project" not in tool.arguments or Host(journal).projects.chosen(None):
            return reply
        if tool.name == "create_entry":
            return reply | {"warning": _NO_PROJECT.format("this entry shows in every project")}
        if self.for_agent and not tool.writes:
            return reply | {"warning": _NO_PROJECT.format("this covers every project")}
        return reply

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


def allowed_path(given: str, roots: Sequence[Path], journal: Journal) -> Path:
    """The path with its links resolved, so that what is used is what was checked."""
    path = typed_path(given)
    backups = typed_path(Host(journal).backups().folder)
    allowed = [*map(typed_path, roots), backups]
    if not any(path.is_relative_to(root) for root in allowed):
        raise PermissionDenied(
            f"{given} is outside the folders that tools may use.",
            f"Use a path under {' or '.join(map(str, allowed))}, or start the server with "
            "--allowed-io-roots.",
        )
    own = {real_path(file) for database in Host(journal).files() for file in files_of(database)}
    if path in own or (path.parent == backups and path.name.lower().endswith(BACKUP_ENDINGS)):
        raise PermissionDenied(
            f"{given} is the place of a journal or of a backup.", "Choose another path."
        )
    return path


def typed_path(path: str | Path) -> Path:
    """Where a path leads that a person or an agent has typed."""
    return real_path(os.path.expanduser(path))  # noqa: PTH111 (never raises)
