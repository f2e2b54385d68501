"""Choosing the memories that are worth an agent's attention unasked."""

import json
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backstory import limits
from backstory.agents.hook_input import HookInput
from backstory.agents.injected import Injected
from backstory.model import Reply

if TYPE_CHECKING:
    from backstory.journal import Journal

# A wrong memory costs more when nobody asked for one, so this is well above `weak`.
CONFIDENT = 0.75
MOST_MEMORIES = 3

# Some will have been given already, or be tool output.
_CANDIDATES = 8
_TURNS_TO_ANSWER = 20
_TRANSCRIPT_BYTES = 8 * limits.MB
_UUID_CHARACTERS = 36
_NOTE_OPENING = 80


class Memory(NamedTuple):
    hit: Reply
    # A question or an error is of little use without what the assistant made of it.
    answer: Reply | None = None


def recall(
    journal: "Journal", event: HookInput, query: str, error: str | None, injected: Injected
) -> list[Memory]:
    memories: list[Memory] = []
    said: set[str] = set()
    for hit in _candidates(journal, event.session, query, error):
        if hit in injected or _is_in_conversation(hit, event.transcript):
            said.add(hit["content"])
        if hit["content"] in said or any(_is_same(hit, memory.answer) for memory in memories):
            continue
        said.add(hit["content"])
        answer = _answer_to(journal, hit)
        is_known = answer and (answer in injected or any(_is_same(m.hit, answer) for m in memories))
        if is_known and hit.get("role") == "user":
            continue
        memories.append(Memory(hit, None if is_known else answer))
        if len(memories) == MOST_MEMORIES:
            break
    return memories


def _candidates(
    journal: "Journal", session: str | None, query: str, error: str | None
) -> Iterator[Reply]:
    exact = []
    if error:
        exact = journal.search(f"“{error}”", limit=_CANDIDATES, not_thread=session)["entries"]
    # The same error turns up in run after run, and one is enough.
    yield from [hit for hit in exact if hit["contentType"] != "tool"][:1]
    yield from [hit for hit in exact if hit["contentType"] == "tool"][:1]
    for hit in journal.search(query, limit=_CANDIDATES, not_thread=session)["entries"]:
        if hit["contentType"] != "tool" and hit["match"] != "weak" and _is_confident(hit):
            yield hit


def _is_confident(hit: Reply) -> bool:
    return bool(hit.get("confidence", 0) >= CONFIDENT)


def _answer_to(journal: "Journal", hit: Reply) -> Reply | None:
    """The assistant's last word before the user spoke again."""
    if hit.get("role") not in ("user", "tool"):
        return None
    found = journal.get(
        hit["id"], include_relationships=False, context=_TURNS_TO_ANSWER, source=hit["source"]
    )
    answer = None
    for turn in found["context"]["after"]:
        if turn.get("role") == "user":
            break
        if turn.get("role") == "assistant":
            answer = turn | {"source": hit["source"]}
    return answer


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
