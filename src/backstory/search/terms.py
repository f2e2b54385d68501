"""A query's terms, looked up in the journal, and how well an entry's text matches them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backstory.embedding.embedder import Floats
from backstory.model import titled
from backstory.search.corpus import Candidate, Corpus
from backstory.store.database import BM25_LENGTH_SHARE, BM25_SATURATION, WordGroup
from backstory.text.literals import holds
from backstory.text.query import Unit, significant_words
from backstory.text.words import required_forms, runs_in, stem


@dataclass(frozen=True)
class Term:
    unit: Unit
    # A word or prefix has one group. A literal needs all of its groups, and then its exact text.
    groups: tuple[WordGroup, ...]
    weight: float
    entries: int
    # The word that replaced what was typed, if that was a typo.
    correction: str | None = None

    @property
    def is_literal(self) -> bool:
        return self.unit.kind == "literal"


def look_up(corpus: Corpus, units: Sequence[Unit]) -> list[Term]:
    """One term a unit, except that forms of the same word share one."""
    words = {stem(unit.text): unit for unit in reversed(units) if unit.kind == "word"}
    forms = corpus.forms(words)
    terms = []
    for unit in units:
        if unit.kind == "literal":
            terms.append(_literal_term(corpus, unit))
        elif unit.kind == "prefix":
            terms.append(term_of(unit, corpus.group(_words_starting(corpus, unit.text))))
        elif words[root := stem(unit.text)] == unit:
            terms.append(term_of(unit, corpus.group(forms[root])))
    return terms


def without_grammar(corpus: Corpus, terms: list[Term]) -> list[Term]:
    """For a relaxed search: a sentence without spaces yields many pairs that are not words."""
    words = {term.unit.text: term for term in terms if term.unit.kind == "word"}
    telling = significant_words(list(words), {word for word, term in words.items() if term.entries})
    kept = [term for term in terms if term.unit.kind != "word" or term.unit.text in telling]
    return kept + look_up(corpus, [Unit("word", word) for word in telling if word not in words])


def term_of(unit: Unit, group: WordGroup, correction: str | None = None) -> Term:
    return Term(unit, (group,), group.weight, group.entries, correction)


def groups_of(terms: Iterable[Term]) -> list[WordGroup]:
    return list(dict.fromkeys(group for term in terms for group in term.groups))


def _words_starting(corpus: Corpus, prefix: str) -> dict[str, int]:
    return corpus.word_counts(lambda known: known.starting(prefix))


def _literal_term(corpus: Corpus, unit: Unit) -> Term:
    words = list({word: 0 for run in runs_in(unit.text) for word in required_forms(run.group())})
    counts = corpus.word_counts(lambda known: known.counts(words))
    groups = tuple(corpus.group({word: counts.get(word, 0)}) for word in words)
    entries = min((group.entries for group in groups), default=1)
    return Term(unit, groups, corpus.rarity(entries), entries)


class Matches:
    """How often each term occurs in each candidate: one row a candidate, one column a term."""

    def __init__(self, corpus: Corpus, terms: Sequence[Term], found: Sequence[Candidate]) -> None:
        self.terms = terms
        self.weights = np.array([term.weight for term in terms], np.float32)
        self.counts = _count(terms, found)
        self.held = self.counts > 0
        lengths = np.array([candidate.profile.length for candidate in found], np.float32)
        stretch = 1 - BM25_LENGTH_SHARE + BM25_LENGTH_SHARE * lengths / corpus.mean_length
        self._damping = (BM25_SATURATION * stretch)[:, None]

    def bm25(self) -> Floats:
        """As a share of what an entry that was nothing but these terms would score."""
        return self.share(self.counts / (self.counts + self._damping))

    def coverage(self) -> Floats:
        return self.share(self.held)

    def share(self, values: NDArray[Any]) -> Floats:
        return np.asarray(values @ self.weights / max(self.weights.sum(), 1e-6), np.float32)


def _count(terms: Sequence[Term], candidates: Sequence[Candidate]) -> Floats:
    columns: dict[str, list[int]] = {}
    literals = []
    for column, term in enumerate(terms):
        if term.is_literal:
            literals.append((column, term.unit.text, {group.words[0] for group in term.groups}))
        else:
            for word in term.groups[0].words:
                columns.setdefault(word, []).append(column)
    wanted = set(columns).union(*(needed for _, _, needed in literals))
    counts = []
    for candidate in candidates:
        row, words = [0] * len(terms), candidate.words
        present = words.keys() & wanted
        for word in present:
            for column in columns.get(word, ()):
                row[column] += words[word]
        for column, literal, needed in literals:
            row[column] = needed <= present and _holds(candidate, literal)
        counts.append(row)
    return np.array(counts, np.float32).reshape(len(candidates), len(terms))


def _holds(candidate: Candidate, literal: str) -> bool:
    profile = candidate.profile
    if holds(titled(profile.title, profile.content), literal):
        return True
    attached = candidate.scope.store.attachments.texts([profile.id])
    return any(holds(text, literal) for text in attached.values())
