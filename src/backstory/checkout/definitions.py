"""Recognising a definition, and how far it reaches, in the usual languages."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_NAME = r"(?P<name>[^\W\d][\w$]*+)"
_KEYWORDS = """def|class|function\\*?|func|fun|fn|sub|type|struct|enum|union|interface|trait|module
               |record|object|\\#\\s?define|macro_rules!"""
# From the surest sign to the least sure.
_SHAPES = tuple(
    re.compile(shape, re.VERBOSE)
    for shape in (
        rf"""\s*(?:[\w()]+\ ){{0,4}}?(?:{_KEYWORDS})\ +(?:\([^)]*\)\ *|self\.)?{_NAME}
             \s*(?:[^\w\s]|$|extends|implements|struct|interface|\d)""",
        # C and its kin, where a type leads and no semicolon follows.
        rf"""\s*(?!(?:return|else|new|await|throw|raise|yield|if|elif|while|for|assert|with|not)\b)
             (?:[\w<>\[\]:,]+[\ *&]+){{1,6}}(?:\w+::)?{_NAME}\([^;=]*$""",
        rf"\s*(?!(?:if|for|while|switch|catch)\b){_NAME}\ ?\([^;]*\)\s*\{{\s*$",
        rf"(?:\w+\ ){{0,4}}{_NAME}(?:\[\w*\])?\s*(?::[^=]+)?[:?]?=(?!=)",
        rf"\s+(?:\w+\ ){{0,4}}(?:self\.|this\.)?{_NAME}\s*(?::[^=]+)?:?=(?!=)",
        rf"""\s*["']?{_NAME}["']?:(?:\s|$)""",
    )
)
_BLOCKS = 3
_LONGEST_LINE = 400


class Definition(NamedTuple):
    name: str
    # 0 for the surest.
    doubt: int

    @property
    def is_block(self) -> bool:
        """A function or a type, as opposed to a value."""
        return self.doubt < _BLOCKS


def definition_in(line: str) -> Definition | None:
    for doubt, shape in enumerate(_SHAPES):
        if found := shape.match(line[:_LONGEST_LINE]):
            return Definition(found["name"], doubt)
    return None


def last_line_of(lines: Sequence[str], first: int) -> int:
    """Of the definition on line `first`, going by indentation. Lines count from 1."""
    last, depth = first, _depth(lines[first - 1])
    for number, line in enumerate(lines[first:], first + 1):
        if line.strip():
            if _depth(line) <= depth and line.lstrip()[0] not in "{)]":
                break
            last = number
    return last


def names_around(lines: Sequence[str], number: int) -> Iterator[str]:
    """Of the functions and types that enclose a line, innermost first."""
    depth = _depth(lines[number - 1])
    for line in reversed(lines[: number - 1]):
        if line.strip()[:1] not in "{)#" and _depth(line) < depth:
            depth, found = _depth(line), definition_in(line)
            if found and (found.is_block or not depth):
                yield found.name


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
