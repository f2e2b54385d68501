"""Many entries in one Markdown document, each under a heading that gives its time."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from backstory.errors import InvalidInput
from backstory.model import Problem, SourceItem
from backstory.sources import bounds, memory_journal
from backstory.sources.files import bounded_lines, check_utf8, open_text
from backstory.sources.json_text import parse_json
from backstory.sources.rows import DistinctIds, draft_from

_OPENING = re.compile(
    r"\s*## (?P<timestamp>\d[^\n]*)\n\s*\*\*Type:\*\* (?P<entry_type>[^\n]+)\n"
    r"(?:\s*<!-- backstory (?P<details>\{[^\n]*\}) -->[ \t]*\n)?"
)
_TYPE_LINE = "**Type:** "
# An entry that quotes such a line gets one more backslash, so that it cannot open a section.
_QUOTED_TYPE_LINE = re.compile(r"(?:^|(?<=\r))(?=\\*\*\*Type:\*\* )", re.MULTILINE)
_ESCAPE = re.compile(r"^\\(?=\\*\*\*Type:\*\* )", re.MULTILINE)


def section(row: Mapping[str, Any]) -> str:
    """One entry. What the layout has no place for goes in a comment, for a later import."""
    details = {k: v for k, v in row.items() if k not in ("timestamp", "entry_type", "content")}
    comment = json.dumps(details, ensure_ascii=False).replace(">", r"\u003e")
    content = _QUOTED_TYPE_LINE.sub(r"\\", row["content"])
    return (
        f"## {row['timestamp']}\n\n{_TYPE_LINE}{row['entry_type']}\n\n"
        f"<!-- backstory {comment} -->\n\n{content}\n\n---\n\n"
    )


def is_document(head: str) -> bool:
    return _OPENING.match(head) is not None


def read_document(path: Path, ids: DistinctIds, prefix: str = "") -> Iterator[SourceItem]:
    try:
        with open_text(path) as text:
            lines = bounded_lines(text, lambda _: bounds.ROW_CHARACTERS)
            yield from read_sections(lines, ids, prefix)
    except InvalidInput as error:
        yield Problem(prefix.rstrip(", ") or path.name, f"{error} The rest was not read.")


def read_sections(
    lines: Iterable[str | InvalidInput], ids: DistinctIds, prefix: str
) -> Iterator[SourceItem]:
    for number, text in _sections(lines):
        place = f"{prefix}line {number}"
        try:
            row = _row(text)
            yield memory_journal.adopt(ids.assign(draft_from(row, place), row))
        except InvalidInput as error:
            yield Problem(place, str(error))


def _sections(lines: Iterable[str | InvalidInput]) -> Iterator[tuple[int, str]]:
    """A section starts at a heading that follows a rule and is followed by a type."""
    held: list[str] = []
    written: list[int] = []
    start, size = 1, 0
    for number, line in enumerate(lines, 1):
        if isinstance(line, InvalidInput):
            raise line
        if line.startswith(_TYPE_LINE) and len(written) > 1:
            rule, heading = written[-2:]
            if held[rule].strip() == "---" and _OPENING.match(held[heading] + line):
                yield start, "".join(held[:heading])
                start, size = number - len(held) + heading, 0
                held, written = held[heading:], []
        if not line.isspace():
            written = [*written[-1:], len(held)]
        held.append(line)
        if (size := size + len(line)) > bounds.ROW_CHARACTERS:
            raise InvalidInput(
                f"The entry at line {start} is over {bounds.ROW_CHARACTERS:,} characters.",
                "Shorten it.",
            )
    yield start, "".join(held)


def _row(text: str) -> dict[str, Any]:
    check_utf8(text)
    opening = _OPENING.match(text)
    if not opening:
        raise InvalidInput("The entry has no heading and type.", "Export it again.")
    content = text[opening.end() :].rstrip().removesuffix("\n---")
    content = content.removeprefix("\n").removesuffix("\n")
    row = {name: opening[name].strip() for name in ("timestamp", "entry_type")}
    if opening["details"]:
        return {**parse_json(opening["details"]), **row, "content": _ESCAPE.sub("", content)}
    return row | {"content": content}
