"""Keeping a whole conversation out, with the turns that were read before it was asked for."""

from collections.abc import Iterable

from backstory.agents.transcripts.turns import ORIGIN
from backstory.entries import erasure
from backstory.model import Draft
from backstory.store import Store
from backstory.store.sources import thread_tombstone, tombstones_of
from backstory.text.private import asks_off_the_record


def keep_out(store: Store, thread: str) -> None:
    """For good, and its subagents too. A tombstone outlasts a restore, and names nothing."""
    if store.sources.buried([thread_tombstone(ORIGIN, thread)]) and not store.projects.in_threads(
        [thread]
    ):
        return
    with store.writing():
        threads = store.erasure.with_subthreads(thread)
        store.sources.add_tombstones(thread_tombstone(ORIGIN, one) for one in threads)
    ids = [
        number
        for number, filing in store.projects.in_threads(sorted(threads)).items()
        if filing.origin == ORIGIN
    ]
    if ids:
        erasure.erase(store, ids)
        erasure.finish(store, ids, threads, thorough=False)


class OffTheRecord:
    """Judges the threads of one pass. With `always`, every one of them is off the record."""

    def __init__(self, store: Store, *, always: bool) -> None:
        self._store = store
        self._always = always
        self._threads: set[str] = set()
        self.turns = 0

    def bars(self, thread: str, turns: list[Draft]) -> bool:
        store, parent = self._store, (turns[0].metadata or {}).get("parent_thread")
        if thread not in self._threads:
            names = [thread_tombstone(ORIGIN, one) for one in (thread, parent) if one]
            # A subagent's prompt is written by an agent.
            is_asked = not parent and _is_asked_for(turns)
            if not (self._always or is_asked or store.sources.buried(names)):
                return False
            keep_out(store, thread)
            self._threads.add(thread)
        with store.writing():
            # A fork of the conversation has these turns too, under another thread.
            store.sources.add_tombstones(name for turn in turns for name in tombstones_of(turn)[:1])
        self.turns += len(turns)
        return True


def _is_asked_for(turns: Iterable[Draft]) -> bool:
    return any(turn.role == "user" and asks_off_the_record(turn.content) for turn in turns)
