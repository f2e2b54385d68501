"""A long job's progress in words, with the time that it has left."""

import time
from collections.abc import Callable


class Pace:
    """A `Progress` that says a line every so often. A job that is over by then says nothing."""

    def __init__(self, say: Callable[[str], None], seconds: float) -> None:
        self._say, self._seconds = say, seconds
        self._said = time.monotonic()
        self._step: tuple[str, int | None] | None = None
        # When this step began, and how much of it was done by then.
        self._start = (self._said, 0)

    def __call__(self, step: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if (step, total) != self._step:
            self._step, self._start = (step, total), (now, done)
        if now - self._said < self._seconds:
            return
        self._said, (started, before) = now, self._start
        line = f"{step}: {done:,} of {total:,}" if total else f"{step}: {done:,}"
        if total and before < done < total:
            line += f", about {_roughly((now - started) * (total - done) / (done - before))} left"
        self._say(line)


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5_400 else f"{seconds / 3_600:.1f} h"
