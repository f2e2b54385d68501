"""Keyword search: strict, and relaxed by stages that each rank under the one before."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from backstory.model import OUTPUT_TYPES
from backstory.search.corpus import Candidate, Corpus
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.terms import Matches, Term, look_up, without_grammar
from backstory.search.typos import repair
from backstory.store.database import WordGroup
from backstory.text.literals import plainest_substring
from backstory.text.times import seconds_of
from backstory.text.words import STOP_WORDS

# A term says little if no entry holds it, or if more than this share of them do.
COMMON_SHARE = 0.2
_FEWEST_ENTRIES_TO_BE_COMMON = 20
# The least share of a query's terms that a relaxed match holds.
MINIMUM_SHARE = 0.25
_SMALLEST_PAGE = 30
_WORDS_OF_A_LITERAL = 6
_COMMIT_HASH = re.compile(r"[0-9a-f]{7,64}")


def search_keywords(corpus: Corpus, request: Request) -> Outcome:
    outcome = Outcome([], look_up(corpus, request.query.units))
    found: dict[Candidate, Hit] = {}
    for stage in _stages(corpus, request, outcome):
        for hit in stage:
            found.setdefault(hit.candidate, hit)
        if len(found) >= request.limit:
            break
    outcome.hits = list(found.values())
    if not any(hit.match == "dropped" for hit in outcome.hits):
        outcome.dropped = []
    return outcome


def strict_matches(
    corpus: Corpus, terms: Sequence[Term], limit: int, newest_first: bool = False
) -> list[Hit]:
    return _matching(corpus, terms, terms, limit, "strict", newest_first=newest_first)


def unknown_terms(corpus: Corpus, request: Request, outcome: Outcome) -> list[Term]:
    """The query's telling words that no entry in scope holds, and that were not typos."""
    text, period = request.query.text, outcome.period
    dated = text[period.start : period.end].lower() if period else ""
    terms = [
        term
        for term in outcome.terms or look_up(corpus, request.query.units)
        if not (term.correction or term.unit.text in STOP_WORDS or term.unit.text.lower() in dated)
        if not _COMMIT_HASH.fullmatch(text) or not outcome.hits
    ]
    # Most words are in an entry that was read already, which spares a query for each.
    if outcome.question and outcome.pool:
        held = np.any([ranked.held for ranked in outcome.pool], axis=0)
        known = set(compress(outcome.question.scored_terms, held))
        terms = [term for term in terms if term not in known]
    hits = {hit.candidate for hit in outcome.hits}
    for read in (hits, corpus.found_by_words - hits):
        held = Matches(corpus, terms, list(read) if terms else ()).held.sum(axis=0)
        terms = [term for term, holders in zip(terms, held, strict=True) if not holders]

    def is_elsewhere(term: Term) -> bool:
        if term.is_literal:
            return bool(strict_matches(corpus, [term], 1))
        scopes = corpus.scopes if term.entries else ()
        return any(one.store.finder.has_any(term.groups[0], one.where) for one in scopes)

    return [term for term in terms if not is_elsewhere(term)]


def without_tool_output(corpus: Corpus) -> tuple[Corpus, Corpus | None]:
    """The prose of a corpus, and its tool output unless the caller chose only one of the two."""
    if len({kind in OUTPUT_TYPES for kind in corpus.where.content_types}) == 1:
        return corpus, None
    return (
        corpus.narrowed(lambda where: replace(where, without_tool_output=True)),
        corpus.narrowed(lambda where: replace(where, content_types=OUTPUT_TYPES)),
    )


def _stages(corpus: Corpus, request: Request, outcome: Outcome) -> Iterator[list[Hit]]:
    terms, limit = outcome.terms, request.limit
    if not terms:
        return
    yield _commits_named(corpus, request)
    newest_first = request.sort_by == "timestamp"
    prose, tool_output = without_tool_output(corpus)
    for part in [corpus] if newest_first else filter(None, (prose, tool_output)):
        yield strict_matches(part, terms, limit, newest_first)
    if request.strict:
        return
    outcome.terms = terms = repair(prose, without_grammar(prose, terms))
    if any(term.correction for term in terms):
        yield _matching(prose, terms, terms, limit, "typo")
    fewest = math.ceil(len(terms) * MINIMUM_SHARE)
    kept = [term for term in terms if term.is_literal or _is_telling(corpus, term)]
    if max(fewest, 2) <= len(kept) < len(terms):
        outcome.dropped = [term.unit.text for term in terms if term not in kept]
        yield _matching(prose, terms, kept, limit, "dropped")
    # Literals stay required, unless there is nothing else to relax.
    literals = [term for term in terms if term.is_literal and not request.query.only_literals]
    yield _matching(prose, terms, literals, limit, "partial", fewest=fewest)


def _is_telling(corpus: Corpus, term: Term) -> bool:
    return 0 < term.entries <= max(COMMON_SHARE * corpus.entries, _FEWEST_ENTRIES_TO_BE_COMMON)


def _narrowest(term: Term) -> list[WordGroup]:
    """A literal's text is checked exactly, so its common words need not be looked up."""
    groups = sorted(term.groups, key=lambda group: group.entries)[:_WORDS_OF_A_LITERAL]
    return [group for group in groups if group.entries <= 20 * term.entries + 500]


def _commits_named(corpus: Corpus, request: Request) -> list[Hit]:
    start = request.query.text.lower()
    if not _COMMIT_HASH.fullmatch(start):
        return []
    found = corpus.find(lambda scope: scope.store.entries.commits_starting(start, scope.where))
    return [Hit(commit, 1.0, "strict", {"commit": 1.0}) for commit in found]


def _matching(
    corpus: Corpus,
    terms: Sequence[Term],
    required: Sequence[Term],
    limit: int,
    stage: str,
    *,
    fewest: int = 0,
    newest_first: bool = False,
) -> list[Hit]:
    """The best entries by BM25 that hold all required terms, and at least `fewest` terms."""
    if any(not term.entries for term in required) or sum(t.entries > 0 for t in terms) < fewest:
        return []
    needed = list(dict.fromkeys(group for term in required for group in _narrowest(term)))
    others = (group for term in terms if term not in required for group in _narrowest(term))
    optional = list(dict.fromkeys(g for g in others if g.entries and g not in needed))
    stretches = [plainest_substring(term.unit.text) for term in required if term.is_literal]
    if not (needed or optional or stretches):
        return []
    columns = [terms.index(term) for term in required]
    # Where terms are optional the index only estimates the order, so more of it is rescored.
    page = max(_SMALLEST_PAGE, (8 if optional else 2) * limit)
    while True:
        found = corpus.by_words(
            needed, optional, page, containing=stretches, newest_first=newest_first
        )
        if not found:
            return []
        matches = Matches(corpus, terms, found)
        passing = matches.held[:, columns].all(axis=1) & (matches.held.sum(axis=1) >= fewest)
        # The index cannot check a literal's exact text, so a page may fall short.
        if passing.sum() >= limit or len(found) < page or (fewest and page > 400):
            break
        page *= 4
    hits = [
        Hit(candidate, score, stage, {"keyword": score})
        for candidate, score, passes in zip(found, matches.bm25().tolist(), passing, strict=True)
        if passes
    ]
    hits.sort(
        key=lambda hit: (seconds_of(hit.candidate.profile.timestamp), hit.candidate.profile.id)
    )
    hits.reverse()
    return (hits if newest_first else sorted(hits, key=lambda hit: -hit.score))[:limit]
