"""The time that a piece of work may take."""

import math
import time


class Overdue(Exception):
    """Time ran out. What was learned is kept, so the next look gets further."""


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self._end

    def halved(self) -> "Deadline":
        """For a step that must leave time for those after it."""
        return Deadline((self._end - time.monotonic()) / 2)

    def left(self, at_most: float = 3600.0) -> float:
        """Seconds, few enough for any `timeout` argument. Raises `Overdue` if none are."""
        seconds = self._end - time.monotonic()
        if seconds <= 0:
            raise Overdue
        return min(seconds, at_most)
