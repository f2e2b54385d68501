"""A search over the personal and team journals, and the reply that describes it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import BackstoryError, ModelUnavailable
from backstory.journal.core import records
from backstory.journal.core.context import Context
from backstory.journal.core.team import each_once, for_team
from backstory.journal.finding.listing import as_it_stood
from backstory.journal.finding.pointer import pointer_to_why
from backstory.journal.staleness.landing import landed_first, mark_landing
from backstory.journal.staleness.marks import mark_stale
from backstory.model import Entry, Filter, Reply
from backstory.replies import without_nulls
from backstory.search import engine
from backstory.search.corpus import Corpus, Scope
from backstory.search.hits import CONTENT_CHARACTERS, hit_replies
from backstory.search.modes import nearest_to
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.typos import corrections_of

Ranking = Callable[[Sequence[Scope]], Outcome]
# What answers as well as an unlanded hit may be just off a short page.
_FEWEST_COMPARED = 5


class Display(NamedTuple):
    full: bool = False
    explain: bool = False


class Found(NamedTuple):
    outcome: Outcome
    hits: list[tuple[Entry, Reply]]
    shortfalls: list[str]


def search(
    context: Context, request: Request, where: Filter, display: Display, include_team: bool
) -> Reply:
    demotes = request.mode == "auto" and request.sort_by == "relevance"
    is_short = demotes and context.projects.repository and request.limit < _FEWEST_COMPARED
    asked = replace(request, limit=_FEWEST_COMPARED) if is_short else request
    found = _find(
        context, asked, where, display, include_team, lambda s: engine.run(s, asked, _once)
    )
    if demotes:
        mark_landing(context, found.hits)
        found.hits[:] = landed_first(found.hits, request.query.literals)[: request.limit]
    outcome = found.outcome
    hints = [_hint(request, found, where), pointer_to_why(context, request.query, found.hits)]
    reply = _reply(context, found, " ".join(filter(None, hints)))
    reply["searchMode"] = request.mode
    if corrections := corrections_of(outcome.terms):
        reply["corrections"] = corrections
    if outcome.dropped:
        reply["droppedTerms"] = outcome.dropped
    if period := outcome.period:
        reply["dateBoost"] = without_nulls(
            {
                "text": request.query.text[period.start : period.end],
                "startDate": period.first_day and period.first_day.isoformat(),
                "endDate": period.last_day and period.last_day.isoformat(),
            }
        )
    return reply


def search_by_meaning(
    context: Context,
    request: Request,
    like: tuple[str | None, int] | None,
    where: Filter,
    display: Display,
    include_team: bool,
    hint_on_empty: bool,
) -> Reply:
    """By cosine to the query or, if `like` names a source and an id, to that entry."""
    entry = like and records.require(context.volume(like[0]).store, like[1])

    def rank(scopes: Sequence[Scope]) -> Outcome:
        return _like(entry, scopes, request) if entry else engine.run(scopes, request, _once)

    found = _find(context, request, where, display, include_team, rank)
    for _, hit in found.hits:
        if hit["match"] == "semantic":
            hit["similarity"] = round(min(1.0, hit["score"]), 3)
    wants_hint = hint_on_empty and not found.hits and not found.shortfalls
    hint = _threshold_hint(context, request.similarity_threshold) if wants_hint else None
    asked = {"entryId": entry.id} if entry else {"query": request.query.text}
    return _reply(context, found, hint) | asked


def as_hits(listed: Reply, full: bool) -> Reply:
    """A list of entries in the shape of a search's reply: each matches the filters strictly."""
    hits: list[Reply] = [without_nulls(entry) | {"match": "strict"} for entry in listed["entries"]]
    for hit in hits:
        if not full and len(hit["content"]) > CONTENT_CHARACTERS:
            hit |= {"content": hit["content"][:CONTENT_CHARACTERS], "truncated": True}
    return listed | {"entries": hits}


def _find(
    context: Context,
    request: Request,
    where: Filter,
    display: Display,
    include_team: bool,
    rank: Ranking,
) -> Found:
    with_model = engine.needs_model(request)

    def search_in(volumes: dict[EmbeddedStore, Filter], shortfalls: list[str]) -> Found:
        with ExitStack() as stack:
            scopes = [
                engine.open_scope(part, passing, with_model, shortfalls)
                for volume, its in volumes.items()
                for part, passing in stack.enter_context(
                    as_it_stood(volume, its, with_vectors=with_model)
                )
            ]
            outcome = rank(scopes)
            hits = hit_replies(
                outcome, **display._asdict(), with_importance=request.sort_by == "importance"
            )
        return Found(outcome, hits, shortfalls)

    personal = context.personal
    if not (include_team and context.team):
        return search_in({personal: where}, [])
    # Loading the model is not the team journal's delay.
    engine.open_scope(personal, where, with_model, [])
    theirs = for_team(personal.store, where)
    try:
        return context.team.attempt(lambda team: search_in({personal: where, team: theirs}, []))
    except BackstoryError as error:
        return search_in({personal: where}, [f"The team journal was left out. {error}"])


def _once(hits: list[Hit]) -> list[Hit]:
    return each_once(
        hits, lambda hit: (hit.candidate.profile.uuid, hit.candidate.scope.volume.source)
    )


def _like(entry: Entry, scopes: Sequence[Scope], request: Request) -> Outcome:
    space = next((scope.space for scope in scopes if scope.space), None)
    if space is None:
        scopes[0].volume.space()
        raise ModelUnavailable("The model is not ready.", "Try again shortly.")
    vector = space.entry_vector(space.encode(entry.text).vectors)
    hits = nearest_to(Corpus(scopes), vector, replace(request, limit=2 * request.limit + 2))
    others = [hit for hit in _once(hits) if hit.candidate.profile.uuid != entry.uuid]
    return Outcome(others[: request.limit])


def _reply(context: Context, found: Found, hint: str | None) -> Reply:
    mark_stale(context, found.hits)
    entries = [hit for _, hit in found.hits]
    reply: Reply = {"success": True, "entries": entries, "count": len(entries)}
    if found.shortfalls:
        reply["degraded"] = True
    if hints := list(dict.fromkeys(filter(None, [hint, *found.shortfalls]))):
        reply["hint"] = " ".join(hints)
    return reply


def _hint(request: Request, found: Found, where: Filter) -> str | None:
    wider = ' Other projects were left out; project="all" covers them.' if where.projects else ""
    if found.hits and found.hits[0][1]["match"] == "weak":
        return f"Nothing fits well: this is only the nearest entry, and may be unrelated.{wider}"
    if found.hits:
        return None
    if request.strict and request.query.only_literals:
        return f"No entry holds this exact text. Describe it in words to search by meaning.{wider}"
    if request.strict:
        return f'No entry holds every term. match="relaxed" allows typos and missing words.{wider}'
    if request.mode == "semantic":
        return f"Nothing reaches a similarity of {request.similarity_threshold}.{wider}"
    return f"Nothing matches. Try other words, or fewer filters.{wider}"


def _threshold_hint(context: Context, threshold: float) -> str:
    if not context.personal.store.vectors.count():
        return (
            "The vector index is empty. Add entries, or run rebuild_vector_index if there are some."
        )
    lower = round(max(0.0, min(threshold - 0.05, 0.25)), 2)
    return f"Nothing reaches the similarity threshold of {threshold}. Try lowering it to {lower}."
