"""Commands that move entries in and out."""

from pathlib import Path

import click

from backstory.cli import rendering
from backstory.cli.command import command, finish, open_journal
from backstory.cli.terminal import progress_bars


@command("import")
@click.argument("path", type=Path)
@click.option("--project", help="The project for rows that name none.")
@click.option("--no-wait", is_flag=True, help="Return before the entries are embedded.")
def import_(path: Path, project: str | None, no_wait: bool) -> None:
    """Read entries from a file or folder."""
    with progress_bars() as progress:
        reply = open_journal().import_path(
            path, project=project, wait=not no_wait, progress=progress
        )
    finish(reply, rendering.import_report)
