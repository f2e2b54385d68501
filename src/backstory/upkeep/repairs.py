"""Mending what earlier releases stored wrongly. Each repair runs once for a journal.

`doctor`, `ingest` and the hooks all run those that are due, and `doctor` reports on them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from backstory.context import Context
from backstory.entries.records import count_mended
from backstory.errors import BackstoryError
from backstory.store import Store

_DONE = "repair:"


class Repair(NamedTuple):
    # What `records.count_mended` is called with, wherever the mending is done.
    name: str
    # Says what it could not mend, if anything. It may be cut short, and is then run again.
    run: Callable[[Context], str | None]
    # Leads up to the count.
    mended: str


def _place_turns(context: Context) -> str | None:
    from backstory.ingest.unplaced import place_stored_turns

    return place_stored_turns(context.personal.store, context.projects)


REPAIRS = (
    Repair("placed turns", _place_turns, "Turns moved to their project"),
    # Done by the next `ingest git` in each checkout.
    Repair("tool commits", lambda context: None, "Commits of a tool's own branches set aside"),
)


def run_repairs(context: Context, *, again: bool = False) -> None:
    store = context.personal.store
    for repair in () if store.is_protected else REPAIRS:
        # One that fails, as on a full disk, is tried again next time.
        with suppress(BackstoryError):
            if again or store.metadata.get(_DONE + repair.name) is None:
                left = repair.run(context)
                with store.writing():
                    store.metadata.set(_DONE + repair.name, left or "")


def mended(store: Store) -> list[str]:
    counts = ((repair.mended, count_mended(store, repair.name)) for repair in REPAIRS)
    return [f"{label}: {count:,}." for label, count in counts if count]


def not_mended(store: Store) -> list[str]:
    return [left for repair in REPAIRS if (left := store.metadata.get(_DONE + repair.name))]
