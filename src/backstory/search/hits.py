"""Hits as replies show them: cut to the passage that matters, with the matches marked."""

from backstory.embedding.space import passage_starts
from backstory.model import Entry, Reply
from backstory.replies import entry_reply, without_nulls
from backstory.search.corpus import Candidate, by_scope
from backstory.search.exchanges import find_exchanges, kind_of_turn
from backstory.search.outcome import Hit, Outcome
from backstory.search.signals import importance_of
from backstory.text.excerpts import Mark, densest_start, find_marks, snippet, window

CONTENT_CHARACTERS = 500
_EXCHANGE_CHARACTERS = {"asked": 200, "then": 300, "ended": CONTENT_CHARACTERS}
_FILES_SHOWN = 8
_BOOKKEEPING = ("uuid", "version")


def hit_replies(
    outcome: Outcome, *, full: bool = False, explain: bool = False, with_importance: bool = False
) -> list[tuple[Entry, Reply]]:
    found: dict[Candidate, tuple[Entry, int | None]] = {}
    for scope, group in by_scope(hit.candidate for hit in outcome.hits):
        predecessors = scope.store.entries.predecessors(list(group))
        for entry in scope.store.entries.get_many(list(group)).values():
            found[group[entry.id]] = (entry, predecessors.get(entry.id))
    # Another process may have deleted one since it was ranked.
    hits = [
        h for h in outcome.hits if h.candidate in found and not found[h.candidate][0].deleted_at
    ]
    words = {
        word: term.weight
        for term in outcome.terms
        if not term.is_literal
        for word in term.groups[0].words
    }
    literals = [(term.unit.text, term.weight) for term in outcome.terms if term.is_literal]
    exchanges = _exchange_replies([hit.candidate for hit in hits])
    replies = []
    for hit in hits:
        entry, supersedes = found[hit.candidate]
        reply = without_nulls(entry_reply(entry, supersedes)) | _ranking_of(hit, explain)
        for name in _BOOKKEEPING:
            reply.pop(name, None)
        reply |= exchanges.get(hit.candidate, {})
        present = {word: words[word] for word in words.keys() & hit.candidate.words.keys()}
        marks = find_marks(entry.content, present, literals)
        if marks:
            reply["snippet"] = snippet(entry.content, marks)
        elif entry.title and (in_title := find_marks(entry.title, present, literals)):
            reply["snippet"] = snippet(entry.title, in_title)
        if not full:
            reply |= _shortened(entry, hit, marks)
        replies.append((entry, reply))
    if with_importance:
        scores = importance_of([hit.candidate for hit in hits])
        for (_, reply), score in zip(replies, scores, strict=True):
            reply["importanceScore"] = round(score, 2)
    return replies


def _exchange_replies(candidates: list[Candidate]) -> dict[Candidate, Reply]:
    """With what was asked and how it ended, a turn answers without a second call."""
    find_exchanges(candidates)
    replies: dict[Candidate, Reply] = {}
    for scope, group in by_scope(one for one in candidates if one.exchange):
        outputs = [i for i, one in group.items() if one.profile.role == "tool"]
        neighbours = scope.store.conversations.neighbours(outputs) if outputs else {}
        parts = {i: _parts_of(one, neighbours.get(i)) for i, one in group.items()}
        turns = scope.store.entries.get_many([i for ids in parts.values() for i in ids.values()])
        end = scope.where.as_of or "~"
        for entry_id, candidate in group.items():
            told = {
                name: _turn_reply(turns[i], _EXCHANGE_CHARACTERS[name])
                for name, i in parts[entry_id].items()
                if i in turns and turns[i].timestamp < end and (name != "asked" or _asks(turns[i]))
            }
            reply = {"turn": kind_of_turn(candidate), "exchange": told or None}
            replies[candidate] = without_nulls(reply)
    return replies


def _parts_of(turn: Candidate, neighbours: tuple[int | None, ...] | None) -> dict[str, int]:
    prompt, closing = turn.exchange or (None, None)
    # What an agent says on reading a command's output is usually the diagnosis.
    then = neighbours[2] if neighbours and closing and neighbours[2] != closing else None
    named = {"asked": prompt, "then": then, "ended": closing}
    return {name: i for name, i in named.items() if i and i != turn.profile.id}


def _asks(turn: Entry) -> bool:
    return turn.role == "user" or (turn.metadata or {}).get("turn") == "plan"


def _turn_reply(turn: Entry, characters: int) -> Reply:
    end = window(turn.content, 0, characters)[1]
    cut = {"truncated": True} if end < len(turn.content) else {}
    return {"id": turn.id, "content": turn.content[:end], **cut}


def _ranking_of(hit: Hit, explain: bool) -> Reply:
    reply: Reply = {
        "score": round(hit.score, 4),
        "match": hit.match,
        "source": hit.candidate.scope.embedded_store.source,
    }
    if hit.confidence is not None:
        reply["confidence"] = round(hit.confidence, 2)
    if hit.newer:
        reply["newer"] = {"id": hit.newer.profile.id, "timestamp": hit.newer.profile.timestamp}
    if explain:
        reply["explain"] = {name: round(part, 4) for name, part in hit.parts.items()}
    return reply


def _shortened(entry: Entry, hit: Hit, marks: list[Mark]) -> Reply:
    cut: Reply = {}
    if len(entry.files) > _FILES_SHOWN:
        cut = {"files": list(entry.files[:_FILES_SHOWN]), "fileCount": len(entry.files)}
    if len(entry.content) > CONTENT_CHARACTERS:
        start, end = window(entry.content, _best_start(entry, hit, marks), CONTENT_CHARACTERS)
        cut |= {"content": entry.content[start:end], "truncated": True}
    return cut


def _best_start(entry: Entry, hit: Hit, marks: list[Mark]) -> int:
    """At the matches if they are why the entry was found, else in its nearest passage."""
    candidate = hit.candidate
    if hit.start is not None:
        return hit.start - (len(entry.text) - len(entry.content))
    first, last = 0, len(entry.content)
    if len(candidate.cosines) > 1 and hit.match not in ("strict", "typo"):
        stored = candidate.scope.store.vectors.tokens([entry.id]).get(entry.id)
        title = len(entry.text) - len(entry.content)
        starts = [
            *(max(0, at - title) for at in passage_starts(stored[0] if stored else b"")),
            last,
        ]
        nearest = candidate.cosines.index(candidate.cosine)
        if nearest + 1 < len(starts):
            first, last = starts[nearest : nearest + 2]
    inside = [mark for mark in marks if first <= mark.start < last]
    if not inside:
        return first
    start = densest_start(inside, CONTENT_CHARACTERS)
    # An entry's opening usually says what it is about, so keep it if the matches fit too.
    return first if inside[-1].end <= first + CONTENT_CHARACTERS else start
