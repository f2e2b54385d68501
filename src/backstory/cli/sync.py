"""Commands that keep a folder in step, and settle what clashes."""

import sys
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import click

from backstory.cli import rendering
from backstory.cli.command import command, common, finish, open_journal
from backstory.cli.options import options_of
from backstory.cli.terminal import progress_bars, say, warn
from backstory.journal import Journal
from backstory.model import CONTENT_TYPES, Reply

_NAMED = 10
_REASON = itemgetter("reason")


@command()
@click.argument("folder", type=Path, required=False)
@options_of(Journal.sync, without=("confirm",))
@click.option("--yes", "-y", is_flag=True, help="Do not ask before a first write, or an erasure.")
@click.option("--no-wait", is_flag=True, help="Return before the entries are embedded.")
def sync(folder: Path | None, yes: bool, no_wait: bool, **options: Any) -> None:
    """Share this project's decisions through git, or carry the journal between machines.

    FOLDER is .backstory/ in the repository by default. With --everything it is a private folder
    of your own, which is remembered. Files are only read and written: nothing is committed.
    """
    journal = open_journal()

    def run(confirm: bool, erasing: list[str] | None = None) -> Reply:
        with progress_bars() as progress:
            return journal.sync(
                folder,
                confirm=confirm,
                erasing=erasing,
                wait=not no_wait,
                progress=progress,
                **options,
            )

    reply = run(yes)
    if reply.get("needsConsent") and not common("json"):
        if "error" in reply:
            _preview(reply)
            if not sys.stdin.isatty():
                warn(f"{reply['error']} {reply['suggestion']}")
                raise click.exceptions.Exit(1)
            click.confirm("Write this?", abort=True, err=True)
            reply = run(True, [])
        if reply.get("toErase") and sys.stdin.isatty():
            _report(reply)
            if not click.confirm("Erase these for the whole team?", err=True):
                return
            reply = run(True, [one["file"] for one in reply["toErase"]])
    finish(reply, _stopped if options["stop"] else _report)


@command()
@click.argument("entry_id", metavar="[ID]", type=int, required=False)
@click.option("--keep", type=int, metavar="VERSION", help="Settle ID's clash with this version.")
@options_of(Journal.clashes)
def clashes(entry_id: int | None, keep: int | None, **options: Any) -> None:
    """List the notes that were edited in two places at once, or settle one."""
    if (entry_id is None) != (keep is None):
        raise click.UsageError("To settle a clash, give both ID and --keep VERSION.")
    if entry_id is None:
        finish(open_journal().clashes(**options), _clashes)
    else:
        reply = open_journal().settle_clash(entry_id, version=keep)
        finish(reply, lambda reply: rendering.entry_list({"entries": [reply["entry"]]}))


def _preview(reply: Reply) -> None:
    if "total" not in reply:
        rendering.folder_report(reply)
        say(f"This would go to {reply['folder']}, for all who can read it:")
        for note in reply["toWrite"]:
            say(f"  #{note['entryId']} {note['content']}")
        for file in reply["toRemove"]:
            say(f"  {file} would be removed.")
        _kept_back(reply)
        say("To keep a note back, tag it `private`. Secrets are redacted.")
        return
    say(f"This would go to {reply['folder']}, unencrypted, now and at every later hook:")
    for name, count in reply["contentTypes"].items():
        say(f"  {CONTENT_TYPES[name].plural if name in CONTENT_TYPES else name}: {count:,}")
    projects = (f"{one['label'] or 'none'} ({one['count']:,})" for one in reply["projects"])
    say(f"Projects: {', '.join(projects)}.")
    say("Versions, links and attachments go too. Secrets are redacted.")


def _stopped(reply: Reply) -> None:
    folder = reply["stopped"]
    say(f"{folder} is no longer kept in step." if folder else "No folder was being kept in step.")


def _report(reply: Reply) -> None:
    has_received = rendering.folder_report(reply)
    files = [one["file"] for one in reply["written"]]
    if "sent" in reply and files:
        say(
            f"To {reply['folder']}: entries sent: {reply['sent']:,}; files written: {len(files):,}."
        )
    elif files or reply.get("removed"):
        for verb, names in (("Wrote", files), ("Removed", reply["removed"])):
            for name in names:
                say(f"{verb} {Path(reply['folder'], name)}")
        say("Nothing was committed. The team gets these when you commit and push them.")
    elif not (has_received or reply["errors"] or reply.get("waiting") or reply.get("toErase")):
        say(f"Already in step with {reply['folder']}.")
    _kept_back(reply)
    if reply["clashes"]:
        warn(f"Notes edited in two places: {reply['clashes']:,}. `backstory clashes` lists them.")


def _kept_back(reply: Reply) -> None:
    for one in reply.get("waiting", ()):
        warn(f"{one['file']} was not written. {one['reason']}")
    for reason, group in groupby(sorted(reply.get("withheld", ()), key=_REASON), _REASON):
        ids = [f"#{one['entryId']}" for one in group]
        more = f" and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else ""
        say(f"Not shared: {', '.join(ids[:_NAMED])}{more}. {reason}")
    for one in reply.get("toErase", ()):
        say(f"Erased here, and still in the team's folder: {one['content']} ({one['file']})")


def _clashes(reply: Reply) -> None:
    for clash in reply["clashes"]:
        entry = clash["entry"]
        click.echo(rendering.heading(entry))
        for one, label in ((entry, " (shown)"), *((other, "") for other in clash["others"])):
            tags = f" [{', '.join(one['tags'])}]" if one.get("tags") else ""
            rendering.indented(f"version {one['version']}{label}: {one['content']}{tags}")
    say(
        "Settle one with `backstory clashes ID --keep VERSION`."
        if reply["count"]
        else "No clashes."
    )
