"""One conversation, read from the journal only as far as it is asked about."""

from collections.abc import Iterator
from functools import cached_property

from backstory.conversations.left_to_do import left_in, open_tasks
from backstory.conversations.turns import (
    Exchange,
    Turn,
    TurnKind,
    exchanges_in,
    exchanges_of,
    turns_of,
)
from backstory.entries import records
from backstory.errors import InvalidInput
from backstory.limits import LARGEST_INTEGER
from backstory.model import Entry, Filter
from backstory.status.status import Status
from backstory.store import Store
from backstory.text.prompts import is_routine, own_words

_READ_AT_ONCE = 100
# At each end, to find out what it was for and how it went.
_PROMPTS_READ = 6


class Conversation:
    def __init__(self, store: Store, entry: Entry) -> None:
        """`entry` is any of its turns. Only those of the same project are read."""
        if entry.thread is None:
            raise InvalidInput(
                f"Entry {entry.id} is not part of a conversation.", "Read it with get_entry_by_id."
            )
        self.thread = entry.thread
        self.entry = entry
        self._store = store

    @classmethod
    def holding(cls, store: Store, entry_id: int) -> "Conversation":
        return cls(store, records.require(store, entry_id))

    @cached_property
    def ids(self) -> list[int]:
        """Of all its turns, tool output included."""
        before, after = self._store.conversations.around(self.entry.id, LARGEST_INTEGER)
        return [*before, self.entry.id, *after]

    def entries(self, offset: int) -> Iterator[tuple[int, Entry]]:
        """Each with its place among `ids`."""
        for start in range(offset, len(self.ids), _READ_AT_ONCE):
            ids = self.ids[start : start + _READ_AT_ONCE]
            entries = self._store.entries.get_many(ids)
            yield from ((n, entries[i]) for n, i in enumerate(ids, start) if i in entries)

    def exchanges(self, reach: int) -> list[Exchange]:
        """Those within `reach` spoken turns of `entry`, without what was taken back."""
        before, after = self._store.conversations.around(self.entry.id, reach, spoken=True)
        entries = self._standing([*before, self.entry.id, *after])
        turns = turns_of(entries, is_closed=len(after) < reach)
        return exchanges_in(turn for turn in turns if turn.kind is not TurnKind.TOOL)

    @property
    def opening(self) -> Turn | None:
        """Its first prompt, or the plan that it began with."""
        return next(iter(self._first_prompts), None)

    @property
    def last_exchange(self) -> Exchange:
        return next(reversed(self._last_exchanges), Exchange(None, None))

    @property
    def goal(self) -> Turn | None:
        """The first prompt or plan that has a subject of its own, or else the first of any."""
        spoken = [turn for turn in self._first_prompts if own_words(turn.text)]
        return next((turn for turn in spoken if has_subject(turn)), next(iter(spoken), None))

    @property
    def outcome(self) -> Turn | None:
        """The last reply that ends a piece of work, and not just "commit and push"."""
        ended = [one for one in reversed(self._last_exchanges) if one.is_finished]
        on_subject = (one for one in ended if not one.prompt or has_subject(one.prompt))
        return exchange.closing if (exchange := next(on_subject, next(iter(ended), None))) else None

    @cached_property
    def left_to_do(self) -> list[str]:
        """From the agent's own list of tasks, or else from its last reply."""
        tasks, closing = open_tasks(self._store, self.entry), self.last_exchange.closing
        if closing is None:
            return ["the last request, which got no answer", *tasks]
        return tasks or left_in(closing.text)

    @cached_property
    def _first_prompts(self) -> list[Turn]:
        ids = self._store.conversations.outline(self.entry.id, _PROMPTS_READ, latest=False)
        return [turn for turn in map(Turn.of, self._standing(ids)) if turn.asks]

    @cached_property
    def _last_exchanges(self) -> list[Exchange]:
        ids = self._store.conversations.outline(self.entry.id, _PROMPTS_READ, latest=True)
        entries = self._standing(ids)
        found = exchanges_of(self._store, entries)
        # The last turn is of the same exchange as the last prompt.
        by_prompt = {
            one.prompt and one.prompt.id: one for entry in entries if (one := found.get(entry.id))
        }
        return list(by_prompt.values())

    def _standing(self, ids: list[int]) -> list[Entry]:
        found = self._store.entries.get_many(ids)
        entries = (found[number] for number in ids if number in found)
        return [entry for entry in entries if not Status.stored(entry).is_withdrawn]


def has_subject(prompt: Turn) -> bool:
    return not is_routine(own_words(prompt.text))


def latest_conversations(
    store: Store, where: Filter, limit: int, branch: str | None = None
) -> list[Conversation]:
    """Newest first, each held by its last turn. Those that a program ran only fill up the rest."""
    ids = store.conversations.last_turns(where, limit, branch=branch)
    if len(ids) < limit:
        ids += store.conversations.last_turns(where, limit - len(ids), branch=branch, scripted=True)
    found = store.entries.get_many(ids)
    return [Conversation(store, found[number]) for number in ids if number in found]
