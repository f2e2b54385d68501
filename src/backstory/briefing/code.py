"""The symbols of the code that an agent is reading or editing."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backstory import limits
from backstory.checkout.symbols import definition_in, is_code, names_around

# Definitions that lie deeper than this are local to a function.
_DEEPEST = 4
_SHORTEST_NAME = 3


class TouchedFile(NamedTuple):
    # From the project's root.
    path: str
    # The first and last line that were read, if not all were.
    lines: tuple[int, int] | None = None
    # What an edit wrote.
    written: str = ""


def symbols_of(root: Path, file: TouchedFile) -> list[str]:
    """Those that the touched part defines, or lies inside."""
    text = ""
    with suppress(OSError, ValueError):
        if is_code(file.path) and (root / file.path).is_file():
            with (root / file.path).open(encoding="utf-8", errors="replace") as opened:
                text = opened.read(limits.DOCUMENT_BYTES)
    lines = text.split("\n")
    first, last = file.lines or (1, len(lines))
    if file.written and (start := text.find(file.written)) >= 0:
        first = text.count("\n", 0, start) + 1
        last = first + file.written.count("\n")
    names = [*names_around(lines, first)] if 1 < first <= len(lines) else []
    for line in lines[first - 1 : last]:
        depth = len(line) - len(line.lstrip())
        found = definition_in(line) if line.strip() and depth <= _DEEPEST else None
        if found and (found.is_block or not depth):
            names.append(found.name)
    return [name for name in dict.fromkeys(names) if len(name) >= _SHORTEST_NAME]
