"""Which stored entries say nearly what a new one says."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.embedding.models import ENGLISH, ModelRecord
from backstory.model import OUTPUT_TYPES, STANDING_FACT_TYPES, Entry, Fields, Filter, Reply
from backstory.projects.lookup import Project
from backstory.store.vectors import Encoded
from backstory.text.words import words_of

if TYPE_CHECKING:
    from backstory.embedding.space import VectorSpace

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
