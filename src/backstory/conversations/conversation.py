"""One conversation, read from the journal only as far as it is asked about."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

from backstory.conversations.left_to_do import left_in, open_tasks
from backstory.conversations.turns import (
    Exchange,
    Turn,
    TurnKind,
    exchanges_in,
    turns_of,
)
from backstory.entries import records
from backstory.errors import InvalidInput
from backstory.limits import LARGEST_INTEGER
from backstory.model import Entry, Filter
from backstory.status.status import Status
from backstory.store import Store
from backstory.store.conversations import ThreadEnd
from backstory.text.gist import gist_line, statements_in
from backstory.text.prompts import is_routine, own_words, query_of, subject_of

_READ_AT_ONCE = 100
# At each end, to find out what it was for and how it went.
_PROMPTS_READ = 6
# A reply of this many characters reports real work.
_LONG_REPLY = 600
# Of a request that can be understood alone, and of one that is a whole sentence.
_FEWEST_WORDS, _SENTENCE_WORDS = 3, 6
_COMMAND_NAME = re.compile(r"\A\s*/[\w:-]+\s")
_GREETING = re.compile(
    r"\A(?:hi|hey|hello|good (?:morning|afternoon|evening))\b(?: \w+)?(?:[,.!]+\s*|\s*\n|$)",
    re.IGNORECASE,
)
_HEADING = re.compile(r"^#+ +.+", re.MULTILINE)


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
        return next((one.prompt for one in self._first_exchanges if one.prompt), None)

    @property
    def first_entry(self) -> Entry:
        return self._first_exchanges[0].turns[0].entry if self._first_exchanges else self.entry

    @property
    def last_exchange(self) -> Exchange:
        return next(reversed(self._last_exchanges), Exchange(None, None))

    @cached_property
    def goal(self) -> Turn | None:
        """The first turn that says what it is about, or else the first with any words."""
        exchanges = self._first_exchanges
        spoken = (one.prompt for one in exchanges if one.prompt and request_of(one.prompt))
        return next(filter(None, map(_goal_in, exchanges)), None) or next(spoken, None)

    @property
    def outcome(self) -> list[Turn]:
        """The reply that settled its goal, then the last one that ended any later work."""
        ended = [one for one in reversed(self._last_exchanges) if one.is_finished]
        work = (one for one in ended if not _is_chore(one.prompt) and _has_result(one))
        answer, last = self._answer, next(work, None)
        if answer and last and last.closing and _place(answer) < _place(last.closing):
            return [answer, last.closing]
        if not answer and (last := last or next(iter(ended), None)):
            answer = last.closing
        return [answer] if answer else []

    @cached_property
    def left_to_do(self) -> list[str]:
        """From the agent's own list of tasks, or else from its last reply."""
        tasks, last = open_tasks(self._store, self.entry), self.last_exchange
        if last.closing and last.is_finished:
            return tasks or left_in(last.closing.text)
        if last.closing:
            return ["the last request, which was not finished", *tasks]
        # "Thanks" and /exit await nothing.
        if last.prompt and subject_of(request_of(last.prompt)[:_LONG_REPLY]):
            return ["the last request, which got no answer", *tasks]
        before = next((one.closing for one in self._last_exchanges[::-1] if one.closing), None)
        return tasks or (left_in(before.text) if before else [])

    @property
    def _answer(self) -> Turn | None:
        """To its goal. "Yes, do that" and an objection each lead to one that replaces it."""
        answer = None
        for one in dropwhile(lambda one: self.goal not in one.turns, self._first_exchanges):
            if answer and not (one.prompt and _carries_on(one.prompt)):
                break
            if _has_result(one) and (one.prompt == self.goal or not _is_chore(one.prompt)):
                answer = one.closing
            elif one.prompt and one.prompt.is_choice:
                answer = None
        return answer

    @cached_property
    def _first_exchanges(self) -> list[Exchange]:
        return self._outline(latest=False)

    @cached_property
    def _last_exchanges(self) -> list[Exchange]:
        first = self.__dict__.get("_first_exchanges")
        is_whole = first and sum(bool(one.prompt) for one in first) < _PROMPTS_READ
        return first if first and is_whole else self._outline(latest=True)

    def _outline(self, *, latest: bool) -> list[Exchange]:
        ids = self._store.conversations.outline(self.entry.id, _PROMPTS_READ, latest=latest)
        return exchanges_in(turns_of(self._standing(ids)))

    def _standing(self, ids: list[int]) -> list[Entry]:
        found = self._store.entries.get_many(ids)
        entries = (found[number] for number in ids if number in found)
        return [entry for entry in entries if not Status.stored(entry).is_withdrawn]


def has_subject(prompt: Turn) -> bool:
    return not is_routine(own_words(prompt.text))


def request_of(prompt: Turn) -> str:
    """The person's words, which may follow a greeting or a slash command."""
    text = own_words(prompt.text) or own_words(_COMMAND_NAME.sub("", prompt.text, count=1))
    return _GREETING.sub("", text, count=1)


def goal_line(goal: Turn, most: int) -> str:
    return gist_line(request_of(goal) if goal.asks else _heading_in(goal) or goal.text, most)


def _goal_in(exchange: Exchange) -> Turn | None:
    prompt, closing = exchange.prompt, exchange.closing
    request = request_of(prompt) if prompt and not prompt.is_answer else ""
    is_long = closing is not None and len(closing.text) >= _LONG_REPLY
    words = len(request.split(maxsplit=_SENTENCE_WORDS)) if request.isascii() else _FEWEST_WORDS
    if not is_routine(request) and (words >= _FEWEST_WORDS or (is_long and words > 1)):
        return exchange.prompt
    # "Can you review this branch?" names no subject, and yet is all that a session may be for.
    is_a_job = words >= _SENTENCE_WORDS or (is_long and words >= _FEWEST_WORDS)
    if is_a_job and query_of(request):
        return exchange.prompt
    # After a bare command such as /review, only the reply says what it was about.
    return closing if closing and is_long and _heading_in(closing) else None


def _heading_in(reply: Turn) -> str | None:
    heading = _HEADING.search(reply.text, 0, _LONG_REPLY)
    return next(statements_in(heading[0]), None) if heading else None


def _is_chore(prompt: Turn | None) -> bool:
    """Such as "commit and push". "Yes, go on" is none, since it may lead to any work."""
    request = request_of(prompt)[:_LONG_REPLY] if prompt else ""
    return is_routine(request) and bool(subject_of(request))


def _carries_on(prompt: Turn) -> bool:
    request = request_of(prompt)[:_LONG_REPLY]
    is_assent = is_routine(request) and not subject_of(request)
    return is_assent or (prompt.is_choice and not request.endswith("?"))


def _has_result(exchange: Exchange) -> bool:
    closing = exchange.closing
    return closing is not None and exchange.is_finished and any(statements_in(closing.text))


def _place(turn: Turn) -> tuple[str, int]:
    return turn.entry.timestamp, turn.id


class Family(NamedTuple):
    """A conversation, and the threads of its subagents at any depth."""

    end: ThreadEnd
    subagents: list[str]

    @property
    def threads(self) -> list[str]:
        return [self.end.thread, *self.subagents]


def families_in(store: Store, scope: Filter) -> list[Family]:
    """A subagent whose parent is not in the journal stands alone."""
    ends = store.conversations.endings(scope)
    parents = {end.thread: end.parent for end in ends}
    subagents: dict[str, list[str]] = {}
    for thread in parents:
        path = [thread]
        while (parent := parents[path[-1]]) in parents and parent and parent not in path:
            path.append(parent)
        # Of threads that name each other as parents, the same one always stands for all.
        root = min(path[path.index(parent) :]) if parent in path else path[-1]
        subagents.setdefault(root, []).extend([thread] if root != thread else [])
    return [Family(end, subagents[end.thread]) for end in ends if end.thread in subagents]


def latest_conversations(
    store: Store, where: Filter, limit: int, branch: str | None = None
) -> list[Conversation]:
    """Newest first, each held by its last turn. Those that a program ran only fill up the rest."""
    ids = store.conversations.last_turns(where, limit, branch=branch)
    if len(ids) < limit:
        ids += store.conversations.last_turns(where, limit - len(ids), branch=branch, scripted=True)
    found = store.entries.get_many(ids)
    return [Conversation(store, found[number]) for number in ids if number in found]
