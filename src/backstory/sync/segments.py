"""The files of a folder that carries a whole journal. docs/sync.md gives the format.

A journal adds lines only to a file that it started, so two machines never write the same file,
except to take erased lines out. Every line stands alone, with a checksum, so a file that was cut
short, merged or copied under another name is still read as far as it is good.
"""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import Any

from backstory import limits
from backstory.errors import InvalidInput
from backstory.sources.files import bounded_lines, open_text, parse_json, unreadable
from backstory.transfer.export import unwritable, write_privately

FORMAT = 1
# About what one sync rewrites, and a few hundred files for 100,000 entries.
SEGMENT_BYTES = 256 * 1024
_TRIES = 3
# What follows may be whatever a syncing program adds to a conflict copy's name.
_NAME = re.compile(r"journal-[0-9a-f]{24}")
_CHECKED = re.compile(r', "check": "([0-9a-f]{16})"\}\s*\Z')
_NEWER = re.compile(r'"sync": \{"format": (\d+)')
_CONFLICT = re.compile(r"<{7} |>{7} |\|{7} |={7}\s*$")
_ATTRIBUTES = "# Every line stands alone, so git may keep both sides of a merge.\n"
_ATTRIBUTES += "journal-*.jsonl merge=union -text\n"


def _checksum(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=8).hexdigest()


def line_of(row: dict[str, Any], sync: dict[str, Any]) -> str:
    """A row of the export, with what sync adds to it."""
    text = json.dumps(row | {"sync": {"format": FORMAT, **sync}}, ensure_ascii=False)[:-1]
    return f'{text}, "check": "{_checksum(text)}"}}\n'


def row_of(line: str) -> dict[str, Any]:
    check = _CHECKED.search(line, max(0, len(line) - 64))
    text = line[: check.start()] if check else ""
    if check and check[1] == _checksum(text):
        row: dict[str, Any] = parse_json(f"{text}}}")
        if row["sync"]["format"] <= FORMAT:
            return row
    if any(float(found) > FORMAT for found in _NEWER.findall(line)):
        raise InvalidInput("A newer version of Backstory wrote this.", "Upgrade Backstory.")
    if _CONFLICT.match(line):
        raise InvalidInput("It has git's conflict markers.", "Delete the markers; keep both sides.")
    raise damaged()


def damaged() -> InvalidInput:
    return InvalidInput(
        "It is damaged or cut short.",
        "If it is not still arriving, delete the file: each machine writes again what it held.",
    )


def holds_a_journal(folder: Path) -> bool:
    return any(_NAME.match(path.name) for path in folder.glob("journal-*"))


class Segments:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def stamps(self) -> dict[str, str]:
        """By name, oldest first: what differs once a file has been written to."""
        try:
            with os.scandir(self.folder) as found:
                files = [one for one in found if one.is_file(follow_symlinks=False)]
        except OSError as error:
            raise unreadable(self.folder, error) from None
        names = sorted(one.name for one in files if _NAME.match(one.name))
        return {name: stamp for name in names if (stamp := self.stamp(name))}

    def stamp(self, name: str) -> str | None:
        try:
            status = (self.folder / name).stat()
        except OSError:
            return None
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"

    def lines(self, name: str) -> Iterator[str]:
        with open_text(self.folder / name) as text:
            for line in bounded_lines(text, lambda _: limits.EXPORTED_ROW_CHARACTERS):
                if isinstance(line, InvalidInput):
                    raise line
                yield line

    def has_room(self, name: str, size: int) -> bool:
        return (self.folder / name).stat().st_size + size <= SEGMENT_BYTES

    def start(self, lines: list[str]) -> str:
        """Names begin with the time only so that turns of a conversation are read in order."""
        name = f"journal-{time.time_ns():016x}{os.urandom(4).hex()}.jsonl"
        if not os.path.lexists(self.folder / ".gitattributes"):
            self._write(".gitattributes", lambda: [_ATTRIBUTES])
        self._write(name, lambda: lines)
        return name

    def extend(self, name: str, lines: list[str]) -> None:
        self._write(name, lambda: [*self.lines(name), *lines])

    def drop(self, name: str, numbers: Container[int]) -> None:
        """Rewrite a file without some of its lines, counted from 1."""
        # Bytes that are not text can only be part of a damaged line.
        kept = [
            line.encode(errors="replace").decode()
            for number, line in enumerate(self.lines(name), 1)
            if number not in numbers
        ]
        self._write(name, lambda: kept)

    def remove_leftovers(self) -> None:
        """What a killed sync was writing may hold text that has since been erased."""
        for path in self.folder.glob(".backstory-*.partial"):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise unwritable(path, error) from None

    def _write(self, name: str, lines: Callable[[], Iterable[str]]) -> None:
        """Again if another journal's sync took the unfinished file for a leftover."""
        for tries_left in reversed(range(_TRIES)):
            try:
                write_privately(self.folder / name, lines())
                return
            except InvalidInput as error:
                if not (tries_left and isinstance(error.__context__, FileNotFoundError)):
                    raise
