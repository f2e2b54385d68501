"""Hits as replies show them: cut to the passage that matters, with the matches marked."""

from backstory.conversations.turns import TurnKind
from backstory.model import Reply
from backstory.replies import entry_reply, without_nulls
from backstory.search.corpus import Candidate
from backstory.search.outcome import Hit, Outcome
from backstory.status.status import status_fields
from backstory.text.excerpts import Mark, densest_start, excerpt, find_marks, snippet

CONTENT_CHARACTERS = 500
_ASKED_CHARACTERS, _THEN_CHARACTERS = 200, 300
_FILES_SHOWN = 8
_BOOKKEEPING = ("uuid", "version")


def hit_reply(
    hit: Hit,
    outcome: Outcome,
    *,
    full: bool = False,
    explain: bool = False,
    most: int = CONTENT_CHARACTERS,
) -> Reply:
    entry = hit.entry
    reply = without_nulls(entry_reply(entry, hit.supersedes)) | _ranking_of(hit, explain)
    for name in _BOOKKEEPING:
        reply.pop(name, None)
    reply |= _exchange_of(hit)
    marks = marks_in(entry.content, hit, outcome)
    if marks:
        reply["snippet"] = snippet(entry.content, marks)
    elif entry.title and (in_title := marks_in(entry.title, hit, outcome)):
        reply["snippet"] = snippet(entry.title, in_title)
    if not full:
        reply |= excerpt(entry.content, most, _best_start(hit, marks, most))
        if len(entry.files) > _FILES_SHOWN:
            reply |= {"files": list(entry.files[:_FILES_SHOWN]), "fileCount": len(entry.files)}
    if old := hit.replaced:
        reply["replaced"] = {"id": old.id, "content": old.content[:CONTENT_CHARACTERS]}
    return reply | status_fields(hit.status) if hit.status else reply


def marks_in(text: str, hit: Hit, outcome: Outcome) -> list[Mark]:
    words = {
        word: term.weight
        for term in outcome.terms
        if not term.is_literal
        for word in term.groups[0].words
        if word in hit.candidate.words
    }
    literals = [(term.unit.text, term.weight) for term in outcome.terms if term.is_literal]
    return [] if hit.replaced else find_marks(text, words, literals)


def _exchange_of(hit: Hit) -> Reply:
    """With what was asked and how it ended, a turn answers without a second call."""
    if not (exchange := hit.exchange):
        return {}
    parts = (
        ("asked", exchange.prompt, _ASKED_CHARACTERS),
        ("then", next(iter(exchange.between), None), _THEN_CHARACTERS),
        ("ended", exchange.closing, CONTENT_CHARACTERS),
    )
    told = {
        name: {"id": turn.id, **excerpt(turn.text, most)}
        for name, turn, most in parts
        if turn and turn.id != hit.entry.id
    }
    kind = hit.kind.value if hit.kind and hit.kind is not TurnKind.TOOL else None
    return without_nulls({"turn": kind, "exchange": told or None})


def _ranking_of(hit: Hit, explain: bool) -> Reply:
    reply: Reply = {"score": round(hit.score, 4), "match": hit.match, "source": hit.source}
    if hit.confidence is not None:
        reply["confidence"] = round(hit.confidence, 2)
    if hit.newer:
        reply["newer"] = dated_id(hit.newer)
    if later := hit.revisited_by:
        reply["revisitedBy"] = dated_id(later)
    if hit.importance is not None:
        reply["importanceScore"] = round(hit.importance, 2)
    if explain:
        reply["explain"] = {name: round(part, 4) for name, part in hit.parts.items()}
    return reply


def dated_id(candidate: Candidate) -> Reply:
    return {"id": candidate.profile.id, "timestamp": candidate.profile.timestamp}


def _best_start(hit: Hit, marks: list[Mark], most: int) -> int:
    """At the matches if they are why the entry was found, else in its nearest passage."""
    entry = hit.entry
    if hit.start is not None:
        return hit.start - (len(entry.text) - len(entry.content))
    first, last = hit.passage or (0, len(entry.content))
    inside = [mark for mark in marks if first <= mark.start < last]
    # An entry's opening usually says what it is about, so keep it if the matches fit too.
    if not inside or inside[-1].end <= first + most:
        return first
    return densest_start(inside, most)
