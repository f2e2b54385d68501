"""Notes that say nearly the same, found from their stored vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.embedding.embedder import Floats
from backstory.embedding.space import VectorSpace
from backstory.model import Entry, Filter
from backstory.notes.new_entry import word_overlap
from backstory.store import Store

# Comparing each note with each other grows with the square, so it is done a batch at a time.
BATCH = 1_500
# This many of the newest in a batch are also compared with the rest of the journal.
COMPARED_WITH_ALL = 5
_NEAREST = 4
# Candidate pairs to check for each one shown: some turn out to be of different projects.
_CANDIDATES = 10


class _Pair(NamedTuple):
    one: int
    other: int
    cosine: float


class Duplicate(NamedTuple):
    older: Entry
    newer: Entry
    cosine: float


class DuplicateBatch(NamedTuple):
    pairs: list[Duplicate]
    compared: int
    # The `older_than` of the next batch, if there is one.
    next: int | None


def find_duplicates(
    embedded_store: EmbeddedStore, where: Filter, limit: int, older_than: int | None
) -> DuplicateBatch:
    """The likeliest pairs of one batch. No note is in two, so each can be settled on its own."""
    store = embedded_store.store
    last_seen = store.entries.get(older_than) if older_than else None
    ids = store.browsing.newest(where, BATCH + 1, last_seen)
    batch, has_more = ids[:BATCH], len(ids) > BATCH
    stored = store.vectors.of(batch)
    found = DuplicateBatch([], len(stored), batch[-1] if has_more else None)
    if not stored:
        return found
    space = embedded_store.space()
    if has_more or last_seen:
        for blob in filter(None, map(stored.get, batch[:COMPARED_WITH_ALL])):
            nearest = store.finder.by_vector(space.entry_vector(blob), where, _NEAREST)
            stored |= store.vectors.of(nearest)
    least = space.embedder.record.conflict_cosine
    pairs = _close_pairs(list(stored), _vectors(space, list(stored.values())), least, store)
    return found._replace(pairs=list(_confirmed(store, space, pairs, limit)))


def _vectors(space: VectorSpace, blobs: list[bytes]) -> Floats:
    """What `entry_vector` gives for each, in one pass."""
    passages = space.passage_vectors(b"".join(blobs))
    counts = np.array([len(blob) for blob in blobs]) // passages.shape[1]
    starts = np.cumsum(counts) - counts
    sums = passages[starts]
    for row in np.flatnonzero(counts > 1):
        sums[row] = passages[starts[row] : starts[row] + counts[row]].sum(axis=0)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def _close_pairs(ids: list[int], vectors: Floats, least: float, store: Store) -> Iterator[_Pair]:
    """Each note's partners, beginning with the notes whose best partner is closest."""
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, 0)
    row_of = {entry_id: row for row, entry_id in enumerate(ids)}
    for one, other in store.kept_pairs.all():
        if one in row_of and other in row_of:
            cosines[row_of[one], row_of[other]] = cosines[row_of[other], row_of[one]] = 0
    best = cosines.max(axis=1)
    for row in np.argsort(-best, kind="stable")[: np.count_nonzero(best >= least)]:
        close = np.flatnonzero(cosines[row] >= least)
        for column in close[np.argsort(-cosines[row, close], kind="stable")][:_CANDIDATES]:
            yield _Pair(ids[row], ids[column], min(1.0, float(cosines[row, column])))


def _confirmed(
    store: Store, space: VectorSpace, pairs: Iterator[_Pair], limit: int
) -> Iterator[Duplicate]:
    shown: set[int] = set()
    checks_left = limit * _CANDIDATES
    for pair in pairs:
        if len(shown) == 2 * limit or not checks_left:
            return
        if pair.one in shown or pair.other in shown:
            continue
        checks_left -= 1
        both = sorted(store.entries.get_many(pair[:2]).values(), key=lambda e: (e.timestamp, e.id))
        if len(both) == 2 and _are_duplicates(store, space, *both):
            shown.update(pair[:2])
            yield Duplicate(both[0], both[1], pair.cosine)


def _are_duplicates(store: Store, space: VectorSpace, one: Entry, other: Entry) -> bool:
    in_two_projects = one.project and other.project and one.project != other.project
    if in_two_projects and other.project not in store.projects.aliases([one.project or ""]):
        return False
    # Texts in a script that the model cannot read all look alike to it.
    least = space.embedder.record.conflict_cosine
    return space.embedder.can_read(one.text) or word_overlap(one, other) >= least
