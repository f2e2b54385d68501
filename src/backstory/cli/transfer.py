"""Commands that move entries in and out."""

import sys
from pathlib import Path
from typing import Any

import click

from backstory.cli import rendering
from backstory.cli.command import command, common, finish, open_journal
from backstory.cli.options import options_of
from backstory.cli.terminal import plain, progress_bars, say, warn
from backstory.journal import Journal
from backstory.model import Reply


@command("import")
@click.argument("path", type=Path)
@click.option("--project", help="The project for rows that name none.")
@click.option("--dry-run", is_flag=True, help="Report what would happen, and change nothing.")
@click.option("--no-wait", is_flag=True, help="Return before the entries are embedded.")
def import_(path: Path, project: str | None, dry_run: bool, no_wait: bool) -> None:
    """Read entries from a file or folder.

    It may be JSON Lines, JSON, Markdown, a folder of Markdown notes, or a database of Backstory,
    memory-journal-mcp or local-memory-mcp. It is never changed, and reading it again adds nothing.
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
    elif not any(reply[count] for count in ("created", "updated", "skipped", "failed")):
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
