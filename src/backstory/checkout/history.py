"""What a repository held in the past, and where its files have moved since."""

import re
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from backstory.checkout.deadline import Deadline
from backstory.checkout.git import TreeEntry, ask_git, if_few
from backstory.checkout.repository import Rename, Repository
from backstory.checkout.symbols import is_code, symbols_in
from backstory.checkout.worktree import Worktree
from backstory.errors import InvalidInput

_HASH = re.compile(r"[0-9a-f]{7,64}")
# Most entries are recent, so the long walk is put off until one is not.
_TIMELINE_LENGTHS = (500, 5_000, 50_000)
_REMEMBERED = 200_000
_FOLLOWED = 1_000
_GIT_AT_ONCE = 4
_COMMITS_AT_ONCE = 500
# Commit dates may be wrong, so this many earlier commits are looked at too.
_EARLIER_COMMITS = 100
_UNTRACKED_COMPARED = 100
_TREE_CHARACTERS = 2_000_000
GREP = ("grep", "-I", "-z", "-w", "-F", "--no-color", "--no-line-number", "--no-column")


class History:
    """The past never changes, so every answer is remembered."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._root = repository, repository.root
        self._times: list[int] = []
        self._commits: list[str] = []
        self._asked_for = 0
        self._walked_at = 0.0
        self._present: dict[str, bool] = {}
        self._trees: dict[str, str] = {}
        self._files: dict[tuple[str, str], TreeEntry | None] = {}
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

    def file(self, commit: str, name: str, deadline: Deadline) -> TreeEntry | None:
        """The one file or folder that had this path, or else a path ending so."""
        if (commit, name) not in self._files:
            if len(self._files) > _REMEMBERED:
                self._files.clear()
            self._files[commit, name] = _find(self._tree(commit, deadline), name)
        return self._files[commit, name]

    def find_files(self, files: Iterable[tuple[str, str]], deadline: Deadline) -> None:
        """For `file` and `has`: one command finds all whole paths, in whichever commits."""
        new = [
            (commit, name)
            for commit, name in dict.fromkeys(files)
            if (commit, name) not in self._files and commit not in self._trees
            if _HASH.fullmatch(commit)
        ]
        blobs = self._repository.blobs_at(new, deadline) if new else []
        for (commit, name), blob in zip(new, blobs, strict=True):
            if blob:
                self._files[commit, name], self._present[commit] = TreeEntry(name, blob), True

    def is_known_to_lack(self, commit: str, symbol: str) -> bool:
        return self._holders.get((commit, symbol)) == ()

    def holders(
        self, commit: str, symbols: Sequence[str], unread: Sequence[str], deadline: Deadline
    ) -> dict[str, tuple[str, ...]]:
        """The files whose code held each symbol, which must now be in none but `unread` files."""
        self.find_holders({commit: symbols}, unread, deadline)
        return {symbol: self._holders[commit, symbol] for symbol in symbols}

    def find_holders(
        self, symbols: Mapping[str, Iterable[str]], unread: Sequence[str], deadline: Deadline
    ) -> None:
        """For `holders`, in several commits at once."""
        if len(self._holders) > _REMEMBERED:
            self._holders.clear()

        def find(commit: str) -> None:
            found = self._grep(commit, new[commit], unread, deadline)
            self._holders.update({(commit, s): tuple(found.get(s, ())) for s in new[commit]})

        new = {
            commit: unknown
            for commit, named in symbols.items()
            if (unknown := {one for one in named if (commit, one) not in self._holders})
        }
        if new:
            with ThreadPoolExecutor(_GIT_AT_ONCE) as pool:
                list(pool.map(find, new))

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
            listing = ""
            with suppress(InvalidInput):
                listing = self._repository.tree(commit, deadline=deadline)
            while sum(map(len, self._trees.values())) > _TREE_CHARACTERS:
                del self._trees[next(iter(self._trees))]
            self._trees[commit] = listing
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


def _find(tree: str, name: str) -> TreeEntry | None:
    position = tree.find(f"\t{name}\0")
    if position < 0 and tree.count(f"/{name}\0") == 1:
        position = tree.find(f"/{name}\0")
    if position < 0:
        return None
    return TreeEntry.parse(tree[tree.rfind("\0", 0, position) + 1 : tree.index("\0", position)])


class Renames:
    """Where a file that is gone went, and what a file was called before."""

    def __init__(self, worktree: Worktree) -> None:
        self._worktree, self._repository = worktree, worktree.repository
        self._generation = 0
        self._steps: dict[str, list[Rename]] = {}
        self._direct: dict[str, list[Rename]] = {}
        self._by_hand: dict[str, str] | None = None
        # Unlike those above, these are kept when the worktree changes.
        self._by_commit: dict[str, Sequence[Rename]] = {}
        self._followed: dict[tuple[str, str, float | None], list[Rename]] = {}

    def new_path(self, commit: str, old: TreeEntry, deadline: Deadline) -> str | None:
        """Where a file of that commit is now. The checkout must be locked."""
        worktree = self._worktree
        if self._generation != worktree.generation:
            self._generation = worktree.generation
            self._steps, self._direct, self._by_hand = {}, {}, None
        if commit not in self._steps:
            self._steps[commit] = self._committed_since(commit, deadline)
        # Step by step, since a file that was renamed and then rewritten is no longer like itself.
        path = old.path
        for step in (*self._steps[commit], *self._since("HEAD", deadline)):
            path = step.new if step.old == path else path
        if worktree.stamp(path):
            return path
        direct = (one.new for one in self._since(commit, deadline) if one.old == old.path)
        return next(direct, None) or self._untracked_copy(path, old.blob, deadline)

    def former_paths(
        self, name: str, deadline: Deadline, since: float | None = None
    ) -> Iterator[tuple[str, float | None]]:
        """Newest first, each with the time of the rename if another file has had the path since.

        With `since`, renames before that time may be left out, which is quicker in a long history.
        Any thread may ask.
        """
        repository = self._repository
        listed = repository.files(deadline=deadline)
        if inside := [path for path in listed if path.startswith(f"{name}/")]:
            # A folder is taken to have come from where its first file did, if that is gone.
            rest = inside[0].removeprefix(name)
            olds = (
                old
                for old, _ in self.former_paths(inside[0], deadline, since)
                if old.endswith(rest)
            )
            folders = (old.removesuffix(rest) for old in olds)
            yield from ((old, None) for old in folders if not self._worktree.stamp(old))
            return
        fits = [path for path in listed if path.endswith(f"/{name}") and name not in listed]
        path = fits[0] if len(fits) == 1 else name
        if old := self._uncommitted(path, path in listed, deadline):
            path = old
            yield old, None
        for step in self._leading_to(path, deadline, since):
            if step.new == path:
                path = step.old
                yield path, step.seconds + 1 if path in listed else None

    def _committed_since(self, commit: str, deadline: Deadline) -> list[Rename]:
        """Oldest first. Each commit is read once, so a long history is got through in time."""
        repository, known = self._repository, self._by_commit
        try:
            later = repository.between(["HEAD"], [commit], "--topo-order", deadline=deadline)
        except InvalidInput:
            return []
        unread = [one for one in later if one not in known]
        for start in range(0, len(unread), _COMMITS_AT_ONCE):
            page = unread[start : start + _COMMITS_AT_ONCE]
            known |= dict.fromkeys(page, ()) | repository.renames_in(page, deadline)
        return [step for one in reversed(later) for step in known[one]]

    def _since(self, commit: str, deadline: Deadline) -> list[Rename]:
        if commit not in self._direct:
            self._direct[commit] = self._repository.renames_since(commit, deadline)
        return self._direct[commit]

    def _leading_to(self, path: str, deadline: Deadline, since: float | None) -> list[Rename]:
        repository = self._repository
        if not (head := repository.head(deadline)):
            return []
        if (found := self._followed.get((head, path, since))) is None:
            if len(self._followed) > _FOLLOWED:
                self._followed.clear()
            older = []
            if since is not None:
                options = (f"--min-age={max(0, int(since))}", f"--skip={_EARLIER_COMMITS}", "-1")
                older = repository.between(
                    [head], [], "--first-parent", *options, deadline=deadline
                )
            revisions = [head, *(f"^{commit}" for commit in older)]
            found = repository.renames_leading_to(path, *revisions, deadline=deadline)
            self._followed[head, path, since] = found
        return found

    def _uncommitted(self, path: str, is_tracked: bool, deadline: Deadline) -> str | None:
        if is_tracked:
            staged = self._repository.renames_since("HEAD", deadline, staged=True)
            return next((one.old for one in staged if one.new == path), None)
        deleted = self._deleted(deadline)
        root = self._repository.root
        blob = deleted and ask_git(root, "hash-object", "--", path, deadline=deadline)
        return next((old for old, its in deleted.items() if its == blob), None)

    def _untracked_copy(self, path: str, blob: str | None, deadline: Deadline) -> str | None:
        untracked = self._worktree.blobs(self._worktree.untracked[:_UNTRACKED_COMPARED], deadline)
        if untracked and self._by_hand is None:
            self._by_hand = self._deleted(deadline)
        blobs = (blob, (self._by_hand or {}).get(path))
        copies = [new for new, its in untracked.items() if its in blobs]
        return copies[0] if len(copies) == 1 else None

    def _deleted(self, deadline: Deadline) -> dict[str, str]:
        """The blobs of tracked files that are missing. git sees no rename in a plain `mv`."""
        asked = ("diff-files", "--diff-filter=D", "-z")
        words = (ask_git(self._repository.root, *asked, deadline=deadline) or "").split("\0")
        return {
            path: about.split()[2] for about, path in zip(words[::2], words[1::2], strict=False)
        }
