"""Commands that list, move, merge and split projects."""

import sys
from collections.abc import Callable
from functools import partial

import click

from backstory.cli.command import Group, common, finish, open_journal
from backstory.cli.terminal import say, table
from backstory.model import Reply

_LISTED_IDS = 20

_dry_run = click.option("--dry-run", is_flag=True, help="Show what would move, and change nothing.")
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@click.group(cls=Group, invoke_without_command=True)
@click.pass_context
def projects(context: click.Context) -> None:
    """List projects, or move, merge or split them."""
    if not context.invoked_subcommand:
        # Through the command, which turns a failure into a message.
        list_.invoke(context)


@projects.command("list")
def list_() -> None:
    """List projects with their names and counts."""
    finish(open_journal().projects(), _listing)


@projects.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@_dry_run
@_yes
def move(source: str, target: str, dry_run: bool, yes: bool) -> None:
    """Rename a project, or merge it into another.

    Each is a name as listed, the end of one, a URL or a folder.
    """
    _change(partial(open_journal().move_project, source, target), dry_run, yes)


@projects.command()
@click.argument("project", required=False)
@_dry_run
@_yes
def split(project: str | None, dry_run: bool, yes: bool) -> None:
    """Part projects that were joined, sorting their entries by evidence.

    Without PROJECT, this splits all that look wrong, or else the last merge.
    """
    _change(partial(open_journal().split_project, project), dry_run, yes)


@projects.command()
@_dry_run
@_yes
def undo(dry_run: bool, yes: bool) -> None:
    """Take back the last move or split."""
    _change(open_journal().undo_project_change, dry_run, yes)


def _change(change: Callable[..., Reply], dry_run: bool, yes: bool) -> None:
    is_asking = sys.stdin.isatty() and not (dry_run or yes or common("json"))
    if is_asking and (preview := change(dry_run=True))["changed"]:
        _report(preview)
        click.confirm("Go ahead?", abort=True, err=True)
    finish(change(dry_run=dry_run), _report)


def _listing(reply: Reply) -> None:
    rows: list[list[object]] = [
        [
            "*" if one["current"] else "",
            one["name"],
            f"{one['entries']:,}",
            f"{one['byContentType'].get('note', 0):,}",
            one.get("lastEntry", "")[:10],
            ", ".join(folder for folder in one["folders"] if folder != one["name"]),
        ]
        for one in reply["projects"]
    ]
    if rows:
        table([["", "project", "entries", "notes", "last (UTC)", "folders"], *rows])
    else:
        say("No entry has a project yet.")
    if loose := reply["withoutProject"]:
        say(f"Entries with no project, which every project sees: {loose:,}.")


def _report(reply: Reply) -> None:
    if not reply["changed"]:
        say("Nothing is joined that could be split.")
        return
    is_preview = reply["dryRun"]
    for step in reply["moves"]:
        entries = f"{step['entries']:,} {'entry' if step['entries'] == 1 else 'entries'}"
        verb = "Would move" if is_preview else "Moved"
        say(f"{verb} {entries} from {step['from']} to {step['to']}.")
    say(f"Projects {'afterwards' if is_preview else 'now'}: {', '.join(reply['projects'])}.")
    if unsorted := reply.get("unsorted"):
        ids = ", ".join(map(str, unsorted[:_LISTED_IDS])) + "…" * (len(unsorted) > _LISTED_IDS)
        say(f"No evidence places entries {ids}, so no project sees them.")
        say("Place each with `backstory edit ID --project PROJECT`.")
    if not is_preview and "undone" not in reply:
        say("`backstory projects undo` takes this back.")
