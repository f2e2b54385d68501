"""Taking a conversation off the record, and putting it back.

Its thread gets a tombstone, and so does each turn, since a fork has them under another thread.
Each of these also gets a label, so that lifting them leaves what `forget` erased.
"""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from backstory.agents.transcripts.formats import Transcript, find_transcripts
from backstory.agents.transcripts.reading import TranscriptPass
from backstory.agents.transcripts.turns import ORIGIN, Place
from backstory.entries import erasure, records
from backstory.entries.gate import is_kept_out, off_the_record_mark
from backstory.errors import BackstoryError, NotFound
from backstory.model import Draft, Fields, origin_of
from backstory.store import Store
from backstory.store.sources import tombstones_of
from backstory.text.off_the_record import (
    asks_off_the_record,
    may_ask_off_the_record,
    off_the_record_notice,
)

_LABEL = "off:"
# What release 0.2 took for a request. It wrote no labels.
_HEARD_BY_0_2 = re.compile(
    r"(?:^[\W_]{0,9}|[.!?] +|#"
    r"|\b(?:(?:this|that|it|we|everything|conversation|session|chat)"
    r"(?: one)?(?: is|'s|’s| are|'re)?"
    r"|go|going|stay|stays)(?: all| strictly)? )"
    r"off[ -]the[ -]record(?= {0,9}(?:[^\w \-]|- |$|please|now|from|for|and|but|i\b))",
    re.IGNORECASE | re.MULTILINE,
)
_SKIPPED_BY_0_2 = re.compile(r"```.*?```|`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|^ ?>[^\n]*", re.S | re.M)

_log = logging.getLogger(__name__)


def mark_threads(store: Store, threads: Iterable[str]) -> None:
    """No later turn of these conversations is stored."""
    marks = [off_the_record_mark(thread) for thread in threads]
    store.sources.renew_tombstones([*marks, *_labels(marks)])


def keep_out(store: Store, thread: str) -> None:
    """Erase a conversation and its subagents, and keep out their later turns."""
    is_marked = is_kept_out(store, thread)
    if is_marked and not store.projects.in_threads([thread]) and not store.erasure.unscrubbed():
        return
    with store.writing():
        threads = store.erasure.with_subthreads(thread)
        marked = store.sources.known_tombstones([*map(off_the_record_mark, threads)])
        mark_threads(store, [one for one in threads if off_the_record_mark(one) not in marked])
        filings = store.projects.in_threads(sorted(threads))
        ids = [number for number, filing in filings.items() if filing.origin == ORIGIN]
        _label(store, _tombstones(store.entries.get_many(ids).values()))
    erasure.erase(store, ids)
    # Even with nothing stored, since an automatic backup may hold the conversation.
    erasure.finish(store, ids, threads, thorough=False)


def put_on_the_record(store: Store, thread: str, path: Path | None, folder: Path) -> None:
    """Lift the mark, so that the next pass reads the conversation from its start."""
    if not is_kept_out(store, thread):
        raise NotFound(
            f"The conversation {thread!r} is not off the record.",
            "Give the session id that its agent shows, or that Backstory named at the time.",
        )
    if not (turns := _turns_of(store, thread, find_transcripts(path, folder), unread_too=True)):
        raise NotFound(
            f"No transcript of {thread!r} is in {path or 'the usual folders'}.",
            "Give the transcript's path too.",
        )
    _lift(store, thread, turns)


class OffTheRecord:
    """Judges the threads of one pass. With `always`, every one of them is off the record."""

    def __init__(self, store: Store, *, always: bool) -> None:
        self._store = store
        self._always = always
        self._threads: set[str] = set()
        self.turns = 0

    def bars(self, thread: str, turns: list[Draft]) -> bool:
        if thread not in self._threads:
            if not (self._always or self._is_marked(thread, turns) or self._is_asked(turns)):
                return False
            keep_out(self._store, thread)
            self._threads.add(thread)
        store = self._store
        with store.writing():
            # What a fork copied from a conversation that is on the record stays with that one.
            stored = store.entries.with_source_ids([turn.source_id or "" for turn in turns])
            kept = {one.source_id for one in stored if one.origin == ORIGIN}
            names = [tombstones_of(turn)[0] for turn in turns if turn.source_id not in kept]
            _label(store, names)
            store.sources.renew_tombstones(names)
        self.turns += len(turns)
        return True

    def _is_marked(self, thread: str, turns: list[Draft]) -> bool:
        marks = [off_the_record_mark(one) for one in (thread, _parent(turns[0])) if one]
        if not self._store.sources.known_tombstones(marks):
            return False
        _lift_if_mentioned(self._store, _parent(turns[0]) or thread, turns[0])
        return bool(self._store.sources.known_tombstones(marks))

    def _is_asked(self, turns: list[Draft]) -> bool:
        """A request acts once, or a conversation could never be put back or restored."""
        sources = self._store.sources
        for turn in filter(_is_request, turns):
            thread, name = turn.thread or "", tombstones_of(turn)[0]
            was_heard = sources.known_tombstones([name]) and sources.lifted(
                [off_the_record_mark(thread)]
            )
            if not was_heard and not sources.lifted([name]):
                _log.warning("%s", off_the_record_notice(thread))
                return True
        return False


def _lift_if_mentioned(store: Store, thread: str, sample: Draft) -> None:
    """Mend a conversation that release 0.2 erased for a prompt that only used the phrase."""
    if not is_kept_out(store, thread) or store.sources.known_tombstones(
        _labels([off_the_record_mark(thread)])
    ):
        return
    path, nearby = Path(sample.place.rpartition(", line ")[0]), find_transcripts(None)
    files = []
    with suppress(BackstoryError):
        files = find_transcripts(path)
        if path.parent.name == "subagents":
            # Its parent's transcript is two folders up.
            nearby += find_transcripts(path.parents[2])
    others = sorted({*nearby} - {*files})
    turns = _turns_of(store, thread, others, unread_too=False) + _read(store, thread, files)
    prompts = [turn.content for turn in turns if turn.role == "user" and not _parent(turn)]
    was_heard = any(_HEARD_BY_0_2.search(_SKIPPED_BY_0_2.sub("…", text)) for text in prompts)
    if was_heard and not any(map(may_ask_off_the_record, prompts)):
        with store.writing():
            _lift(store, thread, turns)
            records.count_mended(store, "mentions", 1)


def _lift(store: Store, thread: str, turns: list[Draft]) -> None:
    sources = store.sources
    threads = {thread, *(turn.thread or "" for turn in turns)}
    with store.writing():
        names = _tombstones(turns)
        if sources.known_tombstones(_labels([off_the_record_mark(thread)])):
            names = [
                label.removeprefix(_LABEL) for label in sources.known_tombstones(_labels(names))
            ]
        requests = [tombstones_of(turn)[0] for turn in turns if _is_request(turn)]
        unheard = [*{*requests} - sources.known_tombstones(requests)]
        sources.add_tombstones(unheard)
        names += [*unheard, *map(off_the_record_mark, threads)]
        sources.lift_tombstones([*names, *_labels(names)])
        store.erasure.drop_checkpoints_naming(threads)


def _turns_of(store: Store, thread: str, files: list[Transcript], unread_too: bool) -> list[Draft]:
    """Reads only the files that are known to hold the thread, or that may."""
    checkpoints = store.sources.checkpoints(ORIGIN)

    def may_hold(file: Transcript) -> bool:
        if not (state := checkpoints.get(origin_of("file", file.path))):
            return unread_too
        # Aider keeps all its conversations in one file.
        return json.dumps(thread) in json.dumps(state) or state.get("agent") == "aider"

    return _read(store, thread, [*filter(may_hold, files)])


def _read(store: Store, thread: str, files: Sequence[Transcript]) -> list[Draft]:
    """Every turn of a thread and its subagents, under the keys that a real pass gives them."""
    outdated = {
        name: state | {"edition": None} if "edition" in state else state
        for name, state in store.sources.checkpoints(ORIGIN).items()
    }
    reading = TranscriptPass(outdated, lambda *_: Place())
    turns = [item for file in files for item in reading.read(file) if isinstance(item, Draft)]
    threads = {thread}
    while more := {one.thread or "" for one in turns if _parent(one) in threads} - threads:
        threads |= more
    return [turn for turn in turns if turn.thread in threads]


def _is_request(turn: Draft) -> bool:
    # A subagent's prompt is written by an agent.
    return turn.role == "user" and not _parent(turn) and asks_off_the_record(turn.content)


def _parent(turn: Draft) -> str | None:
    return (turn.metadata or {}).get("parent_thread")


def _tombstones(turns: Iterable[Fields]) -> list[str]:
    return [name for turn in turns for name in tombstones_of(turn)]


def _label(store: Store, names: list[str]) -> None:
    """Call it before adding the tombstones: one that is in force already has another cause."""
    store.sources.renew_tombstones(_labels({*names} - store.sources.known_tombstones(names)))


def _labels(names: Iterable[str]) -> list[str]:
    return [_LABEL + name for name in names]
