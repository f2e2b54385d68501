"""Hooks answered by a running server, which has the model loaded already."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from backstory import settings
from backstory.agents.catalogue import hook_input
from backstory.agents.hook_events import Moment
from backstory.hooks import supervisor
from backstory.hooks.hooks import Hook
from backstory.journal import Journal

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
        deadline = time.time() + supervisor.seconds()
        said = ["{}"]
        try:
            given = hook_input("", dict(payload))
            if given.session:
                settings.note_agent_session(given.session)

            def opener(*, read_only: bool) -> AbstractContextManager[Journal]:
                return nullcontext(self._journal_in(given.folder))

            is_tool = given.moment in (Moment.TOOL_SUCCEEDED, Moment.TOOL_FAILED)
            with self._one_tool_at_a_time if is_tool else nullcontext():
                Hook(given, self._location, deadline).run(said.append, opener, in_server=True)
        except Exception as error:
            _log.warning("A hook was not answered. %s", error)
        return said[-1]
