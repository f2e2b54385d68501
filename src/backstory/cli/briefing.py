"""Commands that say where a project stands, and what is out of date."""

import math
from typing import Any

import click

from backstory.cli import rendering
from backstory.cli.command import command, finish, open_journal
from backstory.cli.options import options_of
from backstory.cli.terminal import say
from backstory.journal import Journal
from backstory.model import Reply


@command()
@options_of(Journal.brief, without=("not_thread",))
def brief(**options: Any) -> None:
    """Sum up decisions, blockers and latest work."""
    finish(open_journal().brief(**options), lambda reply: say(reply["text"]))


@command()
@click.option("--confirm", type=int, metavar="ID", help="Record that this note still holds.")
@options_of(Journal.stale, without=("time_limit",))
def stale(confirm: int | None, **options: Any) -> None:
    """List notes that name files or symbols now gone."""
    journal = open_journal()
    if confirm is None:
        finish(journal.stale(time_limit=math.inf, **options), _stale_notes)
    else:
        finish(journal.confirm(confirm), lambda _: say(f"Confirmed #{confirm}."))


def _stale_notes(reply: Reply) -> None:
    for entry in reply["entries"]:
        rendering.entry_list({"entries": [entry]})
        rendering.staleness(entry)
        say()
    if reply.get("more"):
        say("There are more: raise --limit to see them.")
    if reply["entries"]:
        say("Edit, supersede or delete each, or keep it with `backstory stale --confirm ID`.")
    elif "hint" not in reply:
        say("No note is stale.")
