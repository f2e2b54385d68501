"""The sentences of a long text that say the most, as they were written."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from backstory.text.excerpts import shorten
from backstory.text.prompts import is_routine
from backstory.text.words import stem, words_of

GAP = "…"
_READ_CHARACTERS = 20_000
_FENCE = re.compile(r"^ *(`{3,}|~{3,}).*?(?:^ *\1[`~]* *$|\Z)", re.MULTILINE | re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\d\.)\s+(?=[^a-z])|(?<=[。？！])")
_MARKUP = re.compile(r"^\s*(?:#+|[-*•>]|\d+[.)])\s+|\*\*")
_TITLE = re.compile(r"\s*#+ +(?:plan *: *)?(.+)", re.IGNORECASE)
# A rule or a reason, which is what a later reader lacks.
_REASON = re.compile(
    r"\b(?:because|since|so that|instead|rather than|must|never|always|only|exactly|cause[ds]?)\b",
    re.IGNORECASE,
)
# What an agent says of its own work, around what it has to tell.
_COURTESY = re.compile(
    r"""^\W*(?:\w+\W+){0,3}?
        (?:here(?:['’]s|\ is|\ are)|let\ me|(?:you['’]re|you\ are)\ (?:\w+\ )?right|apolog
           |now\ i\ (?:have|can|see|understand)|i\ (?:now\ )?have\ (?:a|all|everything|enough)\b
           |all\ (?:\w+\ ){1,2}(?:pass|complete|done|are\ (?:done|complete))
           |(?:good|great)\ (?:question|catch|point))""",
    re.IGNORECASE | re.VERBOSE,
)
# An introduction, a remark to itself, or word that the usual checks pass.
_ASIDE = re.compile(
    r"""\bhere(?:['’]s|\ is|\ are)\b.*:$ | ^(?:to\ summari[sz]e|summary\ of)\b.*:$
      | ^(?:good|interesting|hmm+)(?:,|\ [-—]) | ^nothing\ (?:else|more)\b
      | ^(?:[\w,]+\ ){0,4}(?:all|both|everything)\b(?:\ [\w,]+){0,4}
        \ (?:pass(?:es|ing|ed)?|green|clean)(?:$|[.!,:]|\ [-—(])(?!.{70})""",
    re.IGNORECASE | re.VERBOSE,
)
_LINK = re.compile(r"\[([^\[\]]+)\]\(https?://[^\s()]+\)")
# An item of a list has no full stop to part it from the next.
_RUNS_ON = re.compile(r"[\w`)\"]\Z")
_HEADING_WORDS = 5
_SHORTEST_CUT = 80


class _Sentence(NamedTuple):
    start: int
    text: str
    # Whether it starts a line.
    is_first: bool
    is_code: bool = False

    @property
    def says_something(self) -> bool:
        is_heading = self.text.startswith(("#", "|"))
        return not (is_heading or _COURTESY.match(self.text) or is_routine(self.text))


def gist(
    text: str, most: int, weights: Mapping[str, float], focus: tuple[int, int] | None = None
) -> str:
    """All of a text that fits. `weights` are of stems, and `focus` is a span to favour."""
    if len(text) <= most:
        return text
    sentences = list(_sentences(text[:_READ_CHARACTERS]))
    telling = [one for one in sentences if one.says_something] or sentences
    prose = [one for one in telling if not one.is_code]
    held = {
        one: sum(weights[word] for word in weights.keys() & map(stem, words_of(one.text)))
        for one in (telling if weights else ())
    }
    most_held = max(held.values(), default=0) or 1

    def merit(sentence: _Sentence) -> float:
        return (
            1.2 * held.get(sentence, 0) / most_held
            + 0.7 * (sentence in prose[:1])
            + 0.3 * (sentence in prose[-1:])
            + 0.4 * bool(_REASON.search(sentence.text))
            + 0.5 * bool(focus and focus[0] <= sentence.start < focus[1])
            - 1.0 * sentence.is_code
            # It only introduces what follows.
            - 0.6 * sentence.text.rstrip("*").endswith(":")
        )

    chosen: dict[_Sentence, str] = {}
    for sentence in sorted(telling, key=merit, reverse=True):
        if chosen and (most < _SHORTEST_CUT // 2 or merit(sentence) < 0):
            break
        if len(sentence.text) + 3 <= most:
            chosen[sentence] = sentence.text
        elif not chosen or (most >= _SHORTEST_CUT and len(chosen) < 2 and not sentence.is_code):
            chosen[sentence] = shorten(sentence.text, max(most - 3, 1))
        most -= len(chosen[sentence]) + 3 if sentence in chosen else 0
    parts, is_joined = [], True
    for sentence in sentences:
        if sentence in chosen:
            parts += ["\n" if sentence.is_first else " ", chosen[sentence]]
        elif is_joined and parts:
            parts.append(f" {GAP}")
        is_joined = sentence in chosen
    return "".join(parts).strip().replace(f"{GAP} {GAP}", GAP)


def gist_line(text: str, most: int, weights: Mapping[str, float] | None = None) -> str:
    """On one line and without markup. Without `weights`, the first things that the text says."""
    if (title := not weights and _TITLE.match(text)) and not _is_label(title[0].strip()):
        return shorten(title[1], most)
    if weights:
        lines = gist(text, most, weights).splitlines()
        return shorten(" ".join(_MARKUP.sub("", line) for line in lines) or text, most)
    line = ""
    for statement in statements_in(text):
        line += statement if not line else f"{'; ' if _RUNS_ON.search(line) else ' '}{statement}"
        if len(line) > most:
            break
    return shorten(line.removesuffix(":") or _MARKUP.sub("", text) or text, most)


def statements_in(text: str) -> Iterator[str]:
    """The sentences that tell something, in order and without markup."""
    is_introduced = False
    for sentence in _sentences(text[:_READ_CHARACTERS]):
        if sentence.is_code:
            # "It now prints:" says nothing without what follows.
            yield from [" ".join(sentence.text.splitlines()[1:-1]).strip()] * is_introduced
            is_introduced = False
            continue
        plain = _LINK.sub(r"\1", _MARKUP.sub("", _MARKUP.sub("", sentence.text)))
        is_filler = _COURTESY.match(plain) or _ASIDE.search(plain) or is_routine(plain)
        is_told = not (is_filler or sentence.text.startswith("|") or _is_label(sentence.text))
        is_introduced = is_told and plain.endswith(":")
        yield from [plain] * is_told


def _is_label(line: str) -> bool:
    """A heading such as "Root cause", which names a part of the text and tells nothing."""
    marks, *words = line.split()
    if marks == "#":
        return is_routine(line)
    is_heading = not marks.strip("#")
    return is_heading and (len(words) < _HEADING_WORDS or words[0].startswith(("What", "How")))


def _sentences(text: str) -> Iterator[_Sentence]:
    position = 0
    for fence in (*_FENCE.finditer(text), None):
        for line in re.finditer(r"\S.*", text[position : fence.start() if fence else None]):
            for place, sentence in enumerate(filter(None, _SENTENCE_END.split(line[0].rstrip()))):
                yield _Sentence(position + line.start(), sentence, is_first=not place)
        if fence:
            yield _Sentence(fence.start(), fence[0].strip(), is_first=True, is_code=True)
            position = fence.end()
