"""The turns of a conversation with an agent, and the exchanges that they make up."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from backstory.model import OUTPUT_TYPES, Entry
from backstory.store import Store
from backstory.text.prompts import is_objection

AGENT_ROLES = ("user", "assistant", "tool")
# A reply this long between two tool calls is a finding, and no longer narration.
_FINDING_WORDS = 40
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_ANNOUNCEMENT = re.compile(r":$|^(?:\w+,? )?let me (?!know)", re.IGNORECASE)


class TurnKind(StrEnum):
    PROMPT = "prompt"
    # What an agent says between tool calls.
    NARRATION = "narration"
    # The last reply before the next prompt.
    CLOSING = "closing"
    PLAN = "plan"
    # What a subagent hands back.
    REPORT = "report"
    TOOL = "tool"
    # Talk among people, which has no such roles.
    MESSAGE = "message"


def kind_of(role: str | None, content_type: str, marked: object, closes: bool) -> TurnKind:
    """`marked` is the `turn` that a transcript's reader put in the metadata."""
    if content_type in OUTPUT_TYPES or role == "tool":
        return TurnKind.TOOL
    if role != "assistant":
        return TurnKind.PROMPT if role == "user" else TurnKind.MESSAGE
    if marked in (TurnKind.PLAN, TurnKind.REPORT):
        return TurnKind(str(marked))
    return TurnKind.CLOSING if closes else TurnKind.NARRATION


@dataclass(frozen=True, slots=True)
class Turn:
    entry: Entry
    kind: TurnKind

    @classmethod
    def of(cls, entry: Entry, *, closes: bool = False) -> "Turn":
        marked = (entry.metadata or {}).get("turn")
        return cls(entry, kind_of(entry.role, entry.content_type, marked, closes))

    @property
    def id(self) -> int:
        return self.entry.id

    @property
    def text(self) -> str:
        return self.entry.content

    @property
    def asks(self) -> bool:
        """A plan that the person approved stands for a prompt."""
        return self.kind in (TurnKind.PROMPT, TurnKind.PLAN)

    @property
    def is_answer(self) -> bool:
        """The person's reply to the agent's question, or their reason for refusing a call."""
        return (self.entry.metadata or {}).get("turn") == "answer"

    @property
    def is_choice(self) -> bool:
        """Whether the person objects in it, or picks an answer to the agent's question."""
        return self.kind is TurnKind.PROMPT and (self.is_answer or is_objection(self.text))

    @property
    def is_narration(self) -> bool:
        """Such as "Now the tests:", which also ends an exchange that was interrupted."""
        if self.kind not in (TurnKind.NARRATION, TurnKind.CLOSING):
            return False
        if len(self.text.split(maxsplit=_FINDING_WORDS)) >= _FINDING_WORDS:
            return False
        last = _SENTENCE_END.split(self.text.strip())[-1]
        return self.kind is TurnKind.NARRATION or bool(_ANNOUNCEMENT.search(last))


@dataclass(frozen=True, slots=True)
class Exchange:
    """A prompt and all that follows it, up to the next."""

    prompt: Turn | None
    closing: Turn | None
    # What was said in between, as far as it was read.
    between: tuple[Turn, ...] = ()

    @property
    def turns(self) -> list[Turn]:
        return [turn for turn in (self.prompt, *self.between, self.closing) if turn]

    @property
    def is_finished(self) -> bool:
        return self.closing is not None and not self.closing.is_narration

    def before(self, moment: str) -> "Exchange":
        """As it stood then."""
        prompt, closing = (
            turn if turn and turn.entry.timestamp < moment else None
            for turn in (self.prompt, self.closing)
        )
        between = tuple(turn for turn in self.between if turn.entry.timestamp < moment)
        return Exchange(prompt, closing, between)


def turns_of(entries: Sequence[Entry], *, is_closed: bool = True) -> list[Turn]:
    """For consecutive entries. `is_closed` says that their last exchange has no further reply."""
    turns, is_last = [], is_closed
    for entry in reversed(entries):
        turns.append(turn := Turn.of(entry, closes=is_last))
        if turn.kind not in (TurnKind.TOOL, TurnKind.MESSAGE):
            is_last = turn.kind is TurnKind.PROMPT
    return turns[::-1]


def exchanges_in(turns: Iterable[Turn]) -> list[Exchange]:
    groups: list[list[Turn]] = []
    for turn in turns:
        if turn.kind is TurnKind.PROMPT or not groups:
            groups.append([])
        groups[-1].append(turn)
    exchanges = []
    for group in groups:
        prompt = group.pop(0) if group[0].asks else None
        closing = group.pop() if group and group[-1].entry.role == "assistant" else None
        exchanges.append(Exchange(prompt, closing, tuple(group)))
    return exchanges


def exchanges_of(store: Store, entries: Sequence[Entry]) -> dict[int, Exchange]:
    """The two ends of each turn's exchange, by the turn's id.

    For tool output, `between` holds what the agent said next, which is usually the diagnosis.
    """
    turns = [entry for entry in entries if entry.thread and entry.role in AGENT_ROLES]
    if not turns:
        return {}
    ends = store.conversations.exchanges([turn.id for turn in turns])
    outputs = [turn.id for turn in turns if turn.role == "tool"]
    neighbours = store.conversations.neighbours(outputs) if outputs else {}
    following = {number: around[2] for number, around in neighbours.items()}
    wanted = {*following.values(), *(number for pair in ends.values() for number in pair)}
    found = store.entries.get_many([number for number in wanted if number])

    def turn(number: int | None, closing: int | None) -> Turn | None:
        return Turn.of(found[number], closes=number == closing) if number in found else None

    exchanges = {}
    for number, (prompt, closing) in ends.items():
        asked, then = turn(prompt, closing), turn(closing and following.get(number), closing)
        between = (then,) if then and then.id != closing else ()
        asked = asked if asked and asked.asks else None
        exchanges[number] = Exchange(asked, turn(closing, closing), between)
    return exchanges
