"""The time that one look at a checkout may take."""

import time
from pathlib import Path

from backstory.checkout.git import ask_git

_LONGEST_COMMAND = 600.0
# Reading the index would start git's file watcher, which stays running.
_NO_DAEMON = ("-c", "core.fsmonitor=")


class Overdue(Exception):
    """Time ran out. What was learned is kept, so the next look gets further."""


class Allowance:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        """Raises `Overdue` if none is."""
        seconds = self._end - time.monotonic()
        if seconds <= 0:
            raise Overdue
        return min(seconds, _LONGEST_COMMAND)

    def ask_git(self, folder: Path, *arguments: str) -> str | None:
        """None means that git refused, and never that it was cut short."""
        answer = ask_git(folder, *_NO_DAEMON, *arguments, timeout=self.left())
        if answer is None:
            self.left()
        return answer
