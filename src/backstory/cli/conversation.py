"""A whole conversation, laid out for a terminal."""

import textwrap

import click

from backstory.cli import rendering
from backstory.cli.command import finish
from backstory.cli.terminal import plain, say, styled
from backstory.conversations.dialogue import STEPS
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.text.times import day_of

_NAMES = {"prompt": "Asked", "closing": "Answered", "plan": "Plan", "report": "Report"}


def show_conversation(journal: Journal, entry_id: int, source: str | None) -> None:
    host = Host(journal)
    reply = host.overview.dialogue(entry_id, source=source)
    commits = [] if source == "team" else host.commits_of(reply["thread"])
    finish(reply | {"commits": commits}, _print)


def _print(reply: Reply) -> None:
    say(f"Conversation {reply['thread']}, begun {day_of(reply['opening']['timestamp'])}")
    _turns(reply["turns"], "")
    if commits := reply["commits"]:
        say("\nCommits it produced:")
        rendering.entry_list({"entries": commits})
    if resume := reply.get("resume"):
        say(f"\nTo resume it, in its project's folder: {resume}")


def _turns(turns: list[Reply], margin: str) -> None:
    """A step takes one line; `show` with its number has the rest."""
    for turn in turns:
        if turn["turn"] == "subagent":
            click.echo(styled(f"\n{margin}  Subagent {turn['thread']}", bold=True))
            _turns(turn["turns"], f"{margin}    ")
        elif turn["turn"] in STEPS:
            first, *rest = turn["content"].strip().splitlines()
            line = f"{margin}  #{turn['id']} {rendering.preview(first)}{' …' * bool(rest)}"
            click.echo(styled(line + " (failed)" * bool(turn.get("failed")), dim=True))
        else:
            name = _NAMES.get(turn["turn"]) or turn.get("author", "Said")
            click.echo(styled(f"\n{margin}#{turn['id']} {name}", fg="cyan", bold=True))
            click.echo(textwrap.indent(plain(turn["content"]), f"{margin}  "))
