"""Whether a symbol is in the code, as opposed to a comment or a changelog that remembers it."""

import re
from collections.abc import Set

_NOT_CODE = (".md", ".mdx", ".rst", ".txt", ".adoc", ".log", ".lock", ".csv", ".jsonl", ".svg")
_PROSE_NAMES = ("changelog", "changes", "history", "news", "readme", "license")
_COMMENT_LINE = re.compile(r"^[ \t]*+(?:#(?![\w\[])|//|/\*|\*(?!\S)|--(?!\S)|<!--).*", re.MULTILINE)
_WORD = re.compile(r"\w+", re.ASCII)
# Up to this many, looking for each symbol is quicker than listing a file's words.
_FEW = 40


def is_code(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name == "cmakelists.txt" or not (name.endswith(_NOT_CODE) or name in _PROSE_NAMES)


def symbols_in(code: str, wanted: Set[str]) -> set[str]:
    if len(wanted) <= _FEW and not any(symbol in code for symbol in wanted):
        return set()
    return {word for word in set(_WORD.findall(_COMMENT_LINE.sub("", code))) if word in wanted}
