"""Markdown: notes of one entry a file, their front matter, and documents of many entries."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from backstory import limits
from backstory.errors import BackstoryError, InvalidInput
from backstory.model import EDITABLE_FIELDS, Draft, Problem, SourceItem
from backstory.sources import memory_journal
from backstory.sources.files import bounded_lines, check_utf8, not_utf8, open_text
from backstory.sources.front_matter import split_front_matter
from backstory.sources.json_text import parse_json
from backstory.sources.rows import DistinctIds, digest_of, draft_from, plain_key
from backstory.text.times import stamp

SUFFIXES = (".md", ".markdown")
OWN_SOURCE = "backstory"
_EXPORTERS = (OWN_SOURCE, "memory-journal-mcp")
_HEADING = re.compile(r"# +(\S.{0,200})$", re.MULTILINE)
_DAY = re.compile(r"(?<!\d)(\d{4})[-_.](\d\d)[-_.](\d\d)(?!\d)")


def find_notes(folder: Path) -> list[Path]:
    """Markdown files at any depth, and the folders that could not be listed."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=lambda e: found.append(Path(e.filename))):
        folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
        found.extend(
            Path(parent, name)
            for name in names
            if name[0] != "." and name.lower().endswith(SUFFIXES)
        )
    # Padded, so that 9-x.md comes before 10-x.md.
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def read_notes(folder: Path, paths: Iterable[Path]) -> Iterator[SourceItem]:
    ids = DistinctIds()
    root = folder.resolve()
    targets: set[Path] = set()
    foreign: list[Draft] = []
    for path in paths:
        name = os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")
        try:
            target = Path(os.path.realpath(path))
            if not target.is_relative_to(root):
                raise InvalidInput(
                    "The file is a link that leads out of the folder.", "Import its target instead."
                )
            if target not in targets:
                targets.add(target)
                yield from _read_note(path, name, ids, foreign)
        except BackstoryError as error:
            yield Problem(name, str(error))
    memory_journal.drop_mirrored_links(foreign)
    yield from foreign


def _read_note(
    path: Path, name: str, ids: DistinctIds, foreign: list[Draft]
) -> Iterator[SourceItem]:
    """memory-journal-mcp's notes go to `foreign`, since their links need all of them."""
    if not path.is_file():
        raise InvalidInput(
            "Not a readable file or folder.", "Check what it is and its permissions."
        )
    with open_text(path) as file:
        text = file.read(limits.ROW_CHARACTERS + 1)
    if is_document(text):
        yield from read_document(path, ids, f"{name}, ")
        return
    _check_text(text)
    values, body = split_front_matter(text)
    if not values and not body.strip():
        return
    source = values.pop("source") if values.get("source") in _EXPORTERS else None
    row = {f"front_matter_{k}" if plain_key(k) == "content" else k: v for k, v in values.items()}
    row["content"] = _without_padding(body, exact=source is not None)
    draft = ids.assign(draft_from(row, name, default_id=name), row)
    if source == OWN_SOURCE:
        yield memory_journal.adopt(draft)
    elif source or "mjid" in map(plain_key, values):
        foreign.append(memory_journal.adopt(draft))
    else:
        # Taken now, so that a copy or a checkout, which changes the file's time, changes nothing.
        draft.source_digest = digest_of({name: getattr(draft, name) for name in EDITABLE_FIELDS})
        yield _with_defaults(draft, path, name)


def _check_text(text: str) -> None:
    if len(text) > limits.ROW_CHARACTERS:
        raise InvalidInput(
            f"The file is longer than {limits.ROW_CHARACTERS:,} characters.", "Split it up."
        )
    check_utf8(text)
    if "\0" in text:
        raise not_utf8()


def _without_padding(body: str, exact: bool) -> str:
    """An exporter adds one line break at each end; any others are the entry's own."""
    if exact:
        return body.removeprefix("\n").removesuffix("\n")
    return body.rstrip().lstrip("\n")


def _with_defaults(draft: Draft, path: Path, name: str) -> Draft:
    heading = _HEADING.match(draft.content) if isinstance(draft.content, str) else None
    draft.title = draft.title or (heading[1].strip() if heading else Path(name).stem)
    if not draft.timestamp and (day := _DAY.search(Path(name).name)):
        with suppress(ValueError):
            draft.timestamp = date(*map(int, day.groups())).isoformat()
    if not draft.timestamp:
        draft.timestamp = stamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
    return draft


def note_text(row: Mapping[str, Any]) -> str:
    """One entry as a file. Its front matter is JSON, which YAML readers accept too."""
    values = {key: value for key, value in row.items() if key != "content"}
    front = json.dumps(values | {"source": OWN_SOURCE}, ensure_ascii=False, indent=2)
    return f"---\n{front}\n---\n\n{row['content']}\n"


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
            lines = bounded_lines(text, lambda _: limits.ROW_CHARACTERS)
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
        if (size := size + len(line)) > limits.ROW_CHARACTERS:
            raise InvalidInput(
                f"The entry at line {start} is over {limits.ROW_CHARACTERS:,} characters.",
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
