"""What an agent already has in its context: what hooks gave it, and what its transcript holds."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from backstory import limits
from backstory.agents.hook_events import HookInput
from backstory.hook_files import HookFiles, read_lines, write_lines

_TRANSCRIPT_BYTES = 8 * limits.MB
# Starts the keys that hold only until the next task.
TASK = "task "
_COMPACTED = "compacted at "
# JSON spells these characters as they are, however many times it is nested.
_UNESCAPED = re.compile(r"""[^"\\\0-\x1f]{24,80}""")


class Session:
    """A subagent's context is its own. Compaction empties a context, but not its transcript."""

    def __init__(self, files: HookFiles, given: HookInput) -> None:
        self._file = files.session(given.session, given.subagent) if given.session else None
        # A subagent's events name its parent's transcript.
        self._transcript = None if given.subagent else given.transcript
        self._keys = set(read_lines(self._file)) if self._file else set()
        self._files, self._given = files, given

    @property
    def parent(self) -> "Session":
        """A subagent's; any other session's is itself."""
        return Session(self._files, self._given._replace(subagent=None))

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def add(self, keys: Iterable[str]) -> None:
        new = set(keys) - self._keys
        self._keys |= new
        if self._file and new:
            write_lines(self._file, new, "a")

    @property
    def task(self) -> list[list[str]]:
        """The words of each line that describes the task in hand."""
        return [key.split()[1:] for key in sorted(self._keys) if key.startswith(TASK)]

    def start_task(self, keys: Iterable[str]) -> None:
        self._keys = {key for key in self._keys if not key.startswith(TASK)} | set(keys)
        if self._file:
            write_lines(self._file, self._keys, "w")

    def start_over(self, keys: Iterable[str], position: int | None = None) -> None:
        """`position` is where the compaction stands in the transcript; by default at its end."""
        if position is None and self._transcript:
            with suppress(OSError, ValueError):
                position = self._transcript.stat().st_size
        self._keys = {*keys, f"{_COMPACTED}{position or 0}"}
        vars(self).pop("_since_compaction", None)
        if self._file:
            write_lines(self._file, self._keys, "w")

    def compaction_at(self, mark: bytes) -> int | None:
        """The end of the last such mark in the transcript, if it is new."""
        start, data = self._since_compaction
        found = data.rfind(mark)
        return None if found < 0 else start + found + len(mark)

    def has_read(self, text: str) -> bool:
        """Such as a note that it wrote, a hit of its own search, or a turn that a fork copied."""
        stretches = _UNESCAPED.findall(text)
        samples = sorted(stretches, key=len)[-2:]
        data = self._since_compaction[1]
        return bool(samples) and all(one.encode(errors="replace") in data for one in samples)

    @cached_property
    def _since_compaction(self) -> tuple[int, bytes]:
        places = (key.removeprefix(_COMPACTED) for key in self._keys)
        start = max((int(place) for place in places if place.isdecimal()), default=0)
        # Opening a pipe would wait for a writer.
        with suppress(OSError, ValueError):
            if self._transcript and self._transcript.is_file():
                with self._transcript.open("rb") as file:
                    start = file.seek(max(start, file.seek(0, os.SEEK_END) - _TRANSCRIPT_BYTES))
                    return start, file.read()
        return start, b""
