"""JSON Lines, plain or gzip: one entry a line."""

from collections.abc import Iterator
from pathlib import Path

from backstory.errors import InvalidInput
from backstory.model import Problem, SourceItem
from backstory.sources import bounds, own_export
from backstory.sources.files import bounded_lines, open_text
from backstory.sources.json_rows import JsonRows
from backstory.sources.json_text import parse_json


def read_jsonl(path: Path, *, trusted: bool = False) -> Iterator[SourceItem]:
    """A trusted file, such as a backup, is read however long, deep or compressed it is."""
    rows = JsonRows(trusted=trusted)
    number = 0
    try:
        with open_text(path, trusted=trusted) as text:
            for number, line in enumerate(text if trusted else bounded_lines(text, _longest), 1):
                if isinstance(line, InvalidInput):
                    yield Problem(f"line {number}", str(line))
                elif not line.isspace():
                    yield from _read_line(line, f"line {number}", rows)
    except InvalidInput as error:
        yield Problem(f"line {number + 1}", f"{error} The rest of the file was not read.")


def _longest(start: str) -> int:
    is_own = start.startswith(f'{{"{own_export.MARKER}":')
    return bounds.EXPORTED_ROW_CHARACTERS if is_own else bounds.ROW_CHARACTERS


def _read_line(line: str, place: str, rows: JsonRows) -> Iterator[SourceItem]:
    try:
        # Files joined with `cat` keep their byte order marks.
        yield from rows.read(parse_json(line.removeprefix("\ufeff")), place)
    except InvalidInput as error:
        yield Problem(place, str(error))
