"""What is done to hits once they are ranked. `STAGES` lists the steps in order."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from backstory import limits
from backstory.context import Context
from backstory.conversations.turns import Turn, exchanges_of
from backstory.embedding.space import passage_starts
from backstory.entries import records
from backstory.model import SURE, Entry
from backstory.search import later, ranking
from backstory.search.auto import WORD_FOR_WORD, exact_matches, is_pasted, match_of
from backstory.search.corpus import Candidate, Corpus, Scope, by_scope, exchange_key, read_entries
from backstory.search.errors import find_occurrences, find_quotations
from backstory.search.keywords import strict_matches, without_tool_output
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.signals import importance_of
from backstory.search.terms import Matches
from backstory.search.weights import PASTED
from backstory.status.status import landing_of
from backstory.team import each_once
from backstory.text.literals import holds
from backstory.text.premises import premise_of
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
_ERROR_MATCHES = 3
# What answers as well as an unlanded hit may be just off a short page.
FEWEST_COMPARED = 5
# A hit answers as well as another with this share of its score, or if it is sure.
_AS_WELL = 0.7
# A newer twin goes first unless it fits the question worse by more than this.
_FITS_AS_WELL = 0.15


@dataclass(frozen=True)
class Searching:
    """What a stage may need beside the hits."""

    context: Context
    corpus: Corpus
    request: Request
    outcome: Outcome

    @property
    def is_by_relevance(self) -> bool:
        return self.request.mode == "auto" and self.request.sort_by == "relevance"


Stage = Callable[[list[Hit], Searching], list[Hit]]


def repeats_last(hits: list[Hit], search: Searching) -> list[Hit]:
    """Turns that only repeat a better hit go to the end."""
    if not search.outcome.question:
        return hits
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


def newer_twins_first(hits: list[Hit], search: Searching) -> list[Hit]:
    """Of two notes that say nearly the same, the newer leads unless the older was asked for."""
    if not (question := search.outcome.question) or question.period:
        return hits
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
        held = Matches(search.corpus, question.terms, [old.candidate, new.candidate]).held
        is_asked_for = (held[0] & ~held[1]).any()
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


def later_word_first(hits: list[Hit], search: Searching) -> list[Hit]:
    """A hit that was revisited is marked, and follows the entry that revisited it."""
    return later.mark_revisited(hits, search.outcome) if search.is_by_relevance else hits


def doubt_premise(hits: list[Hit], search: Searching) -> list[Hit]:
    """No hit is sure of why a thing was undone, unless it says that something was."""
    if search.outcome.question and (premise := premise_of(search.request.query.text)):
        for hit in hits:
            profile = hit.candidate.profile
            if hit.is_sure and not premise.search(f"{profile.title or ''} {profile.content}"):
                hit.confidence = ranking.GUESS
    return hits


def with_tool_output(hits: list[Hit], search: Searching) -> list[Hit]:
    """Tool output follows the prose, but for one entry that holds a pasted text word for word."""
    question, tool_output = search.outcome.question, without_tool_output(search.corpus)[1]
    if not question or not tool_output:
        return hits
    if not (found := exact_matches(tool_output, question, ranked_for(search.request))):
        return hits
    prose = [hit for hit in hits if hit.match != "weak"]
    match, least = match_of(question, 1), min((hit.score for hit in prose), default=0.0)
    tools = [Hit(one, least, match, {"tool_output": least}, ranking.WEAK_BELOW) for one in found]
    pasted = np.flatnonzero(Matches(tool_output, [question.whole], found).coverage())
    if not len(pasted) or not is_pasted(question):
        return [*prose, *tools]
    output = tools.pop(pasted[0]).candidate
    first = Hit(output, PASTED, match, {"verbatim": PASTED}, WORD_FOR_WORD, is_verbatim=True)
    place = sum(hit.is_verbatim for hit in prose)
    return [*prose[:place], first, *prose[place:], *tools]


def same_error_first(hits: list[Hit], search: Searching) -> list[Hit]:
    """Earlier occurrences of a pasted error lead, after any entry that holds it word for word."""
    if not search.outcome.question:
        return hits
    text = search.request.query.text
    same, different = find_occurrences(search.corpus, text)
    quoting = [
        one._replace(share=ranking.share_of_quotation(one.share))
        for one in find_quotations(without_tool_output(search.corpus)[0], text)
        if one.candidate not in different
    ]
    printed = same[:_ERROR_MATCHES]
    sure = [one for one in printed if ranking.confidence_in_error(one.share) >= SURE]
    seen: dict[Candidate, Hit] = {}
    score = PASTED
    for candidate, share, start in (*sure, *quoting[:_ERROR_MATCHES], *printed):
        if candidate not in seen:
            score, confidence = min(score, PASTED * share), ranking.confidence_in_error(share)
            seen[candidate] = Hit(
                candidate, score, "partial", {"sighting": score}, confidence, start
            )
    hits = [hit for hit in hits if not seen or hit.match != "weak"]
    verbatim = [hit for hit in hits if hit.is_verbatim and hit.match != "weak"]
    for hit in verbatim:
        seen.pop(hit.candidate, None)
    rest = [
        replace(hit, confidence=min(hit.confidence or 0, ranking.WEAK_BELOW))
        if hit.candidate in different
        else hit
        for hit in hits
        if hit not in verbatim and hit.candidate not in seen
    ]
    return [*verbatim, *seen.values(), *rest]


def each_entry_once(hits: list[Hit], search: Searching) -> list[Hit]:
    """A shared entry is in both journals."""
    return each_once(hits, lambda hit: (hit.candidate.profile.uuid, hit.source))


def in_order_asked(hits: list[Hit], search: Searching) -> list[Hit]:
    """Also cuts the list, to a little more than the limit."""
    request = search.request
    hits = hits[: ranked_for(request)]
    if request.sort_by == "importance":
        for hit, total in zip(hits, importance_of([hit.candidate for hit in hits]), strict=True):
            hit.importance = total
        hits.sort(key=lambda hit: -(hit.importance or 0))
    elif request.sort_by == "timestamp":
        hits.sort(key=lambda hit: -seconds_of(hit.candidate.profile.timestamp))
    return hits[: max(request.limit, FEWEST_COMPARED * search.is_by_relevance)]


def ranked_for(request: Request) -> int:
    """How many hits to rank. Another order must choose among all that match, not the first page."""
    if request.sort_by == "relevance":
        return max(request.limit, FEWEST_COMPARED * (request.mode == "auto"))
    has_cutoff = request.strict or request.mode == "semantic"
    return limits.RESULTS if has_cutoff else max(request.limit, 50)


def with_entries(hits: list[Hit], search: Searching) -> list[Hit]:
    """Reads each entry, and whether its work has landed."""
    read_entries(hit.candidate for hit in hits)
    # Another process may have deleted one since it was ranked.
    hits = [hit for hit in hits if hit.candidate.entry and not hit.entry.deleted_at]
    unknown = [hit for hit in hits if hit.status is None]
    statuses = landing_of(search.context, [hit.entry for hit in unknown])
    for hit, status in zip(unknown, statuses, strict=True):
        hit.status = status
    return hits


def landed_first(hits: list[Hit], search: Searching) -> list[Hit]:
    """Each hit that has not landed goes under the landed ones that answer as well as it does."""
    places: list[float] = list(range(len(hits)))
    for place, hit in enumerate(hits):
        if search.is_by_relevance and not hit.has_landed:
            # A question that names the value which was tried is asking about the attempt.
            named = [one for one in search.request.query.literals if holds(hit.entry.text, one)]
            rivals = [
                later
                for later, other in enumerate(hits)
                if other.has_landed and (other.is_sure or other.score >= _AS_WELL * hit.score)
                if all(holds(other.entry.text, literal) for literal in named)
            ]
            places[place] = max([place, *rivals]) + 0.5
    return [hits[row] for row in sorted(range(len(hits)), key=places.__getitem__)]


def withdrawn_last(hits: list[Hit], search: Searching) -> list[Hit]:
    """A turn that was taken back can be found, but is never the answer."""
    withdrawn = [hit for hit in hits if hit.status and hit.status.is_withdrawn]
    for hit in withdrawn:
        hit.confidence = hit.confidence and min(hit.confidence, ranking.WEAK_BELOW)
    if not search.is_by_relevance:
        return hits
    return sorted(hits, key=lambda hit: any(hit is one for one in withdrawn))


def successors_first(hits: list[Hit], search: Searching) -> list[Hit]:
    """A name that only superseded entries hold leads to what replaced them."""
    request, where = search.request, search.corpus.where
    lost = [term for term in search.outcome.unknown if term.entries]
    if request.mode != "auto" or where.include_superseded or where.as_of or not lost:
        return hits
    has_answer = any(hit.is_sure or hit.confidence is None for hit in hits)
    if has_answer or (request.strict and not request.query.only_literals):
        return hits
    scope = Scope(search.context.personal, replace(where, include_superseded=True), None)
    corpus, store = Corpus([scope]), scope.store
    terms = search.outcome.terms if request.strict else [max(lost, key=lambda term: term.weight)]
    olds = [hit.candidate.profile.id for hit in strict_matches(corpus, terms, request.limit)]
    replaced: dict[int, Entry] = {}
    for old in store.entries.get_many(olds).values():
        for standing in records.successors(store, old)[-1:]:
            replaced.setdefault(standing.id, old)
    found = corpus.load(scope, store.entries.passing(list(replaced), where))
    heirs = [Hit(one, 0.0, "semantic", {}, replaced=replaced[one.profile.id]) for one in found]
    if not (heirs := with_entries(heirs, search)):
        return hits
    uuids = {heir.entry.uuid for heir in heirs}
    return [*heirs, *(hit for hit in hits if hit.match != "weak" and hit.entry.uuid not in uuids)]


def with_context(hits: list[Hit], search: Searching) -> list[Hit]:
    """Cuts to the limit, and reads what is shown beside each hit."""
    hits = hits[: search.request.limit]
    by_candidate = {hit.candidate: hit for hit in hits}
    for scope, group in by_scope(by_candidate):
        own = [by_candidate[one] for one in group.values()]
        predecessors = scope.store.entries.predecessors(list(group))
        exchanges = exchanges_of(scope.store, [hit.entry for hit in own])
        for hit in own:
            hit.supersedes, hit.passage = predecessors.get(hit.entry.id), _nearest_passage(hit)
            if exchange := exchanges.get(hit.entry.id):
                closes = exchange.closing is not None and exchange.closing.id == hit.entry.id
                hit.kind = Turn.of(hit.entry, closes=closes).kind
                hit.exchange = exchange.before(scope.where.as_of) if scope.where.as_of else exchange
    return hits


def _nearest_passage(hit: Hit) -> tuple[int, int] | None:
    """Only for a long entry that was found by its meaning."""
    candidate, entry = hit.candidate, hit.entry
    if len(candidate.cosines) < 2 or hit.match in ("strict", "typo") or hit.start is not None:
        return None
    stored = candidate.scope.store.vectors.tokens([entry.id]).get(entry.id)
    title = len(entry.text) - len(entry.content)
    starts = [max(0, at - title) for at in passage_starts(stored[0] if stored else b"")]
    passages = list(pairwise([*starts, len(entry.content)]))
    return next(iter(passages[candidate.cosines.index(candidate.cosine) :]), None)


# These bring in hits that ranking cannot find.
FINDING: tuple[Stage, ...] = (with_tool_output, same_error_first)
STAGES: tuple[Stage, ...] = (
    repeats_last,
    newer_twins_first,
    doubt_premise,
    later_word_first,
    *FINDING,
    each_entry_once,
    in_order_asked,
    with_entries,
    landed_first,
    withdrawn_last,
    successors_first,
    with_context,
)
