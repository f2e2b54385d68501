"""The default branch's files, the same from every worktree, and what this branch makes of them."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from backstory.checkout.git import ask_git, read_git
from backstory.checkout.refs import read_refs
from backstory.checkout.trees import Tree, tree_of_commit, tree_of_folder

_WORKTREE = re.compile(r"^worktree (.+)\nHEAD \w+\nbranch refs/heads/(.+)", re.MULTILINE)


class Mainline:
    def __init__(self, root: Path, last_name: str | None, is_wanted: Callable[[str], bool]) -> None:
        """`last_name` is what an earlier look took for the default branch."""
        self._root, self._is_wanted = root, is_wanted
        refs = read_refs(root)
        self._tips = refs.local
        listing = read_git(root, "worktree", "list", "--porcelain")
        self._folders = {name: Path(folder) for folder, name in _WORKTREE.findall(listing)}
        here = ask_git(root, "branch", "--show-current") or None
        known = [last_name] if last_name and refs.tips_of([last_name]) else []
        names = [name for name in known if name in refs.defaults] or refs.defaults or known
        self.name = names[0] if names else here
        # None on the default branch, and while HEAD is detached or has no commit.
        self.branch = here if here != self.name and here in self._tips else None
        self._folder = root if here == self.name else self._folders.get(self.name or "")
        self._published = refs.remote.get(self.name or "", [])
        self.commit = self._tips.get(self.name or "") or next(iter(self._published), None)
        if not self.name:
            self.commit = ask_git(root, "rev-parse", "--verify", "--quiet", "HEAD")
        for tip in self._published if self.branch else ():
            # People branch from a remote's tip, and leave their own copy of it behind.
            fork = self._fork(tip) if tip != self.commit else None
            if fork and self.commit and fork != self.commit and self._holds(fork, self.commit):
                self.commit, self._folder = fork, None

    def tree(self) -> Tree:
        """As it is in the worktree that has it checked out, if one does."""
        if self._folder and (self._folder == self._root or (self._folder / ".git").exists()):
            return tree_of_folder(self._folder, self.commit, self._is_wanted)
        return tree_of_commit(self._root, self.commit or "HEAD", self._is_wanted)

    def branch_trees(self) -> tuple[Tree, Tree]:
        """This branch as it is, and as it was when it last had nothing of its own."""
        tip = self._tips[self.branch or ""]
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
        is_published = any(self._holds(tip, commit) for tip in self._published)
        return (is_published or not of_this_clone) and self._holds(commit, self.commit)

    def ended(self, branches: Iterable[str]) -> set[str]:
        """Those that are gone, or merged and checked out nowhere."""
        names, merged = set(branches), ""
        idle = [f"refs/heads/{name}" for name in names & (self._tips.keys() - self._folders.keys())]
        if idle and self.commit:
            options = ("--format=%(refname:lstrip=2)", f"--merged={self.commit}")
            merged = read_git(self._root, "for-each-ref", *options, *idle)
        return (names - self._tips.keys()) | (names & {*merged.split("\n"), self.name})

    def _fork(self, commit: str | None) -> str | None:
        return commit and ask_git(self._root, "merge-base", "HEAD", commit)

    def _holds(self, commit: str, ancestor: str) -> bool:
        return ask_git(self._root, "merge-base", "--is-ancestor", ancestor, commit) is not None
