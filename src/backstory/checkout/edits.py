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
_ANY_TOKEN = re.compile(r"\w+|\S")
_EDGE = ["", ""]
_ANY_NAME = "\0"
# These were chosen with benchmarks/why_diff.py. The share of an earlier edit that must be made
# again: of a file's edit, of one hunk's, and of what it gains and what it loses, each alone.
_OF_FILE, _OF_HUNK, _OF_SIDE = 0.7, 0.85, 0.4
# Of its runs, this share or this many must have the same names, and this share of its new tokens.
_SAME_SHARE, _SAME_RUNS, _KEPT = 0.2, 6, 0.25
# The fewest runs by which to know an edit, one hunk among several, and an edit in another file.
_LEAST, _LEAST_OF_HUNK, _LEAST_ELSEWHERE = 3, 6, 16
# A hunk counts alone if it is this share of the file's edit.
_PART = 0.15
# A change this many times the size of an edit may hold the like of it by chance.
_REWRITE = 4
_ALONE = 1.25
# The runs that reach out of a stretch of code, at its two ends.
_EDGE_RUNS = 4


def code_tokens(path: str, lines: Iterable[str], token: re.Pattern[str] = TOKEN) -> list[str]:
    """Without comments, layout and, by default, the punctuation that formatters add."""
    text = "\n" + "\n".join(lines)
    if is_code(path):
        kind = path.rpartition("/")[2].rpartition(".")[2].lower()
        text = " ".join(filter(None, _COMMENTS.get(kind, _SLASHES).split(text)))
    return token.findall(text)


def runs_of(tokens: Sequence[str]) -> Counter[Run]:
    padded = [*_EDGE, *tokens, *_EDGE]
    return Counter(zip(padded, padded[1:], padded[2:], strict=False))


class CodeChange(NamedTuple):
    gained: Counter[Run]
    lost: Counter[Run]

    @classmethod
    def between(cls, before: Sequence[str], after: Sequence[str]) -> "CodeChange":
        old, new = runs_of(before), runs_of(after)
        return cls(_surplus(new, old), _surplus(old, new))

    @classmethod
    def joined(cls, edits: Sequence["CodeChange"]) -> "CodeChange":
        """What only moves from one of them to another is no part of it."""
        if len(edits) == 1:
            return edits[0]
        gained, lost = (Counter(chain(*(edit[n].elements() for edit in edits))) for n in (0, 1))
        return cls(_surplus(gained, lost), _surplus(lost, gained))

    @property
    def size(self) -> int:
        return self.gained.total() + self.lost.total()

    @property
    def distinct(self) -> int:
        return len(self.gained) + len(self.lost)

    @property
    def removes(self) -> bool:
        """False if it only inserts, and so loses no more than a seam."""
        gained, lost = (Counter(chain(*side.elements())) for side in self)
        return bool(lost - gained)

    def inverse(self) -> "CodeChange":
        return CodeChange(self.lost, self.gained)

    def within(self, other: "CodeChange") -> "CodeChange":
        return CodeChange(self.gained & other.gained, self.lost & other.lost)

    def shared_with(self, other: "CodeChange") -> int:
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
        return self._tokens_by(TOKEN)

    def _tokens_by(self, token: re.Pattern[str]) -> list[tuple[list[str], list[str]]]:
        return [
            (code_tokens(self.path, hunk.removed, token), code_tokens(self.path, hunk.added, token))
            for hunk in self.hunks
        ]

    @cached_property
    def edits(self) -> list[CodeChange]:
        """One for each hunk. Punctuation counts where nothing else changes, and then lines do."""
        tokens = self.tokens
        if all(before == after for before, after in tokens):
            tokens = self._tokens_by(_ANY_TOKEN)
        if any(before != after for before, after in tokens):
            return [CodeChange.between(*sides) for sides in tokens]
        return [
            CodeChange.between([*map(str.rstrip, hunk.removed)], [*map(str.rstrip, hunk.added)])
            for hunk in self.hunks
        ]

    @cached_property
    def whole(self) -> CodeChange:
        return CodeChange.joined(self.edits)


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
    edit: CodeChange


def repeat_in(change: FileChange, earlier: FileChange, *, is_same_file: bool) -> Repeat | None:
    """How `change` does again what `earlier` did, or what one of its hunks did."""
    whole = earlier.whole
    if not whole.shared_with(change.whole):
        return None
    least = _LEAST if is_same_file else _LEAST_ELSEWHERE
    parts = [whole] if whole.size >= least else []
    if is_same_file and len(earlier.edits) > 1:
        least = max(_LEAST_OF_HUNK, int(_PART * whole.size))
        parts += (part for edit in earlier.edits if (part := edit.within(whole)).size >= least)
    for edit in parts:
        same = min(_SAME_RUNS, _SAME_SHARE * edit.distinct)
        if edit.shared_with(change.whole) < (same if is_same_file else _OF_SIDE * edit.distinct):
            continue
        shared = [edit.shared_with(one) for one in change.edits]
        near = [one for one, count in zip(change.edits, shared, strict=True) if count]
        made = CodeChange.joined(near).within(change.whole)
        most = _REWRITE * edit.size
        is_rewrite = made.size > most
        if is_rewrite and edit.size >= _LEAST_ELSEWHERE:
            # Renaming a variable all through a file rewrites nothing.
            is_rewrite = made.size - 2 * held_in(made.lost, made.gained) > most
        may_rename = not is_rewrite and _keeps_enough(edit, earlier, made)
        share = _share_of(edit, made, may_rename=may_rename)
        is_made = share >= _OF_FILE if edit is whole else share >= _OF_HUNK and not is_rewrite
        if is_made or (edit is whole and _is_made_elsewhere(edit, made, may_rename=may_rename)):
            return Repeat(
                max(share, _OF_FILE) * edit.size / whole.size, shared.index(max(shared)), edit
            )
    return None


def _keeps_enough(edit: CodeChange, earlier: FileChange, made: CodeChange) -> bool:
    """Another item in the same list looks like a renamed one, but has nothing else that is new."""
    if edit.removes:
        return True
    new = {*chain(*edit.gained)}.difference([""], *(before for before, _ in earlier.tokens))
    return len(new.intersection(chain(*made.gained))) >= _KEPT * len(new)


def _is_made_elsewhere(earlier: CodeChange, made: CodeChange, *, may_rename: bool) -> bool:
    """The same code is inserted or deleted, but between other lines."""
    same = earlier.within(made)
    if not earlier.removes:
        wanted = earlier.gained.total()
        held = held_in(earlier.gained, made.gained) if may_rename else same.gained.total()
        is_known = wanted >= _LEAST_ELSEWHERE and same.gained.total() >= _OF_SIDE * wanted
        return is_known and held >= _OF_FILE * wanted
    # Code that goes with all that is around it was not singled out.
    is_alone = made.size <= _ALONE * earlier.size and not made.inverse().removes
    is_gone = same.lost.total() >= max(_LEAST_OF_HUNK, earlier.lost.total() - _EDGE_RUNS)
    return is_alone and is_gone and not earlier.inverse().removes


def _share_of(earlier: CodeChange, made: CodeChange, *, may_rename: bool) -> float:
    same = earlier.within(made)
    lost = same.lost.total()
    gained = held_in(earlier.gained, made.gained) if may_rename else same.gained.total()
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
