"""Text that must match as written: what counts as a literal, and where one occurs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse

from backstory.text.words import is_unspaced, normalized

_CODE_SHAPE = re.compile(
    r"""
      ^--?\w | ^[.~/\\$@#%:&*]+\w          # a flag, path, variable or issue number
    | \w[./\\:@=<>(\[|&+]+\w | _           # joined by more than a hyphen
    | \w[+#%/]+$ | \w\(\) | \w->\w         # C++, C#, 100%, a folder, a call
    | \d | [a-z][A-Z] | [A-Z]{2}[a-z]{2}   # a version, ticket or mixed-case identifier
    | ^[A-Z]{5,}$                          # a constant such as ENOSPC
    """,
    re.VERBOSE,
)
_ABBREVIATION = re.compile(r"(?:[a-z]\.)+[a-z]", re.IGNORECASE)
_PATH = re.compile(r"(?<![\w./\\:@-])(?:\.{0,2}/)?[\w.-]+(?:[/\\][\w.-]+)*")
# One letter each side of the dot, with no folder, is an abbreviation.
_FILE_NAME = re.compile(r"(?:[\w-]{2}|[/\\]\w|^[a-z](?=\...))\.[A-Za-z][A-Za-z0-9]{0,5}$")
_MAY_HOLD_PATH = re.compile(r"[./\\]\w")
_QUOTE_MARKS = {"'": "['‘’]", "‘": "['‘’]", "’": "['‘’]", '"': '["“”]', "“": '["“”]', "”": '["“”]'}
_PLAIN_SUBSTRING = re.compile(r"[!#-&(-~]+")


def looks_literal(token: str) -> bool:
    """Whether a token, already free of sentence punctuation, is code rather than a word."""
    if _ABBREVIATION.fullmatch(token) or (not token.isascii() and any(map(is_unspaced, token))):
        return False
    return bool(_CODE_SHAPE.search(token))


def occurrences(literal: str, text: str) -> Iterator[tuple[int, int]]:
    """Where the literal stands in the text, in any case, and not inside a longer word."""
    pattern = _pattern(literal)
    found = pattern.search(text)
    while found:
        start, end = found.span()
        joined_before = start and _is_letter(text[start - 1]) and _needs_edge(text[start])
        joined_after = _is_letter(text[end : end + 1]) and _needs_edge(text[end - 1])
        if joined_before or joined_after:
            found = pattern.search(text, start + 1)
        else:
            yield start, end
            found = pattern.search(text, end)


def holds(text: str, literal: str) -> bool:
    if not (text.isascii() and literal.isascii()):
        text, literal = normalized("NFC", text), normalized("NFC", literal)
    return next(occurrences(literal, text), None) is not None


def plainest_substring(literal: str) -> str:
    """The longest piece that SQL's LIKE is sure to find wherever the literal occurs."""
    return max(_PLAIN_SUBSTRING.findall(literal) if literal.isascii() else [], key=len, default="")


def paths_in(text: str) -> list[str]:
    """What looks like a file or folder, each once, with forward slashes."""
    if not _MAY_HOLD_PATH.search(text):
        return []
    found = (
        match.group().rstrip(".-")
        for token in filter(_MAY_HOLD_PATH.search, filterfalse(str.isalnum, text.split()))
        if "://" not in token
        for match in _PATH.finditer(token)
    )
    paths = (path for path in found if _FILE_NAME.search(path) or "/" in path.lstrip("./"))
    return list(dict.fromkeys(path.replace("\\", "/").removeprefix("./") for path in paths))


def _needs_edge(character: str) -> bool:
    # A dash counts, so that `-v` is not found in `lib-v`.
    return character == "-" or _is_letter(character)


def _is_letter(character: str) -> bool:
    return (character.isalnum() or character == "_") and not is_unspaced(character)


@lru_cache(maxsize=256)
def _pattern(literal: str) -> re.Pattern[str]:
    pieces = (
        "".join(_QUOTE_MARKS.get(character) or re.escape(character) for character in piece)
        for piece in literal.split()
    )
    return re.compile(r"\s+".join(pieces), re.IGNORECASE)
