"""A search over the personal and team journals, and the reply that describes it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from backstory.context import Context
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries import records
from backstory.errors import ModelUnavailable
from backstory.model import SURE, Entry, Filter, Reply
from backstory.replies import without_nulls
from backstory.search import engine
from backstory.search.corpus import Corpus, Scope
from backstory.search.hits import CONTENT_CHARACTERS, hit_replies
from backstory.search.keywords import strict_matches
from backstory.search.listing import as_it_stood
from backstory.search.modes import nearest_to
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.pointer import pointer_to_why
from backstory.search.terms import Term
from backstory.search.typos import corrections_of
from backstory.status.status import Status, add_status, landing_of, status_of
from backstory.team import each_once, for_team, read_team
from backstory.text.literals import holds
from backstory.text.words import fold, runs_in

Ranking = Callable[[Sequence[Scope]], Outcome]
# What answers as well as an unlanded hit may be just off a short page.
_FEWEST_COMPARED = 5
_TERMS_NAMED = 5
# A hit answers as well as another with this share of its score, or if it is sure.
_AS_WELL = 0.7


class Display(NamedTuple):
    full: bool = False
    explain: bool = False


class Found(NamedTuple):
    outcome: Outcome
    hits: list[tuple[Entry, Reply]]
    shortfalls: list[str]
    # By source and id, so that no landing is worked out twice.
    landings: dict[tuple[str, int], Status]


def search(
    context: Context, request: Request, where: Filter, display: Display, include_team: bool
) -> Reply:
    demotes = request.mode == "auto" and request.sort_by == "relevance"
    is_short = demotes and request.limit < _FEWEST_COMPARED and context.projects.repository
    asked = replace(request, limit=_FEWEST_COMPARED) if is_short else request
    found = _find(
        context, asked, where, display, include_team, lambda s: engine.run(s, asked, _once)
    )
    _add_landings(context, found, found.hits)
    if demotes:
        found.hits[:] = landed_first(found.hits, request.query.literals)[: request.limit]
    if request.mode == "auto" and not (where.include_superseded or where.as_of):
        found = _with_successors(context, request, where, display, found)
    outcome = found.outcome
    hints = [_hint(request, found, where), pointer_to_why(context, request.query, found.hits)]
    reply = _reply(context, found, " ".join(filter(None, hints)))
    reply["searchMode"] = request.mode
    if corrections := corrections_of(outcome.terms):
        reply["corrections"] = corrections
    if outcome.unknown:
        reply["unknownTerms"] = _as_typed(request, outcome.unknown)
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


def _add_landings(context: Context, found: Found, hits: Sequence[tuple[Entry, Reply]]) -> None:
    statuses = landing_of(context, [entry for entry, _ in hits])
    add_status([hit for _, hit in hits], statuses)
    found.landings.update(zip(((h["source"], h["id"]) for _, h in hits), statuses, strict=True))


def landed_first(
    hits: Sequence[tuple[Entry, Reply]], literals: Collection[str]
) -> list[tuple[Entry, Reply]]:
    """Move each hit that has not landed under the landed ones that answer as well as it does."""
    places: list[float] = list(range(len(hits)))
    for place, (entry, hit) in enumerate(hits):
        if "landing" in hit:
            # A question that names the value which was tried is asking about the attempt.
            named = [literal for literal in literals if holds(entry.text, literal)]
            rivals = [
                later
                for later, (other, its) in enumerate(hits)
                if "landing" not in its
                if its.get("confidence", 0) >= SURE or its["score"] >= _AS_WELL * hit["score"]
                if all(holds(other.text, literal) for literal in named)
            ]
            places[place] = max([place, *rivals]) + 0.5
    return [hits[row] for row in sorted(range(len(hits)), key=places.__getitem__)]


def _with_successors(
    context: Context, request: Request, where: Filter, display: Display, found: Found
) -> Found:
    """A name that only superseded entries hold leads to what replaced them."""
    lost = [term for term in found.outcome.unknown if term.entries]
    if not lost or any(hit.get("confidence", SURE) >= SURE for _, hit in found.hits):
        return found
    if request.strict and not request.query.only_literals:
        return found
    scope = Scope(context.personal, replace(where, include_superseded=True), None)
    corpus, store = Corpus([scope]), scope.store
    terms = found.outcome.terms if request.strict else [max(lost, key=lambda term: term.weight)]
    olds = [hit.candidate.profile.id for hit in strict_matches(corpus, terms, request.limit)]
    replaced: dict[int, Entry] = {}
    for old in store.entries.get_many(olds).values():
        for standing in records.successors(store, old)[-1:]:
            replaced.setdefault(standing.id, old)
    heirs = corpus.load(scope, store.entries.passing(list(replaced), where))
    hits = [Hit(heir, 0.0, "semantic", {}) for heir in heirs]
    replies = hit_replies(Outcome(hits), **display._asdict())
    _add_landings(context, found, replies)
    for entry, reply in replies:
        old = replaced[entry.id]
        reply["replaced"] = {"id": old.id, "content": old.content[:CONTENT_CHARACTERS]}
    others = [
        (entry, hit)
        for entry, hit in found.hits
        if not replies
        or (hit["match"] != "weak" and entry.uuid not in {e.uuid for e, _ in replies})
    ]
    return found._replace(hits=[*replies, *others][: request.limit])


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
    entry = like and records.require(context.embedded_store(like[0]).store, like[1])

    def rank(scopes: Sequence[Scope]) -> Outcome:
        return _like(entry, scopes, request) if entry else engine.run(scopes, request, _once)

    found = _find(context, request, where, display, include_team, rank)
    _add_landings(context, found, found.hits)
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
    with_model = request.needs_model

    def search_in(embedded_stores: dict[EmbeddedStore, Filter], shortfalls: list[str]) -> Found:
        with ExitStack() as stack:
            scopes = [
                engine.open_scope(part, passing, with_model, shortfalls)
                for embedded_store, its in embedded_stores.items()
                for part, passing in stack.enter_context(
                    as_it_stood(embedded_store, its, with_vectors=with_model)
                )
            ]
            outcome = rank(scopes)
            hits = hit_replies(
                outcome, **display._asdict(), with_importance=request.sort_by == "importance"
            )
        return Found(outcome, hits, shortfalls, {})

    personal = context.personal
    if not (include_team and context.team):
        return search_in({personal: where}, [])
    # Loading the model is not the team journal's delay.
    engine.open_scope(personal, where, with_model, [])
    theirs = for_team(personal.store, where)
    both, hint = read_team(
        context.team, lambda team: search_in({personal: where, team: theirs}, [])
    )
    return search_in({personal: where}, [hint]) if hint else both[0]


def _once(hits: list[Hit]) -> list[Hit]:
    return each_once(
        hits, lambda hit: (hit.candidate.profile.uuid, hit.candidate.scope.embedded_store.source)
    )


def _like(entry: Entry, scopes: Sequence[Scope], request: Request) -> Outcome:
    space = next((scope.space for scope in scopes if scope.space), None)
    if space is None:
        scopes[0].embedded_store.space()
        raise ModelUnavailable("The model is not ready.", "Try again shortly.")
    vector = space.entry_vector(space.encode(entry.text).vectors)
    hits = nearest_to(Corpus(scopes), vector, replace(request, limit=2 * request.limit + 2))
    others = [hit for hit in _once(hits) if hit.candidate.profile.uuid != entry.uuid]
    return Outcome(others[: request.limit])


def _reply(context: Context, found: Found, hint: str | None) -> Reply:
    entries = [hit for _, hit in found.hits]
    known = [found.landings[hit["source"], hit["id"]] for hit in entries]
    add_status(entries, status_of(context, [entry for entry, _ in found.hits], known))
    reply: Reply = {"success": True, "entries": entries, "count": len(entries)}
    if found.shortfalls:
        reply["degraded"] = True
    # On a line of their own, since the web page shows them and words the rest itself.
    shortfalls = " ".join(" ".join(dict.fromkeys(found.shortfalls)).split())
    if hint or shortfalls:
        reply["hint"] = "\n".join(filter(None, [hint, shortfalls]))
    return reply


def _hint(request: Request, found: Found, where: Filter) -> str | None:
    wider = ' Other projects were left out; project="all" covers them.' if where.projects else ""
    if found.hits:
        doubt = _doubt([hit for _, hit in found.hits])
        unknown = _as_typed(request, found.outcome.unknown)[:_TERMS_NAMED]
        nowhere = f" No entry holds {', '.join(map(repr, unknown))}." if unknown else ""
        return doubt and f"{doubt}{nowhere}{wider}"
    if request.strict and request.query.only_literals:
        return f"No entry holds this exact text. Describe it in words to search by meaning.{wider}"
    if request.strict:
        return f'No entry holds every term. match="relaxed" allows typos and missing words.{wider}'
    if request.mode == "semantic":
        return f"Nothing reaches a similarity of {request.similarity_threshold}.{wider}"
    return f"Nothing matches. Try other words, or fewer filters.{wider}"


def _doubt(hits: list[Reply]) -> str | None:
    if "replaced" in hits[0]:
        return f"Only a superseded entry holds this. Entry {hits[0]['id']} replaced it."
    if hits[0]["match"] == "weak":
        return "Nothing fits well: this is only the nearest entry, and may be unrelated."
    if all(hit.get("confidence", SURE) < SURE for hit in hits):
        return "No hit is sure: these are guesses, and the journal may not hold an answer."
    return None


def _as_typed(request: Request, terms: list[Term]) -> list[str]:
    typed = {fold(run.group()): run.group() for run in runs_in(request.query.text)}
    return [t.unit.text if t.is_literal else typed.get(t.unit.text, t.unit.text) for t in terms]


def _threshold_hint(context: Context, threshold: float) -> str:
    if not context.personal.store.vectors.count():
        return (
            "The vector index is empty. Add entries, or run rebuild_vector_index if there are some."
        )
    lower = round(max(0.0, min(threshold - 0.05, 0.25)), 2)
    return f"Nothing reaches the similarity threshold of {threshold}. Try lowering it to {lower}."
