"""Writing one new entry: the check for similar ones, and what it supersedes."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from backstory.context import Context
from backstory.embedding.models import ENGLISH, ModelRecord
from backstory.entries import records
from backstory.entries.cleaner import Cleaner
from backstory.entries.gate import require_on_the_record, require_unmarked
from backstory.errors import BackstoryError, InvalidInput, MemoryConflict, PermissionDenied
from backstory.model import (
    LISTED_TYPES,
    OUTPUT_TYPES,
    STANDING_FACT_TYPES,
    Draft,
    Entry,
    Fields,
    Filter,
)
from backstory.projects.lookup import Project
from backstory.replies import entry_reply
from backstory.search.filters import recorded_path
from backstory.status.branch_copies import hidden_uuids
from backstory.status.drift import note_written
from backstory.status.outbound import require_shareable
from backstory.store import Store
from backstory.store.vectors import Encoded
from backstory.text.words import words_of

_MOST_SIMILAR = 3
_COMPARED = 20


class SimilarEntry(NamedTuple):
    entry: Entry
    cosine: float


class Added(NamedTuple):
    entry: Entry
    superseded: Entry | None
    similar: list[SimilarEntry]
    is_indexed: bool
    # Why it could not be embedded, or compared with everything.
    shortfalls: list[str]


class SimilarityCheck:
    """Finds the stored entries that say nearly what a new one says."""

    def __init__(self, context: Context, draft: Fields, project: Project | None) -> None:
        self._embedded_store = context.personal
        self._draft = draft
        names = project.names if project else ("",)
        self._same_project = Filter(projects=names, not_uuids=hidden_uuids(context))
        self._model: tuple[VectorSpace, Encoded] | None = None
        self._is_prepared = False
        self.is_stored = draft.content_type in OUTPUT_TYPES
        self.shortfalls: list[str] = []

    def prepare(self) -> None:
        """Load the model and embed the text. This is slow, so call it outside the write lock."""
        if self._is_prepared or self.is_stored:
            return
        from backstory.search.engine import open_scope

        self._is_prepared = True
        if space := open_scope(
            self._embedded_store, self._same_project, True, self.shortfalls
        ).space:
            self._model = (space, space.encode(self._draft.text))

    def duplicate(self) -> SimilarEntry | None:
        """The live entry that the new one would repeat. Call it before writing anything."""
        kinds = tuple({*STANDING_FACT_TYPES, self._draft.entry_type})
        where = replace(self._same_project, entry_types=tuple(sorted(kinds)))
        if same := self._embedded_store.store.entries.with_content(self._draft.content, where):
            return SimilarEntry(same[0], 1.0)
        return next(iter(self._nearest(where, self._record.conflict_cosine)), None)

    def similar(self, entry: Entry) -> list[SimilarEntry]:
        notes = replace(self._same_project, content_types=LISTED_TYPES)
        near = self._nearest(notes, self._record.similar_cosine)
        return [one for one in near if one.entry.id != entry.id][:_MOST_SIMILAR]

    def store_vectors(self, entry: Entry) -> None:
        if self.is_stored or not self._model:
            return
        space, encoded = self._model
        vectors = self._embedded_store.store.vectors
        if not vectors.of([entry.id]):
            with self._embedded_store.store.db.writing():
                if (
                    self._embedded_store.owns(space)
                    and vectors.texts([entry.id]).get(entry.id) == entry.text
                ):
                    vectors.save(space.model, {entry.id: encoded}, done=[entry.id])
        self.is_stored = True

    @property
    def _record(self) -> ModelRecord:
        return self._model[0].embedder.record if self._model else ENGLISH

    def _nearest(self, where: Filter, least: float) -> list[SimilarEntry]:
        if not self._model or not self._embedded_store.owns(self._model[0]):
            return []
        space, encoded = self._model
        store = self._embedded_store.store
        vector = space.entry_vector(encoded.vectors)
        stored = store.vectors.of(store.finder.by_vector(vector, where, _COMPARED))
        cosines = {i: float(space.entry_vector(blob) @ vector) for i, blob in stored.items()}
        entries = store.entries.get_many([i for i, cosine in cosines.items() if cosine >= least])
        similar = [SimilarEntry(entry, min(1.0, cosines[entry.id])) for entry in entries.values()]
        if not space.embedder.can_read(self._draft.text):
            similar = [one for one in similar if word_overlap(one.entry, self._draft) >= least]
        return sorted(similar, key=lambda one: -one.cosine)


def word_overlap(one: Fields, other: Fields) -> float:
    """The cosine of two texts' sets of words."""
    first, second = set(words_of(one.text)), set(words_of(other.text))
    return float(len(first & second) / max(1, len(first) * len(second)) ** 0.5)


def add_entry(
    context: Context,
    cleaner: Cleaner,
    fields: Mapping[str, Any],
    *,
    auto_context: bool,
    supersedes: int | None,
    on_conflict: str | None,
) -> Added:
    project = context.projects.chosen(fields.get("project"))
    if not context.serves_team:
        require_on_the_record(context.personal.store)
        require_unmarked(context.personal.store, context.projects, project)
    draft = _draft_of(context, {**fields, "project": project and project.name}, auto_context)
    draft.checkout = project and project.checkout
    cleaner.draft(draft)
    require_shareable(context, draft.tags)
    embedded_store = context.personal
    check = SimilarityCheck(context, draft, project)
    refuses_duplicates = on_conflict == "refuse" or (
        not on_conflict and draft.entry_type in STANDING_FACT_TYPES
    )
    must_be_new = refuses_duplicates and supersedes is None
    # On a busy server, every search would stop to embed an entry stored without its vectors.
    embedding_first = must_be_new or context.serves_team
    if embedding_first:
        check.prepare()
    with embedded_store.store.writing():
        # Checked under the write lock, so that two agents cannot both add the same fact.
        if must_be_new and (duplicate := check.duplicate()):
            raise _conflict(duplicate)
        entry, superseded = _insert(embedded_store.store, draft, supersedes)
        if embedding_first:
            check.store_vectors(entry)
    note_written(context, entry)
    similar = _after_commit(check, entry)
    return Added(entry, superseded, similar, check.is_stored, check.shortfalls)


def signed(context: Context, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a write to a team's journal, which holds nothing personal."""
    if fields.get("is_personal"):
        raise PermissionDenied(
            "is_personal=true is refused: this is a team journal, and the whole team can read it.",
            "Leave is_personal out to share the entry, or keep it in your own journal.",
        )
    return {**fields, "is_personal": False, "author": context.signature()}


def _draft_of(context: Context, fields: dict[str, Any], auto_context: bool) -> Draft:
    if context.serves_team:
        fields = signed(context, fields)
    draft = Draft(
        **{name: value for name, value in fields.items() if value != "" or name == "content"}
    )
    draft.files = tuple(recorded_path(context, path) for path in draft.files)
    draft.project_number = draft.project_number or context.default_project_number
    repository, here = context.projects.repository, context.projects.current
    if auto_context and repository and here and draft.project in (None, here.name):
        draft.auto_context = json.dumps(repository.position(), ensure_ascii=False)
    return draft


def _insert(store: Store, draft: Draft, supersedes: int | None) -> tuple[Entry, Entry | None]:
    old = None if supersedes is None else records.require(store, supersedes)
    if old and (later := records.successors(store, old)):
        raise InvalidInput(
            f"supersedes names entry {old.id}, which entry {later[-1].id} has already superseded.",
            f"Pass supersedes={later[-1].id}.",
        )
    (entry,) = records.insert(store, [draft])
    if old:
        records.supersede(store, old, entry, max(entry.timestamp, old.timestamp))
    return entry, old


def _after_commit(check: SimilarityCheck, entry: Entry) -> list[SimilarEntry]:
    """Embed the entry and find similar ones. It is already stored, so this never raises."""
    try:
        check.prepare()
        check.store_vectors(entry)
        return check.similar(entry)
    except BackstoryError as error:
        check.shortfalls.append(str(error))
        return []


def _conflict(duplicate: SimilarEntry) -> MemoryConflict:
    entry = duplicate.entry
    return MemoryConflict(
        f"This says nearly the same as entry {entry.id} (similarity {duplicate.cosine:.2f}), "
        "so it was not stored.",
        f'Pass supersedes={entry.id} to replace that entry, or on_conflict="keep" to keep both.',
        conflictingEntry=entry_reply(entry),
        similarity=round(duplicate.cosine, 3),
    )


if TYPE_CHECKING:
    from backstory.embedding.space import VectorSpace
