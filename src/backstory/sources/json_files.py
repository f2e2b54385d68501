"""Entries in JSON: a line each, an array, an object with `entries`, or indented objects."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from backstory import limits
from backstory.errors import InvalidInput
from backstory.limits import NESTING, check_nesting, too_deep
from backstory.model import Problem, SourceItem
from backstory.sources import markdown, memory_servers, own_export
from backstory.sources.files import STRING, bounded_lines, open_text, parse_json
from backstory.sources.rows import DistinctIds, draft_from

# A pipe or a device that has given no entry in this many lines is given up on.
_TRIAL_LINES = 100


class JsonRows:
    def __init__(self, *, trusted: bool = False, of_service: bool = False) -> None:
        self._trusted = trusted
        self._of_service = of_service
        self._ids = DistinctIds()

    def read(self, row: Any, place: str) -> Iterator[SourceItem]:
        if not isinstance(row, dict):
            raise InvalidInput("Not a JSON object.", 'Write each entry as {"content": "..."}.')
        if own_export.is_own(row):
            if not self._trusted:
                check_nesting(row, spare=4)  # down to the metadata of a version in the history
            yield own_export.read_row(row, place)
        elif row.get("format") == "markdown" and markdown.is_document(
            content := str(row.get("content"))
        ):
            yield from markdown.read_sections(io.StringIO(content), self._ids, f"{place}, content ")
        else:
            row = memory_servers.service_row(row) if self._of_service else row
            draft = self._ids.assign(draft_from(row, place), row)
            yield memory_servers.adopt(draft) if memory_servers.is_exported_entry(row) else draft


def read_jsonl(path: Path, *, trusted: bool = False) -> Iterator[SourceItem]:
    """A trusted file, such as a backup, is read however long, deep or compressed it is."""
    rows = JsonRows(trusted=trusted)
    number, may_be_endless = 0, not path.is_file()
    try:
        with open_text(path, trusted=trusted) as text:
            for number, line in enumerate(text if trusted else bounded_lines(text, _longest), 1):
                if isinstance(line, InvalidInput):
                    yield Problem(f"line {number}", str(line))
                elif not line.isspace():
                    for item in _read_line(line, f"line {number}", rows):
                        may_be_endless = may_be_endless and isinstance(item, Problem)
                        yield item
                if may_be_endless and number == _TRIAL_LINES:
                    raise InvalidInput("No line so far is an entry.", "Give it JSON Lines.")
    except InvalidInput as error:
        yield Problem(f"line {number + 1}", f"{error} The rest of the file was not read.")


def _longest(start: str) -> int:
    is_own = start.startswith(f'{{"{own_export.MARKER}":')
    return limits.EXPORTED_ROW_CHARACTERS if is_own else limits.ROW_CHARACTERS


def _read_line(line: str, place: str, rows: JsonRows) -> Iterator[SourceItem]:
    try:
        # Files joined with `cat` keep their byte order marks.
        yield from rows.read(parse_json(line.removeprefix("\ufeff")), place)
    except InvalidInput as error:
        yield Problem(place, str(error))


_FLAT_VALUE = rf"{STRING}|[\w.+-]+|[\[{{](?:[^][{{}}]++|\[[^][{{}}]*+\])*+[\]}}]"
_OTHER_KEY = rf'\s*(?!"content"|"entries"|"memories"){STRING}\s*:\s*(?:{_FLAT_VALUE})\s*'
_LIST_KEY = r'(?:"entries"\s*:\s*\[|(?P<memories>"memories")\s*:\s*\[(?=\s*[{\]]))'
_ENVELOPE = re.compile(rf"\s*\{{(?:{_OTHER_KEY},)*+\s*{_LIST_KEY}", re.IGNORECASE)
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


def read_json_document(path: Path, head: str) -> Iterator[SourceItem]:
    envelope = _ENVELOPE.match(head)
    rows = JsonRows(of_service=bool(envelope and envelope["memories"]))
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
    window = file.read(2 * limits.ROW_CHARACTERS)
    opening = _opening(window)
    at = opening.end() if opening else 0
    bracketed = window[:at].endswith("[")
    line = 1 + window.count("\n", 0, at)
    while True:
        if at > limits.ROW_CHARACTERS:
            window, at = window[at:] + file.read(at), 0
        start = _end_of_match(_SEPARATOR, window, at)
        if start > at + limits.ROW_CHARACTERS // 2:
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
    while found := _UP_TO_BRACKET.match(window, at, start + limits.ROW_CHARACTERS):
        depth, at = depth + (1 if found[1] in "[{" else -1), found.end()
        if depth == 0:
            return at
        if depth < 0:
            break
        if depth > 2 * NESTING:
            raise too_deep()
    raise InvalidInput(
        "The JSON is cut short, its brackets or quotes do not match, or the entry is longer "
        f"than {limits.ROW_CHARACTERS:,} characters.",
        "Correct the file or export it again.",
    )
