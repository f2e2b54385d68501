"""Mending what earlier releases stored wrongly. Each repair runs once for a journal.

`ingest` and the hooks run those that are due. `doctor` runs them all again, and reports on them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from backstory.context import Context
from backstory.entries.erasure import clean_automatic_backups
from backstory.entries.records import count_mended
from backstory.errors import BackstoryError, StorageError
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


def _join_spellings(context: Context) -> None:
    from backstory.projects.spellings import plan_joins

    store = context.personal.store
    if (registry := plan_joins(store, context.projects)).has_changes:
        with store.writing():
            if not registry.is_current():
                raise StorageError("The projects have just changed.", "Try again.")
            count_mended(store, "spellings", sum(map(len, registry.preview().values())))
            registry.save()


def _mend_turns(context: Context) -> str | None:
    from backstory.ingest.cut_text import mend_turns

    return mend_turns(context)


def _mend_files(context: Context) -> None:
    from backstory.ingest.cut_text import mend_commits_and_documents

    mend_commits_and_documents(context)


def _hide_reads(context: Context) -> None:
    from backstory.ingest.tool_reads import hide_excluded_reads

    hide_excluded_reads(context.personal.store)


def _clean_backups(context: Context) -> str | None:
    store = context.personal.store
    cleaned, failed = clean_automatic_backups(store)
    with store.writing():
        count_mended(store, "backups", len(cleaned))
    names = ", ".join(map(str, failed))
    return f"These could not be cleaned, and may hold erased text: {names}." if failed else None


REPAIRS = (
    Repair("placed turns", _place_turns, "Turns moved to their project"),
    Repair("spellings", _join_spellings, "Entries moved from another spelling of their folder"),
    # Done by the next `ingest git` in each checkout.
    Repair("tool commits", lambda context: None, "Commits of a tool's own branches set aside"),
    Repair("cut turns", _mend_turns, "Turns that were cut short, read again"),
    Repair("cut files", _mend_files, "Commits and sections that were cut short, read again"),
    # Done by any pass that reads the transcript.
    Repair(
        "mentions",
        lambda context: None,
        'Conversations that only mentioned "off the record", brought back',
    ),
    Repair("excluded reads", _hide_reads, "Turns that showed an excluded file, set aside"),
    # Last, so that what the others bring back is not taken for erased.
    Repair("backups", _clean_backups, "Automatic backups cleaned of erased text"),
)


def run_repairs(context: Context, *, again: bool = False) -> None:
    store = context.personal.store
    for repair in () if store.is_protected else REPAIRS:
        # One that fails, as on a full disk, is tried again next time.
        with suppress(BackstoryError):
            said = store.metadata.get(_DONE + repair.name)
            if (again or said is None) and (left := repair.run(context) or "") != said:
                with store.writing():
                    store.metadata.set(_DONE + repair.name, left)


def mended(store: Store) -> list[str]:
    counts = ((repair.mended, count_mended(store, repair.name)) for repair in REPAIRS)
    return [f"{label}: {count:,}." for label, count in counts if count]


def not_mended(store: Store) -> list[str]:
    return [left for repair in REPAIRS if (left := store.metadata.get(_DONE + repair.name))]
