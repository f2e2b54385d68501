"""What speaks for an entry whatever the query: recency, importance and nearness to the work."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from backstory.embedding.embedder import Floats
from backstory.search.corpus import Candidate, by_shelf
from backstory.search.importance import days_old, importances
from backstory.search.outcome import Request

_HALF_LIFE_DAYS = 30
_OWN_PROJECT = 0.4
_SHARED_TAG = 0.4
_SAME_FILE = 0.6
_SAME_FOLDER = 0.4


def tie_breakers(candidates: Sequence[Candidate], request: Request) -> dict[str, Floats]:
    signals = {
        # Unlike a half-life, this still tells last year from the year before.
        "recency": [1 / (1 + days_old(one.profile.timestamp) / 90) for one in candidates],
        "importance": importance_of(candidates),
        "affinity": affinity_of(candidates, request),
    }
    return {name: np.array(values, np.float32) for name, values in signals.items()}


def recency(candidate: Candidate) -> float:
    return float(2 ** (-days_old(candidate.profile.timestamp) / _HALF_LIFE_DAYS))


def importance_of(candidates: Sequence[Candidate]) -> list[float]:
    totals: dict[Candidate, float] = {}
    for shelf, group in by_shelf(candidates):
        rows = [
            (i, one.profile.timestamp, one.profile.significance_type) for i, one in group.items()
        ]
        totals |= {group[i]: found.total for i, found in importances(shelf.store, rows).items()}
    return [totals[candidate] for candidate in candidates]


def affinity_of(candidates: Sequence[Candidate], request: Request) -> list[float]:
    """From 0 to 1: the caller's project, tags and open file each add to it."""
    affinity = {
        one: _OWN_PROJECT * (one.profile.project in request.own_project) for one in candidates
    }
    current_tags = {tag.casefold() for tag in request.current_tags}
    for shelf, group in by_shelf(candidates):
        if current_tags:
            for entry_id, tags in shelf.store.tags.of(list(group)).items():
                shared = not current_tags.isdisjoint(map(str.casefold, tags))
                affinity[group[entry_id]] += _SHARED_TAG * shared
        if request.current_file:
            nearness: dict[int, float] = {}
            for entry_id, path in shelf.store.words.files(list(group)):
                near = _nearness(PurePosixPath(path), PurePosixPath(request.current_file))
                nearness[entry_id] = max(near, nearness.get(entry_id, 0.0))
            for entry_id, near in nearness.items():
                affinity[group[entry_id]] += near
    return [min(1.0, affinity[candidate]) for candidate in candidates]


def _nearness(named: PurePosixPath, current: PurePosixPath) -> float:
    if _ends_with(current, named) or _ends_with(named, current):
        return _SAME_FILE
    if _ends_with(current.parent, named.parent):
        return _SAME_FOLDER
    return _SAME_FOLDER * any(_ends_with(folder, named) for folder in current.parents)


def _ends_with(path: PurePosixPath, ending: PurePosixPath) -> bool:
    return bool(ending.parts) and path.parts[-len(ending.parts) :] == ending.parts
