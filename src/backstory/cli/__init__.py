"""The command line."""

from importlib import import_module

import click

from backstory import __version__
from backstory.cli.command import common_options

# By job, as help lists them: each command's name, its module and what it does. A module is
# imported only when one of its commands is run.
_SECTIONS = {
    "Everyday": (
        ("search", "search", "Search notes, commits and conversations."),
        ("add", "entries", "Remember TEXT, or standard input if TEXT is -."),
        ("show", "entries", "Show an entry in full."),
        ("recent", "search", "List the latest notes."),
        ("conversations", "reports", "List conversations, with their goals and outcomes."),
        ("why", "search", "Say why code is there, or what history holds against a diff."),
        ("brief", "reports", "Sum up decisions, blockers and latest work."),
        ("ui", "search", "Search, read and correct the journal in a browser."),
    ),
    "Set up": (
        ("install", "agents", "Add Backstory to your coding agents."),
        ("uninstall", "agents", "Take Backstory out of your coding agents. The journal stays."),
        ("ingest", "transfer", "Read commits, documents and agents' conversations."),
        ("doctor", "upkeep", "Check the journal, the model and the agents' settings."),
        ("hooks", "hook", "Show what the hooks have said, or turn them off and on."),
    ),
    "Correct entries": (
        ("edit", "entries", "Change an entry, keeping the old version."),
        ("delete", "entries", "Delete an entry."),
        ("undelete", "entries", "Bring back a deleted entry."),
        ("undo", "entries", "Take back an entry's last change."),
        ("history", "entries", "List an entry's versions, and what it supersedes."),
        ("supersede", "entries", "Retire an entry in favour of another."),
        ("reinstate", "entries", "Let a superseded entry stand again."),
        ("stale", "reports", "List notes that name files or symbols now gone."),
        ("forget", "forget", "Erase what passes all the filters given, for good."),
    ),
    "Organise": (
        ("tags", "organising", "List tags with their counts."),
        ("merge-tags", "organising", "Replace one tag with another in every entry."),
        ("link", "organising", "Relate two entries."),
        ("unlink", "organising", "Remove a link."),
        ("collect", "organising", "Put entries in a named set."),
        ("collections", "organising", "List the named sets."),
        ("attach", "organising", "Keep a copy of a file with an entry."),
        ("attachment", "organising", "Print or save an attachment."),
        ("detach", "organising", "Remove an attachment for good."),
        ("projects", "organising", "List projects, or move, merge or split them."),
    ),
    "Share and move": (
        ("sync", "sync", "Share notes through git, or a journal between machines."),
        ("clashes", "sync", "List or settle notes that were edited in two places at once."),
        ("import", "transfer", "Read entries from a file or folder."),
        ("export", "transfer", "Write the journal out."),
        ("token", "upkeep", "Manage who may use a shared HTTP server."),
    ),
    "Reports": (
        ("stats", "reports", "Count notes by type and period."),
        ("insights", "reports", "Compare projects' activity and tags."),
        ("graph", "reports", "Draw entries' links as a Mermaid diagram."),
        ("eval", "evaluate", "Measure recall and latency on labelled sets."),
    ),
    "Upkeep": (
        ("backup", "upkeep", "Back up the journal, or list or prune its backups."),
        ("restore", "upkeep", "Replace the journal with a backup, given by name or path."),
        ("reindex", "upkeep", "Embed what is missing, or switch to another model."),
    ),
    "Run by agents": (
        ("serve", "serve", "Run the MCP server."),
        ("hook", "hook", "Answer one of a coding agent's events."),
    ),
}
_MODULE_OF = {name: module for rows in _SECTIONS.values() for name, module, _ in rows}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULE_OF))
        for heading, rows in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), summary) for name, _, summary in rows])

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
