"""Commands that read commits, documents and conversations."""

from pathlib import Path

import click

from backstory.cli import rendering
from backstory.cli.command import Group, finish, open_journal
from backstory.cli.terminal import progress_bars, say
from backstory.model import Reply

_no_wait = click.option("--no-wait", is_flag=True, help="Return before the entries are embedded.")


@click.group(cls=Group)
def ingest() -> None:
    """Read commits, documents and agents' conversations."""


@ingest.command()
@click.argument("repo", type=Path, required=False)
@_no_wait
def git(repo: Path | None, no_wait: bool) -> None:
    """Read a repository's new commits."""
    with progress_bars() as progress:
        reply = open_journal().ingest_git(repo, wait=not no_wait, progress=progress)
    finish(reply, rendering.import_report)


@ingest.command()
@click.argument("repo", type=Path, required=False)
@_no_wait
def docs(repo: Path | None, no_wait: bool) -> None:
    """Read a repository's README, manual, decision records and changelog."""
    with progress_bars() as progress:
        reply = open_journal().ingest_docs(repo, wait=not no_wait, progress=progress)
    finish(reply, _docs_report)


@ingest.command()
@click.argument("path", type=Path, required=False)
@click.option(
    "--exclude", multiple=True, metavar="PROJECT", help="Leave a project out, now and from now on."
)
@_no_wait
def transcripts(path: Path | None, exclude: tuple[str, ...], no_wait: bool) -> None:
    """Read new conversations with coding agents.

    PATH is a transcript or a folder of them. Without it, the agents' usual folders are read.
    """
    journal = open_journal()
    for project in exclude:
        journal.exclude_project(project)
    with progress_bars() as progress:
        reply = journal.ingest_transcripts(path, wait=not no_wait, progress=progress)
    finish(reply, _transcripts_report)


@ingest.command("exclude")
@click.argument("project", required=False)
@click.option("--remove", is_flag=True, help="Read the project again.")
def exclude_(project: str | None, remove: bool) -> None:
    """Leave a project's history out, or list what is left out.

    PROJECT is a folder, a repository's URL or its name. Entries already stored stay.
    """
    if project is None and remove:
        raise click.UsageError("--remove needs a PROJECT.")
    journal = open_journal()
    change = journal.include_project if remove else journal.exclude_project
    finish(journal.excluded_projects() if project is None else change(project), _exclusions_report)


def _docs_report(reply: Reply) -> None:
    rendering.import_report(reply)
    if reply["restored"]:
        say(f"Sections that are in the files again, restored: {reply['restored']:,}.")
    if reply["withdrawn"]:
        say(f"Sections that are no longer in the files, withdrawn: {reply['withdrawn']:,}.")


def _transcripts_report(reply: Reply) -> None:
    if reply["transcripts"]:
        say(f"Transcripts read: {_tally(reply['transcripts'])}.")
    rendering.import_report(reply)
    if reply["otherFiles"]:
        say(f"Files that are not transcripts, skipped: {reply['otherFiles']:,}.")
    if reply["unknownRecords"]:
        say(f"Records of unknown kinds, skipped: {_tally(reply['unknownRecords'])}.")
    if turns := reply.get("offTheRecordTurns"):
        say(f"Turns off the record, skipped: {turns:,}.")
    if reply["excludedTurns"]:
        say(f"Turns in excluded projects, skipped: {reply['excludedTurns']:,}.")


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))


def _exclusions_report(reply: Reply) -> None:
    say("Excluded:" if reply["excluded"] else "No project is excluded.")
    for name in reply["excluded"]:
        say(f"  {name}")
