"""Commands that write, read and change single entries."""

import io
import sys
import textwrap
from typing import Any

import click

from backstory import limits
from backstory.cli import rendering
from backstory.cli.command import command, finish, open_journal
from backstory.cli.options import options_of
from backstory.cli.terminal import plain, say, styled
from backstory.conversations.dialogue import STEPS
from backstory.errors import MemoryConflict
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.sources.files import check_utf8
from backstory.text.times import day_of

entry_id_argument = click.argument("entry_id", metavar="ID", type=int)

_IN_HEADING = (
    "id",
    "content",
    "entryType",
    "contentType",
    "tags",
    "author",
    "stale",
    "gone",
    "changed",
)
_MADE = ("version", "change", "changedAt", "changedBy")
_TURN_LABELS = {"prompt": "Asked", "closing": "Answered", "plan": "Plan", "report": "Report"}


@command()
@click.argument("text", nargs=-1, required=True)
@options_of(Journal.add)
def add(text: tuple[str, ...], **options: Any) -> None:
    """Remember TEXT, or standard input if TEXT is -."""
    try:
        reply = open_journal().add(_text_of(text), **options)
    except MemoryConflict as conflict:
        rival = conflict.details["conflictingEntry"]
        conflict.suggestion = (
            f"#{rival['id']}: {rendering.preview(rival['content'])}\n"
            f"Pass --supersedes {rival['id']} to replace it, or --on-conflict keep to keep both."
        )
        raise
    finish(reply, _added)


@command()
@entry_id_argument
@options_of(Journal.get)
@click.option("--conversation", is_flag=True, help="Print the whole conversation that it is in.")
def show(entry_id: int, conversation: bool, **options: Any) -> None:
    """Show an entry in full."""
    if conversation:
        _show_conversation(open_journal(), entry_id, options["source"])
    else:
        finish(open_journal().get(entry_id, **options), _shown)


@command()
@entry_id_argument
@click.argument("text", nargs=-1)
@options_of(Journal.update)
def edit(entry_id: int, text: tuple[str, ...], **options: Any) -> None:
    """Change an entry, keeping the old version.

    TEXT replaces its content (- reads standard input). With nothing to change, opens your editor.
    """
    journal = open_journal()
    if text:
        options["content"] = _text_of(text)
    is_blank = all(value is None for name, value in options.items() if name != "source")
    if is_blank and sys.stdin.isatty():
        entry = journal.get(entry_id, source=options["source"])["entry"]
        edited = click.edit(entry["content"], extension=".md") or entry["content"]
        options |= {"content": edited.rstrip("\n"), "expected_version": entry["version"]}
    finish(journal.update(entry_id, **options), _changed)


@command()
@entry_id_argument
@options_of(Journal.delete)
def delete(entry_id: int, **options: Any) -> None:
    """Delete an entry."""
    how = (
        " for good."
        if options["permanent"]
        else f". `backstory undelete {entry_id}` brings it back."
    )
    finish(open_journal().delete(entry_id, **options), lambda _: say(f"Deleted #{entry_id}{how}"))


@command()
@entry_id_argument
@options_of(Journal.undelete)
def undelete(entry_id: int, **options: Any) -> None:
    """Bring back a deleted entry."""
    finish(open_journal().undelete(entry_id, **options), _changed)


@command()
@entry_id_argument
@options_of(Journal.undo)
def undo(entry_id: int, **options: Any) -> None:
    """Take back an entry's last change."""
    finish(open_journal().undo(entry_id, **options), _changed)


@command()
@entry_id_argument
@options_of(Journal.history)
def history(entry_id: int, **options: Any) -> None:
    """List an entry's versions, and what it supersedes."""
    finish(open_journal().history(entry_id, **options), _history)


@command()
@entry_id_argument
@click.argument("successor_id", type=int)
@options_of(Journal.supersede)
def supersede(entry_id: int, successor_id: int, **options: Any) -> None:
    """Retire an entry in favour of another."""
    finish(open_journal().supersede(entry_id, successor_id, **options), _changed)


@command()
@entry_id_argument
@options_of(Journal.reinstate)
def reinstate(entry_id: int, **options: Any) -> None:
    """Let a superseded entry stand again."""
    finish(open_journal().reinstate(entry_id, **options), _changed)


def _text_of(words: tuple[str, ...]) -> str:
    if words != ("-",):
        return " ".join(words)
    # Reads just past the limit, so that endless input is refused at once.
    stream = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "surrogateescape")
    check_utf8(text := stream.read(2 * limits.CONTENT_CHARACTERS))
    return text.rstrip("\n")


def _added(reply: Reply) -> None:
    shared = " and shared it with the team" if reply.get("sharedWithTeam") else ""
    say(f"Added #{reply['entry']['id']}{shared}.")
    for like in reply.get("similar", ()):
        say(f"Similar to #{like['id']}: {rendering.preview(like['content'])}")


def _changed(reply: Reply) -> None:
    rendering.entry_list({"entries": [reply["entry"]]})


def _shown(reply: Reply) -> None:
    entry, around = reply["entry"], reply.get("context", {})
    _turns(around.get("before", []))
    click.echo(rendering.heading(entry))
    rendering.staleness(entry)
    say(f"\n{entry['content']}\n")
    details = {name: value for name, value in entry.items() if name not in _IN_HEADING}
    details |= {"importance": reply["importance"], "collections": reply.get("collections")}
    details["attachments"] = [attachment["name"] for attachment in reply.get("attachments", ())]
    for name, value in details.items():
        if value is not None and value != []:
            shown = ", ".join(value) if isinstance(value, list) else value
            click.echo(styled(f"{name}: {shown}", dim=True))
    for link in reply.get("relationships", ()):
        note = f" ({link['description']})" if link["description"] else ""
        say(f"#{link['fromEntryId']} {link['relationshipType']} #{link['toEntryId']}{note}")
    _turns(around.get("after", []))


def _turns(turns: list[Reply]) -> None:
    for turn in turns:
        click.echo(f"\n{rendering.heading(turn)}")
        rendering.indented(turn["content"])
    if turns:
        say()


def _history(reply: Reply) -> None:
    previous: Reply = {}
    for version in reply["versions"]:
        made = "  ".join(str(version[name]) for name in _MADE if version.get(name))
        click.echo(styled(f"version {made}", bold=True))
        for name in sorted((version.keys() | previous.keys()).difference(_MADE)):
            if previous and name != "content" and version.get(name) != previous.get(name):
                rendering.indented(f"{name}: {previous.get(name)} → {version.get(name)}")
        if version["content"] != previous.get("content"):
            rendering.indented(version["content"])
        previous = version
    for label, key in (("Supersedes", "supersedes"), ("Superseded by", "supersededBy")):
        if reply[key]:
            say(f"\n{label}:")
            rendering.entry_list({"entries": reply[key]})


def _show_conversation(journal: Journal, entry_id: int, source: str | None) -> None:
    host = Host(journal)
    reply = host.overview.dialogue(entry_id, source=source)
    commits = [] if source == "team" else host.commits_of(reply["thread"])
    finish(reply | {"commits": commits}, _conversation)


def _conversation(reply: Reply) -> None:
    say(f"Conversation {reply['thread']}, begun {day_of(reply['opening']['timestamp'])}")
    _conversation_turns(reply["turns"], "")
    if commits := reply["commits"]:
        say("\nCommits it produced:")
        rendering.entry_list({"entries": commits})
    if resume := reply.get("resume"):
        say(f"\nTo resume it, in {reply.get('folder', 'the folder where it began')}: {resume}")


def _conversation_turns(turns: list[Reply], margin: str) -> None:
    """A step takes one line; `show` with its number has the rest."""
    for turn in turns:
        marks = "".join(f" ({name})" for name in ("failed", "withdrawn") if turn.get(name))
        if turn["turn"] == "subagent":
            click.echo(styled(f"\n{margin}  Subagent {turn['thread']}", bold=True))
            _conversation_turns(turn["turns"], f"{margin}    ")
        elif turn["turn"] in STEPS:
            first, *rest = turn["content"].strip().splitlines()
            line = f"{margin}  #{turn['id']} {rendering.preview(first)}{' …' * bool(rest)}"
            click.echo(styled(line + marks, dim=True))
        else:
            name = _TURN_LABELS.get(turn["turn"]) or turn.get("author", "Said")
            click.echo(styled(f"\n{margin}#{turn['id']} {name}{marks}", fg="cyan", bold=True))
            click.echo(textwrap.indent(plain(turn["content"]), f"{margin}  "))
