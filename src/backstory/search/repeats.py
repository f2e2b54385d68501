"""Hits that say nearly the same: turns of one exchange, and notes written months apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from backstory.search.corpus import Candidate
from backstory.search.exchanges import exchange_key
from backstory.search.outcome import Hit
from backstory.text.times import seconds_of
from backstory.text.words import STOP_WORDS

# After this many turns of an exchange, another must add something. It does not if a better one
# holds this share of its words.
_TURNS_OF_AN_EXCHANGE = 2
_REPEATED = 0.7
# A plan is often pasted into the next session, and then it is all but identical.
_COPIED = 0.95
# The share of the longer note's words that twins have in common.
_TWINS = 0.5
_SECONDS_APART = 3_600
_NOTES_COMPARED = 5
# A newer twin goes first unless it fits the question worse by more than this.
_FITS_AS_WELL = 0.15


def repeats_last(hits: Sequence[Hit]) -> list[Hit]:
    kept: list[Hit] = []
    repeats: list[Hit] = []
    said: list[tuple[object, set[str]]] = []
    turns: Counter[object] = Counter()
    for hit in hits:
        if hit.candidate.exchange:
            key, words = exchange_key(hit.candidate), _telling_words(hit.candidate)
            is_told = turns[key] >= _TURNS_OF_AN_EXCHANGE
            if any(_repeats(words, earlier, is_told and other == key) for other, earlier in said):
                repeats.append(hit)
                continue
            turns[key] += 1
            said.append((key, words))
        kept.append(hit)
    return kept + repeats


def _repeats(words: set[str], earlier: set[str], is_told: bool) -> bool:
    if is_told:
        return len(words & earlier) >= _REPEATED * len(words)
    is_as_long = _COPIED * len(earlier) <= len(words) <= len(earlier) / _COPIED
    return is_as_long and len(words & earlier) >= _COPIED * len(words)


def newer_twins_first(hits: Sequence[Hit], held: dict[Candidate, NDArray[np.bool_]]) -> list[Hit]:
    """`held` says which terms each holds: a query may ask for the older by what sets it apart."""
    hits = list(hits)
    notes = [hit for hit in hits[:_NOTES_COMPARED] if _is_note(hit.candidate)]
    words = {hit.candidate: _telling_words(hit.candidate) for hit in notes}
    notes.sort(key=lambda hit: hit.candidate.profile.timestamp)
    for position, old in enumerate(notes):
        later = reversed(notes[position + 1 :])
        new = next((one for one in later if _are_twins(old.candidate, one.candidate, words)), None)
        if new is None:
            continue
        first, second = (_place(hits, hit.candidate) for hit in (old, new))
        hits[first] = replace(hits[first], newer=new.candidate)
        is_asked_for = (held[old.candidate] & ~held[new.candidate]).any()
        if first < second and not is_asked_for and old.score - new.score <= _FITS_AS_WELL:
            confidence = max(hits[first].confidence or 0, hits[second].confidence or 0)
            hits.insert(first, replace(hits.pop(second), confidence=confidence))
    return hits


def _place(hits: list[Hit], candidate: Candidate) -> int:
    return next(place for place, hit in enumerate(hits) if hit.candidate is candidate)


def _is_note(candidate: Candidate) -> bool:
    return candidate.profile.content_type == "note" and candidate.profile.thread is None


def _are_twins(old: Candidate, new: Candidate, words: dict[Candidate, set[str]]) -> bool:
    if (
        len(words[old] & words[new]) < _TWINS * max(len(words[old]), len(words[new]))
        or seconds_of(new.profile.timestamp) - seconds_of(old.profile.timestamp) < _SECONDS_APART
        or not (space := old.scope.space)
        or not (old.cosines and new.cosines)
    ):
        return False
    stored = [
        one.scope.store.vectors.of([one.profile.id]).get(one.profile.id) for one in (old, new)
    ]
    vectors = [space.entry_vector(one) for one in stored if one]
    least = space.embedder.record.similar_cosine
    return len(vectors) == 2 and float(vectors[0] @ vectors[1]) >= least


def _telling_words(candidate: Candidate) -> set[str]:
    return set(candidate.words) - STOP_WORDS
