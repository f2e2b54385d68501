"""Markdown: folders of notes, and the exports that hold one entry a file or many."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory import limits
from backstory.errors import BackstoryError, InvalidInput
from backstory.model import Draft, Problem, SourceItem
from backstory.sources import memory_servers
from backstory.sources.files import bounded_lines, check_utf8, not_utf8, open_text, parse_json
from backstory.sources.front_matter import split_front_matter
from backstory.sources.rows import DistinctIds, draft_from, plain_key

if TYPE_CHECKING:
    from backstory.sources.notes import Notes

SUFFIXES = (".md", ".markdown")
OWN_SOURCE = "backstory"
_EXPORTERS = (OWN_SOURCE, "memory-journal-mcp")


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
    from backstory.sources.notes import Notes  # slow to load, and a restore has no use for it

    ids = DistinctIds()
    root = folder.resolve()
    targets: set[Path] = set()
    foreign: list[Draft] = []
    notes = Notes(folder, ids)
    # Held, since a note may link to a later one.
    items: list[SourceItem] = []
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
                known = len(foreign)
                read = [*_read_note(path, name, ids, notes, foreign)]
                for item in (*read, *foreign[known:]):
                    if isinstance(item, Draft):
                        item.paths = (str(target),)
                items += read
        except BackstoryError as error:
            items.append(Problem(name, str(error)))
    notes.link()
    memory_servers.drop_mirrored_links(foreign)
    yield from (*items, *foreign)


def _read_note(
    path: Path, name: str, ids: DistinctIds, notes: "Notes", foreign: list[Draft]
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
    try:
        values, body = split_front_matter(text)
    except InvalidInput:
        if not notes.is_vault:
            raise
        values, body = {}, text  # as Obsidian shows it
    source = values.pop("source") if values.get("source") in _EXPORTERS else None
    if not source and "mjid" not in map(plain_key, values):
        if values or body.strip() or notes.is_vault:
            yield from notes.read(path, name, values, body)
        return
    row = {f"front_matter_{k}" if plain_key(k) == "content" else k: v for k, v in values.items()}
    # An exporter adds one line break at each end; any others are the entry's own.
    exact = body.removeprefix("\n").removesuffix("\n")
    row["content"] = exact if source else body.rstrip().lstrip("\n")
    draft = memory_servers.adopt(ids.assign(draft_from(row, name, default_id=name), row))
    if source == OWN_SOURCE:
        yield draft
    else:
        foreign.append(draft)


def _check_text(text: str) -> None:
    if len(text) > limits.ROW_CHARACTERS:
        raise InvalidInput(
            f"The file is longer than {limits.ROW_CHARACTERS:,} characters.", "Split it up."
        )
    check_utf8(text)
    if "\0" in text:
        raise not_utf8()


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
            yield memory_servers.adopt(ids.assign(draft_from(row, place), row))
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
