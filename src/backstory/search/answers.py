"""A search's hits as a reader wants them: one for each conversation, with how that went on."""

from collections.abc import Hashable, Mapping, Sequence

from backstory.context import Context
from backstory.conversations.digest import Quote, Subject, digest, exchanges_on, outcome_of
from backstory.conversations.turns import Exchange, Turn, TurnKind
from backstory.model import Reply
from backstory.search.corpus import unit_of
from backstory.search.hits import CONTENT_CHARACTERS, hit_reply
from backstory.search.later import taking_up
from backstory.search.outcome import Hit, Outcome
from backstory.status.status import Status, status_of
from backstory.text.gist import gist

# Characters of text for the best hit, more if it is far ahead of the next, and for those after it.
_FIRST, _FIRST_IF_AHEAD, _SECOND, _REST = 1_400, 2_400, 420, 200
_AHEAD = 0.1
# A conversation's hits that are further than this behind its best are about something else.
_SAME_SUBJECT = 0.1
_MOST_MATCHES = 4


def answer_replies(
    context: Context, outcome: Outcome, limit: int, *, full: bool, explain: bool
) -> list[Reply]:
    """Each text stands once. Other turns of a hit's conversation go `before` and `after` it."""
    groups: dict[Hashable, list[Hit]] = {}
    for hit in outcome.hits:
        is_turn = hit.exchange and hit.kind is not TurnKind.TOOL and not _is_withdrawn(hit)
        groups.setdefault(unit_of(hit.candidate) if is_turn else hit.candidate, []).append(hit)
    ordered = list(groups.values())
    if not ordered:
        return []
    is_ahead = all(ordered[0][0].score - group[0].score >= _AHEAD for group in ordered[1:])
    rooms = [_FIRST_IF_AHEAD if is_ahead else _FIRST, _SECOND]
    weights = outcome.stem_weights
    first = _exchanges(ordered[0], weights)
    if later := _taking_up(context, ordered[0], first, outcome):
        known = groups.get(unit_of(later.candidate)) or groups.get(later.candidate) or [later]
        ordered = [ordered[0], known, *(group for group in ordered[1:] if group is not known)]
        rooms = [_FIRST, 2 * _SECOND]
    replies = []
    for place, group in enumerate(ordered[:limit]):
        room = rooms[place] if place < len(rooms) else _REST
        most = max(room, CONTENT_CHARACTERS)
        reply = hit_reply(group[0], outcome, full=full, explain=explain, most=most)
        is_told = place < len(rooms) or any(hit.revisited_by for hit in group)
        exchanges = first if place == 0 else _exchanges(group, weights) if is_told else []
        room = max(room, _SECOND) if is_told else room
        if exchanges or (group[0].exchange and group[0].kind is not TurnKind.TOOL):
            reply = _with_turns(reply, group, exchanges, weights, room)
        replies.append(reply | {"content": group[0].entry.content} if full else reply)
    return replies


def _is_withdrawn(hit: Hit) -> bool:
    return bool(hit.status and hit.status.is_withdrawn)


def _subject_of(group: Sequence[Hit], weights: Mapping[str, float]) -> Subject:
    head, least = group[0], max(hit.score for hit in group) - _SAME_SUBJECT
    own = [hit for hit in group if hit.entry.thread == head.entry.thread]
    revisited = [hit for hit in own if hit.revisited_by]
    later = [hit.revisited_by for hit in revisited]
    near = [hit for hit in own if hit.score >= least][:_MOST_MATCHES]
    hits = dict.fromkeys([head, *(hit for hit in own if hit.candidate in later), *revisited, *near])
    ids = {hit.entry.id for hit in hits if hit in revisited or hit.candidate in later}
    return Subject([hit.entry for hit in hits], weights, head.passage, ids - {head.entry.id})


def _exchanges(group: Sequence[Hit], weights: Mapping[str, float]) -> list[Exchange]:
    head = group[0]
    is_spoken = head.entry.role in ("user", "assistant") and head.entry.thread
    if not is_spoken or _is_withdrawn(head) or head.candidate.scope.where.as_of:
        return []
    return exchanges_on(head.candidate.scope.embedded_store, _subject_of(group, weights))


def _taking_up(
    context: Context, group: Sequence[Hit], exchanges: list[Exchange], outcome: Outcome
) -> Hit | None:
    """What later took up the outcome of the best conversation, though it may not match."""
    head, ending = group[0], outcome_of(exchanges)
    if not ending or not outcome.question or head.match == "weak":
        return None
    found = taking_up(head.candidate.scope.embedded_store, ending.entry, outcome.where)
    if not found or not found[0].entry or not Status.stored(found[0].entry).is_current:
        return None
    (status,) = status_of(context, [found[0].entry])
    return Hit(found[0], 0.0, "semantic", {}, (head.confidence or 0) / 2, status=status)


def _with_turns(
    reply: Reply,
    group: Sequence[Hit],
    exchanges: list[Exchange],
    weights: Mapping[str, float],
    room: int,
) -> Reply:
    head = group[0]
    reply.pop("exchange", None)
    subject = _subject_of(group, weights)
    quotes = digest(exchanges, subject, room) if exchanges else _ending_of(head, room, weights)
    own = next((quote.text for quote in quotes if quote.entry.id == head.entry.id), None)
    text = own or gist(head.entry.content, _REST, weights, head.passage)
    reply.pop("truncated", None)
    marks = {hit.entry.id: hit.revisited_by for hit in group}
    sides: dict[str, list[Reply]] = {"before": [], "after": []}
    for entry, label, quoted in quotes:
        turn = {"id": entry.id, "part": label.lower(), **_content(quoted, entry.content)}
        if later := marks.get(entry.id):
            turn["revisitedBy"] = {"id": later.profile.id}
        if entry.id != head.entry.id:
            is_before = (entry.timestamp, entry.id) < (head.entry.timestamp, head.entry.id)
            sides["before" if is_before else "after"].append(turn)
    del reply["content"]
    reply.setdefault("turn", Turn.of(head.entry).kind.value)
    told = {
        "before": sides["before"],
        **_content(text, head.entry.content),
        "after": sides["after"],
    }
    return reply | {name: value for name, value in told.items() if value}


def _ending_of(hit: Hit, room: int, weights: Mapping[str, float]) -> list[Quote]:
    """A prompt or a line of narration says little without the reply that followed."""
    exchange = hit.exchange
    is_bare = hit.kind in (TurnKind.PROMPT, TurnKind.NARRATION)
    if not (is_bare and exchange and exchange.closing and exchange.is_finished):
        return []
    text = gist(exchange.closing.text, room, weights)
    return [Quote(exchange.closing.entry, "Outcome", text)]


def _content(quoted: str, whole: str) -> Reply:
    return {"content": quoted} if quoted == whole else {"content": quoted, "truncated": True}
