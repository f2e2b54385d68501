"""The few dozen entries worth ranking closely, drawn from keywords and mean vectors."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from backstory.model import Filter
from backstory.search.corpus import Candidate, Corpus, by_shelf
from backstory.search.question import Question
from backstory.search.terms import groups_of
from backstory.store.database import WordGroup
from backstory.text.periods import Period

FROM_KEYWORDS = 30
FROM_VECTORS = 40
_FROM_EACH_LITERAL = 10
_MOST_LITERALS = 4
# Words are looked up from the rarest on, until their entries add up to this many. The common
# words left over still count in ranking; they only fetch no candidates.
POSTINGS_BUDGET = 12_000
# People write things down for some days after they happen.
_DAYS_OF_SLACK = 7

Neighbours = dict[Candidate, tuple[int | None, ...]]
"""For a turn, the ids of the two before it and the two after it."""


def gather(corpus: Corpus, question: Question, limit: int) -> list[Candidate]:
    words = _within_budget(groups_of(t for t in question.scored_terms if not t.is_literal))
    literals = [term for term in question.terms if term.is_literal and term.entries]
    parts = [corpus]
    if period := question.period:
        parts.append(corpus.narrowed(lambda where: _during(where, period)))
    found: list[Candidate] = []
    for part in parts if words else ():
        found += part.by_words((), words, max(FROM_KEYWORDS, limit))
    for term in sorted(literals, key=lambda term: term.entries)[:_MOST_LITERALS]:
        if needed := [group for group in term.groups if group.entries <= POSTINGS_BUDGET]:
            found += corpus.by_words(needed, words, _FROM_EACH_LITERAL)
    for part in parts:
        found += part.nearest(question.vector, max(FROM_VECTORS, limit))
    return list(dict.fromkeys(found))


def neighbours_of(candidates: Iterable[Candidate]) -> Neighbours:
    turns = (one for one in candidates if one.profile.thread is not None)
    return {
        group[entry_id]: around
        for shelf, group in by_shelf(turns)
        for entry_id, around in shelf.store.threads.neighbours(list(group)).items()
    }


def turns_around(
    corpus: Corpus, turns: Iterable[Candidate], neighbours: Neighbours
) -> list[Candidate]:
    return [
        other
        for shelf, group in by_shelf(turns)
        for other in corpus.load(shelf, [i for one in group.values() for i in neighbours[one] if i])
    ]


def passing(corpus: Corpus, candidates: Iterable[Candidate]) -> set[Candidate]:
    """A neighbour lends context whatever the filter, but may be a hit only if it passes."""
    filters = {shelf.volume: shelf.where for shelf in corpus.shelves}
    return {
        group[entry_id]
        for shelf, group in by_shelf(candidates)
        for entry_id in shelf.store.entries.passing(list(group), filters[shelf.volume])
    }


def bounds_of(period: Period, slack: int = _DAYS_OF_SLACK) -> tuple[str | None, str | None]:
    """As a filter's `since` and `before`."""
    first, last = period.first_day, period.last_day
    end = last + timedelta(days=1 + slack) if last else None
    return first.isoformat() if first else None, end.isoformat() if end else None


def _during(where: Filter, period: Period) -> Filter:
    since, before = bounds_of(period)
    return replace(
        where,
        since=max(filter(None, (where.since, since)), default=None),
        before=min(filter(None, (where.before, before)), default=None),
    )


def _within_budget(groups: list[WordGroup]) -> list[WordGroup]:
    kept: list[WordGroup] = []
    spent = 0
    for group in sorted((g for g in groups if g.entries), key=lambda group: group.entries):
        spent += group.entries
        if kept and spent > POSTINGS_BUDGET:
            break
        kept.append(group)
    return kept
