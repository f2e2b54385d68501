"""Keeping the entries of a repository's documents in step with their sections.

An entry's source id is a digest of its section's text, so that a section is known wherever it
moves, and one that was erased stays so. An edited section takes its entry to the new id.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import blake2b
from itertools import count
from typing import Any, Generic, TypeVar

from backstory.entries import records
from backstory.errors import InvalidInput
from backstory.model import Draft, Entry, Fields, titled
from backstory.sources.decisions import SECTION_TYPE, DecisionRecord, Placed, successors
from backstory.sources.documents import DocumentPart
from backstory.store import Store
from backstory.store.sources import StoredSection, tombstones_of
from backstory.text.times import now, stamp
from backstory.text.words import words_of

# As an entry's source digest, it tells a withdrawal from a delete, which is not to be undone.
_WITHDRAWN = "withdrawn"
# The share of their words that two sections have in common if one is an edit of the other.
_ALIKE = 0.5
# An erased section is looked for under the ids of this many copies.
_COPIES = 4
_MOST_COMPARISONS = 250_000

New = TypeVar("New")
Old = TypeVar("Old")


def digest(*values: object) -> str:
    return blake2b(ascii(values).encode(), digest_size=10).hexdigest()


def key_of(part: DocumentPart) -> str:
    return "~" + digest(part.headings[-1:], part.text, part.record and part.record.status)


def _key(section: StoredSection) -> str:
    return section.source_id.partition(".")[0]


def _id(key: str, copy: int) -> str:
    return f"{key}.{copy}" if copy else key


class Pairs(Generic[New, Old]):
    """Matches new texts to stored ones. Give it the surest evidence first: none is paired twice."""

    def __init__(self, new: Sequence[New], old: Mapping[int, Old]) -> None:
        self._waiting = dict(enumerate(new))
        self.free = dict(old)
        # By the new one's index.
        self.found: dict[int, Old] = {}

    def by(self, of_new: Callable[[New], Hashable], of_old: Callable[[Old], Hashable]) -> None:
        known: dict[Hashable, list[int]] = defaultdict(list)
        for number, one in self.free.items() if self._waiting else ():
            known[of_old(one)].append(number)
        for index, new in list(self._waiting.items()) if known else ():
            if numbers := known.get(of_new(new)):
                self._pair(index, numbers.pop(0))

    def by_likeness(
        self, of_new: Callable[[New], str], of_old: Callable[[Old], str], *, least: float
    ) -> None:
        """`least` is the share of their words that two texts must have in common."""
        if not 0 < len(self._waiting) * len(self.free) <= _MOST_COMPARISONS:
            return
        old = {number: set(words_of(of_old(one))) for number, one in self.free.items()}
        new = {index: set(words_of(of_new(one))) for index, one in self._waiting.items()}
        scores = [
            (score, index, number)
            for index, words in new.items()
            for number, its in old.items()
            if (score := 2 * len(words & its) / (len(words) + len(its) or 1)) > least
        ]
        for _, index, number in sorted(scores, reverse=True):
            if index in self._waiting and number in self.free:
                self._pair(index, number)

    def _pair(self, index: int, number: int) -> None:
        del self._waiting[index]
        self.found[index] = self.free.pop(number)


class Sections:
    def __init__(self, store: Store, origin: str, project: str, counts: Counter[str]) -> None:
        """Adds to `counts` how many entries are `withdrawn` and `restored`."""
        self._counts = counts
        self._store, self._origin, self._project = store, origin, project
        self._stored = {one.id: one for one in store.documents.sections(origin)}
        self._ids = {one.source_id for one in self._stored.values()}

    def paths(self, branch: str | None) -> set[str]:
        return {one.path for one in self._of(branch)}

    def keys_outside(self, branch: str) -> set[str]:
        return {_key(one) for one in self._present() if one.branch != branch}

    def drafts(
        self,
        parts: Sequence[DocumentPart],
        paths: Collection[str],
        branch: str | None,
        seconds_of: Callable[[str], float | None],
        leaving: Collection[str] = (),
    ) -> list[Draft]:
        """Make ready for these parts to be all that `paths` hold, and withdraw the rest.

        `leaving` are files that are gone, whose sections may be among these parts or later ones.
        """
        parts = self._not_erased(parts)
        own = [one for one in self._of(branch) if one.path in paths or one.path in leaving]
        pairs = Pairs(parts, {one.id: one for one in own})
        pairs.by(
            lambda part: (part.path, part.headings, key_of(part)),
            lambda one: (one.path, one.headings, _key(one)),
        )
        pairs.by(lambda part: (part.path, key_of(part)), lambda one: (one.path, _key(one)))
        pairs.by(key_of, _key)
        pairs.by(lambda part: (part.path, part.headings), lambda one: (one.path, one.headings))
        pairs.by_likeness(
            lambda part: titled(part.title, part.text),
            self._text_of,
            least=_ALIKE,
        )
        gone = [one.id for one in pairs.free.values() if one.path in paths]
        # What was removed may return, and what a branch added may have been merged.
        pairs.free = {
            one.id: one
            for one in self._stored.values()
            if one.source_digest == _WITHDRAWN or (one.branch and not branch)
        }
        pairs.by(key_of, _key)
        drafts = [
            self._draft(part, pairs.found.get(index), branch, seconds_of)
            for index, part in enumerate(parts)
        ]
        with self._store.writing():
            self._withdraw(gone)
            entries = self._store.entries.get_many([one.id for one in pairs.found.values()])
            for index, stored in pairs.found.items():
                self._stored.pop(stored.id)
                if entry := entries.get(stored.id):
                    self._prepare(entry, drafts[index])
        return drafts

    def end_branches(self, branches: Collection[str]) -> None:
        """Withdraw what only they had, and any branch's copy of what has reached the default."""
        landed = set(map(_key, self._of(None)))
        with self._store.writing():
            self._withdraw(
                one.id
                for one in self._present()
                if one.branch and (one.branch in branches or _key(one) in landed)
            )

    def settle_decisions(self) -> None:
        ids = [one.id for one in self._stored.values() if one.status and not one.is_deleted]
        settle_records(self._store, ids, self._stored)

    def _text_of(self, section: StoredSection) -> str:
        entry = self._store.entries.get(section.id)
        return entry.text if entry else ""

    def _present(self) -> Iterator[StoredSection]:
        return (one for one in self._stored.values() if one.source_digest != _WITHDRAWN)

    def _of(self, branch: str | None) -> Iterator[StoredSection]:
        return (one for one in self._present() if one.branch == branch)

    def _not_erased(self, parts: Sequence[DocumentPart]) -> Sequence[DocumentPart]:
        if not self._store.sources.has_tombstones():
            return parts
        names = {
            name: key
            for key in map(key_of, parts)
            for copy in range(_COPIES)
            for name in tombstones_of(
                Fields(content="", origin=self._origin, source_id=_id(key, copy))
            )
        }
        erased = {names[name] for name in self._store.sources.known_tombstones(list(names))}
        return [part for part in parts if key_of(part) not in erased]

    def _draft(
        self,
        part: DocumentPart,
        stored: StoredSection | None,
        branch: str | None,
        seconds_of: Callable[[str], float | None],
    ) -> Draft:
        key, record = key_of(part), part.record
        if stored and _key(stored) == key:
            source_id, timestamp = stored.source_id, part.date
        else:
            source_id = next(i for i in (_id(key, n) for n in count()) if i not in self._ids)
            # A decision is as old as it was, whatever is corrected in it.
            keeps_date = stored and record and stored.status == record.status
            timestamp = part.date or (None if keeps_date else _stamp(seconds_of(part.path)))
        self._ids.add(source_id)
        about: dict[str, Any] = {"headings": list(part.headings)}
        if record:
            about |= record.metadata(is_decision=part.is_decision)
        if branch:
            about["branch"] = branch
        entry_type = record.entry_type(is_decision=part.is_decision) if record else SECTION_TYPE
        return Draft(
            content=part.text,
            title=part.title,
            content_type="doc",
            entry_type=entry_type,
            is_personal=False,
            timestamp=timestamp or "",
            files=(part.path,),
            metadata={"line": part.line} | about,
            project=self._project,
            origin=self._origin,
            source_id=source_id,
            source_digest=digest(key, part.path, about, part.date, entry_type),
            place=f"{part.path}:{part.line}",
        )

    def _prepare(self, entry: Entry, draft: Draft) -> None:
        """Leave the entry so that the importer takes the draft for its next version."""
        draft.tags, draft.significance_type = entry.tags, entry.significance_type
        changes: dict[str, Any] = {"source_id": draft.source_id}
        if entry.source_digest == _WITHDRAWN:
            records.revise(self._store, entry, {"deleted_at": None}, "undelete")
            changes["source_digest"] = None
            self._counts["restored"] += 1
        elif entry.deleted_at or entry.source_digest == draft.source_digest:
            # A section that has only slid up or down is no new version.
            place = {"line": (draft.metadata or {})["line"]}
            changes |= {"metadata": (entry.metadata or {}) | place, "files": draft.files}
        changes = {name: value for name, value in changes.items() if getattr(entry, name) != value}
        self._store.entries.update(entry.id, changes)

    def _withdraw(self, ids: Iterable[int]) -> None:
        for entry in self._store.entries.get_many(list(ids)).values():
            if not entry.deleted_at:
                records.revise(self._store, entry, {"deleted_at": now()}, "withdraw")
                self._store.entries.update(entry.id, {"source_digest": _WITHDRAWN})
                self._stored[entry.id] = self._stored[entry.id]._replace(source_digest=_WITHDRAWN)
                self._counts["withdrawn"] += 1


def _stamp(seconds: float | None) -> str | None:
    with suppress(ValueError, OverflowError, OSError):
        return stamp(datetime.fromtimestamp(seconds, UTC)) if seconds else None
    return None


def settle_records(store: Store, ids: list[int], family: Collection[int]) -> None:
    """Supersede the decision records that say so, and reinstate those that no longer do.

    `family` is every entry from the same source, deleted ones too.
    """
    with store.writing():
        found = store.entries.get_many(ids).values()
        entries = {entry.id: entry for entry in found if entry.status and not entry.deleted_at}
        heads = {i: entry for i, entry in entries.items() if entry.entry_type != SECTION_TYPE}
        replaced = successors({i: _placed(entry) for i, entry in heads.items()})
        for entry in entries.values():
            head = heads.get(entry.id) or _head_of(entry, heads.values())
            successor = entries.get(replaced.get(head.id) or 0)
            is_theirs = entry.superseded_by is not None and entry.superseded_by not in family
            if entry.superseded_at and is_theirs:
                continue  # a note that someone put in its place is their word, not the file's
            if head.id not in replaced:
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


def _head_of(section: Entry, heads: Iterable[Entry]) -> Entry:
    """The entry that stands for the long record of which this is a section."""

    def nearness(head: Entry) -> int:
        trails = ((one.title or "").split(" > ") for one in (head, section))
        return sum(mine == its for mine, its in zip(*trails, strict=False))

    beside = (one for one in heads if _path(one) == _path(section))
    return max(beside, key=nearness, default=section)
