"""One search from start to finish: bring the indexes up to date, rank, then run the stages."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from backstory.context import Context
from backstory.embedding.backfill import embed_small_backlog
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import ModelUnavailable, StorageError
from backstory.model import LISTED_TYPES, Entry, Filter
from backstory.search.auto import search_auto
from backstory.search.corpus import Corpus, Scope
from backstory.search.errors import find_occurrences, find_quotations
from backstory.search.keywords import search_keywords, unknown_terms
from backstory.search.listing import as_it_stood
from backstory.search.modes import nearest_to, search_blend, search_hybrid, search_semantic
from backstory.search.outcome import Hit, Outcome, Request
from backstory.search.stages import FINDING, STAGES, Searching, ranked_for
from backstory.status.status import status_of
from backstory.team import for_team, read_team
from backstory.text.query import parse_query

# A search would rather answer from an index that lags than queue behind a long write.
_WRITE_TIMEOUT = 1.0
_CATCHING_UP = "A running server catches up; so does `backstory reindex`"
_OCCURRENCES = 8

Ranking = Callable[[Context, Corpus, Request], Outcome]


def find(
    context: Context,
    request: Request,
    where: Filter,
    *,
    include_team: bool = True,
    rank: Ranking | None = None,
) -> Outcome:
    """Search the personal and team journals. A hit's status is not yet checked against the code."""
    personal, with_model = context.personal, request.needs_model

    def search_in(*journals: tuple[EmbeddedStore, Filter]) -> Outcome:
        shortfalls: list[str] = []
        with ExitStack() as stack:
            scopes = [
                open_scope(part, passing, with_model, shortfalls)
                for journal in journals
                for part, passing in stack.enter_context(
                    as_it_stood(*journal, with_vectors=with_model)
                )
            ]
            outcome = _run(context, Corpus(scopes), request, rank or _rank)
        outcome.shortfalls, outcome.where = shortfalls, where
        return outcome

    hint = None
    if include_team and context.team:
        # Loading the model is not the team journal's delay.
        open_scope(personal, where, with_model, [])
        theirs = for_team(personal.store, where)
        both, hint = read_team(
            context.team, lambda team: search_in((personal, where), (team, theirs))
        )
        if both:
            return both[0]
    outcome = search_in((personal, where))
    outcome.shortfalls[:0] = [hint] if hint else []
    return outcome


def find_error(context: Context, error: str, where: Filter) -> Outcome:
    """Earlier occurrences of an error, then the notes that quote it. It needs no model."""

    def rank(context: Context, corpus: Corpus, request: Request) -> Outcome:
        printed = find_occurrences(corpus, error).same[:_OCCURRENCES]
        hits = [Hit(one.candidate, one.share, "partial", {}, start=one.start) for one in printed]
        notes = corpus.narrowed(lambda where: replace(where, content_types=LISTED_TYPES))
        quoting = find_quotations(notes, error)
        return Outcome(hits + [Hit(one.candidate, one.share, "partial", {}) for one in quoting])

    request = Request(query=parse_query(""), mode="fts", limit=2 * _OCCURRENCES)
    return find(context, request, where, rank=rank)


def check_against_code(context: Context, hits: list[Hit]) -> None:
    """Complete each hit's status. It may run git, so it is for the hits that will be shown."""
    known = [hit.status for hit in hits if hit.status]
    statuses = status_of(context, [hit.entry for hit in hits], known)
    for hit, status in zip(hits, statuses, strict=True):
        hit.status = status


def open_scope(
    embedded_store: EmbeddedStore, where: Filter, with_model: bool, shortfalls: list[str]
) -> Scope:
    """Catch a journal's indexes up, adding to `shortfalls` whatever degrades the search."""
    store, space = embedded_store.store, None
    try:
        if not store.db.read_only:
            store.words.catch_up(_WRITE_TIMEOUT)
        elif store.words.is_behind():
            shortfalls.append("Entries that another program wrote are not indexed yet.")
    except StorageError as error:
        shortfalls.append(f"The newest entries are not indexed yet. {error}")
    try:
        if with_model:
            space = embedded_store.space()
            if not embed_small_backlog(embedded_store, _WRITE_TIMEOUT):
                remedy = store.metadata.published_progress() or _CATCHING_UP
                shortfalls.append(
                    f"Some entries of the {embedded_store.source} journal are not embedded yet, "
                    f"and are found by keyword only. {remedy}."
                )
    except (ModelUnavailable, StorageError) as error:
        shortfalls.append(f"{'Some entries are f' if space else 'F'}ound by keyword only. {error}")
    return Scope(embedded_store, where, space)


def _run(context: Context, corpus: Corpus, request: Request, rank: Ranking) -> Outcome:
    # Two journals may have every hit in common.
    ranked = ranked_for(request) * min(2, len(corpus.scopes))
    outcome = rank(context, corpus, replace(request, limit=ranked))
    outcome.unknown = unknown_terms(corpus, request, outcome)
    search = Searching(context, corpus, request, outcome)
    for stage in STAGES:
        outcome.hits = stage(outcome.hits, search)
    return outcome


def _rank(context: Context, corpus: Corpus, request: Request) -> Outcome:
    if request.mode == "auto":
        return search_auto(corpus, request)
    if request.mode in ("hybrid", "blend"):
        search = search_hybrid if request.mode == "hybrid" else search_blend
        return search(corpus, request, partial(_has_answer, context, corpus, request))
    by_meaning = request.mode == "semantic" and corpus.embedder
    return (search_semantic if by_meaning else search_keywords)(corpus, request)


def _has_answer(context: Context, corpus: Corpus, request: Request) -> bool:
    outcome = search_auto(corpus, request)
    for stage in FINDING:
        outcome.hits = stage(outcome.hits, Searching(context, corpus, request, outcome))
    return any(hit.match != "weak" for hit in outcome.hits)


def rank_like(entry: Entry, context: Context, corpus: Corpus, request: Request) -> Outcome:
    """By cosine to an entry, in place of a query."""
    space = next((scope.space for scope in corpus.scopes if scope.space), None)
    if space is None:
        context.personal.space()
        raise ModelUnavailable("The model is not ready.", "Try again shortly.")
    vector = space.entry_vector(space.encode(entry.text).vectors)
    hits = nearest_to(corpus, vector, replace(request, limit=request.limit + 2))
    return Outcome([hit for hit in hits if hit.candidate.profile.uuid != entry.uuid])
