"""A prose query made ready for ranking: its terms, its vectors and the days it names."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from backstory.background import in_background
from backstory.embedding.embedder import Embedder, Floats
from backstory.search.corpus import Candidate, Corpus
from backstory.search.terms import Term, look_up, without_grammar
from backstory.search.typos import corrections_of, repair
from backstory.search.weights import weights_of
from backstory.text.periods import Period, find_period
from backstory.text.query import Query, Unit
from backstory.text.times import seconds_of
from backstory.text.words import STOP_WORDS, UNSPACED, fold, pattern_for, runs_in, stem, words_of

_PIECE = rf"[^\W_{UNSPACED}]+|\S"
# A token's vector already reflects how telling it is, so rarity counts for less than in BM25.
_RARITY_POWER = 0.25
# A word spelled with several tokens weighs a little more than one, not several times more.
_SPLIT_POWER = 0.8
# Places in a model's vocabulary, which lists words from the commonest on.
_EVERYDAY_TO_RARE = (2_000, 30_000)
# People write things down for some days after they happen.
_DAYS_OF_SLACK = 7
# Beside a date, these ask for all that was done then.
_ANY_WORK = frozenset(map(stem, "work happen done change up go get last left off".split()))  # noqa: SIM905
# As in "what do we know about payments?", these address the memory, so an answer can lack them.
_ASKING = frozenset(map(stem, "know remember recall remind tell mention discuss".split()))  # noqa: SIM905
_TOPIC_WORDS = 2
_CAPITALISED = re.compile(r"(?<=[\w,] )\w{2,}")


class Tokens(NamedTuple):
    """The query's tokens that carry meaning."""

    vectors: Floats
    # They add up to 1.
    weights: Floats
    # For each, the column of its word in `Question.scored_terms`, or -1.
    columns: list[int]
    # Where each word's tokens start, and that word's share in the query's vector.
    word_starts: list[int]
    word_shares: Floats
    # From 0 for an everyday word, which has many synonyms, to 1 for a rare one, which has none.
    word_specificities: Floats
    # The authors that the query names. Their names are not among the tokens.
    authors: frozenset[str]


class Question:
    def __init__(self, corpus: Corpus, query: Query, embedder: Embedder) -> None:
        self.query = query
        self._corpus = corpus
        self._embedder = embedder
        self.weights = weights_of(embedder.record)
        self._start_reading({})
        self.terms = repair(corpus, without_grammar(corpus, look_up(corpus, query.units)))
        if corrections := corrections_of(self.terms):
            self._start_reading(corrections)
        self.period = _period_in(corpus, query.text)
        self.undated_terms = self._without_date(self.terms)
        self.is_only_a_date = bool(self.period) and all(
            stem(term.unit.text) in _ANY_WORK for term in self.undated_terms
        )
        self.scored_terms = self._scored_terms()

    @property
    def vector(self) -> Floats:
        return self._reading.result().vector

    @property
    def is_topic(self) -> bool:
        """Whether it only names a subject, in keywords, and asks nothing about it."""
        words = self.query.text.lower().split()
        return len(words) <= _TOPIC_WORDS or STOP_WORDS.isdisjoint(words)

    @cached_property
    def whole(self) -> Term:
        """The query as one literal."""
        return look_up(self._corpus, [Unit("literal", " ".join(self.query.text.split()))])[0]

    @cached_property
    def names(self) -> list[bool]:
        """For each scored term, whether it is a literal, or capitalised inside a sentence."""
        text = self.query.text
        # Where most words are capitalised, as in a title, that marks nothing.
        capitalised = _CAPITALISED.findall(text) if not (text.istitle() or text.isupper()) else []
        names = {fold(word) for word in capitalised if word[0].isupper()}
        return [term.is_literal or term.unit.text in names for term in self.scored_terms]

    def tokens_among(self, candidates: Iterable[Candidate]) -> Tokens:
        """Only the candidates can tell which of the query's words name an author."""
        vectors, authors = self._reading.result().tokens, named_authors(self.query.text, candidates)
        # Who and when have signals of their own, and are seldom in the text.
        spans = [*authors.values(), *([self.period[:2]] if self.period else [])]
        elsewhere = {position for span in spans for position in range(*span)}
        weights: list[float] = []
        columns: list[int] = []
        places: list[int] = []
        specificities: list[float] = []
        is_subject: list[bool] = []
        column_of = {
            stem(term.correction or term.unit.text): column
            for column, term in enumerate(self.scored_terms)
            if term.unit.kind == "word"
        }
        for (piece, start), token_ids in zip(self._pieces, self._token_ids, strict=True):
            word = fold(piece)
            column = column_of.get(stem(word), -1)
            rarity = self.scored_terms[column].weight if column >= 0 else self._corpus.rarity(0)
            telling = word not in STOP_WORDS and start not in elsewhere
            weight = telling * rarity**_RARITY_POWER / max(1, len(token_ids)) ** _SPLIT_POWER
            weights += [weight * (not self._embedder.is_filler(i)) for i in token_ids]
            columns += [column] * len(token_ids)
            places += [start] * len(token_ids)
            specificities += [_specificity(token_ids)] * len(token_ids)
            is_subject += [stem(word) not in _ASKING] * len(token_ids)
        kept = np.flatnonzero([] if self.is_only_a_date else weights[: len(vectors)])
        shares = np.array(weights, np.float32)[kept]
        starts = np.unique(np.array(places, np.intp)[kept], return_index=True)[1]
        parts = np.maximum(vectors[kept] @ self.vector, 1e-3) * np.array(is_subject, bool)[kept]
        words = np.add.reduceat(parts, starts)
        return Tokens(
            vectors[kept],
            shares / max(shares.sum(), 1e-6),
            [columns[i] for i in kept],
            starts.tolist(),
            (words / max(words.sum(), 1e-6)).astype(np.float32),
            np.array(specificities, np.float32)[kept][starts],
            frozenset(authors),
        )

    def _start_reading(self, corrections: dict[str, str]) -> None:
        """The model runs without the interpreter's lock, so keywords are looked up meanwhile."""
        text = self.query.text
        self._pieces = [
            (corrections.get(fold(found.group()), found.group()), found.start())
            for found in pattern_for(text, _PIECE).finditer(text)
        ]
        self._token_ids = self._embedder.tokenize_pieces(
            [" " * text[start - 1 : start].isspace() + piece for piece, start in self._pieces]
        )
        token_ids = list(chain(*self._token_ids))
        self._reading = in_background(lambda: self._embedder.read_tokens(token_ids), "query")

    def _scored_terms(self) -> list[Term]:
        """A literal's parts count on their own too, since people misremember the whole."""
        known = {stem(term.unit.text) for term in self.terms if term.unit.kind == "word"}
        parts = [
            Unit("word", word)
            for literal in self.query.literals
            for word in words_of(literal)
            if word not in STOP_WORDS and stem(word) not in known
        ]
        terms = [*self.terms, *look_up(self._corpus, list(dict.fromkeys(parts)))]
        return self._without_date(terms) or terms

    def _without_date(self, terms: list[Term]) -> list[Term]:
        phrase = self.query.text[self.period.start : self.period.end] if self.period else ""
        dated = {*phrase.lower().split(), *(fold(run.group()) for run in runs_in(phrase))}
        return [term for term in terms if term.unit.text.lower() not in dated]


def _specificity(token_ids: list[int]) -> float:
    if len(token_ids) != 1:
        return 1.0
    return float(np.interp(math.log1p(token_ids[0]), np.log(_EVERYDAY_TO_RARE), (0, 1)))


def bounds_of(period: Period, slack: int = _DAYS_OF_SLACK) -> tuple[str | None, str | None]:
    """As a filter's `since` and `before`."""
    first, last = period.first_day, period.last_day
    end = last + timedelta(days=1 + slack) if last else None
    return first.isoformat() if first else None, end.isoformat() if end else None


def _period_in(corpus: Corpus, text: str) -> Period | None:
    today = datetime.now(UTC).date()
    if not find_period(text, today):
        return None
    newest = [e for scope in corpus.scopes for e in scope.store.entries.newest(scope.where, 1)]
    return find_period(text, today, max((_day_of(e.timestamp) for e in newest), default=None))


def _day_of(timestamp: str) -> date:
    return datetime.fromtimestamp(max(0.0, seconds_of(timestamp)), UTC).date()


_CUE_FOR_A_NAME = re.compile(r"\b(?:did|does|has|by|from|with|to|said) $", re.IGNORECASE)


def named_authors(text: str, candidates: Iterable[Candidate]) -> dict[str, tuple[int, int]]:
    """Each author that the text names, and where it does."""
    # "user" and "assistant" are parts in a conversation, and everyday words in a query.
    profiles = (candidate.profile for candidate in candidates)
    authors = {one.author for one in profiles if one.author and one.author != one.role}
    return {author: span for author in authors if (span := _mention(text, author))}


@lru_cache(maxsize=256)
def _mention(text: str, author: str) -> tuple[int, int] | None:
    """The whole name in any case, or a part of it where it reads as a name and not a word."""
    lowered = text.lower()
    for name in (author, *re.findall(r"[^\W\d_]{3,}", author)):
        if name.lower() not in lowered:
            continue
        for found in re.finditer(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE):
            start, end = found.span()
            is_capitalised = found.group()[0].isupper() and start > 0
            is_possessive = text.startswith(("'s", "’s"), end)
            is_cued = name == author or _CUE_FOR_A_NAME.search(text, max(0, start - 8), start)
            if is_capitalised or is_possessive or (is_cued and name.lower() not in STOP_WORDS):
                return start, end
    return None
