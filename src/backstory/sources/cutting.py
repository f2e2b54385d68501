"""Long text cut to size, never through a secret or a private span, whose parts would be kept."""

from collections.abc import Iterator

from backstory import limits
from backstory.text.private import without_private
from backstory.text.secret_values import has_cue
from backstory.text.secrets import find_secrets

# More than the longest private key.
_REACH = 16_000
# A value may be this far from its name, on a later line.
_NAME_REACH = 130
# Leaves room for redaction marks, which can be longer than what they replace.
_PIECE = limits.CONTENT_CHARACTERS // 3


def shorten(text: str, length: int) -> str:
    """At most about `length` characters: the start and the end, where errors tend to be."""
    text = without_private(text, closed_only=True)
    if len(text) <= length:
        return text
    head, tail = length // 2, len(text) - length // 2
    head_end = _around(text, _line_start(text, head, length // 8))[0]
    tail_start = _around(text, _line_start(text, tail + length // 8, length // 8))[1]
    left_out = f"[{tail_start - head_end:,} characters left out]"
    return f"{text[:head_end].rstrip()}\n{left_out}\n{text[tail_start:]}"


def is_shortened(text: str) -> bool:
    return " characters left out]\n" in text


def pieces(text: str, *, is_output: bool = False) -> Iterator[str]:
    """The text itself if one entry can hold it, or else all of it in several parts."""
    text = without_private(text, closed_only=is_output)
    if len(text) <= _PIECE or (len(text) <= limits.CONTENT_CHARACTERS and not find_secrets(text)):
        yield text
        return
    start = 0
    while len(text) - start > _PIECE:
        before, after = _around(text, _line_start(text, start + _PIECE, _PIECE // 4))
        end = before if before > start + _PIECE // 2 else after
        yield text[start:end]
        start = end
    yield text[start:]


def _line_start(text: str, position: int, slack: int) -> int:
    """Where a line, or failing that a word, begins shortly before the position."""
    for gap in "\n ":
        if (found := text.rfind(gap, position - slack, position)) >= 0:
            return found + 1
    return position


def _around(text: str, cut: int) -> tuple[int, int]:
    """The nearest safe cuts before and after this one."""
    start = max(0, cut - _REACH)
    # Only a private key spans many lines, so there is seldom much to search.
    if text.find("PRIVATE KEY", start, cut + 50) < 0:
        start = max(start, min(cut - _NAME_REACH, text.rfind("\n", start, cut) + 1))
        if text[cut - 1 : cut] == "\n" and not has_cue(text[start:cut]):
            return cut, cut
        end = text.find("\n", min(len(text), cut + _NAME_REACH), cut + _REACH)
    else:
        end = -1
    for secret in find_secrets(text[start : end if end >= 0 else cut + _REACH]):
        if start + secret.context < cut <= start + secret.end:
            # What closes it, such as a quote or the @ of a URL, stays with it.
            return start + secret.context, min(len(text), start + secret.end + 2)
    return cut, cut
