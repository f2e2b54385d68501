"""Hooks answered by a running server, which has the model loaded already.

They come as calls of the tool `hook`, or from a command, as `command.py` describes.
"""

import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory import settings
from backstory.agents.catalogue import PASSED_VARIABLES, RECORDED_VARIABLES, hook_input
from backstory.agents.hook_events import HookInput, Moment
from backstory.background import in_background
from backstory.hooks import channel, command
from backstory.hooks.hooks import Hook
from backstory.hooks.payload import object_in
from backstory.journal import Journal

if TYPE_CHECKING:
    from backstory.hooks.channel import Connection

_COMMANDS_AT_ONCE = 16
_AS_OPTIONS = {"db": "BACKSTORY_DB", "team_db": "TEAM_DB_PATH", "model": "BACKSTORY_MODEL"}
# A command brings its own deadline, and a secret changes no answer.
_IGNORED = (command.SECONDS_VARIABLE, "HF_TOKEN", "PGPASSWORD", *_AS_OPTIONS.values())
_MUST_AGREE = [name for name in (*RECORDED_VARIABLES, *PASSED_VARIABLES) if name not in _IGNORED]
_ASKED_FOR = (*_MUST_AGREE, *_AS_OPTIONS.values(), "PATH")
_log = logging.getLogger(__name__)


class ServedHooks:
    def __init__(self, location: str, journal_in: Callable[[Path | None], Journal]) -> None:
        """`journal_in` is given the folder that an event names, and may wait for a migration."""
        self._location = location
        self._journal_in = journal_in
        # An agent runs tools side by side, and must not be told the same thing for each.
        self._one_tool_at_a_time = threading.Lock()

    def answer(self, payload: Mapping[str, Any]) -> str:
        """What the command would print. Never raises."""
        said = ["{}"]
        try:
            given = hook_input("", dict(payload))
            if given.session:
                settings.note_agent_session(given.session)
            self._run(given, time.time() + command.seconds(), said.append)
        except Exception as error:
            _log.warning("A hook was not answered. %s", error)
        return said[-1]

    @contextmanager
    def answering_commands(self, options: Mapping[str, Any]) -> Iterator[None]:
        """`options` are those that the journal was opened with."""
        try:
            own = _setup(options, os.environ, Path.cwd(), os.path.expanduser("~"))  # noqa: PTH111
            listener = channel.Listener()
        except OSError as error:
            _log.info("Hooks that are commands will do their own work. %s", error)
            yield
            return

        def accept() -> None:
            while True:
                pool.submit(self._answer_command, listener, listener.accept(), own)

        with ThreadPoolExecutor(_COMMANDS_AT_ONCE, "hooks") as pool, closing(listener):
            in_background(accept, "hooks", daemon=True)
            in_background(_clear_away_killed_servers, "hooks", daemon=True)
            yield

    def _answer_command(self, listener: channel.Listener, peer: "Connection", own: object) -> None:
        """On any failure it hangs up, and the command does the work itself."""

        def request() -> list[bytes]:
            listener.check(peer)
            peer.send_bytes(command.joined([command.BUILD, *_ASKED_FOR]))
            return [peer.recv_bytes() for _ in range(3)]

        def say(reply: str) -> None:
            def deliver() -> None:
                peer.send_bytes(f"{reply}\n".encode(errors="backslashreplace") if reply else b"")
                peer.recv_bytes()

            channel.within(command.SECONDS, deliver)

        with closing(peer), suppress(Exception):
            if asked := _event_of(*channel.within(command.SECONDS, request), own=own):
                self._run(*asked, say, lambda: peer.send_bytes(command.READING))

    def _run(
        self,
        given: HookInput,
        deadline: float,
        say: Callable[[str], None],
        before_reading: Callable[[], None] = lambda: None,
    ) -> None:
        def opener(*, read_only: bool) -> AbstractContextManager[Journal]:
            return nullcontext(self._journal_in(given.folder))

        is_tool = given.moment in (Moment.TOOL_SUCCEEDED, Moment.TOOL_FAILED)
        with self._one_tool_at_a_time if is_tool else nullcontext():
            hook = Hook(given, self._location, deadline)
            if hook.reads_history:
                before_reading()
            hook.run(say, opener, in_server=True)


def _clear_away_killed_servers() -> None:
    for address in channel.addresses():
        with suppress(OSError):
            channel.connect(address).close()


def _event_of(
    process: bytes, arguments: bytes, payload: bytes, *, own: object
) -> tuple[HookInput, float] | None:
    """With its deadline. None if this server might answer otherwise than the command."""
    deadline, working, home, *values = command.split(process)
    line, details = command.parsed(command.split(arguments)), object_in(payload)
    if line is None or details is None:
        return None
    (event, flags), folder = line, Path(working)
    options: dict[str, Any] = {
        name: flags.get(f"--{name}".replace("_", "-")) for name in _AS_OPTIONS
    }
    options["redact"] = False if "--no-redact" in flags else None
    if _setup(options, dict(zip(_ASKED_FOR, values, strict=True)), folder, home) != own:
        return None
    given = hook_input(event, details)
    if not all(path.is_absolute() for path in (given.folder, given.transcript) if path):
        return None
    return given._replace(folder=given.folder or folder), float(deadline)


def _setup(
    options: Mapping[str, Any], environment: Mapping[str, str], folder: Path, home: str
) -> object:
    """All that bears on an answer besides the event, however it is spelled."""

    def place(given: str) -> str:
        is_file = given and not settings.is_postgres_url(given)
        return os.path.realpath(folder / os.path.expanduser(given)) if is_file else given  # noqa: PTH111

    db, team_db, model = (
        options[name] or environment.get(variable, "") for name, variable in _AS_OPTIONS.items()
    )
    return (
        place(db or settings.usual_journal()),
        place(team_db),
        place(model) if os.path.isdir(place(model)) else model,  # noqa: PTH112
        options["redact"],
        home,
        [environment.get(name, "") for name in _MUST_AGREE],
        bool(shutil.which("git", path=environment.get("PATH") or None)),
    )
