"""What Backstory does at each of an agent's events."""

import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from backstory import limits, settings
from backstory.errors import BackstoryError, InvalidInput
from backstory.hooks import prompts
from backstory.hooks.framing import framed, quoted
from backstory.hooks.injected import Injected, forget_old_sessions
from backstory.parameters import storable

_LARGEST = 20 * limits.MB


class HookInput(NamedTuple):
    session: str | None = None
    transcript: Path | None = None
    folder: Path | None = None
    prompt: str = ""


def read_input(stream: BufferedIOBase) -> HookInput:
    """Stops at the end of the object, since the stream may never be closed."""
    data = bytearray()
    while len(data) <= _LARGEST and (chunk := stream.read1(limits.MB)):
        data += chunk
        if chunk.rstrip().endswith(b"}"):
            with suppress(ValueError, RecursionError):
                return _input_of(json.loads(data))
    if data.strip():
        raise InvalidInput(
            f"The hook's input is not a JSON object of at most {_LARGEST // limits.MB} MB.",
            "Send the event on stdin, as Claude Code does.",
        )
    return HookInput()


def _input_of(event: dict[str, object]) -> HookInput:
    texts = {name: storable(value) for name, value in event.items() if isinstance(value, str)}
    transcript, folder = texts.get("transcript_path"), texts.get("cwd")
    return HookInput(
        session=texts.get("session_id", "")[: limits.NAME_CHARACTERS] or None,
        transcript=Path(transcript).expanduser() if transcript else None,
        folder=Path(folder) if folder else None,
        prompt=texts.get("prompt", ""),
    )


if TYPE_CHECKING:
    from backstory.journal import Journal

# Seconds before the deadline by which each step must end, to leave time for those after it.
_BRIEF_SECONDS = 0.9
_SEARCH_SECONDS = 0.9
_EMBEDDING_SECONDS = 0.7
_CLOSING_SECONDS = 0.3
_EXIT_SECONDS = 0.1

_log = logging.getLogger(__name__)


class Hook:
    def __init__(
        self,
        event: HookInput,
        options: Mapping[str, Any],
        deadline: float,
        say: Callable[[str], None],
    ) -> None:
        """`options` are the journal's. `say` hands the agent its context, at once."""
        self._event = event
        self._options = {**options, "folder": event.folder, "download": False}
        self._location = str(options.get("db") or settings.default_journal())
        self._deadline = deadline
        self._say = say

    def run(self, name: str) -> None:
        handlers = {
            "sessionstart": self._start,
            "userpromptsubmit": self._prompt,
            "stop": self._stop,
            "subagentstop": self._stop,
            "precompact": self._stop,
            "sessionend": self._stop,
        }
        handler = handlers.get(name.lower().replace("-", "").replace("_", ""))
        if handler is None:
            raise InvalidInput(
                f"There is nothing to do at {name!r}.",
                "The events are SessionStart, UserPromptSubmit and Stop.",
            )
        handler()

    def _start(self) -> None:
        with self._open() as journal:
            reading = self._within(_BRIEF_SECONDS, partial(self._read, journal, _BRIEF_SECONDS))
            self._brief()
            forget_old_sessions()
            reading.join(self._left(_CLOSING_SECONDS))
            self._within(_EXIT_SECONDS, partial(self._embed, journal, _CLOSING_SECONDS))

    def _brief(self) -> None:
        # Read-only, so that it goes out even if catching up is stuck behind a lock.
        with self._open(read_only=True) as journal:
            brief = journal.brief(not_thread=self._event.session)
        if entries := [e for part in brief.values() if isinstance(part, list) for e in part]:
            # What was cut short, or is only a conversation's opening, is still worth recalling.
            self._injected().add(
                e for e in entries if e["contentType"] != "message" and "truncated" not in e
            )
            self._say(framed(brief["text"]))

    def _stop(self) -> None:
        def catch_up() -> None:
            self._read(journal, _EMBEDDING_SECONDS)
            self._embed(journal, _CLOSING_SECONDS)

        with self._open() as journal:
            self._within(_EXIT_SECONDS, catch_up)

    def _prompt(self) -> None:
        text = prompts.own_words(self._event.prompt)
        query = prompts.query_of(text)
        is_remote = settings.is_postgres_url(self._location)
        if not query or not (is_remote or Path(self._location).expanduser().is_file()):
            return
        from backstory.hooks.recall import recall
        from backstory.journal.host import Host

        injected = self._injected()
        # Read-only, so that the search neither waits for a lock nor embeds a backlog first.
        with self._open(read_only=True) as journal:
            if Host(journal).has_small_backlog():
                self._within(_SEARCH_SECONDS - _EXIT_SECONDS, self._embed_before_searching)
            memories = recall(journal, self._event, query, prompts.error_in(text), injected)
            if memories:
                injected.add(entry for memory in memories for entry in memory if entry)
                self._say(framed(quoted(memories)))

    def _read(self, journal: "Journal", reserve: float) -> None:
        """This conversation first, then the repository, then what other agents have said."""
        own = self._event.transcript
        steps = [
            *([partial(journal.ingest_transcripts, own)] if own else []),
            partial(journal.ingest_git, None),
            partial(journal.ingest_docs, None),
            partial(journal.ingest_transcripts, None),
        ]
        for step in steps:
            # A new session has no transcript yet, and a folder need not be a repository.
            with suppress(BackstoryError):
                if seconds := self._left(reserve):
                    step(wait=False, time_limit=seconds / 2)

    def _embed(self, journal: "Journal", reserve: float) -> None:
        from backstory.journal.host import Host

        stop = threading.Event()
        timer = threading.Timer(self._left(reserve), stop.set)
        timer.daemon = True
        timer.start()
        try:
            if self._left(reserve):
                Host(journal).embed_until(stop)
        finally:
            timer.cancel()

    def _embed_before_searching(self) -> None:
        with self._open() as journal:
            self._embed(journal, _SEARCH_SECONDS)

    def _within(self, reserve: float, work: Callable[[], None]) -> threading.Thread:
        """Wait only until `reserve` seconds are left. A transaction cut short is undone."""

        def attempt() -> None:
            try:
                work()
            except BackstoryError as error:
                _log.info("Catching up is on hold: %s", error)

        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        thread.join(self._left(reserve))
        return thread

    def _left(self, reserve: float) -> float:
        return max(0.0, self._deadline - reserve - time.time())

    def _open(self, *, read_only: bool = False) -> "Journal":
        from backstory.journal import Journal

        return Journal(**self._options, read_only=read_only)

    def _injected(self) -> Injected:
        return Injected(self._location, self._event.session)
