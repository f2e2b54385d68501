"""Files and symbols: those that a text names, and those that code holds or defines."""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from backstory.text.literals import paths_in

# A sweeping commit or a pasted listing is not about each thing in it.
_MOST = 40
_BUILD_FILE = re.compile(r"(?<![\w/.])[A-Z][a-z]+file\b(?!\.\w)")
_URL = re.compile(r"://\S+")
_SYMBOL = re.compile(
    r"""(?<![\w/\\-])(?:
          [A-Za-z_]\w{2,79}+(?=\()                           # a call
        | (?<=`)[A-Za-z_]\w{2,79}+(?=`)                      # marked as code
        | (?=\w{0,79}?(?:_[^\W_]|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}))[A-Za-z_]\w{2,79}+
    )(?![\w/\\])""",
    re.VERBOSE | re.ASCII,
)
# Most prose fails these, which cost far less than the patterns they guard.
_MAY_HOLD_SYMBOL = re.compile(r"[_(`]|[A-Z](?<=\w\w)")
_MAY_HOLD_PATH = re.compile(r"[./\\]\w")
_NOT_CODE = (".md", ".mdx", ".rst", ".txt", ".adoc", ".log", ".lock", ".csv", ".jsonl", ".svg")
_PROSE_NAMES = ("changelog", "changes", "history", "news", "readme", "license")
_COMMENT_LINE = re.compile(r"^[ \t]*+(?:#(?![\w\[])|//|/\*|\*(?!\S)|--(?!\S)|<!--).*", re.MULTILINE)
WORD = re.compile(r"\w+", re.ASCII)
# Up to this many, looking for each symbol is quicker than listing a file's words.
_FEW = 40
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


def paths_named(text: str, listed: Iterable[str], root: str) -> tuple[str, ...]:
    """Those that could be inside the checkout at `root`, relative to it."""
    found = [*listed, *(paths_in(text) if _MAY_HOLD_PATH.search(text) else ())]
    if "file" in text:
        found += _BUILD_FILE.findall(text)
    relative = (str(path).removeprefix(f"{root}/").rstrip("/") for path in found)
    return tuple(dict.fromkeys(filter(_is_inside, relative)))[:_MOST]


def symbols_named(text: str, paths: Iterable[str]) -> tuple[str, ...]:
    """Words written as code is: `order_id`, `parseDate`, `flush()`, or any word in backticks."""
    if not _MAY_HOLD_SYMBOL.search(text):
        return ()
    # `user_store.py` names a file, not a symbol.
    of_files = {path.rpartition("/")[2].partition(".")[0] for path in paths}
    found = dict.fromkeys(_SYMBOL.findall(_URL.sub(" ", text)))
    return tuple(word for word in found if word not in of_files or _stands_alone(word, text))[
        :_MOST
    ]


def _stands_alone(word: str, text: str) -> bool:
    return bool(re.search(rf"(?<![\w/]){word}(?!\w|\.[a-z]{{1,4}}\b(?!\())", text))


def _is_inside(path: str) -> bool:
    return path.isprintable() and ":" not in path and not {"", ".."} & set(path.split("/"))


def is_code(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name == "cmakelists.txt" or not (name.endswith(_NOT_CODE) or name in _PROSE_NAMES)


def symbols_in(code: str, wanted: Set[str]) -> set[str]:
    """A symbol that is left only in a comment is gone."""
    if len(wanted) <= _FEW and not any(symbol in code for symbol in wanted):
        return set()
    return {word for word in set(WORD.findall(_COMMENT_LINE.sub("", code))) if word in wanted}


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
