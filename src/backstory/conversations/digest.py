"""The part of a conversation that bears on a subject: who said what, and how it ended."""

from collections.abc import Container, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from backstory.conversations.conversation import Conversation, has_subject
from backstory.conversations.turns import Exchange, Turn, TurnKind
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.model import Entry
from backstory.text.gist import gist
from backstory.text.prompts import own_words, query_of
from backstory.text.words import stem, words_of

# Spoken turns that are read on each side of the best one.
_REACH = 60
# Cosines with the exchanges that matched. An exchange that follows one of them needs less, since
# an answer such as "Seven. Eight trips it." shares no words with its question.
_SAME_SUBJECT, _FOLLOW_UP, _IN_SHORT, _ANSWER = 0.65, 0.4, 0.3, 0.15
# A conversation is short if it has few exchanges, or if little was said in them.
_FEW_EXCHANGES, _FEW_CHARACTERS = 6, 12_000
# In a long conversation everything is near in meaning, so an exchange must also hold this share of
# the subject's words that the best one holds.
_OF_THE_WORDS = 0.7
_READ_CHARACTERS = 3_000
# The most characters of each part. What is left over lengthens the outcome.
_OUTCOME, _PROMPT, _MATCH, _PROPOSAL = 700, 600, 700, 220
# A quotation's label and margin, and the least text that is worth them.
_OVERHEAD, _LEAST = 24, 90


class Quote(NamedTuple):
    entry: Entry
    # Who speaks, or what part the turn played.
    label: str
    text: str


class Subject(NamedTuple):
    """What a digest is to be about."""

    # Turns of the conversation that matched, the best first.
    matches: Sequence[Entry]
    # Of the stems that were searched for.
    weights: Mapping[str, float]
    # The passage of the best turn that matched.
    focus: tuple[int, int] | None = None
    # The ids of matches that are quoted in any case: a correction, and what it corrects.
    pinned: Container[int] = ()


def exchanges_on(journal: EmbeddedStore, subject: Subject) -> list[Exchange]:
    """Those that hold a match or go on with its subject. A long conversation has many others."""
    best = subject.matches[0]
    exchanges = Conversation(journal.store, best).exchanges(_REACH)
    # A short conversation seldom has room for a second subject.
    said = sum(len(turn.text) for one in exchanges for turn in one.turns)
    is_short = len(exchanges) <= _FEW_EXCHANGES or said <= _FEW_CHARACTERS
    held = [_words_held(one, subject.weights) for one in exchanges]
    holds_best = [any(turn.id == best.id for turn in one.turns) for one in exchanges]
    fewest = _OF_THE_WORDS * max(
        (h for h, own in zip(held, holds_best, strict=True) if own), default=0
    )
    ids = {entry.id for entry in subject.matches}
    matched = [
        (any(turn.id in ids for turn in one.turns) and (words >= fewest or is_short))
        or any(turn.id in subject.pinned for turn in one.turns)
        for one, words in zip(exchanges, held, strict=True)
    ]
    chosen: list[Exchange] = []
    before: Exchange | None = None
    follows_match = False
    cosines = _cosines(journal, exchanges, matched)
    for exchange, is_match, cosine, words in zip(exchanges, matched, cosines, held, strict=True):
        prompt = exchange.prompt
        is_answer = bool(before and prompt and answers(before, prompt))
        is_choice = bool(prompt and prompt.is_choice)
        if is_short:
            is_near = cosine >= (_ANSWER if is_answer else _IN_SHORT)
        else:
            least = _FOLLOW_UP if before else _SAME_SUBJECT
            enough = fewest / 2 if is_answer else fewest
            is_near = cosine >= least and (words >= enough or (is_answer and is_choice))
        # "Yes, do that" carries a subject on, but "commit and push" adds nothing to it.
        is_chore = bool(prompt and query_of(prompt.text) and not has_subject(prompt))
        # Whatever its words, since a proposal must never stand without the objection to it.
        is_near |= follows_match and cosine >= _ANSWER and is_choice
        if is_match or (is_near and (is_answer or not is_chore)):
            chosen.append(exchange)
        before, follows_match = exchange if is_match or is_near else None, is_match
    return chosen


def _words_held(exchange: Exchange, weights: Mapping[str, float]) -> float:
    text = " ".join(turn.text[:_READ_CHARACTERS] for turn in exchange.turns) if weights else ""
    return sum(weights[word] for word in weights.keys() & map(stem, set(words_of(text))))


def answers(exchange: Exchange, prompt: Turn) -> bool:
    """Whether the next prompt is about this exchange: it objects, or it was asked for."""
    was_asked = exchange.closing is not None and exchange.closing.text.endswith("?")
    return was_asked or prompt.is_choice


def _cosines(journal: EmbeddedStore, exchanges: list[Exchange], matched: list[bool]) -> list[float]:
    """Each exchange's with the nearest one that matched. What is not embedded counts as near."""
    ends = [[turn.id for turn in (one.prompt, one.closing) if turn] for one in exchanges]
    vectors = journal.mean_vectors(ends)
    own = [one for one, is_match in zip(vectors, matched, strict=True) if is_match]
    known = [one for one in own if one is not None]
    return [
        _FOLLOW_UP if one is None or not known else max(float(one @ other) for other in known)
        for one in vectors
    ]


def outcome_of(exchanges: Sequence[Exchange]) -> Turn | None:
    """How they ended. It is the person's word if that was an objection which got no answer."""
    for exchange in reversed(exchanges):
        if exchange.is_finished:
            return exchange.closing
        if (prompt := exchange.prompt) and len(exchanges) > 1 and prompt.is_choice:
            return prompt
    return None


def digest(exchanges: Sequence[Exchange], subject: Subject, room: int) -> list[Quote]:
    """In the order spoken. The outcome and the person's words come first in line for the room."""
    turns = [turn for exchange in exchanges for turn in exchange.turns]
    outcome = outcome_of(exchanges)
    best = next((turn for turn in turns if turn.id == subject.matches[0].id), None)
    if best and (best.kind is TurnKind.PROMPT or best.is_narration):
        best = next(exchange.closing for exchange in exchanges if best in exchange.turns)
    # What the person said next to each turn of the agent's.
    replies = {
        turn.id: later.prompt
        for exchange, later in pairwise(exchanges)
        for turn in exchange.turns
        if later.prompt and turn.kind is not TurnKind.PROMPT
    }
    rejected = {number for number, answer in replies.items() if answer.is_choice}
    prompts = [turn for turn in reversed(turns) if turn.kind is TurnKind.PROMPT]
    prompts.sort(key=lambda turn: not turn.is_choice)
    texts: dict[int, str] = {}

    def quote(turn: Turn | None, most: int) -> None:
        nonlocal room
        if turn is None or turn.is_narration:
            return
        # A proposal that was turned down never stands without the objection.
        is_pinned = turn.id in subject.pinned
        if turn.id in rejected and not is_pinned and replies[turn.id].id not in texts:
            return
        spent = len(texts[turn.id]) + _OVERHEAD if turn.id in texts else 0
        most = min(most, room + spent - _OVERHEAD)
        text = own_words(turn.text) if turn.kind is TurnKind.PROMPT else turn.text
        if text and most >= min(len(text), max(_LEAST, spent)):
            focus = subject.focus if turn.id == subject.matches[0].id else None
            texts[turn.id] = gist(text, most, subject.weights, focus)
            room -= len(texts[turn.id]) + _OVERHEAD - spent

    quote(outcome, min(_OUTCOME, room // 2 if outcome is best else room // 3))
    for turn in turns:
        quote(turn if turn.id in subject.pinned and turn.id not in texts else None, _PROPOSAL)
    # Held back for the turn that matched, which a long conversation's prompts would crowd out.
    reserved = min(_MATCH, 2 * room // 5) if best and best.id not in texts else 0
    room -= reserved
    for prompt in prompts:
        quote(prompt if query_of(prompt.text) or prompt.is_choice else None, _PROMPT)
    room += reserved
    if best and best.id not in texts:
        quote(best, _PROPOSAL if best.id in rejected else _MATCH)
    for turn in (turn for entry in subject.matches[1:] for turn in turns if turn.id == entry.id):
        if turn.id not in texts:
            quote(turn, _PROPOSAL)
    for exchange in reversed(exchanges):
        if (closing := exchange.closing) and closing.id in rejected and closing.id not in texts:
            quote(closing, _PROPOSAL)
    if len(texts) > 2:
        quote(outcome, 2 * _OUTCOME)
    return [
        Quote(turn.entry, _label(turn, outcome, rejected), texts[turn.id])
        for turn in turns
        if turn.id in texts
    ]


def _label(turn: Turn, outcome: Turn | None, rejected: set[int]) -> str:
    if turn.kind is TurnKind.PROMPT:
        return "Person"
    if outcome and turn.id == outcome.id:
        return "Outcome"
    if turn.id in rejected:
        return "Proposed"
    return "Plan" if turn.kind is TurnKind.PLAN else "Agent"
