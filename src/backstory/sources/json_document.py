"""JSON that is not a line an entry: an array, an object with `entries`, or indented objects."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from backstory.errors import InvalidInput
from backstory.limits import NESTING, too_deep
from backstory.model import Problem, SourceItem
from backstory.sources import bounds
from backstory.sources.files import open_text
from backstory.sources.json_rows import JsonRows
from backstory.sources.json_text import STRING, parse_json

_FLAT_VALUE = rf"{STRING}|[\w.+-]+|[\[{{][^][{{}}]*+[\]}}]"
_OTHER_KEY = rf'\s*(?!"content"|"entries"){STRING}\s*:\s*(?:{_FLAT_VALUE})\s*'
_ENVELOPE = re.compile(rf'\s*\{{(?:{_OTHER_KEY},)*+\s*"entries"\s*:\s*\[', re.IGNORECASE)
_ARRAY = re.compile(r"\s*\[(?=\s*(?:\{|\]\s*\Z))")
_INDENTED_OBJECT = re.compile(r'\s*(?=\{\s*\n\s*")')
_ROW_THEN_ROW = re.compile(r"\s*+[^\n]*[\]}][ \t]*\n\s*\{")
_ENDING = re.compile(rf"\]\s*+(?:,{_OTHER_KEY})*+\}}?\s*")
_SEPARATOR = re.compile(r"[\s,]*")
_SCALAR = re.compile(rf"{STRING}|[\w.+-]+")
_UP_TO_BRACKET = re.compile(rf'(?:[^][{{}}"]++|{STRING})*+([][{{}}])', re.DOTALL)


def is_json_document(head: str) -> bool:
    return _opening(head) is not None and not _ROW_THEN_ROW.match(head)


def _opening(head: str) -> re.Match[str] | None:
    return _ENVELOPE.match(head) or _ARRAY.match(head) or _INDENTED_OBJECT.match(head)


def read_json_document(path: Path) -> Iterator[SourceItem]:
    rows = JsonRows()
    number = 0
    try:
        with open_text(path) as file:
            for number, (line, text) in enumerate(_elements(file), 1):
                place = f"entry {number} (line {line})"
                try:
                    yield from rows.read(parse_json(text), place)
                except InvalidInput as error:
                    yield Problem(place, str(error))
    except InvalidInput as error:
        yield Problem(f"entry {number + 1}", f"{error} The rest of the file was not read.")


def _elements(file: TextIO) -> Iterator[tuple[int, str]]:
    """Each entry's first line and text, holding no more than two of the longest at a time."""
    window = file.read(2 * bounds.ROW_CHARACTERS)
    opening = _opening(window)
    at = opening.end() if opening else 0
    bracketed = window[:at].endswith("[")
    line = 1 + window.count("\n", 0, at)
    while True:
        if at > bounds.ROW_CHARACTERS:
            window, at = window[at:] + file.read(at), 0
        start = _end_of_match(_SEPARATOR, window, at)
        if start > at + bounds.ROW_CHARACTERS // 2:
            line, at = line + window.count("\n", at, start), start
            continue
        if _ENDING.fullmatch(window, start) if bracketed else start == len(window):
            return
        end = _end_of_value(window, start)
        yield line + window.count("\n", at, start), window[start:end]
        line, at = line + window.count("\n", at, end), end


def _end_of_match(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _end_of_value(window: str, start: int) -> int:
    if scalar := _SCALAR.match(window, start):
        return scalar.end()
    depth, at = 0, start
    while found := _UP_TO_BRACKET.match(window, at, start + bounds.ROW_CHARACTERS):
        depth, at = depth + (1 if found[1] in "[{" else -1), found.end()
        if depth == 0:
            return at
        if depth < 0:
            break
        if depth > 2 * NESTING:
            raise too_deep()
    raise InvalidInput(
        "The JSON is cut short, its brackets or quotes do not match, or the entry is longer "
        f"than {bounds.ROW_CHARACTERS:,} characters.",
        "Correct the file or export it again.",
    )
