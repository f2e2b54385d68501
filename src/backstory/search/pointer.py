"""Sending a question about code to `why`, which reads git and so knows what no entry says."""

import re
from collections.abc import Sequence
from contextlib import suppress

from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.symbols import symbols_named
from backstory.context import Context
from backstory.model import Entry
from backstory.status.drift import checkout_of
from backstory.text.literals import holds
from backstory.text.query import Query

_PATH = r"(?P<path>[\w./\\-]*\w\.[A-Za-z]\w*|[\w./\\-]*\b[A-Z][a-z]+file)"
_LINES = r"(?P<lines>\d+(?:-\d+)?)"
_PLACES = tuple(
    re.compile(rf"(?<![\w./\\-]){shape}")
    for shape in (
        rf"{_PATH}(?::|#L|[\"'`]?,? (?:at |on )?lines? ){_LINES}",
        rf"[Ll]ines? {_LINES} (?:of|in) [\"'`]?{_PATH}",
    )
)
_SYMBOLS_TRIED = 3


def pointer_to_why(context: Context, query: Query, hits: Sequence[Entry]) -> str | None:
    """For a query that names a line of this checkout, or a symbol of it that no hit holds."""
    repository = context.projects.repository
    if not repository:
        return None
    places = [found for shape in _PLACES for found in shape.finditer(query.text)]
    symbols = [
        symbol
        for symbol in symbols_named(query.text, [place["path"] for place in places])
        if not any(holds(entry.text, symbol) for entry in hits)
    ][:_SYMBOLS_TRIED]
    if symbols and query.only_literals and len(query.units) == 1 and not places:
        return _pointer(symbols[0], "a symbol")
    # In a sentence or a pasted error, much that looks like code is not this project's.
    deadline = Deadline(context.marking_seconds if places or symbols else 0)
    with suppress(Overdue), checkout_of(context).locked(deadline) as checkout:
        files = checkout.worktree
        for place in places:
            path = repository.relative(place["path"], context.projects.folder)
            if not files.stamp(path):
                files.survey(deadline)
            if files.stamp(path) or files.ending_in(path):
                return _pointer(f"{path}:{place['lines']}", "a line")
        lacking = files.lacking(symbols, deadline)
        return next((_pointer(one, "a symbol") for one in symbols if one not in lacking), None)
    return None


def _pointer(target: str, kind: str) -> str:
    return f"For the commits and conversations behind {kind}, use why: `backstory why {target}`."
