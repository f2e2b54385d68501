"""Writing to a terminal, where an entry's text must stay text."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import click

from backstory.background import ProgressReporter

# Escape sequences can rewrite the screen, and direction overrides can disguise what is on it.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SECONDS_BETWEEN_LINES = 5.0


def plain(text: object) -> str:
    """With control characters spelled out."""
    return _CONTROL.sub(lambda found: ascii(found.group())[1:-1], str(text).replace("\r\n", "\n"))


def styled(text: object, **style: Any) -> str:
    return click.style(plain(text), **style)


def say(text: object = "") -> None:
    click.echo(plain(text))


def warn(text: object) -> None:
    click.echo(styled(text, fg="yellow"), err=True)


def table(rows: list[list[object]]) -> None:
    """The first row is the heading. Columns of numbers are set to the right."""
    cells = [[plain("" if cell is None else cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [
        all(re.fullmatch(r"[-\d.,%]*", cell) for cell in column[1:])
        for column in zip(*cells, strict=True)
    ]
    for number, row in enumerate(cells):
        padded = (
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        )
        click.secho("  ".join(padded).rstrip(), bold=number == 0)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int | None], None]]:
    """Bars on a terminal's stderr; elsewhere, an occasional line."""
    if not sys.stderr.isatty():
        yield ProgressReporter(partial(click.echo, err=True), _SECONDS_BETWEEN_LINES)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        tasks: dict[str, Any] = {}

        def advance(step: str, done: int, total: int | None) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step, total=total)
            bars.update(tasks[step], completed=done, total=total)

        yield advance
