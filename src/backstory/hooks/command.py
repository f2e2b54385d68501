"""The start of the `hook` command, which asks a running server before it imports anything slow.

`served.py` has the other end. The server names the variables that bear on an answer. The command
sends their values, its arguments and the event, and the server hangs up if it would answer
otherwise than the command. The command confirms an answer, so that a late one counts as not given.
"""

from __future__ import annotations

import os
import sys
import time

from backstory.hooks import channel
from backstory.hooks.payload import Payload

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# Leaves room, within two seconds, for Python to start and for the worker to be ended.
SECONDS = 1.75
SECONDS_VARIABLE = "BACKSTORY_HOOK_SECONDS"
_MOST_SECONDS = 600
_LEAST_WAIT_FOR_INPUT = 1.0
# When the worker's time is up. Being set is what tells a process that it is the worker.
DEADLINE_VARIABLE = "BACKSTORY_HOOK_DEADLINE"
# Shares of the time: for one server to greet, and for all to answer. The rest is for the worker.
_FOR_GREETING, _FOR_SERVERS = 0.06, 0.4

# Every install writes its files anew, so this tells two builds of one version apart.
BUILD = f"{__file__} {os.stat(__file__).st_ino} {os.stat(__file__).st_mtime_ns}"
# What a server says before it reads history, which may take all the time there is.
READING = b"\0"

_TAKE_A_VALUE = ("--db", "--team-db", "--model")
_FLAGS = ("--json", "--no-redact", "--")


def seconds() -> float:
    try:
        given = float(os.environ.get(SECONDS_VARIABLE, ""))
    except ValueError:
        return SECONDS
    return given if 0 < given <= _MOST_SECONDS else SECONDS


def is_hook_command(arguments: Sequence[str]) -> bool:
    """Whether the command is `hook`, however wrong the options around it, and not its worker."""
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


def parsed(arguments: Sequence[str]) -> tuple[str, dict[str, str]] | None:
    """The event and the options. None for a wrong command line, which the worker explains."""
    import getopt

    names = [*(f"{name[2:]}=" for name in _TAKE_A_VALUE), *(name[2:] for name in _FLAGS[:-1])]
    try:
        options, (_, event) = getopt.gnu_getopt(list(arguments), "", names)
    except (getopt.GetoptError, ValueError):
        return None
    return event, dict(options)


def run(arguments: Sequence[str]) -> None:
    """Never raises. An answer is passed on only if it is whole."""
    try:
        end = time.time() + seconds()
        # Not sys.stdin itself, whose lock Python needs in order to exit.
        payload = Payload(lambda size: b"" if os.isatty(0) else os.read(0, size))
        input_end = max(end, time.time() + _LEAST_WAIT_FOR_INPUT)
        if (output := _from_a_server(arguments, payload, end, input_end)) is None:
            from backstory.hooks.supervisor import supervised

            output = supervised(arguments, payload, end, input_end)
        if output.endswith(b"\n"):
            # Not sys.stdout itself: a failure to flush it at exit changes the exit status.
            with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as stdout:
                stdout.write(output)
    except BaseException:
        return


def joined(words: Sequence[str]) -> bytes:
    return "\0".join(words).encode(errors="surrogatepass")


def split(message: bytes) -> list[str]:
    return message.decode(errors="surrogatepass").split("\0")


def _from_a_server(
    arguments: Sequence[str], payload: Payload, end: float, input_end: float
) -> bytes | None:
    if not (addresses := channel.addresses()):
        return None
    try:
        channel.within(input_end - time.time(), payload.read_on)
    except OSError:
        return None
    patience = end - (1 - _FOR_SERVERS) * seconds()
    for address in addresses:
        try:
            return _ask(address, arguments, bytes(payload.data), patience, end)
        except Exception:  # Each system has its own errors for a peer that is gone or a stranger.
            if time.time() > patience:
                break
    return None


def _ask(
    address: str, arguments: Sequence[str], payload: bytes, patience: float, end: float
) -> bytes:
    greeting = _FOR_GREETING * seconds()
    server = channel.within(greeting, lambda: channel.connect(address))

    def request() -> bytes:
        values = [os.environ.get(name, "") for name in names]
        server.send_bytes(joined([repr(end), os.getcwd(), os.path.expanduser("~"), *values]))
        server.send_bytes(joined(arguments))
        server.send_bytes(payload)
        return server.recv_bytes()

    try:
        # A server that is stopped is told nothing, so it does nothing when it goes on.
        build, *names = split(channel.within(greeting, server.recv_bytes))
        if build != BUILD:
            raise EOFError
        if (answer := channel.within(patience - time.time(), request)) == READING:
            answer = channel.within(end - time.time(), server.recv_bytes)
        server.send_bytes(b"")
        try:
            # It hangs up once it has noted what was said, which the next hook must know.
            channel.within(greeting, server.recv_bytes)
        except (OSError, EOFError):
            pass
        return answer
    finally:
        server.close()
