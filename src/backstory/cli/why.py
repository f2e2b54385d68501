"""The command that says why a line is there."""

from typing import Any

import click

from backstory.cli import rendering
from backstory.cli.command import command, finish, open_journal
from backstory.cli.options import options_of
from backstory.cli.terminal import say, styled
from backstory.journal import Journal
from backstory.model import Reply


@command()
@click.argument("target")
@options_of(Journal.why, without=("target", "time_limit"))
def why(target: str, **options: Any) -> None:
    """Say why a line, a file or a symbol is there.

    TARGET is PATH, PATH:LINE, PATH:LINE-LINE or a symbol.
    """
    finish(open_journal().why(target, **options), _reasons)


def _reasons(reply: Reply) -> None:
    say(f"{reply['target']}\n" if reply["entries"] else f"Nothing is known of {reply['target']}.")
    for entry in reply["entries"]:
        click.echo(f"{styled(_relation(entry), fg='green')}  {rendering.heading(entry)}")
        if "line" in entry:
            click.echo(styled(f"  > {entry['line']}", dim=True))
        if asked := entry.get("exchange", {}).get("asked"):
            rendering.indented(f"Asked: {rendering.preview(asked['content'])}")
        text = "\n".join(filter(None, [entry.get("title"), entry["content"]]))
        if entry["contentType"] == "commit":
            rendering.indented(text + "…" * entry.get("truncated", False))
        elif "snippet" in entry and "truncated" in entry:
            rendering.indented(entry.get("title", ""))
            click.echo(f"  {rendering.marked(entry['snippet'])}")
        else:
            rendering.indented(text + "…" * entry.get("truncated", False))
        rendering.staleness(entry | {"changed": None})
        say()


def _relation(entry: Reply) -> str:
    if entry["relation"] == "produced":
        return f"produced {entry.get('commit', 'the edit')[:10]} (by {entry['evidence']})"
    if entry["relation"] == "names":
        return f"names {entry['named']}"
    return str(entry["relation"]) + (f" in {entry['path']}" if "path" in entry else "")
