"""Commands that move entries in and out: import, export and ingest."""

import sys
from pathlib import Path
from typing import Any

import click

from backstory.cli import rendering
from backstory.cli.command import Group, command, common, finish, open_journal
from backstory.cli.options import options_of
from backstory.cli.terminal import plain, progress_bars, say, warn
from backstory.journal import Journal
from backstory.model import Reply

_no_wait = click.option("--no-wait", is_flag=True, help="Return before the entries are embedded.")


@command("import")
@click.argument("path", type=Path)
@click.option("--project", help="The project for rows that name none.")
@click.option("--dry-run", is_flag=True, help="Report what would happen, and change nothing.")
@_no_wait
def import_(path: Path, project: str | None, dry_run: bool, no_wait: bool) -> None:
    """Read entries from a file or folder.

    It may be JSON Lines, JSON, Markdown, a folder of Markdown notes, or a database of Backstory,
    claude-mem, memory-journal-mcp or local-memory-mcp. It is never changed, and reading it again
    adds nothing.
    """
    with progress_bars() as progress:
        reply = open_journal().import_path(
            path, project=project, dry_run=dry_run, wait=not no_wait, progress=progress
        )
    finish(reply, _import_report)


def _import_report(reply: Reply) -> None:
    rendering.import_report(reply)
    if reply.get("dry_run"):
        say("That was a dry run: nothing was changed.")
    elif not any(map(reply.get, ("created", "updated", "skipped", "excluded", "failed"))):
        warn("It holds no entries.")


@command()
@click.option("-o", "--output", type=Path, help="The file or folder. [default: standard output]")
@click.option("--project", help="Only this project, and entries with none. [default: all]")
@options_of(Journal.export, without=("project",))
def export(output: Path | None, **options: Any) -> None:
    """Write the journal out.

    Only the default format, jsonl, keeps versions, attachments and deleted entries. Markdown goes
    into a folder, a file an entry, unless the output's name ends in .md. A name ending
    in .gz is compressed.
    """
    journal = open_journal()
    if output and str(output) != "-":
        with progress_bars() as progress:
            reply = journal.export(output, progress=progress, **options)
        finish(reply, _export_report)
    elif not common("json"):
        _warn_of(journal.export(_print, **options))
    elif options["format"] == "markdown":
        pieces: list[str] = []
        reply = journal.export(pieces.append, **options)
        finish(reply | {"content": "".join(pieces), "truncated": False}, say)
    else:
        options["format"] = "json"
        _warn_of(journal.export(_print, **options))


def _warn_of(reply: Reply) -> None:
    if "warning" in reply:
        warn(reply["warning"])


def _print(text: str) -> None:
    """Exact UTF-8 for a file or a pipe, whatever the locale; harmless text for a terminal."""
    if sys.stdout.isatty():
        click.echo(plain(text), nl=False)
    else:
        click.echo(text.encode(), nl=False)


def _export_report(reply: Reply) -> None:
    for problem in reply.get("errors", ()):
        warn(f"{problem['file']}: {problem['error']}")
    count = reply.get("count", reply.get("exported_count"))
    place = reply.get("path") or reply["output_dir"]
    say(f"Exported {count:,} {'entry' if count == 1 else 'entries'} to {place}.")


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
@click.option(
    "--on-the-record", metavar="SESSION", help='Undo "off the record", and read it again.'
)
@_no_wait
def transcripts(
    path: Path | None, exclude: tuple[str, ...], on_the_record: str | None, no_wait: bool
) -> None:
    """Read new conversations with coding agents.

    PATH is a transcript or a folder of them. Without it, the agents' usual folders are read.
    """
    journal = open_journal()
    for project in exclude:
        journal.exclude_project(project)
    if on_the_record is not None:
        journal.put_on_the_record(on_the_record, path)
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
        say(f"Transcripts read: {_counts(reply['transcripts'])}.")
    rendering.import_report(reply)
    if reply["otherFiles"]:
        say(f"Files that are not transcripts, skipped: {reply['otherFiles']:,}.")
    if reply["unknownRecords"]:
        say(f"Records of unknown kinds, skipped: {_counts(reply['unknownRecords'])}.")
    if turns := reply.get("withdrawnTurns"):
        say(f"Turns that were taken back, marked as withdrawn: {turns:,}.")
    if turns := reply.get("offTheRecordTurns"):
        say(f"Turns off the record, skipped: {turns:,}.")
    if reply["excludedTurns"]:
        say(f"Turns in excluded projects, skipped: {reply['excludedTurns']:,}.")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))


def _exclusions_report(reply: Reply) -> None:
    say("Excluded:" if reply["excluded"] else "No project is excluded.")
    for name in reply["excluded"]:
        say(f"  {name}")
