"""The time that a piece of work may take."""

import math
import time

_LONGEST = 3600.0


class Overdue(Exception):
    """Time ran out. What was learned is kept, so the next look gets further."""


class Deadline:
    """Without `seconds` it passes only when `expire` is called."""

    def __init__(self, seconds: float | None = None) -> None:
        self._seconds = math.inf if seconds is None else seconds
        self._end = time.monotonic() + self._seconds

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self._end

    def expire(self) -> None:
        """Stop the work early, from any thread."""
        self._end = -math.inf

    def halved(self) -> "Deadline":
        """For a step that must leave half of the remaining time for those after it."""
        return Deadline((self._end - time.monotonic()) / 2)

    def reserving(self, share: float) -> "Deadline":
        """For a step that must leave this share of the whole time for those after it."""
        return Deadline(self.remaining() - share * min(self._seconds, _LONGEST))

    def remaining(self) -> float:
        """Seconds, or zero, and few enough for any `timeout` argument."""
        return max(0.0, min(self._end - time.monotonic(), _LONGEST))

    def left(self) -> float:
        """As `remaining`, but raises `Overdue` if no time is left."""
        if not (seconds := self.remaining()):
            raise Overdue
        return seconds
