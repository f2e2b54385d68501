"""Long jobs: running one on a thread or in a process of low priority, and reporting progress."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
_NICENESS = 10


def in_background(work: Callable[[], T], name: str, *, daemon: bool | None = None) -> Future[T]:
    """Run on a new thread. A pool would not survive a fork or a stuck call."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name=name, daemon=daemon).start()
    return result


def lower_thread_priority() -> None:
    """Only Linux gives each thread a niceness of its own."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(_NICENESS)


def start_detached(command: Sequence[str], environment: Mapping[str, str]) -> None:
    """Start a process at low priority, out of reach of this terminal's Ctrl-C."""
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.BELOW_NORMAL_PRIORITY_CLASS
        process = subprocess.Popen(command, env=environment, creationflags=flags, **quiet)
    else:
        # Not in a session of its own, which Linux would give a full share of the processor.
        process = subprocess.Popen(command, env=environment, process_group=0, **quiet)
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + _NICENESS)
    in_background(process.wait, "child", daemon=True)


class ProgressReporter:
    """A `Progress` that reports a line at intervals, with the time left. Quick jobs are silent."""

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
