"""The command line."""

from importlib import import_module

import click

from backstory import __version__
from backstory.cli.command import common_options

# A command's module is imported only when it is run, or when help lists it.
_MODULES = {
    "entries": "add show edit delete undelete undo history supersede reinstate",
    "search": "search recent",
    "why": "why",
    "organising": "link unlink tags collect collections attach attachment detach",
    "transfer": "import export",
    "sync": "sync clashes",
    "ingest": "ingest",
    "projects": "projects",
    "insights": "stats insights graph merge-tags",
    "briefing": "brief stale",
    "agents": "install uninstall",
    "hook": "hook hooks",
    "serve": "serve",
    "ui": "ui",
    "token": "token",
    "evaluate": "eval",
    "forget": "forget",
    "upkeep": "backup restore reindex doctor",
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names.split()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        members = vars(import_module(f"{__name__}.{_MODULE_OF[cmd_name]}")).values()
        return next(
            (m for m in members if isinstance(m, click.Command) and m.name == cmd_name), None
        )


@click.group(
    cls=_Commands,
    params=common_options(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def cli() -> None:
    """Project memory for coding agents and the people who work with them."""
