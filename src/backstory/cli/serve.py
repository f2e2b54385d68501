"""The MCP server's command."""

import gc
import json
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from backstory import limits, settings
from backstory.background import in_background
from backstory.cli.command import command, common, journal_options
from backstory.cli.old_flags import check_old_flags, old_flags
from backstory.cli.terminal import plain
from backstory.hooks.served import ServedHooks
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.mcp.http_settings import DEFAULT_RATE_LIMIT, HttpSettings
from backstory.mcp.profile import AGENT_TOOLS, EVERY_TOOL
from backstory.mcp.service import Caller, Service, typed_path
from backstory.mcp.tool import select_tools
from backstory.mcp.tools import TOOLS
from backstory.upkeep.housekeeping import use_one_heap
from backstory.upkeep.indexes import queue_missing

_OLD_DEFAULT = "memory_journal.db"
# Opening takes longer only to migrate, or to wait for a lock or a database server.
_OPENING_SECONDS = 0.2
_log = logging.getLogger(__name__)
_HTTP_OPTIONS: dict[str, dict[str, Any]] = {
    "--transport": {
        "type": click.Choice(["stdio", "http"], case_sensitive=False),
        "default": "stdio",
        "help": "How clients connect. [default: stdio]",
    },
    "--port": {
        "type": click.IntRange(0, 65535),
        "metavar": "N",
        "default": 3000,
        "help": "HTTP: the port; 0 picks a free one. [default: 3000]",
    },
    "--server-host": {
        "envvar": "MCP_HOST",
        "metavar": "ADDRESS",
        "default": "localhost",
        "help": "HTTP: where to listen; beyond loopback needs a token. [default: localhost]",
    },
    "--auth-token": {
        "envvar": "MCP_AUTH_TOKEN",
        "metavar": "TOKEN",
        "help": "HTTP: a bearer token with full access.",
    },
    "--public-origin": {
        "envvar": "PUBLIC_ORIGIN",
        "metavar": "URL",
        "help": "HTTP: the address clients use, such as https://memory.example.com.",
    },
    "--cors-origin": {
        "multiple": True,
        "metavar": "URL,...",
        "help": "HTTP: web pages that may call the server.",
    },
    "--trust-proxy": {
        "envvar": "TRUST_PROXY",
        "is_flag": True,
        "help": "HTTP: take a client's address from X-Forwarded-For.",
    },
    "--enable-hsts": {"is_flag": True, "help": "HTTP: send Strict-Transport-Security."},
    "--rate-limit": {
        "envvar": "MCP_RATE_LIMIT_MAX",
        "type": click.IntRange(0),
        "metavar": "N",
        "default": DEFAULT_RATE_LIMIT,
        "help": f"HTTP: requests a minute for each caller; 0 is no limit. "
        f"[default: {DEFAULT_RATE_LIMIT}]",
    },
    "--stateless": {"is_flag": True, "expose_value": False, "help": "HTTP: it always is."},
}


def _http_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for name, declaration in reversed(_HTTP_OPTIONS.items()):
        function = click.option(name, show_envvar=True, **declaration)(function)
    return function


def _roots(context: click.Context, option: click.Parameter, given: str | None) -> list[Path]:
    text = (given or "").strip()
    try:
        names = json.loads(text) if text.startswith("[") else text.split(",")
        return [typed_path(name.strip()) for name in names if name.strip()]
    except (ValueError, AttributeError):
        raise click.BadParameter("give folders with commas between, or a JSON list.") from None


@command()
@click.option(
    "--profile",
    type=click.Choice(["agent"], case_sensitive=False),
    help="agent: a few tools with small replies, and answers to the agent's hooks.",
)
@click.option(
    "--tool-filter",
    envvar="MEMORY_JOURNAL_MCP_TOOL_FILTER",
    show_envvar=True,
    metavar="RULES",
    help="The tools to offer: starter, essential, readonly or full, groups and tools, "
    "with + or - before each.",
)
@click.option(
    "--allowed-io-roots",
    envvar="ALLOWED_IO_ROOTS",
    show_envvar=True,
    metavar="FOLDER,...",
    callback=_roots,
    help="Where tools may read and write files, besides the backups folder.",
)
@click.option(
    "--default-project",
    envvar="DEFAULT_PROJECT_NUMBER",
    show_envvar=True,
    type=click.IntRange(1, limits.LARGEST_INTEGER),
    metavar="N",
    help="The GitHub project number for new entries.",
)
@click.option(
    "--auto-rebuild-index",
    envvar="AUTO_REBUILD_INDEX",
    show_envvar=True,
    is_flag=True,
    help="At start, look for entries whose vectors were lost, and embed them.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="warning",
    help="How much to log to stderr. [default: warning]",
)
@_http_options
@old_flags
def serve(
    profile: str | None,
    tool_filter: str | None,
    allowed_io_roots: list[Path],
    default_project: int | None,
    auto_rebuild_index: bool,
    log_level: str,
    transport: str,
    **http: Any,
) -> None:
    """Run the MCP server. DB_PATH stands in for --db."""
    _log_to_stderr(log_level)
    check_old_flags(transport)
    if transport == "stdio":
        use_one_heap()
    every, usual = (EVERY_TOOL, AGENT_TOOLS) if profile else (TOOLS, TOOLS)
    tools, read_only = select_tools(every, tool_filter, usual)
    location = _location()
    if read_only and not settings.is_postgres_url(location) and not typed_path(location).exists():
        _log.warning("There is no journal at %s, so an empty one is served.", location)
    named = os.environ.get("CLAUDE_PROJECT_DIR")
    folder = Path(named or ".").absolute()
    options = journal_options() | {
        "db": location,
        "folder": folder,
        "read_only": read_only,
        "default_project_number": default_project,
    }
    with _opening(options, auto_rebuild_index and not read_only) as journal:
        has_team = bool(options["team_db"])
        service = Service(
            journal, tools, allowed_io_roots, for_agent=bool(profile), has_team=has_team
        )
        _log.info("Serving %d tools over %s.", len(tools), transport)
        if transport == "http":
            _serve_http(service, **http)
        else:
            from backstory.mcp.server import serve_stdio

            service.needs_client_folder = not named and not _is_in_checkout(folder)
            with ExitStack() as stack:
                if profile:
                    hooks = ServedHooks(
                        location,
                        lambda given: service.journal_for(Caller(folder=folder / (given or ""))),
                    )
                    service.hooks = hooks.answer
                    if not read_only:
                        stack.enter_context(hooks.answering_commands(options))
                serve_stdio(service, folder)


@contextmanager
def _opening(options: dict[str, Any], rebuild_index: bool) -> Iterator[Future[Journal]]:
    """Open the journal while the SDK loads. A slow migration continues in the background."""
    stack = ExitStack()

    def open_journal() -> Journal:
        journal = stack.enter_context(Journal(**options))
        if rebuild_index:
            queue_missing(Host(journal).store)
        Host(journal).housekeeping.embed_in_background()
        return journal

    def warm_up(opened: Future[Journal]) -> None:
        if error := opened.exception():
            _log.error("%s", error)
        else:
            stack.enter_context(Host(opened.result()).housekeeping.warming_up())

    def raise_failure() -> None:
        if opening.done():
            opening.result()

    opening = in_background(open_journal, "opening", daemon=True)
    _import_sdk()
    wait([opening], _OPENING_SECONDS)
    with stack:
        raise_failure()
        opening.add_done_callback(warm_up)
        yield opening
        raise_failure()


def _import_sdk() -> None:
    # This is most of the time to a handshake, and collecting garbage only slows it.
    gc.disable()
    try:
        import_module("backstory.mcp.server")
    finally:
        gc.freeze()
        gc.enable()


def _is_in_checkout(folder: Path) -> bool:
    """The home folder does not count: editors start servers there, and it may hold dotfiles."""
    folder, home = typed_path(folder), typed_path("~")
    return any((one / ".git").exists() for one in (folder, *folder.parents) if one != home)


def _location() -> str:
    if given := common("db") or os.environ.get("DB_PATH"):
        return str(given)
    default, old = settings.default_journal(), typed_path(_OLD_DEFAULT)
    if old.is_file() and old != typed_path(default):
        _log.warning(
            "%s is memory-journal-mcp's journal, and is not being served. "
            'To use it, run: backstory serve --db "%s"',
            _OLD_DEFAULT,
            old,
        )
    return default


def _log_to_stderr(level: str) -> None:
    # Libraries log requests at lower levels, and requests hold the journal's text.
    logging.basicConfig(format="backstory: %(levelname)s: %(message)s")
    logging.getLogger("backstory").setLevel(level.upper())


def _serve_http(service: Service, *, cors_origin: tuple[str, ...], **options: Any) -> None:
    from backstory.mcp.http import serve

    settings = HttpSettings(
        cors_origins=_split_list(",".join(cors_origin)),
        auth_scopes=_split_list(os.environ.get("MCP_AUTH_SCOPES", "")),
        **options,
    )
    serve(service, settings, announce=lambda line: click.echo(plain(line), err=True))


def _split_list(text: str) -> tuple[str, ...]:
    return tuple(text.lower().replace(",", " ").split())
