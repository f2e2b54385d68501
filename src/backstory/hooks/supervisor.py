"""Running a hook in a process of its own, so that it ends on time and well whatever it meets.

A timer in the same process would not do: native code can crash, or hold the interpreter's lock.
"""

import json
import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from backstory import settings
from backstory.agents.catalogue import hook_input
from backstory.errors import InvalidInput
from backstory.hooks.channel import within
from backstory.hooks.command import DEADLINE_VARIABLE, parsed
from backstory.hooks.hooks import TIMED_OUT, Hook, complain
from backstory.hooks.payload import Payload


def supervised(arguments: Sequence[str], payload: Payload, end: float, input_end: float) -> bytes:
    """What to print. With nothing to look up, no worker is started."""
    hook = None
    try:
        details = _details_by(payload, input_end)
        if command := parsed(arguments):
            event, options = command
            location = options.get("--db") or settings.default_journal()
            hook = Hook(hook_input(event, details), location, end)
    except InvalidInput as error:
        complain(str(error))
        return b""
    if hook and hook.is_idle:
        return f"{reply}\n".encode() if (reply := hook.pass_over()) else b""
    output, is_late = _run(arguments, json.dumps(details).encode(), end)
    if hook and is_late and not output:
        hook.record(TIMED_OUT, "It ran out of time, and was stopped.")
    return output


def end_own_processes() -> None:
    """How a worker exits. Its supervisor would end its children, but may have been killed."""
    if sys.platform != "win32":
        _end_processes(os.getpid())
    os._exit(0)


def _details_by(payload: Payload, end: float) -> dict[str, object]:
    try:
        return within(end - time.time(), payload.whole)
    except TimeoutError:
        raise InvalidInput("No event came in time.", "Send it as JSON on stdin.") from None
    except OSError:
        return {}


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
