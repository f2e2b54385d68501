"""Work that nobody waits for: on a thread of its own, or in a process of low priority."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
_NICENESS = 10


def in_background(work: Callable[[], T], name: str, *, daemon: bool | None = None) -> Future[T]:
    """A pool's threads would not survive a fork, nor a stuck call."""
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


def leave_running(command: Sequence[str], environment: Mapping[str, str]) -> None:
    """At low priority, and out of reach of this terminal's Ctrl-C."""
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
