"""Whether two changes to code are the same, though names, comments and layout may differ.

A change is the runs of three tokens that it gains and those that it loses. A run may reach into
the lines around it, so even a deletion gains something: the seam that it leaves.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from backstory.checkout.git import Hunk
from backstory.checkout.lineage import TOKEN
from backstory.checkout.symbols import is_code

Run = tuple[str, str, str]

_STRING = r"""("(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
# A hunk may begin or end inside a block comment.
_SLASHES = re.compile(
    rf"\A(?:[^/\"*]++|\*(?!/)|/(?!\*)|\"(?!\*))*+\*/|{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)"
    r"|\n[ \t]*+\* .*"
)
_HASHES = re.compile(rf'\n[ \t]*+r?"""[^\s)](?s:.*?)"""|{_STRING}|#(?<!\S#).*')
_DASHES = re.compile(rf"{_STRING}|--.*")
_COMMENTS = {
    **dict.fromkeys(("sql", "lua", "hs", "elm"), _DASHES),
    **dict.fromkeys(
        """py pyi pyx rb rake sh bash zsh pl pm r jl ex exs nix tf yml yaml toml cfg ini conf ps1
        cmake mk am ac makefile dockerfile gemfile""".split(),  # noqa: SIM905
        _HASHES,
    ),
}
_EDGE = ["", ""]
_ANY_NAME = "\0"
# Chosen with benchmarks/why_diff.py. The share of an earlier edit that must be made again,
_OF_FILE, _OF_HUNK = 0.7, 0.85
# of each of its two sides,
_OF_SIDE = 0.4
# and with the same names.
_SAME_NAMES = 0.2
# The fewest runs by which to know one hunk among several, or an edit in an unrelated file.
_LEAST_OF_PART, _LEAST_ELSEWHERE = 6, 16


def code_tokens(path: str, lines: Iterable[str]) -> list[str]:
    """Without comments, layout and the punctuation that formatters add."""
    text = "\n" + "\n".join(lines)
    if is_code(path):
        kind = path.rpartition("/")[2].rpartition(".")[2].lower()
        text = " ".join(filter(None, _COMMENTS.get(kind, _SLASHES).split(text)))
    return TOKEN.findall(text)


def runs_of(tokens: Sequence[str]) -> Counter[Run]:
    padded = [*_EDGE, *tokens, *_EDGE]
    return Counter(zip(padded, padded[1:], padded[2:], strict=False))


class Edit(NamedTuple):
    gained: Counter[Run]
    lost: Counter[Run]

    @classmethod
    def between(cls, before: Sequence[str], after: Sequence[str]) -> "Edit":
        old, new = runs_of(before), runs_of(after)
        return cls(_surplus(new, old), _surplus(old, new))

    @classmethod
    def joined(cls, edits: Sequence["Edit"]) -> "Edit":
        """What only moves from one of them to another is no part of it."""
        if len(edits) == 1:
            return edits[0]
        gained, lost = (Counter(chain(*(edit[n].elements() for edit in edits))) for n in (0, 1))
        return cls(_surplus(gained, lost), _surplus(lost, gained))

    @property
    def size(self) -> int:
        return self.gained.total() + self.lost.total()

    def shared_with(self, other: "Edit") -> int:
        return len(self.gained.keys() & other.gained.keys()) + len(
            self.lost.keys() & other.lost.keys()
        )


def _surplus(more: Counter[Run], less: Counter[Run]) -> Counter[Run]:
    """As `more - less`, which is slow where most counts are equal."""
    differing = ((run, count - less.get(run, 0)) for run, count in more.items() - less.items())
    return Counter({run: count for run, count in differing if count > 0})


class FileChange:
    """What a diff does to one file. Its hunks hold the lines around them too."""

    def __init__(self, hunks: Sequence[Hunk]) -> None:
        self.hunks = hunks
        self.old_path = next((hunk.old_path for hunk in hunks if hunk.old_path), "")
        self.path = next((hunk.new_path for hunk in hunks if hunk.new_path), self.old_path)

    def reversed(self) -> "FileChange":
        return FileChange(
            [
                Hunk(h.new_path, h.old_path, h.new_start, h.old_start, h.added, h.removed)
                for h in self.hunks
            ]
        )

    @cached_property
    def tokens(self) -> list[tuple[list[str], list[str]]]:
        """Of each hunk, before and after."""
        return [
            (code_tokens(self.path, hunk.removed), code_tokens(self.path, hunk.added))
            for hunk in self.hunks
        ]

    @cached_property
    def edits(self) -> list[Edit]:
        """One for each hunk. Where only comments or layout change, whole lines are the tokens."""
        if any(before != after for before, after in self.tokens):
            return [Edit.between(*sides) for sides in self.tokens]
        return [
            Edit.between([*map(str.rstrip, hunk.removed)], [*map(str.rstrip, hunk.added)])
            for hunk in self.hunks
        ]

    @cached_property
    def whole(self) -> Edit:
        return Edit.joined(self.edits)


def by_file(hunks: Iterable[Hunk]) -> list[FileChange]:
    files: dict[tuple[str, str], list[Hunk]] = {}
    for hunk in hunks:
        if hunk.old_path or hunk.new_path:
            files.setdefault((hunk.old_path, hunk.new_path), []).append(hunk)
    return [*map(FileChange, files.values())]


class Repeat(NamedTuple):
    # Of the earlier change to the file.
    share: float
    # Where the change does most of it, as a place among its hunks.
    hunk: int
    edit: Edit


def repeat_in(change: FileChange, earlier: FileChange, *, is_same_file: bool) -> Repeat | None:
    """How `change` does again what `earlier` did, or what one of its hunks did."""
    whole = earlier.whole
    if not whole.shared_with(change.whole):
        return None
    parts = [(whole, _OF_FILE, 1 if is_same_file else _LEAST_ELSEWHERE)]
    if is_same_file and len(earlier.edits) > 1:
        parts += [(Edit(e.gained & whole.gained, e.lost & whole.lost), _OF_HUNK, _LEAST_OF_PART)
                  for e in earlier.edits]  # fmt: skip
    for edit, needed, least in parts:
        if edit.size < least or edit.shared_with(change.whole) < _SAME_NAMES * _distinct(edit):
            continue
        shared = [edit.shared_with(one) for one in change.edits]
        near = Edit.joined([one for one, n in zip(change.edits, shared, strict=True) if n])
        near = Edit(near.gained & change.whole.gained, near.lost & change.whole.lost)
        if (share := _share_of(edit, near)) >= needed:
            return Repeat(share * edit.size / whole.size, shared.index(max(shared)), edit)
    return None


def _distinct(edit: Edit) -> int:
    return len(edit.gained) + len(edit.lost)


def _share_of(earlier: Edit, change: Edit) -> float:
    lost = (earlier.lost & change.lost).total()
    gained = held_in(earlier.gained, change.gained)
    if lost < _OF_SIDE * earlier.lost.total() or gained < _OF_SIDE * earlier.gained.total():
        return 0.0
    return (lost + gained) / earlier.size


def held_in(wanted: Counter[Run], runs: Counter[Run]) -> int:
    """How many of the wanted runs there are. Names that only one side uses count as one name."""
    ours, theirs = (Counter(chain(*one.elements())) for one in (wanted, runs))
    renamed = {
        token: _ANY_NAME
        for token in ours.keys() | theirs.keys()
        if token.isidentifier() and (not ours[token] or 2 * theirs[token] < ours[token])
    }

    def masked(some: Counter[Run]) -> Counter[tuple[str, ...]]:
        return Counter(tuple(map(renamed.get, run, run)) for run in some.elements())

    same = wanted & runs
    return same.total() + (masked(wanted - same) & masked(runs - same)).total()
