"""Choosing the memories that are worth an agent's attention unasked."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path

from backstory import limits
from backstory.hooks.framing import Memory
from backstory.hooks.hooks import HookInput
from backstory.hooks.injected import Injected
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.model import UNINJECTED_TYPES, Reply

# A wrong memory costs more when nobody asked for one, so this is well above `weak`.
CONFIDENT = 0.75
MOST_MEMORIES = 3

# Some will have been given already, or be tool output.
_CANDIDATES = 8
_TURNS_TO_ANSWER = 50
_STALENESS_SECONDS = 0.12
_TRANSCRIPT_BYTES = 8 * limits.MB
_UUID_CHARACTERS = 36
_NOTE_OPENING = 80


def recall(
    journal: Journal, event: HookInput, query: str, error: str | None, injected: Injected
) -> list[Memory]:
    memories: list[Memory] = []
    said: set[str] = set()
    for hit in _candidates(journal, event.session, query, error):
        if hit in injected or _is_in_conversation(hit, event.transcript):
            said.add(hit["content"])
        if hit["content"] in said or any(_is_same(hit, one.answer) for one in memories):
            continue
        said.add(hit["content"])
        memory = _memory_of(journal, hit)
        answer = memory.answer
        is_known = answer and (answer in injected or any(_is_same(m.hit, answer) for m in memories))
        if is_known and hit.get("role") == "user":
            continue
        memories.append(Memory(memory.hit) if is_known else memory)
        if len(memories) == MOST_MEMORIES:
            break
    return memories


def _candidates(
    journal: Journal, session: str | None, query: str, error: str | None
) -> Iterator[Reply]:
    def search(text: str) -> list[Reply]:
        # Most hits are passed over, so only the chosen few are checked for staleness.
        unmarked = Host(journal).marking_within(0)
        return list(unmarked.search(text, limit=_CANDIDATES, not_thread=session)["entries"])

    exact = search(f"“{error}”") if error else []
    # The same error turns up in run after run, and one is enough.
    yield from [hit for hit in exact if hit["contentType"] not in UNINJECTED_TYPES][:1]
    yield from [hit for hit in exact if hit["contentType"] in UNINJECTED_TYPES][:1]
    yield from _without_bystanders(filter(_is_confident, search(query)))


def _without_bystanders(hits: Iterable[Reply]) -> Iterator[Reply]:
    """Any turn near a good one scores well, so all but the best need the query's words."""
    threads: set[str] = set()
    for hit in hits:
        if hit.get("thread") not in threads or hit["match"] != "semantic":
            yield hit
        if hit["contentType"] == "message" and "thread" in hit:
            threads.add(hit["thread"])


def _is_confident(hit: Reply) -> bool:
    is_prose = hit["contentType"] not in UNINJECTED_TYPES
    return bool(is_prose and hit["match"] != "weak" and hit.get("confidence", 0) >= CONFIDENT)


def _memory_of(journal: Journal, hit: Reply) -> Memory:
    turns = _TURNS_TO_ANSWER if hit.get("role") in ("user", "tool") else 0
    hurried = Host(journal).marking_within(_STALENESS_SECONDS)
    found = hurried.get(hit["id"], context=turns, source=hit["source"])
    if stale := found["entry"].get("stale"):
        hit = hit | {"stale": stale}
    after = found["context"]["after"] if turns else []
    replies = [
        turn | {"source": hit["source"]}
        for turn in takewhile(lambda turn: turn.get("role") != "user", after)
        if turn.get("role") == "assistant"
    ]
    # The last word before the user spoke again is the conclusion; the rest is working out.
    return Memory(hit, replies[-1] if replies else None)


def _is_same(hit: Reply, other: Reply | None) -> bool:
    return other is not None and (hit["source"], hit["id"]) == (other["source"], other["id"])


def _is_in_conversation(hit: Reply, transcript: Path | None) -> bool:
    """A fork holds turns that are stored under its parent's thread, and a note has no thread."""
    if transcript is None:
        return False
    if hit["contentType"] == "note":
        trace = json.dumps(hit["content"][:_NOTE_OPENING], ensure_ascii=False)[:-1]
        written = '"content": ?' + re.escape(trace)
        return bool(re.search(written.encode(errors="replace"), _end_of(transcript)))
    uuid = hit.get("sourceId", "")[:_UUID_CHARACTERS] if "role" in hit else ""
    return bool(uuid) and f'"{uuid}"'.encode(errors="replace") in _end_of(transcript)


@cache
def _end_of(transcript: Path) -> bytes:
    try:
        with transcript.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TRANSCRIPT_BYTES))
            return file.read()
    except OSError:
        return b""
