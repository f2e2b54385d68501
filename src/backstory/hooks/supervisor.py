"""Running a hook in a process of its own, so that it ends on time and well whatever it meets.

A timer in the same process would not do: native code can crash, or hold the interpreter's lock.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from backstory.hooks.hooks import Hook

# Leaves room, within two seconds, for Python to start and for the worker to be ended.
SECONDS = 1.75
SECONDS_VARIABLE = "BACKSTORY_HOOK_SECONDS"
_MOST_SECONDS = 600
_LEAST_WAIT_FOR_INPUT = 1.0
# When the worker's time is up. Being set is what tells a process that it is the worker.
DEADLINE_VARIABLE = "BACKSTORY_HOOK_DEADLINE"

_TAKE_A_VALUE = ("--db", "--team-db", "--model")
_FLAGS = ("--json", "--no-redact", "--")


def seconds() -> float:
    with suppress(ValueError):
        if 0 < (given := float(os.environ.get(SECONDS_VARIABLE, ""))) <= _MOST_SECONDS:
            return given
    return SECONDS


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
    """Never raises. The worker's output is passed on only if it is whole."""
    with suppress(BaseException):
        output = _answer(arguments, time.time() + seconds())
        if output.endswith(b"\n"):
            # Not sys.stdout itself: a failure to flush it at exit changes the exit status.
            with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as stdout:
                stdout.write(output)


def end_own_processes() -> None:
    """How a worker exits. Its supervisor would end its children, but may have been killed."""
    if sys.platform != "win32":
        _end_processes(os.getpid())
    os._exit(0)


def _answer(arguments: Sequence[str], end: float) -> bytes:
    """With nothing to look up, no worker is started."""
    import json

    from backstory.errors import InvalidInput
    from backstory.hooks.hooks import TIMED_OUT, complain

    try:
        payload = _payload_by(end)
        hook = _hook_of(arguments, payload, end)
    except InvalidInput as error:
        complain(str(error))
        return b""
    if hook and hook.is_idle:
        return f"{reply}\n".encode() if (reply := hook.pass_over()) else b""
    output, is_late = _run(arguments, json.dumps(payload).encode(), end)
    if hook and is_late and not output:
        hook.record(TIMED_OUT, "It ran out of time, and was stopped.")
    return output


def _payload_by(end: float) -> dict[str, Any]:
    import queue
    import threading

    from backstory.errors import InvalidInput
    from backstory.hooks.payload import read_payload

    results: queue.SimpleQueue[dict[str, Any] | InvalidInput] = queue.SimpleQueue()

    def read() -> None:
        # Not sys.stdin itself, whose lock Python needs in order to exit.
        try:
            with os.fdopen(0, closefd=False) as stdin:
                results.put(read_payload(stdin))
        except InvalidInput as error:
            results.put(error)
        except OSError:
            results.put({})

    threading.Thread(target=read, daemon=True).start()
    try:
        result = results.get(timeout=max(_LEAST_WAIT_FOR_INPUT, end - time.time()))
    except queue.Empty:
        raise InvalidInput("No event came in time.", "Send it as JSON on stdin.") from None
    if isinstance(result, InvalidInput):
        raise result
    return result


def _hook_of(arguments: Sequence[str], payload: dict[str, Any], end: float) -> "Hook | None":
    """None for a command line that is wrong, which is for the worker to explain."""
    import getopt

    from backstory import settings
    from backstory.agents.catalogue import hook_input
    from backstory.hooks.hooks import Hook

    names = [*(f"{name[2:]}=" for name in _TAKE_A_VALUE), *(name[2:] for name in _FLAGS[:-1])]
    try:
        options, (_, event) = getopt.gnu_getopt(list(arguments), "", names)
    except (getopt.GetoptError, ValueError):
        return None
    location = dict(options).get("--db") or settings.default_journal()
    return Hook(hook_input(event, payload), location, end)


def _run(arguments: Sequence[str], payload: bytes, end: float) -> tuple[bytes, bool]:
    """The worker's output, and whether it had to be stopped."""
    import signal
    import subprocess

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    worker = subprocess.Popen(
        # Without -P, a project's own modules could stand in for ours.
        [sys.executable, "-P", "-m", "backstory", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {DEADLINE_VARIABLE: repr(end)},
        start_new_session=True,
    )
    try:
        return worker.communicate(payload, timeout=max(0.0, end - time.time()))[0], False
    except subprocess.TimeoutExpired:
        _end_processes(worker.pid)
        return worker.communicate(timeout=0.1)[0], True
    finally:
        # Windows may give the number of a process that has ended to another.
        if sys.platform != "win32" or worker.returncode is None:
            _end_processes(worker.pid)


def _end_processes(leader: int) -> None:
    import signal

    with suppress(OSError):
        if sys.platform == "win32":
            # Its only children are git, which end when their pipes close.
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)
