"""Importing Markdown notes again: which stored entry a renamed one is, and what has changed."""

from collections.abc import Iterable, Iterator
from os.path import lexists
from pathlib import Path, PurePosixPath

from backstory.entries import records
from backstory.ingest.decisions import settle_records
from backstory.ingest.pairs import Pairs
from backstory.model import Draft, SourceItem
from backstory.sources.markdown import SUFFIXES
from backstory.store import Store


class NoteFolder:
    def __init__(self, store: Store, folder: Path, origin: str) -> None:
        self._store, self._folder, self._origin = store, folder, origin
        self._records: list[str] = []
        self._has_news_of_records = False

    def following_renames(self, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        items = list(items)
        drafts = [one for one in items if isinstance(one, Draft) and one.origin == self._origin]
        stored = {one.source_id: one for one in self._store.entries.with_origin(self._origin)}
        for draft in drafts:
            if "status" in (draft.metadata or {}) and draft.source_id and not draft.number:
                self._records.append(draft.source_id)
                known = stored.get(draft.source_id)
                self._has_news_of_records |= not known or known.source_digest != draft.source_digest
        new = [one for one in drafts if one.source_id not in stored and _file_of(one.source_id)]
        unseen = stored.keys() - {one.source_id for one in drafts} if new else set()
        gone = [stored[name].id for name in unseen if self._is_gone(name)]
        if gone:
            with self._store.writing():
                self._rename(gone, new)
        yield from items

    def settle(self) -> None:
        """If no record has changed, one that was reinstated here stays so."""
        if self._has_news_of_records:
            family = {
                one.id: one.source_id for one in self._store.entries.with_origin(self._origin)
            }
            names = set(self._records)
            settle_records(self._store, [i for i, name in family.items() if name in names], family)

    def _is_gone(self, source_id: str | None) -> bool:
        name = _file_of(source_id)
        # By its exact name, for a file system that ignores letter case.
        return bool(name) and not (
            lexists(file := self._folder / name) and file in file.parent.iterdir()
        )

    def _rename(self, gone: list[int], new: list[Draft]) -> None:
        entries = self._store.entries.get_many(gone)
        pairs = Pairs(new, entries)
        pairs.by(lambda draft: draft.source_digest, lambda entry: entry.source_digest)
        # Notes that were made from one template have much in common, so the bar is high.
        pairs.by_likeness(lambda draft: draft.content, lambda entry: entry.content, least=0.8)
        for index, entry in pairs.found.items():
            draft = new[index]
            self._store.entries.update(entry.id, {"source_id": draft.source_id})
            is_unchanged = entry.source_digest == draft.source_digest
            if is_unchanged and entry.title == PurePosixPath(_file_of(entry.source_id)).stem:
                records.revise(self._store, entry, {"title": draft.title}, "import")


def _file_of(source_id: str | None) -> str:
    """Empty unless the id is a file's path, with or without a section's name."""
    names = (source_id or "", (source_id or "").partition("#")[0])
    return next((name for name in names if name.lower().endswith(SUFFIXES)), "")
