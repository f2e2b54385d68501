"""Writing one new entry: the check for similar ones, and what it supersedes."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from backstory.context import Context
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.embedding.models import ENGLISH, ModelRecord
from backstory.entries import records
from backstory.entries.cleaner import Cleaner
from backstory.errors import BackstoryError, InvalidInput, MemoryConflict, PermissionDenied
from backstory.ingest.exclusions import require_on_the_record
from backstory.model import OUTPUT_TYPES, STANDING_FACT_TYPES, Draft, Entry, Fields, Filter, Reply
from backstory.notes.sharing import share, standing_copy
from backstory.projects.lookup import Project
from backstory.replies import entry_reply
from backstory.search.filters import recorded_path
from backstory.status.drift import note_written
from backstory.store.vectors import Encoded
from backstory.text.words import words_of

_MOST_SIMILAR = 3
_COMPARED = 20
_PREVIEW_CHARACTERS = 200


class Like(NamedTuple):
    entry: Entry
    cosine: float

    def reply(self) -> Reply:
        return {
            "id": self.entry.id,
            "entryType": self.entry.entry_type,
            "content": self.entry.content[:_PREVIEW_CHARACTERS],
            "similarity": round(self.cosine, 3),
        }


class Likeness:
    def __init__(
        self, embedded_store: EmbeddedStore, subject: Fields, project: Project | None
    ) -> None:
        self._embedded_store = embedded_store
        self._subject = subject
        self._peers = Filter(projects=project.names if project else ("",))
        self._model: tuple[VectorSpace, Encoded] | None = None
        self._is_prepared = False
        self.is_stored = subject.content_type in OUTPUT_TYPES
        self.shortfalls: list[str] = []

    def prepare(self) -> None:
        """The slow part, done outside the write lock: load the model and read the text."""
        if self._is_prepared or self.is_stored:
            return
        from backstory.search.engine import open_scope

        self._is_prepared = True
        if space := open_scope(self._embedded_store, self._peers, True, self.shortfalls).space:
            self._model = (space, space.encode(self._subject.text))

    def rival(self) -> Like | None:
        """The live entry that the subject would repeat. Call it before writing anything."""
        kinds = tuple({*STANDING_FACT_TYPES, self._subject.entry_type})
        where = replace(self._peers, entry_types=tuple(sorted(kinds)))
        if same := self._embedded_store.store.entries.with_content(self._subject.content, where):
            return Like(same[0], 1.0)
        return next(iter(self._nearest(where, self._record.conflict_cosine)), None)

    def similar(self, entry: Entry) -> list[Like]:
        notes = replace(self._peers, content_types=("note",))
        near = self._nearest(notes, self._record.similar_cosine)
        return [like for like in near if like.entry.id != entry.id][:_MOST_SIMILAR]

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

    def _nearest(self, where: Filter, least: float) -> list[Like]:
        if not self._model or not self._embedded_store.owns(self._model[0]):
            return []
        space, encoded = self._model
        store = self._embedded_store.store
        vector = space.entry_vector(encoded.vectors)
        stored = store.vectors.of(store.finder.by_vector(vector, where, _COMPARED))
        cosines = {i: float(space.entry_vector(blob) @ vector) for i, blob in stored.items()}
        entries = store.entries.get_many([i for i, cosine in cosines.items() if cosine >= least])
        likes = [Like(entry, min(1.0, cosines[entry.id])) for entry in entries.values()]
        if not space.embedder.can_read(self._subject.text):
            likes = [like for like in likes if word_overlap(like.entry, self._subject) >= least]
        return sorted(likes, key=lambda like: -like.cosine)


def word_overlap(one: Fields, other: Fields) -> float:
    """The cosine of two texts' sets of words."""
    first, second = set(words_of(one.text)), set(words_of(other.text))
    return float(len(first & second) / max(1, len(first) * len(second)) ** 0.5)


def add_entry(
    context: Context,
    fields: Mapping[str, Any],
    *,
    auto_context: bool,
    supersedes: int | None,
    on_conflict: str | None,
    share_with_team: bool,
) -> Reply:
    cleaner = Cleaner(context.redact)
    project = context.projects.chosen(fields.get("project"))
    require_on_the_record(context, project)
    draft = _draft_of(context, {**fields, "project": project and project.name}, auto_context)
    draft.checkout = project and project.checkout
    cleaner.draft(draft)
    embedded_store = context.personal
    likeness = Likeness(embedded_store, draft, project)
    refusing = on_conflict == "refuse" or (
        not on_conflict and draft.entry_type in STANDING_FACT_TYPES
    )
    checking = refusing and supersedes is None
    # On a busy server, every search would stop to embed an entry stored without its vectors.
    embedding_first = checking or context.serves_team
    if embedding_first:
        likeness.prepare()
    with embedded_store.store.writing():
        # Checked under the write lock, so that two agents cannot both add the same fact.
        if checking and (rival := likeness.rival()):
            raise _conflict(rival)
        entry = _insert(embedded_store, draft, supersedes)
        if embedding_first:
            likeness.store_vectors(entry)
    note_written(context, entry)
    reply = {"success": True, "entry": entry_reply(entry, supersedes)}
    reply |= _after_commit(likeness, entry)
    reply |= {"enrichmentStatus": "complete" if draft.auto_context else "skipped"}
    if context.serves_team:
        reply |= {"sharedWithTeam": True, "author": entry.author}
    elif share_with_team:
        reply |= share(context, entry)
    elif supersedes is not None and (old := embedded_store.store.entries.get(supersedes)):
        reply |= standing_copy(context, old, entry.id)
    if not fields.get("project") and (warning := context.projects.warning()):
        reply = {"warning": warning} | reply
    return reply | cleaner.notice()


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


def _insert(embedded_store: EmbeddedStore, draft: Draft, supersedes: int | None) -> Entry:
    store = embedded_store.store
    old = None if supersedes is None else records.require(store, supersedes)
    if old and (later := records.successors(store, old)):
        raise InvalidInput(
            f"supersedes names entry {old.id}, which entry {later[-1].id} has already superseded.",
            f"Pass supersedes={later[-1].id}.",
        )
    (entry,) = records.insert(store, [draft])
    if old:
        records.supersede(store, old, entry, max(entry.timestamp, old.timestamp))
    return entry


def _after_commit(likeness: Likeness, entry: Entry) -> Reply:
    """The entry is safe by now, so nothing here may make the write look failed."""
    try:
        likeness.prepare()
        likeness.store_vectors(entry)
        similar = likeness.similar(entry)
    except BackstoryError as error:
        likeness.shortfalls.append(str(error))
        similar = []
    reply: Reply = {"indexStatus": "indexed" if likeness.is_stored else "pending"}
    if similar:
        reply["similar"] = [like.reply() for like in similar]
    if likeness.shortfalls:
        reply |= {"degraded": True, "hint": " ".join(likeness.shortfalls)}
    return reply


def _conflict(rival: Like) -> MemoryConflict:
    entry = rival.entry
    return MemoryConflict(
        f"This says nearly the same as entry {entry.id} (similarity {rival.cosine:.2f}), "
        "so it was not stored.",
        f'Pass supersedes={entry.id} to replace that entry, or on_conflict="keep" to keep both.',
        conflictingEntry=entry_reply(entry),
        similarity=round(rival.cosine, 3),
    )


if TYPE_CHECKING:
    from backstory.embedding.space import VectorSpace
