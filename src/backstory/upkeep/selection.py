"""Which entries and versions `forget` is to erase, in a journal or in a backup of it."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from backstory.entries.cleaner import TEXT_FIELDS, attachment_texts
from backstory.entries.erasure import EVERYTHING, pages, versions_sharing
from backstory.errors import InvalidInput
from backstory.model import Entry, Filter
from backstory.store import Store
from backstory.store.entries import decoded
from backstory.text.times import span_of

_SAMPLES = 10
# A project or thread has a filter of its own, and collections are not stored in the entry.
_READ = (*TEXT_FIELDS - {"project", "thread", "collections"}, "content_type", "source_id")
# The rest are searched only in part; see `_texts`.
_SEARCHED_WHOLE = TEXT_FIELDS.intersection(_READ) - {"author", "role", "metadata", "auto_context"}


class EntryState(NamedTuple):
    id: int
    uuid: str
    version: int
    project: str | None

    @classmethod
    def of(cls, entry: Entry) -> "EntryState":
        return cls(entry.id, entry.uuid, entry.version, entry.project)


@dataclass
class Erasable:
    # In the order in which they were found. A dictionary, for `is_unchanged`.
    states: dict[EntryState, None] = field(default_factory=dict)
    # Entries that stay, each with the number of a version that goes.
    versions: list[tuple[int, int]] = field(default_factory=list)
    projects: Counter[str | None] = field(default_factory=Counter)
    content_types: Counter[str] = field(default_factory=Counter)
    threads: set[str] = field(default_factory=set)
    # How many are marked for a team's sync folder, or came from one.
    shared: int = 0
    times: list[str] = field(default_factory=list)
    samples: list[Entry] = field(default_factory=list)

    @property
    def ids(self) -> list[int]:
        return [state.id for state in self.states]

    @property
    def uuids(self) -> list[str]:
        return [state.uuid for state in self.states]

    def is_unchanged(self, entry: Entry) -> bool:
        return EntryState.of(entry) in self.states

    def add(self, entry: Entry) -> None:
        self.states[EntryState.of(entry)] = None
        self.projects[entry.project] += 1
        self.content_types[entry.content_type] += 1
        self.shared += bool(entry.sharing)
        self.times.append(entry.timestamp)
        if entry.thread:
            self.threads.add(entry.thread)
        self.samples = [entry, *self.samples[: _SAMPLES - 1]]


@dataclass(frozen=True, kw_only=True)
class ForgetFilter:
    """An entry must pass all that are set, even if deleted. With none set, nothing passes."""

    # Every name of one project. Unlike in a search, entries of no project do not pass.
    projects: tuple[str, ...] = ()
    thread: str | None = None
    since: str | None = None
    before: str | None = None
    # As `folded` leaves it.
    text: str | None = None
    entry_id: int | None = None
    versions: frozenset[int] = frozenset()

    @classmethod
    def of(
        cls, store: Store, given: Mapping[str, Any], projects: tuple[str, ...]
    ) -> "ForgetFilter":
        start, end, text = (given.get(name) for name in ("start_date", "end_date", "containing"))
        made = cls(
            projects=projects,
            thread=given.get("thread"),
            since=span_of(start, "start_date")[0] if start else None,
            before=span_of(end, "end_date")[1] if end else None,
            text=folded(text) if text else None,
            entry_id=given.get("entry_id"),
            versions=_versions(store, given.get("entry_id"), given.get("version")),
        )
        if made.since and made.before and made.since >= made.before:
            raise InvalidInput("start_date is after end_date.", "Swap them.")
        return made

    def holds(self, text: str) -> bool:
        return self.text is not None and self.text in folded(text)

    def find(self, store: Store) -> Erasable:
        found = Erasable()
        if self == ForgetFilter():
            return found
        with store.db.reading():
            for page in self._candidates(store):
                if self.text is None and not self.versions:
                    for entry in page:
                        found.add(entry)
                else:
                    self._look_into(store, page, found)
        return found

    def _candidates(self, store: Store) -> Iterator[list[Entry]]:
        where = replace(EVERYTHING, since=self.since, before=self.before, projects=self.projects)
        threads = sorted(store.erasure.with_subthreads(self.thread)) if self.thread else [None]
        for thread in threads:
            for page in self._pages(store, replace(where, thread=thread)):
                yield [entry for entry in page if entry.project or not self.projects]

    def _pages(self, store: Store, where: Filter) -> Iterator[list[Entry]]:
        if self.entry_id is None:
            yield from pages(store, where)
        elif ids := store.entries.passing([self.entry_id], where):
            yield [*store.entries.get_many(ids).values()]

    def _look_into(self, store: Store, page: list[Entry], found: Erasable) -> None:
        """Where only an earlier version is meant, the entry itself stays."""
        ids = [entry.id for entry in page]
        holders = {entry_id for entry_id, text in _detail_texts(store, ids) if self.holds(text)}
        versions = store.versions.of([entry.id for entry in page if entry.version > 1])
        for entry in page:
            fields = {name: getattr(entry, name) for name in _READ}
            if self._passes(entry.version, fields, is_holder=entry.id in holders):
                found.add(entry)
            else:
                found.versions += [
                    (entry.id, old.version)
                    for old in versions.get(entry.id, ())
                    if self._passes(old.version, old.fields)
                ]

    def _passes(self, version: int, fields: Mapping[str, Any], is_holder: bool = False) -> bool:
        if self.versions and version not in self.versions:
            return False
        # No text holds a NUL, so no match can run from one field into the next.
        return self.text is None or is_holder or self.holds("\0".join(_texts(fields)))


def _versions(store: Store, entry_id: int | None, number: int | None) -> frozenset[int]:
    if number is None:
        return frozenset()
    if not entry_id:
        raise InvalidInput("version needs entry_id.", "Say whose version it is.")
    if not (entry := store.entries.get(entry_id)):
        return frozenset([number])
    if number >= entry.version:
        raise InvalidInput(
            f"Entry {entry.id} is at version {entry.version}, and only an earlier one can be "
            "erased alone.",
            "Edit the entry first, or leave version out to erase all of it.",
        )
    return versions_sharing(store, entry, number)


def folded(text: str) -> str:
    """Without the differences of case, Unicode form and spacing that a reader would overlook."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _texts(fields: Mapping[str, Any]) -> Iterator[str]:
    for name in _SEARCHED_WHOLE:
        yield from _leaves(fields.get(name), with_keys=False)
    if fields.get("author") != fields.get("role"):
        yield fields.get("author") or ""
    # The keys and ids of what was ingested are a program's, and would match by chance.
    is_note = fields.get("content_type") == "note"
    yield from _leaves(fields.get("metadata"), with_keys=is_note)
    if is_note and not (given_id := fields.get("source_id") or "").startswith("~"):
        yield given_id
    if context := fields.get("auto_context"):
        values = decoded(context, dict) or {"": context}
        yield from _leaves(values | {"repository": None}, with_keys=False)


def _leaves(value: Any, *, with_keys: bool) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value.values(), *(value if with_keys else ())]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, with_keys=with_keys)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _detail_texts(store: Store, ids: list[int]) -> Iterator[tuple[int, str]]:
    for link in store.links.touching(ids):
        yield link.from_entry_id, link.description or ""
    for entry_id, names in store.collections.of(ids).items():
        yield from ((entry_id, name) for name in names)
    for entry_id, attached in store.attachments.of(ids).items():
        for attachment in filter(None, (store.attachments.get(entry_id, a.name) for a in attached)):
            yield entry_id, attachment.name
            yield from ((entry_id, text) for text in attachment_texts(attachment))
