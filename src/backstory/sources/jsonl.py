"""JSON Lines, plain or gzip: one entry a line."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, TextIO

from backstory.errors import InvalidInput
from backstory.model import Problem, SourceItem
from backstory.sources import bounds
from backstory.sources.files import check_utf8, open_text
from backstory.sources.rows import DistinctIds, draft_from


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


DECODER = json.JSONDecoder(parse_constant=_refuse_constant, strict=False)


def read_jsonl(path: Path) -> Iterator[SourceItem]:
    ids = DistinctIds()
    number = 0
    try:
        with open_text(path) as text:
            for number, line in enumerate(_lines(text), 1):
                if line is None or not line.isspace():
                    yield _item(line, f"line {number}", ids)
    except InvalidInput as error:
        yield Problem(f"line {number + 1}", f"{error} The rest of the file was not read.")


def _lines(text: TextIO) -> Iterator[str | None]:
    """None stands for a line that is too long, which is passed over without being held."""
    while line := text.readline(bounds.ROW_CHARACTERS + 1):
        if len(line) <= bounds.ROW_CHARACTERS or line.endswith("\n"):
            yield line
            continue
        yield None
        while line and not line.endswith("\n"):
            line = text.readline(bounds.ROW_CHARACTERS)


def _item(line: str | None, place: str, ids: DistinctIds) -> SourceItem:
    try:
        if line is None:
            raise InvalidInput(
                f"The line is longer than {bounds.ROW_CHARACTERS:,} characters.",
                "Put each entry on a line of its own.",
            )
        row = _parse(line)
        return ids.assign(draft_from(row, place), row)
    except InvalidInput as error:
        return Problem(place, str(error))


def _parse(line: str) -> dict[str, Any]:
    check_utf8(line)
    try:
        # Files joined with `cat` keep their byte order marks.
        row = DECODER.decode(line.removeprefix("\ufeff"))
    except RecursionError:
        raise bounds.too_deep() from None
    except ValueError as error:
        is_syntax = isinstance(error, json.JSONDecodeError)
        cause = f"{error.msg}: column {error.pos + 1}" if is_syntax else error  # type: ignore[attr-defined]
        raise InvalidInput(f"Not valid JSON ({cause}).", "Write one JSON object a line.") from None
    if not isinstance(row, dict):
        raise InvalidInput("Not a JSON object.", 'Write each entry as {"content": "..."}.')
    return row
