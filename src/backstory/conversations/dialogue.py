"""A conversation laid out for a person: each turn's part in it, with its subagents in place."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from heapq import merge
from itertools import pairwise

from backstory.agents.catalogue import resume_command
from backstory.conversations.turns import Turn, TurnKind, turns_of
from backstory.entries import records
from backstory.errors import InvalidInput
from backstory.limits import LARGEST_INTEGER
from backstory.model import Entry, Reply
from backstory.replies import entry_reply, without_nulls
from backstory.store import Store
from backstory.text.times import parse_moment, stamp

# What an agent does on the way to its answer.
STEPS = (TurnKind.NARRATION, TurnKind.TOOL)
# How long after its parent's last turn a subagent may still start.
_TO_START = timedelta(hours=1)


def read_dialogue(store: Store, entry_id: int, size: int | None) -> Reply:
    """All of an entry's conversation, or the `size` turns around it, however long the rest is.

    A subagent's turn is read inside its parent's conversation.
    """
    with store.db.reading():
        turn = records.require(store, entry_id)
        if turn.thread is None:
            raise InvalidInput(
                f"Entry {entry_id} is not part of a conversation.", "Read it on its own."
            )
        path = _path_to(store, turn)
        reader = _Reader(store, path)
        reply = reader.read(path[0], size or LARGEST_INTEGER - 1)
        resume = resume_command(path[0].thread or "", path[0].metadata or {})
        folder = resume and store.conversations.first_folder(path[0].thread or "")
    return {"success": True, **reply, **without_nulls({"resume": resume, "folder": folder})}


def _path_to(store: Store, turn: Entry) -> list[Entry]:
    """A turn of each conversation, from the outermost down to this one."""
    path = [turn]
    while (parent := (path[0].metadata or {}).get("parent_thread")) and isinstance(parent, str):
        number = store.conversations.turn_at(parent, _opening(store, path[0]).timestamp)
        if number is None or any(one.thread == parent for one in path):
            break
        path.insert(0, records.require(store, number))
    return path


def _opening(store: Store, turn: Entry) -> Entry:
    return records.require(store, store.conversations.extents([turn.id])[turn.id][0] or turn.id)


class _Reader:
    def __init__(self, store: Store, path: list[Entry]) -> None:
        self._store = store
        self._inner = {outer.thread: inner for outer, inner in pairwise(path)}
        self._read: set[str | None] = set()

    def read(self, centre: Entry, size: int) -> Reply:
        """`earlier` and `later` name the turns just off the page.

        `asked` and `ended` are the ends of the centre's exchange, if they are off it too.
        """
        store = self._store
        self._read.add(centre.thread)
        ids, earlier, later = self._window(centre, size)
        extent = store.conversations.extents([centre.id])[centre.id]
        exchanges = store.conversations.exchanges([centre.id, ids[-1]])
        asked, ended = (None if one in ids else one for one in exchanges[centre.id])
        opening = extent.opening or ids[0]
        entries = store.entries.get_many([*ids, *filter(None, (opening, asked, ended, later))])
        is_closed = not later or exchanges[ids[-1]].closing in (None, ids[-1])
        turns = _joined(turns_of([entries[one] for one in ids], is_closed=is_closed))
        until = entries[later].timestamp if later else _soon_after(turns[-1]["timestamp"])
        subagents = self._subagents(centre, turns[0]["timestamp"], until, size)
        reply = {
            "thread": centre.thread,
            "opening": entry_reply(entries[opening]),
            "prompts": extent.prompts,
            "turns": _reports_last(merge(turns, subagents, key=lambda turn: turn["timestamp"])),
            "earlier": earlier,
            "last": later and extent.last_reply,
            "later": later,
            "asked": _turn(Turn(entries[asked], TurnKind.PROMPT)) if asked and earlier else None,
            "ended": _turn(Turn(entries[ended], TurnKind.CLOSING)) if ended and later else None,
        }
        return without_nulls(reply)

    def _window(self, centre: Entry, size: int) -> tuple[list[int], int | None, int | None]:
        """Room that one side has no use for goes to the other."""
        before, after = self._store.conversations.around(centre.id, size + 1, any_project=True)
        before.reverse()
        back = min(len(before), max(size // 2, size - len(after)))
        ahead = size - back
        ids = [*reversed(before[:back]), centre.id, *after[:ahead]]
        return ids, next(iter(before[back:]), None), next(iter(after[ahead:]), None)

    def _subagents(self, parent: Entry, since: str, before: str, size: int) -> list[Reply]:
        """They share as much room again as their parent has. The one that was asked for has all."""
        store, inner = self._store, self._inner.get(parent.thread)
        firsts = store.conversations.subagents(parent.thread or "", since, before)
        centres = {one.thread: one for one in store.entries.get_many(firsts).values()}
        centres |= {inner.thread: inner} if inner else {}
        read = [
            self.read(centre, size if centre is inner else size // len(centres))
            for thread, centre in centres.items()
            if thread not in self._read
        ]
        placed = [
            one | {"turn": "subagent", "timestamp": one["opening"]["timestamp"]} for one in read
        ]
        return sorted(placed, key=lambda one: one["timestamp"])


def _joined(turns: list[Turn]) -> list[Reply]:
    """A long turn is stored in parts. It is shown as one, whose `parts` are the later ids."""
    joined: list[Reply] = []
    key = None
    for turn in turns:
        own, mark, _ = (turn.entry.source_id or "").rpartition("+")
        if not (turn.entry.is_turn and mark and own == key):
            joined.append(_turn(turn))
            key = own if turn.entry.is_turn and mark else turn.entry.source_id
            continue
        whole = joined[-1]
        whole["content"] += "\n" * (not whole["content"][-1].isspace()) + turn.text
        whole |= {"turn": turn.kind.value, "parts": [*whole.get("parts", ()), turn.id]}
    return joined


def _reports_last(turns: Iterable[Reply]) -> list[Reply]:
    """A report has the time of the call that asked for it, but belongs after the work."""
    ordered: list[Reply] = []
    # Where the calls began that have had no reply or prompt since.
    start = 0
    for turn in turns:
        ordered.append(turn)
        if turn["turn"] == "subagent":
            ordered[start:] = sorted(
                ordered[start:], key=lambda one: one["turn"] == TurnKind.REPORT
            )
        elif turn["turn"] not in (TurnKind.REPORT, TurnKind.TOOL):
            start = len(ordered)
    return ordered


def _turn(turn: Turn) -> Reply:
    entry = turn.entry
    reply = {
        "id": entry.id,
        "turn": turn.kind.value,
        "timestamp": entry.timestamp,
        "author": entry.author,
        "contentType": entry.content_type,
        "title": entry.title,
        "content": entry.content,
        "failed": (entry.metadata or {}).get("failed"),
        "withdrawn": (entry.metadata or {}).get("withdrawn"),
    }
    return without_nulls(reply)


def _soon_after(stored: str) -> str:
    with suppress(InvalidInput, OverflowError):
        return stamp(parse_moment(stored) + _TO_START)
    return stored
