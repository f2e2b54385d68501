"""What a person has said is not to be kept, by putting it in a `<private>` span."""

import re
from bisect import bisect
from collections.abc import Iterator

TAG = re.compile(r"<(?P<closes>/?)(?P<name>private)\s{0,9}>", re.IGNORECASE)
# A fence that is never closed runs to the end.
CODE = re.compile(
    r"^ {0,9}(`{3,}+|~{3,}+)[^`\n]*+\n.*?(?:^ {0,9}\1|\Z)|```.{0,2000}?```|`[^`\n]*`", re.S | re.M
)
_AFTER_A_MENTION = re.compile(r"[,;>]|\(\)|[)\"'”’.](?![\w(])| (?:tag|span|element|marker)s?\b")
_SHORTEST_KNOWN = 6
_BEFORE_A_TYPE = re.compile(r"(?:\w|::)$")


def without_private(text: str, *, keep_lines: bool = False, closed_only: bool = False) -> str:
    """The text without its private spans.

    A span that is never closed runs to the end, and one never opened from the start.
    `closed_only` is for a program's output, where half a pair is nobody's request.
    With `keep_lines`, what is left keeps its line numbers.
    """
    if "<" not in text or not TAG.search(text):
        return text
    kept, position = [], 0
    for start, end in sorted(_spans(text, closed_only)):
        if end > position:
            start = max(start, position)
            kept += [text[position:start], "\n" * text.count("\n", start, end) * keep_lines]
            position = end
    return "".join(kept) + text[position:]


def private_texts(text: str) -> list[str]:
    """What is inside the closed spans, where it is long enough to be known again elsewhere."""
    spans = _spans(text, closed_only=True) if "<" in text else ()
    inside = (TAG.sub("", text[start:end]).strip() for start, end in spans)
    return [one for one in inside if len(one) >= _SHORTEST_KNOWN and any(map(str.isalnum, one))]


def _spans(text: str, closed_only: bool) -> Iterator[tuple[int, int]]:
    """A tag that may be code, or a mention of the tag, counts only if it has its other half."""
    code = [edge for found in CODE.finditer(text) for edge in found.span()]
    sure: list[int] = []
    doubtful: dict[str, list[int]] = {}
    last_start = 0
    for tag in TAG.finditer(text):
        start, name = tag.start(), tag["name"]
        in_code = bisect(code, start) % 2 == 1
        is_mention = in_code or bool(_AFTER_A_MENTION.match(text, tag.end()))
        if in_code and name == "Private":
            continue  # a type, or a JSX component
        is_type = name != "private" and bool(_BEFORE_A_TYPE.search(text[max(0, start - 2) : start]))
        if not tag["closes"]:
            (doubtful.setdefault(name, []) if is_mention or is_type else sure).append(start)
        elif opened := sure or doubtful.get(name):
            last_start = opened.pop()
            yield last_start, tag.end()
        elif not (closed_only or in_code or _is_talked_of(text, tag)):
            yield last_start, tag.end()
    if sure and not closed_only:
        yield sure[0], len(text)


def _is_talked_of(text: str, closing: re.Match[str]) -> bool:
    """Punctuation says nothing here, since it also follows the end of a span."""
    is_quoted = text[closing.start() - 1 : closing.start()] in ('"', "'", "“", "‘")
    return is_quoted or text.startswith(" tag", closing.end())
