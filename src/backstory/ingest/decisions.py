"""Superseding the decision records that say so, and reinstating those that no longer do."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from backstory.entries import records
from backstory.errors import InvalidInput
from backstory.model import Entry
from backstory.sources.decisions import SECTION_TYPE, DecisionRecord, Placed, successors
from backstory.store import Store


def settle_records(store: Store, ids: list[int], family: Collection[int]) -> None:
    """`family` is every entry from the same source, deleted ones too."""
    with store.writing():
        found = store.entries.get_many(ids).values()
        entries = {entry.id: entry for entry in found if entry.status and not entry.deleted_at}
        chiefs = {i: entry for i, entry in entries.items() if entry.entry_type != SECTION_TYPE}
        replaced = successors({i: _placed(entry) for i, entry in chiefs.items()})
        for entry in entries.values():
            chief = chiefs.get(entry.id) or _chief_of(entry, chiefs.values())
            successor = entries.get(replaced.get(chief.id) or 0)
            is_theirs = entry.superseded_by is not None and entry.superseded_by not in family
            if entry.superseded_at and is_theirs:
                continue  # a note that someone put in its place is their word, not the file's
            if chief.id not in replaced:
                records.reinstate(store, entry)
            elif successor and (not entry.superseded_at or entry.superseded_by != successor.id):
                with suppress(InvalidInput):  # two that each claim to replace the other
                    moment = max(entry.timestamp, successor.timestamp)
                    records.supersede(store, entry, successor, moment)
            elif not entry.superseded_at:
                records.retire(store, entry)


def _path(entry: Entry) -> str:
    if entry.content_type == "doc":
        return entry.files[0] if entry.files else ""
    return (entry.source_id or "").partition("#")[0]


def _placed(entry: Entry) -> Placed:
    about = entry.metadata or {}

    def names(key: str) -> tuple[str, ...]:
        return tuple(map(str, about[key])) if isinstance(about.get(key), list) else ()

    # What a branch decides replaces nothing until it is merged.
    supersedes = () if "branch" in about else names("supersedes")
    record = DecisionRecord(about["status"], None, names("superseded_by"), supersedes)
    return Placed(_path(entry), entry.title or "", record)


def _chief_of(section: Entry, chiefs: Iterable[Entry]) -> Entry:
    """The entry that stands for the long record of which this is a section."""

    def nearness(chief: Entry) -> int:
        trails = ((one.title or "").split(" > ") for one in (chief, section))
        return sum(mine == its for mine, its in zip(*trails, strict=False))

    beside = (one for one in chiefs if _path(one) == _path(section))
    return max(beside, key=nearness, default=section)
