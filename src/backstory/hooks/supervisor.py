"""Running a hook in a process of its own, so that it ends on time and well whatever it meets.

A timer in the same process would not do: native code can crash, or hold the interpreter's lock.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

# Leaves room, within two seconds, for Python to start and for the worker to be ended.
SECONDS = 1.75
# When the worker's time is up. Being set is what tells a process that it is the worker.
DEADLINE_VARIABLE = "BACKSTORY_HOOK_DEADLINE"

_TAKE_A_VALUE = ("--db", "--team-db", "--model")
_FLAGS = ("--json", "--no-redact", "--")


def needs_supervising(arguments: Sequence[str]) -> bool:
    """Whether the command is `hook`, however wrong the options around it."""
    if "hook" not in arguments or DEADLINE_VARIABLE in os.environ:
        return False
    if list(arguments) in (["hook", "--help"], ["hook", "-h"]):
        return False
    before = ""
    for word in arguments:
        if not word.startswith("-") and before not in _TAKE_A_VALUE:
            may_be_a_value = before.startswith("-") and before not in _FLAGS and "=" not in before
            # `--db $UNSET hook Stop` makes a path of the command and a command of the event.
            if word == "hook" or (before == "hook" and word[:1].isupper()):
                return True
            if not may_be_a_value:
                return False
        before = word
    return True


def supervise(arguments: Sequence[str]) -> None:
    """Never raises. The worker reads our stdin, and its output is passed on only if whole."""
    with suppress(BaseException):
        output = _run(arguments)
        if output.endswith(b"\n"):
            # Not sys.stdout itself: a failure to flush it at exit changes the exit status.
            with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as stdout:
                stdout.write(output)


def end_own_processes() -> None:
    """How a worker exits. Its supervisor would end its children, but may have been killed."""
    _end_processes(os.getpid())
    os._exit(0)


def _run(arguments: Sequence[str]) -> bytes:
    end = time.time() + SECONDS
    import signal
    import subprocess

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    worker = subprocess.Popen(
        # Without -P, a project's own modules could stand in for ours.
        [sys.executable, "-P", "-m", "backstory", *arguments],
        stdout=subprocess.PIPE,
        env=os.environ | {DEADLINE_VARIABLE: str(end)},
        start_new_session=True,
    )
    try:
        return worker.communicate(timeout=max(0.0, end - time.time()))[0]
    except subprocess.TimeoutExpired:
        _end_processes(worker.pid)
        return worker.communicate(timeout=0.1)[0]
    finally:
        # Windows finds children through their parent, so only while that is running.
        if sys.platform != "win32" or worker.returncode is None:
            _end_processes(worker.pid)


def _end_processes(leader: int) -> None:
    import signal
    import subprocess

    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(leader)], capture_output=True)
        else:
            os.killpg(leader, signal.SIGKILL)
