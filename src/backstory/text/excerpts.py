"""The part of an entry that shows why it matched."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import islice
from typing import NamedTuple

from backstory.text.literals import occurrences
from backstory.text.words import indexed_forms, is_unspaced, runs_in

SNIPPET_CHARACTERS = 160
_LEAD_IN = 40
_PARAGRAPH_BREAK = re.compile(r"\n[ \t\r]*\n")
# Dashes, quotes, arrows, boxes and ticks, which are all that most English has beyond ASCII.
_SYMBOL = re.compile("[\u2010-\u2064\u2190-\u23ff\u2500-\u2775\ufe0f]")
_SEPARATORS_AS_SPACES = "".join(c if c.isalnum() or c == "_" else " " for c in map(chr, range(128)))
# Enough to find a dense stretch, and few enough that comparing them all stays quick.
_MOST_MARKS_A_TERM = 12


class Mark(NamedTuple):
    start: int
    end: int
    term: str
    weight: float


def find_marks(
    text: str, words: Mapping[str, float], literals: Iterable[tuple[str, float]]
) -> list[Mark]:
    """Where the weighted index words and literals stand in the text, in order."""
    marks = [
        Mark(start, end, literal, weight)
        for literal, weight in literals
        for start, end in islice(occurrences(literal, text), _MOST_MARKS_A_TERM)
    ]
    if not words:
        return sorted(marks)
    plain = text if text.isascii() else _SYMBOL.sub(" ", text)
    spans = _ascii_spans(plain, words.keys()) if plain.isascii() else _spans(text, words.keys())
    room = dict.fromkeys(words, _MOST_MARKS_A_TERM)
    for start, end, word in spans:
        if room[word]:
            room[word] -= 1
            marks.append(Mark(start, end, word, words[word]))
    return sorted(marks)


def _spans(text: str, words: Set[str]) -> Iterator[tuple[int, int, str]]:
    for run in runs_in(text):
        for word in words & set(indexed_forms(run.group())):
            offset = run.group().find(word) if is_unspaced(word) else -1
            start = run.start() + max(offset, 0)
            yield start, run.end() if offset < 0 else start + len(word), word


def _ascii_spans(text: str, words: Set[str]) -> Iterator[tuple[int, int, str]]:
    """What `_spans` finds, ten times as fast: it goes straight to where each word may be."""
    spaced = text.lower().translate(_SEPARATORS_AS_SPACES) + " "
    for word in words:
        end = 0
        while (found := spaced.find(word, end)) >= 0:
            start, end = spaced.rfind(" ", 0, found) + 1, spaced.find(" ", found)
            if end - start == len(word) or word in indexed_forms(text[start:end]):
                yield start, end, word


def densest_start(marks: list[Mark], width: int) -> int:
    """Where to begin so that `width` characters hold the most weight of distinct terms."""
    if not marks or marks[-1].start < width - _LEAD_IN:
        return 0
    best_weight, best_start = -1.0, 0
    for index, first in enumerate(marks):
        inside: dict[str, float] = {}
        for mark in islice(marks, index, None):
            if mark.start >= first.start + width - _LEAD_IN:
                break
            inside[mark.term] = mark.weight
        if (weight := sum(inside.values())) > best_weight:
            best_weight, best_start = weight, first.start
    return max(0, best_start - _LEAD_IN)


def window(text: str, start: int, width: int) -> tuple[int, int]:
    """At most `width` characters from about `start`, without cutting words where it can."""
    start = max(0, min(start, len(text) - width))
    end = min(len(text), start + width)
    if start and not text[start - 1].isspace():
        start = text.find(" ", start, start + _LEAD_IN // 2) + 1 or start
    if end < len(text) and not text[end].isspace():
        end = max(text.rfind(" ", end - _LEAD_IN // 2, end), 0) or end
    return start, end


def excerpt(text: str, most: int, start: int = 0) -> dict[str, str | bool]:
    """As a reply shows a text: its `content`, and `truncated` if that is not all of it."""
    first, end = window(text, start, most)
    return (
        {"content": text[first:end], "truncated": True} if len(text) > most else {"content": text}
    )


def shorten(text: str, most: int) -> str:
    """The start of a text, on one line."""
    line = " ".join(text.split())
    if len(line) <= most:
        return line
    cut = line[:most]
    return f"{cut.rpartition(' ')[0] if ' ' in cut[-30:] else cut}…"


def snippet(text: str, marks: list[Mark]) -> str:
    """One line around the densest matches, which stand between `**`."""
    start, end = window(text, densest_start(marks, SNIPPET_CHARACTERS), SNIPPET_CHARACTERS)
    pieces = ["…" if start else ""]
    position = start
    for first, last in _merged(mark for mark in marks if start <= mark.start < end):
        pieces += [text[position:first], "**", text[first : min(last, end)], "**"]
        position = min(last, end)
    pieces += [text[position:end], "…" if end < len(text) else ""]
    return one_line("".join(pieces))


def one_line(text: str) -> str:
    """A dash keeps paragraphs, such as a commit's subject and body, from running together."""
    paragraphs = (" ".join(paragraph.split()) for paragraph in _PARAGRAPH_BREAK.split(text))
    return " — ".join(filter(None, paragraphs))


def after_title(title: str | None, text: str) -> str:
    """An imported note's title is often its opening heading, which is then not said twice."""
    first, _, rest = text.partition("\n")
    is_repeated = first.lstrip("#").strip() == title
    return ": ".join(filter(None, [title, rest.strip() if is_repeated else text]))


def _merged(marks: Iterable[Mark]) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for mark in marks:
        if spans and mark.start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(spans[-1][1], mark.end))
        else:
            spans.append((mark.start, mark.end))
    return spans
