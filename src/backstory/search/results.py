"""A search's reply: its hits, and what the reader should know about them."""

from functools import partial
from typing import NamedTuple

from backstory.context import Context
from backstory.entries import records
from backstory.model import Filter, Reply
from backstory.replies import without_nulls
from backstory.search import engine
from backstory.search.answers import answer_replies
from backstory.search.hits import CONTENT_CHARACTERS, hit_reply
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.pointer import pointer_to_why
from backstory.search.terms import Term
from backstory.search.typos import corrections_of
from backstory.text.excerpts import excerpt
from backstory.text.words import fold, runs_in

_TERMS_NAMED = 5


class Display(NamedTuple):
    full: bool = False
    explain: bool = False
    # If set, hits of one conversation come together, in at most this many groups.
    groups: int | None = None


def search(
    context: Context, request: Request, where: Filter, display: Display, include_team: bool
) -> Reply:
    outcome = engine.find(context, request, where, include_team=include_team)
    entries = [hit.entry for hit in outcome.hits]
    hints = [_hint(request, outcome, where), pointer_to_why(context, request.query, entries)]
    reply = _reply(context, outcome, display, " ".join(filter(None, hints)))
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
    rank = partial(engine.rank_like, entry) if entry else None
    outcome = engine.find(context, request, where, include_team=include_team, rank=rank)
    wants_hint = hint_on_empty and not outcome.hits and not outcome.shortfalls
    hint = _threshold_hint(context, request.similarity_threshold) if wants_hint else None
    reply = _reply(context, outcome, display, hint)
    for hit in reply["entries"]:
        if hit["match"] == "semantic":
            hit["similarity"] = round(min(1.0, hit["score"]), 3)
    return reply | ({"entryId": entry.id} if entry else {"query": request.query.text})


def as_hits(listed: Reply, full: bool) -> Reply:
    """A list of entries in the shape of a search's reply: each matches the filters strictly."""
    hits: list[Reply] = [without_nulls(entry) | {"match": "strict"} for entry in listed["entries"]]
    for hit in () if full else hits:
        hit |= excerpt(hit["content"], CONTENT_CHARACTERS)
    return listed | {"entries": hits}


def _reply(context: Context, outcome: Outcome, display: Display, hint: str | None) -> Reply:
    engine.check_against_code(context, outcome.hits)
    full, explain, groups = display
    if groups:
        entries = answer_replies(context, outcome, groups, full=full, explain=explain)
    else:
        entries = [hit_reply(hit, outcome, full=full, explain=explain) for hit in outcome.hits]
    reply: Reply = {"success": True, "entries": entries, "count": len(entries)}
    # The hits that were asked for were used up, so there may be more than these groups hold.
    if groups and (len(entries) == groups or len(outcome.hits) == 2 * groups):
        reply["more"] = True
    if outcome.shortfalls:
        reply["degraded"] = True
    # On a line of their own, since the web page shows them and words the rest itself.
    shortfalls = " ".join(" ".join(dict.fromkeys(outcome.shortfalls)).split())
    if hint or shortfalls:
        reply["hint"] = "\n".join(filter(None, [hint, shortfalls]))
    return reply


def _hint(request: Request, outcome: Outcome, where: Filter) -> str | None:
    wider = ' Other projects were left out; project="all" covers them.' if where.projects else ""
    if outcome.hits:
        doubt = _doubt(outcome.hits)
        unknown = _as_typed(request, outcome.unknown)[:_TERMS_NAMED]
        nowhere = f" No entry holds {', '.join(map(repr, unknown))}." if unknown else ""
        return doubt and f"{doubt}{nowhere}{wider}"
    if request.strict and request.query.only_literals:
        return f"No entry holds this exact text. Describe it in words to search by meaning.{wider}"
    if request.strict:
        return f'No entry holds every term. match="relaxed" allows typos and missing words.{wider}'
    if request.mode == "semantic":
        return f"Nothing reaches a similarity of {request.similarity_threshold}.{wider}"
    return f"Nothing matches. Try other words, or fewer filters.{wider}"


def _doubt(hits: list[Hit]) -> str | None:
    if hits[0].replaced:
        return f"Only a superseded entry holds this. Entry {hits[0].entry.id} replaced it."
    if hits[0].match == "weak":
        return "Nothing fits well: this is only the nearest entry, and may be unrelated."
    if all(hit.confidence is not None and not hit.is_sure for hit in hits):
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
