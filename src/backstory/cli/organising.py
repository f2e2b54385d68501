"""Commands for links, tags, collections, attachments and projects."""

import base64
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from backstory.cli.command import Group, command, common, finish, open_journal
from backstory.cli.entries import entry_id_argument
from backstory.cli.options import options_of
from backstory.cli.terminal import say, table
from backstory.journal import Journal
from backstory.model import Reply

_from_argument = click.argument("from_entry_id", metavar="FROM", type=int)
_to_argument = click.argument("to_entry_id", metavar="TO", type=int)
_LISTED_IDS = 20
_dry_run = click.option("--dry-run", is_flag=True, help="Show what would move, and change nothing.")
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@command()
@_from_argument
@_to_argument
@options_of(Journal.link)
def link(**arguments: Any) -> None:
    """Relate two entries."""
    finish(
        open_journal().link(**arguments), lambda reply: _links("Linked", [reply["relationship"]])
    )


@command()
@_from_argument
@_to_argument
@options_of(Journal.unlink)
def unlink(**arguments: Any) -> None:
    """Remove a link."""
    finish(open_journal().unlink(**arguments), lambda reply: _links("Unlinked", reply["removed"]))


@command()
@options_of(Journal.tags)
def tags(**options: Any) -> None:
    """List tags with their counts."""
    finish(open_journal().tags(**options), lambda reply: _counts("tag", reply["tags"]))


@command("merge-tags")
@click.argument("source_tag", metavar="OLD")
@click.argument("target_tag", metavar="NEW")
@options_of(Journal.merge_tags)
def merge_tags(**arguments: Any) -> None:
    """Replace one tag with another in every entry."""
    finish(open_journal().merge_tags(**arguments), lambda reply: say(reply["message"]))


@command()
@click.argument("collection")
@click.argument("entry_ids", metavar="ID...", type=int, nargs=-1, required=True)
@options_of(Journal.collect)
def collect(**arguments: Any) -> None:
    """Put entries in a named set."""
    reply = open_journal().collect(**arguments)
    finish(reply, lambda _: say(f"{reply['collection']} now holds {reply['count']}."))


@command()
@options_of(Journal.collections)
def collections(**options: Any) -> None:
    """List the named sets."""
    reply = open_journal().collections(**options)
    finish(reply, lambda _: _counts("collection", reply["collections"]))


@command()
@entry_id_argument
@click.argument("file_path", metavar="FILE")
@options_of(Journal.attach)
def attach(**arguments: Any) -> None:
    """Keep a copy of a file with an entry."""
    reply = open_journal().attach(**arguments)
    finish(reply, lambda _: say(f"Attached {reply['attachment']['name']} to #{reply['entryId']}."))


@command()
@entry_id_argument
@click.argument("name")
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    metavar="FILENAME",
    help="A new file to save it as.",
)
@options_of(Journal.attachment)
def attachment(output: Path | None, **arguments: Any) -> None:
    """Print or save an attachment."""
    finish(open_journal().attachment(**arguments), lambda reply: _contents(reply, output))


@command()
@entry_id_argument
@click.argument("name")
@options_of(Journal.detach)
def detach(**arguments: Any) -> None:
    """Remove an attachment for good."""
    finish(open_journal().detach(**arguments), lambda reply: say(f"Removed {reply['name']}."))


def _links(verb: str, links: list[Reply]) -> None:
    for one in links:
        say(f"{verb}: #{one['fromEntryId']} {one['relationshipType']} #{one['toEntryId']}.")


def _counts(kind: str, counted: list[Reply]) -> None:
    if counted:
        table([[kind, "entries"], *([one["name"], one["count"]] for one in counted)])
    else:
        say(f"No {kind}s.")


def _contents(reply: Reply, output: Path | None) -> None:
    data = reply["text"].encode() if "text" in reply else base64.b64decode(reply["base64"])
    if output and str(output) != "-":
        output.touch(0o600, exist_ok=False)
        output.write_bytes(data)
    elif sys.stdout.isatty():
        say(reply.get("text", "This is not text. Save it with --output."))
    else:
        sys.stdout.buffer.write(data)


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
@click.argument("change", type=int, required=False)
@_dry_run
@_yes
def undo(change: int | None, dry_run: bool, yes: bool) -> None:
    """Take back a move or split, by default the last."""
    _change(partial(open_journal().undo_project_change, change), dry_run, yes)


def _change(change: Callable[..., Reply], dry_run: bool, yes: bool) -> None:
    is_asking = sys.stdin.isatty() and not (dry_run or yes or common("json"))
    if is_asking and (preview := change(dry_run=True))["changed"]:
        _report(preview)
        click.confirm("Go ahead?", abort=True, err=True)
        change = partial(change, previewed=preview["previewId"])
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
        say(f"`backstory projects undo {reply['change']}` takes this back.")
