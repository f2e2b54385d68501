"""Entries and reports, laid out for people."""

import re
import sys
import textwrap

import click

from backstory.cli.terminal import plain, say, styled, warn
from backstory.model import WITH_ENTRY_TYPE, Reply
from backstory.text.excerpts import after_title, one_line
from backstory.text.times import day_of

ONLY_NOTES = "This covers notes. Add --content-type all for commits, documents and conversations."
_PREVIEW_CHARACTERS = 200
_MARK = re.compile(r"\*\*(.+?)\*\*")


def heading(entry: Reply) -> str:
    kind = entry.get("contentType", "note")
    details = [
        day_of(entry.get("timestamp", "")),
        entry.get("entryType") if kind in WITH_ENTRY_TYPE else kind,
        entry.get("sourceId", "")[:10] if kind == "commit" else None,
        _place(entry) if kind == "doc" else None,
        entry.get("status") if "supersededBy" not in entry else None,
        entry.get("author"),
        "team" if entry.get("source") == "team" else None,
        f"[{', '.join(entry['tags'])}]" if entry.get("tags") else None,
        f"superseded by #{entry['supersededBy']}" if "supersededBy" in entry else None,
    ]
    # `why` also tells of commits that the journal has not read.
    number = styled(f"#{entry['id']} ", fg="cyan", bold=True) if "id" in entry else ""
    return number + styled("  ".join(filter(None, details)), dim=True)


def _place(section: Reply) -> str:
    line = (section.get("metadata") or {}).get("line")
    return ":".join(map(str, filter(None, [*section.get("files", ())[:1], line])))


def preview(text: str) -> str:
    line = one_line(text)
    return line if len(line) <= _PREVIEW_CHARACTERS else f"{line[:_PREVIEW_CHARACTERS]}…"


def indented(text: str) -> None:
    click.echo(textwrap.indent(plain(text), "  "))


def entry_list(reply: Reply) -> None:
    for entry in reply["entries"]:
        importance = (
            f"  importance {entry['importanceScore']}" if "importanceScore" in entry else ""
        )
        click.echo(heading(entry) + importance)
        indented(preview(after_title(entry.get("title"), entry["content"])))
    if not reply["entries"]:
        say("No entries.")


def marked(snippet: str) -> str:
    """In colour on a terminal; elsewhere the asterisks stay."""
    if not sys.stdout.isatty():
        return plain(snippet)
    return _MARK.sub(lambda found: click.style(found[1], fg="yellow", bold=True), plain(snippet))


def staleness(entry: Reply) -> None:
    if entry.get("withdrawn"):
        click.echo(styled("  withdrawn: taken back by a rewind or an undo", fg="red"))
    if revert := entry.get("revertedBy"):
        number = f" (#{revert['id']})" if "id" in revert else ""
        click.echo(styled(f"  reverted by {revert['sourceId'][:10]}{number}", fg="red"))
    elif landing := entry.get("landing"):
        branch = f": branch {entry['branch']}" if "branch" in entry else ""
        kept = "".join(f"; #{number} still stands" for number in entry.get("stillStands", ()))
        click.echo(styled(f"  {landing}{branch}{kept}", fg="red"))
    if later := entry.get("revisitedBy"):
        click.echo(styled(f"  Revisited later, in #{later['id']}.", fg="yellow"))
    for name, colour in (("stale", "red"), ("gone", "yellow"), ("changed", "yellow")):
        if note := entry.get(name):
            click.echo(styled(f"  {name}: {note['reason']}", fg=colour))


def import_report(reply: Reply) -> None:
    for problem in reply["errors"]:
        warn(f"{problem['place']}: {problem['error']}")
    if unlisted := reply["failed"] - len(reply["errors"]):
        warn(f"…and {unlisted:,} more.")
    counts = {
        "added": "created",
        "updated": "updated",
        "already known": "skipped",
        "excluded": "excluded",
        "failed": "failed",
    }
    parts = [
        f"{reply[key]:,} {label}"
        for label, key in counts.items()
        if reply.get(key) or key == "created"
    ]
    say(f"{', '.join(parts)}.")
    if "excluded" in reply:
        say(f"Kept out by: {', '.join(reply['excludedBy'])}.")
    if "sharedNotes" in reply:
        folder_report(reply["sharedNotes"])


def folder_report(reply: Reply) -> bool:
    """What came from a folder that is synced. Returns whether anything did."""
    for problem in reply["errors"]:
        warn(f"{problem['file']}: {problem['error']}")
    labels = {"created": "added", "updated": "updated", "deleted": "deleted", "erased": "erased"}
    counts = [f"{reply[key]:,} {label}" for key, label in labels.items() if reply.get(key)]
    if counts:
        say(f"From {reply['folder']}: {', '.join(counts)}.")
    return bool(counts)
