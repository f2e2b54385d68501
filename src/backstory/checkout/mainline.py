"""The default branch's files, the same from every worktree, and what this branch makes of them."""

from collections.abc import Callable, Iterable
from pathlib import Path

from backstory.checkout.git import ask_git, read_git
from backstory.checkout.trees import Tree, tree_of_commit, tree_of_folder

_USUAL_NAMES = ("main", "master", "trunk")
_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/origin/"


class Mainline:
    def __init__(self, root: Path, last_name: str | None, is_wanted: Callable[[str], bool]) -> None:
        """`last_name` is what an earlier look took for the default branch."""
        self._root, self._is_wanted = root, is_wanted
        layout = "--format=%(refname)%00%(objectname)%00%(symref)%00%(worktreepath)%00"
        listing = read_git(root, "for-each-ref", layout, _LOCAL, _REMOTE, errors="surrogateescape")
        rows = [row.split("\0") for row in listing.split("\0\n")[:-1]]
        self._tips = {ref: commit for ref, commit, _, _ in rows}
        self._folders = {ref: Path(folder) for ref, _, _, folder in rows if folder}
        here = ask_git(root, "branch", "--show-current", errors="surrogateescape") or None
        stated = [target.removeprefix(_REMOTE) for _, _, target, _ in rows if target]
        names = filter(self._exists, (*stated, *_USUAL_NAMES, last_name))
        self.name = next(names, here)
        # None on the default branch, and while HEAD is detached or has no commit.
        self.branch = here if here != self.name and f"{_LOCAL}{here}" in self._tips else None
        self._upstream = self._tips.get(f"{_REMOTE}{self.name}")
        self._folder = root if here == self.name else self._folders.get(f"{_LOCAL}{self.name}")
        self.commit = self._tips.get(f"{_LOCAL}{self.name}") or self._upstream
        if not self.name:
            self.commit = ask_git(root, "rev-parse", "--verify", "--quiet", "HEAD")
        if self.branch and self.commit and self._upstream not in (None, self.commit):
            # People branch from the remote's tip, and leave their own copy of it behind.
            fork = self._fork(self._upstream)
            if fork and fork != self.commit and self._holds(fork, self.commit):
                self.commit, self._folder = fork, None

    def tree(self) -> Tree:
        """As it is in the worktree that has it checked out, if one does."""
        if self._folder and (self._folder == self._root or (self._folder / ".git").exists()):
            return tree_of_folder(self._folder, self.commit, self._is_wanted)
        return tree_of_commit(self._root, self.commit or "HEAD", self._is_wanted)

    def branch_trees(self) -> tuple[Tree, Tree]:
        """This branch as it is, and as it was when it last had nothing of its own."""
        tip = self._tips[f"{_LOCAL}{self.branch}"]
        fork = self._fork(self.commit)
        before = tree_of_commit(self._root, fork, self._is_wanted) if fork else None
        return tree_of_folder(self._root, tip, self._is_wanted), before or Tree(
            self._root, None, {}
        )

    def seconds(self) -> int:
        """When its tip was committed."""
        log = ("log", "-1", "--no-show-signature", "--format=%ct")
        return int((self.commit and ask_git(self._root, *log, self.commit, "--")) or 0)

    def is_behind(self, commit: str | None, seconds: int, *, of_this_clone: bool) -> bool:
        """Whether it has yet to catch up with a tip seen earlier. One that was reset has not."""
        if not commit or not self.commit or commit == self.commit:
            return False
        if ask_git(self._root, "cat-file", "-e", commit) is None:
            return not of_this_clone and self.seconds() <= seconds
        is_published = bool(self._upstream and self._holds(self._upstream, commit))
        return (is_published or not of_this_clone) and self._holds(commit, self.commit)

    def ended(self, branches: Iterable[str]) -> set[str]:
        """Those that are gone, or merged and checked out nowhere."""
        refs = {f"{_LOCAL}{name}": name for name in branches}
        idle = [ref for ref in refs if ref in self._tips and ref not in self._folders]
        merged = ""
        if idle and self.commit:
            options = ("--format=%(refname)", f"--merged={self.commit}")
            merged = read_git(self._root, "for-each-ref", *options, *idle, errors="surrogateescape")
        over = {*(refs.keys() - self._tips.keys()), *merged.split("\n"), f"{_LOCAL}{self.name}"}
        return {name for ref, name in refs.items() if ref in over}

    def _exists(self, name: str | None) -> bool:
        return bool(name) and not self._tips.keys().isdisjoint(
            (f"{_LOCAL}{name}", f"{_REMOTE}{name}")
        )

    def _fork(self, commit: str | None) -> str | None:
        return commit and ask_git(self._root, "merge-base", "HEAD", commit)

    def _holds(self, commit: str, ancestor: str) -> bool:
        return ask_git(self._root, "merge-base", "--is-ancestor", ancestor, commit) is not None
