"""Commands for links, tags, collections and attachments."""

import base64
import sys
from pathlib import Path
from typing import Any

import click

from backstory.cli.command import command, finish, open_journal
from backstory.cli.entries import entry_id_argument
from backstory.cli.options import options_of
from backstory.cli.terminal import say, table
from backstory.journal import Journal
from backstory.model import Reply

_from_argument = click.argument("from_entry_id", metavar="FROM", type=int)
_to_argument = click.argument("to_entry_id", metavar="TO", type=int)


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
