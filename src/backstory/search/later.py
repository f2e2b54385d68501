"""The later word: what came back to the subject of an entry, and may have corrected it.

It is found by the question, among the entries ranked for it, or by how a conversation ended.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from backstory.conversations.turns import TurnKind
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.model import Entry, Filter, titled
from backstory.search.corpus import (
    Candidate,
    Corpus,
    Scope,
    exchange_key,
    noted,
    read_entries,
    unit_of,
)
from backstory.search.outcome import Hit, Outcome, Ranked
from backstory.search.question import Question
from backstory.search.terms import Matches, look_up
from backstory.text.query import parse_query
from backstory.text.times import seconds_of
from backstory.text.words import words_of

# Hits further down are guesses already, and the reader does not rely on them.
HITS_CHECKED = 3
_CANDIDATES = 8
_READ_CHARACTERS = 6_000
# Notes that are written together complete each other.
_SECONDS_APART = 3_600
# A note or commit must say that something changed, in a sentence that holds this share of the
# question, and have this many of the question's terms in common with the earlier entry.
_SAYS_SO, _FEWEST_SHARED = 0.5, 2
# From these log-odds the later turn leads. Below them it follows, since it may only restate.
_LIKELY = 0.8
# The most confidence in a hit that was revisited.
_REVISITED = 0.5
# The mean of the cosine and the share of words, from which a later entry takes up an outcome.
_TAKEN_UP = 0.58
_NEAREST = 20
_TURNS_COMBINED = 5
_ENDING_CHARACTERS = 600
_CHANGE = re.compile(
    r"""\b(?:no\ longer|instead|now|actually|rather\ than|previously|wrong
          |(?:remov|replac|chang|renam|supersed|rais|increas|decreas|reduc|mov)(?:e[ds]?|ing)
          |(?:switch|revert|amend|lower|dropp)\w*)\b|→""",
    re.IGNORECASE | re.VERBOSE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


def mark_revisited(hits: list[Hit], outcome: Outcome) -> list[Hit]:
    """What revisited a hit is put beside it, and is brought in if need be."""
    question = outcome.question
    if not question or question.period:
        return hits
    revisions = Revisions(question, outcome.pool)
    for candidate in [hit.candidate for hit in hits[:HITS_CHECKED]]:
        place = next(place for place, hit in enumerate(hits) if hit.candidate is candidate)
        hit = hits[place]
        is_pasted = hit.is_verbatim and not question.is_topic
        is_ranked = hit.match != "weak" and not is_pasted and not hit.newer
        if not (found := is_ranked and revisions.likeliest(candidate)):
            continue
        odds, ranked = found
        # What follows a correction usually repeats it.
        if odds <= _LIKELY and any(one.revisited_by is candidate for one in hits):
            continue
        later = next((one for one in hits if one.candidate is ranked.candidate), None)
        later = later or Hit(ranked.candidate, ranked.score, "semantic", {"later": ranked.score}, 0)
        hit.revisited_by = later.candidate
        if later in hits[:place]:
            continue
        if odds > _LIKELY:
            later.confidence = max(hit.confidence or 0, later.confidence or 0)
            hit.confidence = min(hit.confidence or 0, _REVISITED)
        rest = [one for one in hits[place + 1 :] if one is not later]
        hits = [*hits[:place], *((later, hit) if odds > _LIKELY else (hit, later)), *rest]
    return hits


class Revisions:
    """The entries of a pool that may revisit one another."""

    def __init__(self, question: Question, pool: Sequence[Ranked]) -> None:
        self._question, self._pool = question, pool
        self._ranked = {(r.candidate.scope.embedded_store, r.candidate.profile.id): r for r in pool}
        terms = question.scored_terms
        rarities = np.array([term.weight for term in terms])
        self._shares = rarities / max(rarities.sum(), 1e-6)
        self._forms = [
            [term.unit.text.lower()] if term.is_literal else term.groups[0].words for term in terms
        ]
        self._wanted = {word for forms in self._forms for word in forms}
        self._read: dict[Candidate, dict[str, float]] = {}

    def likeliest(self, hit: Candidate) -> tuple[float, Ranked] | None:
        """With its log-odds."""
        if not (own := self._ranked.get((hit.scope.embedded_store, hit.profile.id))):
            return None
        found = []
        for later in self.after(own):
            # Reading is slow, and no sentence holds more of the question than its entry does.
            prompt = self._prompt_of(later)
            at_most = _standing(own, later) | {
                "asked_again": float(prompt.held @ self._shares) if prompt else 0.0,
                "change": float(later.held @ self._shares),
            }
            if self._odds(own, later, at_most) and (
                odds := self._odds(own, later, self.evidence(own, later))
            ):
                found.append((odds, later))
        return max(found, key=lambda pair: pair[0], default=None)

    def after(self, own: Ranked) -> list[Ranked]:
        earlier = own.candidate
        if earlier.profile.thread and not earlier.exchange:
            return []
        return [*islice((r for r in self._pool if _may_revisit(r.candidate, earlier)), _CANDIDATES)]

    def evidence(self, own: Ranked, later: Ranked) -> dict[str, float]:
        if later.candidate not in self._read:
            prompt, profile = self._prompt_of(later), later.candidate.profile
            text = titled(profile.title, profile.content)[:_READ_CHARACTERS]
            sentences = sorted((self._share(s), s) for s in _SENTENCE_END.split(text))[::-1]
            asked = prompt.candidate.profile.content[:1_000] if prompt else ""
            self._read[later.candidate] = {
                # The person brought the subject up again.
                "asked_again": self._share(asked),
                "change": next((part for part, s in sentences if part and _CHANGE.search(s)), 0.0),
            }
        return _standing(own, later) | self._read[later.candidate]

    def _odds(self, own: Ranked, later: Ranked, evidence: dict[str, float]) -> float:
        """Zero if it is no revision."""
        weights = self._question.weights.revision
        odds = sum(weights[name] * value for name, value in evidence.items())
        if later.candidate.exchange:
            # Any later talk of a mere topic would pass for its correction.
            return 0.0 if self._question.is_topic else max(odds, 0.0)
        says_so = evidence["change"] >= _SAYS_SO and (own.held & later.held).sum() >= _FEWEST_SHARED
        # Keywords that only the earlier entry holds are a way of asking for that one.
        if says_so and self._question.is_topic and (own.held & ~later.held).any():
            return _LIKELY
        return max(odds, 2 * _LIKELY) if says_so else 0.0

    def _prompt_of(self, later: Ranked) -> Ranked | None:
        turn, ends = later.candidate, later.candidate.exchange
        return self._ranked.get((turn.scope.embedded_store, ends.prompt or 0)) if ends else None

    def _share(self, text: str) -> float:
        if not (held := self._wanted.intersection(words_of(text))):
            return 0.0
        return float(self._shares @ [not held.isdisjoint(forms) for forms in self._forms])


def _standing(own: Ranked, later: Ranked) -> dict[str, float]:
    return {"constant": 1.0, "behind": max(own.score - later.score, -0.1)}


def taking_up(journal: EmbeddedStore, ending: Entry, where: Filter) -> list[Candidate]:
    """The turns of a later conversation, or the note or commit, that took up how one ended.

    A question may not lead to it at all: an amendment speaks of the rule, not of the symptom.
    """
    (vector,) = journal.mean_vectors([[ending.id]])
    if vector is None:
        return []
    since = max(ending.timestamp, where.since or "")
    scope = Scope(journal, replace(where, since=since, without_tool_output=True), None)
    corpus = Corpus([scope])
    found = corpus.load(scope, journal.store.finder.by_vector(vector, scope.where, _NEAREST))
    groups: dict[object, list[tuple[float, Candidate]]] = {}
    for one, other in zip(
        found, journal.mean_vectors([[c.profile.id] for c in found]), strict=True
    ):
        if other is not None and one.profile.content_type != "doc" and not noted(one, "withdrawn"):
            groups.setdefault(unit_of(one), []).append((float(other @ vector), one))
    groups.pop(ending.thread, None)
    if not groups:
        return []
    words = parse_query(ending.text[:_ENDING_CHARACTERS]).units
    terms = [term for term in look_up(corpus, words) if term.entries > 1]

    def likeness(group: list[tuple[float, Candidate]]) -> float:
        matches = Matches(corpus, terms, [one for _, one in group[:_TURNS_COMBINED]])
        shared = float(matches.share(np.asarray(matches.held.any(axis=0))))
        return (max(cosine for cosine, _ in group) + shared) / 2

    best = max(groups.values(), key=likeness)
    nearest = [one for _, one in sorted(best, key=lambda pair: -pair[0])]
    read_entries(nearest)
    return nearest if likeness(best) >= _TAKEN_UP else []


def _may_revisit(later: Candidate, earlier: Candidate) -> bool:
    one, other = later.profile, earlier.profile
    if one.timestamp <= other.timestamp or one.content_type == "doc" or noted(later, "withdrawn"):
        return False
    if not later.exchange:
        is_apart = seconds_of(one.timestamp) - seconds_of(other.timestamp) >= _SECONDS_APART
        return is_apart and not one.thread
    tells = later.kind in (TurnKind.CLOSING, TurnKind.PLAN)
    return (
        tells and exchange_key(later) != exchange_key(earlier) and not noted(later, "parent_thread")
    )
