"""Telling a line that a commit wrote from one that it only moved, reformatted or altered."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from backstory.checkout.git import Hunk
from backstory.checkout.symbols import definition_in

# Formatters add and remove brackets, commas, quotes and semicolons, so those are no tokens.
TOKEN = re.compile(r"""\w+|[^\w\s()\[\]{},;'"`\\]""")
_COMMENT_MARK = re.compile(r"\s*(?:#+|//+|/?\*+(?=\s))")
_TRAILING_COMMENT = re.compile(r"""(?<=\S)\s+(?:#|//) [^"']*$""")
_OPERATOR = re.compile(r"[-+*/%]|&&|\|\||\b(?:and|or|not)\b")
_INNER_BRACKET = re.compile(r"[()](?=.*\w)")
_IMPORT = re.compile(r"\s*(?:from|import|use|using|require|# ?include)\b")
_LONGEST_LINE = 2_000
# Characters that must agree for a move, as for `git blame -M` and `-C`.
_MOVED_IN_FILE, _MOVED_BETWEEN_FILES = 20, 40
# Shares of two lines that agree, for one to be a version of the other.
_ALIKE, _MUCH_ALIKE = 0.5, 0.75
_CANDIDATES = 12
_COMMON = 300
_HEAVIEST_TOKEN = 6

Tokens = tuple[str, ...]


class OldLine(NamedTuple):
    """A line of the commit's parent."""

    path: str
    number: int
    # Whether it meant the same.
    is_same: bool


@dataclass(eq=False)
class _DiffLine:
    hunk: Hunk
    number: int
    text: str
    tokens: Tokens
    # Its side of the hunk: the lines that have tokens, and its place among them.
    block: "list[_DiffLine]"
    place: int

    def neighbour(self, step: int) -> "_DiffLine | None":
        return self.block[self.place + step] if 0 <= self.place + step < len(self.block) else None

    def outwards(self, start: int, step: int) -> Iterator[tuple[str, bool]]:
        """Tokens from an offset on through the hunk, and whether each begins a line."""
        line: _DiffLine | None = self
        while line:
            while 0 <= start < len(line.tokens):
                yield line.tokens[start], start == (0 if step > 0 else len(line.tokens) - 1)
                start += step
            line = line.neighbour(step)
            start = len(line.tokens) - 1 if line and step < 0 else 0


def tokens_of(line: str) -> Tokens:
    code = _TRAILING_COMMENT.sub("", line[:_LONGEST_LINE])
    mark = _COMMENT_MARK.match(code)
    return tuple(TOKEN.findall(code[mark.end() :] if mark else code))


class LineMatcher:
    """Matches the lines that some hunks of one commit add with the lines that they remove."""

    def __init__(self, hunks: Sequence[Hunk]) -> None:
        self._hunks = hunks
        self._added = {
            (hunk.new_path, line.number): line
            for hunk in hunks
            for line in _block(hunk, hunk.new_start, hunk.added, {})
        }
        names = _renamed(hunks)
        self._removed = {
            id(hunk): _block(hunk, hunk.old_start, hunk.removed, names) for hunk in hunks
        }
        self._holding: dict[str, list[_DiffLine]] = {}
        for line in (line for block in self._removed.values() for line in block):
            for token in set(line.tokens):
                self._holding.setdefault(token, []).append(line)

    def text_of(self, path: str, number: int) -> str:
        line = self._added.get((path, number))
        return line.text if line else ""

    def source_of(self, path: str, number: int, *, is_cosmetic: bool = False) -> OldLine | None:
        """None for a new line. `is_cosmetic` says that the whole commit only reformats."""
        line = self._added.get((path, number))
        if not line:
            return None
        if old := self._verbatim(line):
            return OldLine(old.hunk.old_path, old.number, is_cosmetic or _means_same(old, line))
        old = self._altered(line)
        if not old and is_cosmetic and (replaced := self._removed[id(line.hunk)]):
            old = replaced[line.place * len(replaced) // len(line.block)]
        if not old:
            return None
        is_moved_import = _IMPORT.match(line.text) and old.tokens[-1] == line.tokens[-1]
        is_moved_import = is_moved_import and set(line.tokens) - set(old.tokens) <= self._path_words
        return OldLine(old.hunk.old_path, old.number, is_cosmetic or bool(is_moved_import))

    @cached_property
    def _path_words(self) -> set[str]:
        return {".", "/", *(token for hunk in self._hunks for token in tokens_of(hunk.new_path))}

    @cached_property
    def _added_counts(self) -> Counter[Tokens]:
        return Counter(line.tokens for line in self._added.values())

    def _verbatim(self, line: _DiffLine) -> _DiffLine | None:
        """The removed line with the same tokens, however they were broken into lines."""
        rarest = min(line.tokens, key=lambda token: len(self._holding.get(token, ())))
        at = line.tokens.index(rarest)
        holders = self._holding.get(rarest, [])
        if len(holders) > _COMMON:
            holders = [old for old in holders if old.hunk.new_path == line.hunk.new_path][:_COMMON]
        best, most = None, 0
        for old in holders:
            least = (
                _MOVED_IN_FILE if old.hunk.new_path == line.hunk.new_path else _MOVED_BETWEEN_FILES
            )
            for offset in (offset for offset, token in enumerate(old.tokens) if token == rarest):
                after = _agreeing(
                    line.outwards(at, 1), old.outwards(offset, 1), len(line.tokens) - at
                )
                before = _agreeing(line.outwards(at - 1, -1), old.outwards(offset - 1, -1), at)
                if after is not None and before is not None:
                    size = after + before + (least if self._is_only_match(old, line) else 0)
                    size += 2 * _MOVED_BETWEEN_FILES if old.hunk is line.hunk else 0
                    if size >= least and size > most:
                        best, most = old, size
        return best

    def _is_only_match(self, old: _DiffLine, line: _DiffLine) -> bool:
        """A short definition that leaves one file as it enters another has moved all the same."""
        is_only = old.tokens == line.tokens and self._added_counts[line.tokens] == 1
        defined = definition_in(line.text)
        return bool(is_only and defined and (defined.is_block or not line.text[0].isspace()))

    def _altered(self, line: _DiffLine) -> _DiffLine | None:
        shared: Counter[_DiffLine] = Counter()
        for token in set(line.tokens):
            if len(holders := self._holding.get(token, ())) <= _COMMON:
                shared.update({old: _weight((token,)) / len(holders) for old in holders})
        replaced = self._removed[id(line.hunk)]
        nearby = replaced if len(replaced) <= _CANDIDATES else []
        best, most = None, 0.0
        for old in dict.fromkeys([*nearby, *(old for old, _ in shared.most_common(_CANDIDATES))]):
            own = _likeness(old.tokens, line.tokens)
            around = [
                _likeness(a.tokens, b.tokens)
                for step in (-1, 1, -2, 2)
                if (a := old.neighbour(step)) and (b := line.neighbour(step))
            ]
            context = sum(sorted(around)[-2:]) / 2
            if old.hunk is line.hunk and len(replaced) <= _CANDIDATES:
                is_swap = len(replaced) == len(line.block) == 1 and old.tokens[0] == line.tokens[0]
                fits = own >= _ALIKE or (is_swap and definition_in(line.text) is not None)
                context += _ALIKE
            else:
                is_long = len("".join(line.tokens)) >= _MOVED_IN_FILE
                fits = (own >= _MUCH_ALIKE and is_long) or (
                    own >= _ALIKE and context >= _MUCH_ALIKE
                )
            if fits and own + context / 2 > most and not self._is_taken(old, line, own):
                best, most = old, own + context / 2
        return best

    def _is_taken(self, old: _DiffLine, line: _DiffLine, likeness: float) -> bool:
        """Whether another line is its new version, and this one is only similar."""
        if self._added_counts[old.tokens] and old.tokens != line.tokens:
            return (
                sum(one.tokens == old.tokens for one in self._holding[old.tokens[0]])
                <= (self._added_counts[old.tokens])
            )
        others = line.block[max(0, line.place - _CANDIDATES) : line.place + _CANDIDATES]
        is_piece = _common(old.tokens, line.tokens) >= _MUCH_ALIKE * _weight(line.tokens)
        return not is_piece and any(_likeness(old.tokens, o.tokens) > likeness for o in others)


def _block(hunk: Hunk, start: int, texts: list[str], names: dict[str, str]) -> list[_DiffLine]:
    block: list[_DiffLine] = []
    for number, text in enumerate(texts, start):
        if tokens := tuple(names.get(token, token) for token in tokens_of(text)):
            block.append(_DiffLine(hunk, number, text, tokens, block, len(block)))
    return block


def _agreeing(
    new: Iterator[tuple[str, bool]], old: Iterator[tuple[str, bool]], own: int
) -> int | None:
    """How many characters agree. None unless the line's `own` tokens do, and it lost none."""
    size = count = 0
    for token, starts_line in old:
        if token != next(new, ("", False))[0]:
            return size if count > own or (count == own and starts_line) else None
        size, count = size + len(token), count + 1
        if count > own and size > 5 * _MOVED_BETWEEN_FILES:
            break
    return size if count >= own else None


def _means_same(old: _DiffLine, new: _DiffLine) -> bool:
    """The tokens are the same, but those leave out comment marks and brackets."""
    if bool(_COMMENT_MARK.match(old.text)) != bool(_COMMENT_MARK.match(new.text)):
        return False
    if old.tokens != new.tokens or len(_OPERATOR.findall(new.text)) < 2:
        return True
    return _grouping(old.text) == _grouping(new.text)


def _grouping(text: str) -> list[int]:
    """How many operators come before each bracket that lies between two of them."""
    total = len(_OPERATOR.findall(text))
    counts = (len(_OPERATOR.findall(text, 0, at.start())) for at in _INNER_BRACKET.finditer(text))
    return [count for count in counts if 0 < count < total]


def _renamed(hunks: Sequence[Hunk]) -> dict[str, str]:
    """New names by old, from definitions in which nothing else changed."""
    names: dict[str, str] = {}
    for hunk in hunks:
        if len(hunk.removed) == len(hunk.added) and any(map(definition_in, hunk.added)):
            names |= _substitutions(hunk)
    # A name that the commit still writes was not renamed.
    written = (
        {token for hunk in hunks for text in hunk.added for token in tokens_of(text)}
        if names
        else ()
    )
    return {old: new for old, new in names.items() if old not in written}


def _substitutions(hunk: Hunk) -> dict[str, str]:
    defined: dict[str, str] = {}
    for before, after in zip(hunk.removed, hunk.added, strict=True):
        old, new = tokens_of(before), tokens_of(after)
        if len(old) != len(new):
            return {}
        if ((found := definition_in(after)) and "=" in new) or (found and found.is_block):
            end = new.index("=") if "=" in new else len(new)
            pairs = zip(old[:end], new, strict=False)
            defined |= {a: b for a, b in pairs if a != b and a.isidentifier() and b.isidentifier()}
        if defined and tuple(defined.get(token, token) for token in old) != new:
            return {}
    return defined


def _weight(tokens: Tokens) -> int:
    return sum(min(len(token), _HEAVIEST_TOKEN) for token in tokens)


def _common(old: Tokens, new: Tokens) -> int:
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return sum(_weight(old[start : start + size]) for start, _, size in blocks)


def _likeness(old: Tokens, new: Tokens) -> float:
    """A line that was split or joined is mostly within the other, which counts for less."""
    common, weights = _common(old, new), (_weight(old), _weight(new))
    within = 0.7 * common / min(weights) if common >= 2 * _HEAVIEST_TOKEN else 0.0
    return max(2 * common / sum(weights), within)
