"""Making a reply small enough for an agent's context, and saying how to get the rest."""

import json
from collections.abc import Iterator
from typing import Any

from backstory.model import WITH_ENTRY_TYPE, Reply

SEARCH_CHARACTERS = 4_000
REPLY_CHARACTERS = 40_000

# Fields that an agent does not act on. Any other field, including a new one, is sent.
_UNUSED = frozenset(
    """author autoContext enrichmentStatus importance importanceBreakdown isPersonal metadata score
    searchMode thread updatedAt uuid""".split()  # noqa: SIM905
)
_DEFAULTS = {"source": "personal", "entryType": "personal_reflection", "version": 1}
# Hits are shortened, step by step, until this many fit.
_LEAST_HITS = 5
_PASSAGE_CHARACTERS = (500, 350, 250, 160)
_FILES_SHOWN = 3
# Reserved for a hint that is added later, such as how to get the rest.
HINT_CHARACTERS = 300


def size_of(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False))


def plain(value: Any) -> Any:
    """Without empty fields, default values and fields that an agent does not use."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_shared = value.get("source") == "team"
    return {
        name: plain(field)
        for name, field in value.items()
        if name not in _UNUSED or (name == "author" and is_shared)
        if (field not in (None, []) or name == "entries") and field != _DEFAULTS.get(name)
    }


def few_hits(reply: Reply, one_project: bool, is_grouped: bool = False) -> Reply:
    """A search's reply within `SEARCH_CHARACTERS`. The first hit keeps the most text.

    Grouped hits come cut to size already, but for the notes and commits after the first.
    """
    room = SEARCH_CHARACTERS - HINT_CHARACTERS - size_of(reply | {"entries": []})
    hits = _each_turn_once(reply["entries"])
    for most in _PASSAGE_CHARACTERS:
        sizes = [
            room if is_grouped and (not n or "turn" in hit) else most * (1 if n else 2)
            for n, hit in enumerate(hits)
        ]
        short = [_short(hit, size, one_project) for hit, size in zip(hits, sizes, strict=True)]
        if (count := fitting(short, room)) >= min(_LEAST_HITS, len(hits)):
            break
    return reply | {"entries": short[: count or 1]}


def many_hits(reply: Reply) -> Reply:
    room = REPLY_CHARACTERS - HINT_CHARACTERS - size_of(reply | {"entries": []})
    return reply | {"entries": reply["entries"][: fitting(reply["entries"], room) or 1]}


def fitting(items: list[Any], room: int) -> int:
    """How many of the first items fit."""
    for count, item in enumerate(items):
        room -= size_of(item) + len(", ")
        if room < 0:
            return count
    return len(items)


def start_of(text: str, room: int) -> str:
    """As much of a text as fits once it is escaped."""
    text = text[: max(room, 0)]
    while text and (size := size_of(text)) > room:
        text = text[: len(text) * room // size]
    return text


def with_hint(reply: Reply, hint: str) -> Reply:
    return reply | {"hint": " ".join(filter(None, [reply.get("hint"), hint]))}


def within(reply: Reply, most: int) -> Reply:
    """The last resort for a reply of any shape: its largest parts are cut until it fits."""
    if size_of(reply) <= most:
        return reply
    hint = "This reply was cut to fit. Ask for less, or read one entry with get_entry_by_id."
    cut: Reply = json.loads(json.dumps(with_hint(reply, hint) | {"truncated": True}))
    while (excess := size_of(cut) - most) > 0 and (parts := [*_parts(cut)]):
        holder, key = max(parts, key=lambda part: size_of(part[0][part[1]]))
        part = holder[key]
        room = max(size_of(part) - excess, size_of(part) // 2)
        if isinstance(part, str):
            holder[key] = start_of(part, room)
        else:
            holder[key] = part[: min(fitting(part, room) or 1, len(part) - 1)]
    return cut | {"count": len(cut["entries"])} if {"count", "entries"} <= cut.keys() else cut


def text_within(text: str) -> str:
    notice = "\n\n[Cut to fit. search_entries and get_entry_by_id read the rest.]"
    return text[: REPLY_CHARACTERS - len(notice)] + notice if len(text) > REPLY_CHARACTERS else text


def _parts(holder: Any) -> Iterator[tuple[Any, Any]]:
    """Where there is a text or a list that can be made shorter. A list keeps its first item."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, str | list) and len(value) > 1 and key != "hint":
            yield holder, key
        elif isinstance(value, dict | list):
            yield from _parts(value)


def _each_turn_once(hits: list[Reply]) -> list[Reply]:
    """Hits of one exchange share its prompt and its ending, which need showing only once."""
    shown: set[tuple[object, int]] = set()
    result = []
    for hit in hits:
        source, exchange = hit.get("source"), hit.get("exchange", {})
        shown.add((source, hit.get("id", 0)))
        ends = {
            name: {"id": turn["id"]} if (source, turn["id"]) in shown else turn
            for name, turn in exchange.items()
        }
        shown.update((source, turn["id"]) for turn in exchange.values())
        result.append(hit | {"exchange": ends} if ends else hit)
    return result


def _short(hit: Reply, most: int, one_project: bool) -> Reply:
    short = _cut(hit, most) | {"timestamp": hit["timestamp"][:10]}
    # The snippet shows why a hit matched, which only a cut can hide.
    if short.pop("snippet", "").replace("**", "").strip("… ") not in " ".join(
        f"{short.get('title', '')} {short['content']}".replace("**", "").split()
    ):
        short["snippet"] = hit["snippet"]
    if one_project:
        short.pop("project", None)
    if hit["contentType"] not in WITH_ENTRY_TYPE:
        short.pop("entryType", None)
    if "turn" in hit:
        # They are whatever its exchange happened to touch.
        short.pop("files", None)
        short.pop("fileCount", None)
    elif len(files := hit.get("files", [])) > _FILES_SHOWN:
        short |= {"files": files[:_FILES_SHOWN], "fileCount": hit.get("fileCount", len(files))}
    if exchange := hit.get("exchange"):
        # Give the ending more room than the prompt: it is often the answer.
        short["exchange"] = {
            name: _cut(
                {field: turn[field] for field in ("id", "content", "truncated") if field in turn},
                most // 3 if name == "asked" else most,
            )
            for name, turn in exchange.items()
        }
    return short


def _cut(entry: Reply, most: int) -> Reply:
    if len(entry.get("content", "")) <= most:
        return entry
    return entry | {"content": entry["content"][:most], "truncated": True}
