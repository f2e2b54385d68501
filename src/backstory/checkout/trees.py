"""The tracked files of a commit, a working folder or the default branch, and their dates."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.git import TreeEntry, ask_git, read_git
from backstory.checkout.repository import Repository

# Line ends, and bytes that are not UTF-8.
_UNNAMEABLE = re.compile("[\0-\x1f\ufffd]")
_FIRST_WINDOW, _LARGEST_WINDOW = 16, 2048
_MOST_PATHSPECS = 100


class Tree(NamedTuple):
    # The worktree where git is run, and where the `edited` files are.
    repository: Repository
    # None before the first commit.
    commit: str | None
    blobs: dict[str, str]
    # Their blobs may exist only as files.
    edited: frozenset[str] = frozenset()

    @property
    def folder(self) -> Path:
        return self.repository.root

    def read(self, paths: Iterable[str], longest: int) -> dict[str, bytes]:
        """Leaves out what cannot be had now. A file over `longest` is only as long as shows it."""
        found, blobs = {}, {}
        for path in paths:
            if path in self.edited:
                with suppress(OSError), (self.folder / path).open("rb") as file:
                    found[path] = file.read(longest + 1)
            else:
                blobs[path] = self.blobs[path]
        contents = _contents(self.folder, set(blobs.values()), longest) if blobs else {}
        return found | {path: contents[blob] for path, blob in blobs.items() if blob in contents}

    def marked(self, paths: Collection[str], *attributes: str) -> set[str]:
        """Those for which .gitattributes sets any of these."""
        given = ["".join(f"{path}\0" for path in paths)]
        answer = ask_git(self.folder, "check-attr", "-z", "--stdin", *attributes, given=given) or ""
        words = answer.split("\0")
        return {p for p, to in zip(words[::3], words[2::3], strict=False) if to in ("set", "true")}


def tree_of_commit(repository: Repository, commit: str, is_wanted: Callable[[str], bool]) -> Tree:
    return Tree(repository, commit, _wanted(repository.blobs_in(commit).items(), is_wanted))


def tree_of_folder(
    repository: Repository, commit: str | None, is_wanted: Callable[[str], bool]
) -> Tree:
    """With edits that are not committed. A file that is amid a conflict counts as `commit`'s."""
    folder, records = repository.root, repository.files("--stage")
    blobs = _wanted(map(TreeEntry.parse, records), is_wanted)
    our_side = (record for record in records if record.partition("\t")[0].endswith(" 2"))
    ours = _wanted(map(TreeEntry.parse, our_side), is_wanted)
    touched = read_git(folder, "diff-files", "--name-only", "-z", "--ignore-submodules").split("\0")
    edited = []
    for path in (blobs.keys() - ours.keys()).intersection(touched):
        file = folder / path
        if file.is_file() and file.resolve() == folder.resolve() / path:
            edited.append(path)
        else:
            del blobs[path]
    if edited:
        given = (f"./{path}" for path in edited)
        hashes = read_git(folder, "hash-object", "--stdin-paths", given=given).split()
        blobs.update(zip(edited, hashes, strict=True))
    return Tree(repository, commit, blobs | ours, frozenset(edited))


def _wanted(
    entries: Iterable[tuple[str, str | None]], is_wanted: Callable[[str], bool]
) -> dict[str, str]:
    return {
        path: blob
        for path, blob in entries
        if blob and is_wanted(path) and not _UNNAMEABLE.search(path)
    }


def _contents(folder: Path, blobs: set[str], longest: int) -> dict[str, bytes]:
    # A partial clone lacks some, and they are not fetched.
    rows = map(str.split, read_git(folder, "cat-file", "--batch-check", given=blobs).splitlines())
    sizes = {row[0]: int(row[2]) for row in rows if len(row) == 3}
    found = {blob: bytes(longest + 1) for blob, size in sizes.items() if size > longest}
    wanted = [blob for blob in sizes if blob not in found]
    text = read_git(folder, "cat-file", "--batch", given=wanted, errors="surrogateescape")
    data, end = text.encode(errors="surrogateescape"), -1
    for blob in wanted:
        start = data.index(b"\n", end + 1) + 1
        end = start + sizes[blob]
        found[blob] = data[start:end]
    return found


class Dates:
    """When each file came to be as it is. History is walked once, and only as far as is needed."""

    def __init__(self, tree: Tree, paths: Collection[str], deadline: Deadline) -> None:
        self._tree, self._deadline = tree, deadline
        # Whole top folders, so that a move within one is seen to be a move.
        tops = sorted({path.partition("/")[0] for path in paths})
        self._pathspecs = tops if len(tops) <= _MOST_PATHSPECS else []
        self._next, self._window = tree.commit, _FIRST_WINDOW
        self._written: dict[str, float] = {}
        self._reached: float | None = None
        wanted = set(paths).__contains__
        self._committed = tree.commit and tree_of_commit(tree.repository, tree.commit, wanted).blobs

    def of(self, path: str) -> float | None:
        """If time runs out, the date of the oldest commit that was looked at."""
        blob = self._tree.blobs[path]
        if not self._committed or self._committed.get(path) != blob:
            with suppress(OSError):
                return (self._tree.folder / path).stat().st_mtime
            return None
        with suppress(Overdue):
            while self._next and blob not in self._written:
                self._walk_on(self._next)
        return self._written.get(blob, self._reached)

    def _walk_on(self, start: str) -> None:
        log = ("log", "--first-parent", "-m", "--root", "--raw", "--no-abbrev", "--no-renames")
        deadline = self._deadline if self._reached else None
        arguments = (
            *log,
            "--format=%x00%at %P",
            f"-n{self._window}",
            start,
            "--",
            *self._pathspecs,
        )
        answer = ask_git(self._tree.folder, *arguments, deadline=deadline)
        self._next, self._window = None, min(4 * self._window, _LARGEST_WINDOW)
        for commit in (answer or "").split("\0")[1:]:
            head, *changes = commit.splitlines()
            seconds, *parents = head.split(" ")
            self._next = parents[0] or None
            self._reached = float(seconds or 0)
            rows = [change.split() for change in changes if change]
            for blob in {row[3] for row in rows} - {row[2] for row in rows}:
                self._written.setdefault(blob, self._reached)


class Mainline:
    """The default branch's files, which are the same from every worktree, and this branch's."""

    def __init__(
        self, repository: Repository, last_name: str | None, is_wanted: Callable[[str], bool]
    ) -> None:
        """`last_name` is what an earlier look took for the default branch."""
        self._repository, self._is_wanted = repository, is_wanted
        self._root = root = repository.root
        refs = repository.refs()
        self._tips = refs.local
        self._folders = {name: Path(folder) for folder, _, name in repository.worktrees() if name}
        here = repository.branch()
        known = [last_name] if last_name and refs.tips_of([last_name]) else []
        names = [name for name in known if name in refs.defaults] or refs.defaults or known
        self.name = names[0] if names else here
        # None on the default branch, and while HEAD is detached or has no commit.
        self.branch = here if here != self.name and here in self._tips else None
        self._folder = root if here == self.name else self._folders.get(self.name or "")
        self._published = refs.remote.get(self.name or "", [])
        self.commit = self._tips.get(self.name or "") or next(iter(self._published), None)
        if not self.name:
            self.commit = repository.head()
        for tip in self._published if self.branch else ():
            # People branch from a remote's tip, and leave their own copy of it behind.
            fork = repository.fork_point(tip) if tip != self.commit else None
            if (
                fork
                and self.commit
                and fork != self.commit
                and repository.is_ancestor(self.commit, fork)
            ):
                self.commit, self._folder = fork, None

    def tree(self) -> Tree:
        """As it is in the worktree that has it checked out, if one does."""
        if self._folder and (self._folder == self._root or (self._folder / ".git").exists()):
            return tree_of_folder(
                replace(self._repository, root=self._folder), self.commit, self._is_wanted
            )
        return tree_of_commit(self._repository, self.commit or "HEAD", self._is_wanted)

    def branch_trees(self) -> tuple[Tree, Tree]:
        """This branch as it is, and as it was when it last had nothing of its own."""
        tip = self._tips[self.branch or ""]
        fork = self.commit and self._repository.fork_point(self.commit)
        before = tree_of_commit(self._repository, fork, self._is_wanted) if fork else None
        return tree_of_folder(self._repository, tip, self._is_wanted), before or Tree(
            self._repository, None, {}
        )

    def seconds(self) -> int:
        """When its tip was committed."""
        log = ("log", "-1", "--no-show-signature", "--format=%ct")
        return int((self.commit and ask_git(self._root, *log, self.commit, "--")) or 0)

    def is_behind(self, commit: str | None, seconds: int, *, of_this_clone: bool) -> bool:
        """Whether it has yet to catch up with a tip seen earlier. One that was reset has not."""
        if not commit or not self.commit or commit == self.commit:
            return False
        if not self._repository.has_commit(commit):
            return not of_this_clone and self.seconds() <= seconds
        is_published = any(self._repository.is_ancestor(commit, tip) for tip in self._published)
        return (is_published or not of_this_clone) and self._repository.is_ancestor(
            self.commit, commit
        )

    def ended(self, branches: Iterable[str]) -> set[str]:
        """Those that are gone, or merged and checked out nowhere."""
        names, merged = set(branches), ""
        idle = [f"refs/heads/{name}" for name in names & (self._tips.keys() - self._folders.keys())]
        if idle and self.commit:
            options = ("--format=%(refname:lstrip=2)", f"--merged={self.commit}")
            merged = read_git(self._root, "for-each-ref", *options, *idle)
        return (names - self._tips.keys()) | (names & {*merged.split("\n"), self.name})
