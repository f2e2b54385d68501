"""Changing one member of a JSON file, leaving its layout and comments as they are."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
# A comment that is never closed is passed over in one step, and left for the parser to refuse.
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[}}\]])")
_GAP = re.compile(r"[\s:,]*")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)
_decode = json.JSONDecoder().raw_decode


# The names of members, and the positions of items in lists.
Route = Sequence[str | int]


class _Member(NamedTuple):
    name: str | int
    start: int
    value: int
    end: int


def parse(text: str, *, with_comments: bool) -> Any:
    """Raises `ValueError`. Comments bring trailing commas with them, as in VS Code."""
    strict = _strict(text) if with_comments else text
    return json.loads(strict) if strict.strip() else {}


def put(text: str, path: Route, value: Any) -> str:
    """Set a member, making the objects that lead to it if need be."""
    if not _strict(text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip("\n")
    strict = _strict(text)
    opening, depth, member = _descend(strict, path)
    for name in reversed(path[depth + 1 :]):
        value = {name: value}
    members, closing = _members(strict, opening)
    if member and isinstance(value, list) and strict[member.value] == "[":
        old = _decode(strict, member.value)[0]
        kept = [item for item in old if item in value]
        # Items come and go one at a time, so that the others keep their layout.
        if kept and kept == value[: len(kept)]:
            for position in range(len(kept), len(value)):
                text = put(text, [*path, len(old) + position - len(kept)], value[position])
            for position in reversed(range(len(old))):
                text = text if old[position] in value else drop(text, [*path, position])
            return text
    step = found.group() if (found := _INDENT.search(strict)) else "  "
    is_one_line = bool(members) and "\n" not in text[opening:closing]
    margin = _margin(text, members[-1].start) if members else _margin(text, opening) + step
    written = json.dumps(value, indent=None if is_one_line else step, ensure_ascii=False)
    written = written.replace("\n", f"\n{margin}")
    if member:
        return text[: member.value] + written + text[member.end :]
    label = f"{json.dumps(path[depth])}: " if strict[opening] == "{" else ""
    added = (" " if is_one_line else f"\n{margin}") + label + written
    place = len(text[:closing].rstrip())
    if not members:
        return f"{text[:place]}{added}\n{_margin(text, opening)}{text[closing:]}"
    end = members[-1].end
    if "," in _blanked(_COMMENT, text[end:closing]):
        return f"{text[:place]}{added},{text[place:]}"
    return f"{text[:end]},{text[end:place]}{added}{text[place:]}"


def drop(text: str, path: Route) -> str:
    """Remove a member that is there."""
    strict = _strict(text)
    opening, _, member = _descend(strict, path)
    assert member
    members, closing = _members(strict, opening)
    bare = _blanked(_COMMENT, text)
    before, after = text[: member.start], text[member.end :]
    if bare[member.end : closing].lstrip().startswith(","):
        comma = bare.index(",", member.end)
        after = text[member.end : comma] + text[comma + 1 :]
    elif len(members) > 1:
        comma = bare.rindex(",", opening, member.start)
        before = before[:comma] + before[comma + 1 :]
    if len(members) == 1 and not (before[opening + 1 :] + text[member.end : closing]).strip():
        return text[: opening + 1] + text[closing:]
    # The line before may end in a comment, which would swallow whatever was moved up to it.
    starts_line = before.rstrip(" \t").endswith("\n")
    if starts_line and not after.lstrip(" \t").startswith("\n"):
        return before + after.lstrip(" \t")
    return before.rstrip() + after


def _descend(strict: str, path: Route) -> tuple[int, int, _Member | None]:
    """The deepest object on the path, its depth, and its next member on the path if it has one."""
    opening, depth = strict.index("{"), 0
    while True:
        # Of two members with one name, readers take the last.
        member = {one.name: one for one in _members(strict, opening)[0]}.get(path[depth])
        if member is None or depth == len(path) - 1:
            return opening, depth, member
        opening, depth = member.value, depth + 1


def _members(strict: str, opening: int) -> tuple[list[_Member], int]:
    members: list[_Member] = []
    position, is_list = _after_gap(strict, opening + 1), strict[opening] == "["
    while strict[position] not in "}]":
        name, name_end = (len(members), position) if is_list else _decode(strict, position)
        value = _after_gap(strict, name_end)
        members.append(_Member(name, position, value, _decode(strict, value)[1]))
        position = _after_gap(strict, members[-1].end)
    return members, position


def _after_gap(strict: str, position: int) -> int:
    gap = _GAP.match(strict, position)
    return gap.end() if gap else position


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def _strict(text: str) -> str:
    """Plain JSON, with everything at the same offset."""
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(".", " ", found[1]) if found[1] else found[0], text)
