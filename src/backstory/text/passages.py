"""Long text cut at natural breaks into pieces that the model can read whole."""

import re

PASSAGE_CHARACTERS = 700
# From the best place to cut to the worst.
_BREAKS = tuple(map(re.compile, (r"\n\s*\n", r"[.!?]\s+|[。！？]", r"\n", r"\s")))


def passage_spans(text: str, longest: int = PASSAGE_CHARACTERS) -> list[tuple[int, int]]:
    """Spans that cover the text without gaps, each at most `longest` characters."""
    spans = []
    start = 0
    while len(text) - start > longest:
        end = break_between(text, start + longest // 2, start + longest)
        spans.append((start, end))
        start = end
    return [*spans, (start, len(text))]


def break_between(text: str, earliest: int, latest: int) -> int:
    """The last of the best kind of break in a range, or the range's end if it has none."""
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
