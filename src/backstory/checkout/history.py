"""What a repository held in the past. That never changes, so every answer is remembered."""

import re
import time
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.code import is_code, symbols_in
from backstory.checkout.deadline import Deadline
from backstory.checkout.git import ask_git
from backstory.checkout.patches import if_few

_HASH = re.compile(r"[0-9a-f]{7,64}")
# Most entries are recent, so the long walk is put off until one is not.
_TIMELINE_LENGTHS = (500, 5_000, 50_000)
_REMEMBERED = 200_000
_TREE_CHARACTERS = 2_000_000
GREP = ("grep", "-I", "-z", "-w", "-F", "--no-color", "--no-line-number", "--no-column")


class Tracked(NamedTuple):
    path: str
    # None for a folder, link or submodule.
    blob: str | None


class History:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._times: list[int] = []
        self._commits: list[str] = []
        self._asked_for = 0
        self._walked_at = 0.0
        self._present: dict[str, bool] = {}
        self._trees: dict[str, str] = {}
        self._files: dict[tuple[str, str], Tracked | None] = {}
        self._holders: dict[tuple[str, str], tuple[str, ...]] = {}

    def has(self, commit: str, deadline: Deadline) -> bool:
        """False for a commit that was pruned, or never fetched."""
        if commit not in self._present:
            self._present[commit] = bool(_HASH.fullmatch(commit) and self._tree(commit, deadline))
        return self._present[commit]

    def commit_at(self, moment: float, deadline: Deadline) -> str | None:
        """Where this branch stood at a time; None before its first commit."""
        if self._walked_at < moment <= time.time() or not self._asked_for:
            self._walk(self._asked_for or _TIMELINE_LENGTHS[0], deadline)
        for length in _TIMELINE_LENGTHS:
            if len(self._times) == self._asked_for < length and moment < self._times[0]:
                self._walk(length, deadline)
        position = bisect_right(self._times, moment)
        return self._commits[position - 1] if position else None

    def file(self, commit: str, name: str, deadline: Deadline) -> Tracked | None:
        """The one file or folder that had this path, or else a path ending so."""
        if (commit, name) not in self._files:
            if len(self._files) > _REMEMBERED:
                self._files.clear()
            self._files[commit, name] = _find(self._tree(commit, deadline), name)
        return self._files[commit, name]

    def is_known_to_lack(self, commit: str, symbol: str) -> bool:
        return self._holders.get((commit, symbol)) == ()

    def holders(
        self, commit: str, symbols: Sequence[str], unread: Sequence[str], deadline: Deadline
    ) -> dict[str, tuple[str, ...]]:
        """The files whose code held each symbol, which must now be in none but `unread` files."""
        if len(self._holders) > _REMEMBERED:
            self._holders.clear()
        if new := {symbol for symbol in symbols if (commit, symbol) not in self._holders}:
            found = self._grep(commit, new, unread, deadline)
            self._holders |= {(commit, symbol): tuple(found.get(symbol, ())) for symbol in new}
        return {symbol: self._holders[commit, symbol] for symbol in symbols}

    def _grep(
        self, commit: str, symbols: set[str], unread: Sequence[str], deadline: Deadline
    ) -> dict[str, dict[str, None]]:
        # A file that has not changed cannot have lost a symbol.
        changed = ask_git(
            self._root, "diff-index", "--name-only", "-z", commit, "--", deadline=deadline
        )
        if changed == "" and not unread:
            return {}
        paths = [] if changed is None else [*changed.split("\0")[:-1], *unread]
        patterns = (f"-e{symbol}" for symbol in symbols)
        command = (*GREP, *patterns, commit, "--", *if_few(paths))
        lines = ask_git(self._root, *command, deadline=deadline) or ""
        found: dict[str, dict[str, None]] = {}
        for line in lines.split("\n"):
            path, _, code = line.removeprefix(f"{commit}:").partition("\0")
            for symbol in symbols_in(code, symbols) if is_code(path) else ():
                found.setdefault(symbol, {})[path] = None
        return found

    def _tree(self, commit: str, deadline: Deadline) -> str:
        if commit not in self._trees:
            listing = ask_git(self._root, "ls-tree", "-r", "-t", "-z", commit, deadline=deadline)
            while sum(map(len, self._trees.values())) > _TREE_CHARACTERS:
                del self._trees[next(iter(self._trees))]
            self._trees[commit] = listing or ""
        return self._trees[commit]

    def _walk(self, length: int, deadline: Deadline) -> None:
        started = time.time()
        options = ("--first-parent", "--timestamp", f"--max-count={length}")
        words = (
            ask_git(self._root, "rev-list", *options, "HEAD", "--", deadline=deadline) or ""
        ).split()
        self._times, self._commits = [*map(int, words[-2::-2])], words[::-2]
        # Clocks disagree, and a commit cannot have been here before its parent.
        for position in range(1, len(self._times)):
            self._times[position] = max(self._times[position - 1 : position + 1])
        self._asked_for, self._walked_at = length, started


def _find(tree: str, name: str) -> Tracked | None:
    position = tree.find(f"\t{name}\0")
    if position < 0 and tree.count(f"/{name}\0") == 1:
        position = tree.find(f"/{name}\0")
    if position < 0:
        return None
    record = tree[tree.rfind("\0", 0, position) + 1 : tree.index("\0", position)]
    details, _, path = record.partition("\t")
    mode, _, blob = details.split()
    return Tracked(path, blob if mode.startswith("100") else None)
