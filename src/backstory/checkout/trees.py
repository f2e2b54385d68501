"""The tracked files of a commit or a working folder: their blobs, contents and dates."""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.git import ask_git, read_git

# Not so links and submodules.
_FILE_MODES = ("100644", "100755")
# Line ends, and bytes that are not UTF-8.
_UNNAMEABLE = re.compile("[\0-\x1f\ufffd]")
_FIRST_WINDOW, _LARGEST_WINDOW = 16, 2048
_MOST_PATHSPECS = 100


class Tree(NamedTuple):
    # Where git is run, and where the `edited` files are.
    folder: Path
    # None before the first commit.
    commit: str | None
    blobs: dict[str, str]
    # Their blobs may exist only as files.
    edited: frozenset[str] = frozenset()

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


def tree_of_commit(folder: Path, commit: str, is_wanted: Callable[[str], bool]) -> Tree:
    listing = read_git(folder, "ls-tree", "-r", "-z", "--full-tree", commit)
    return Tree(folder, commit, _blobs(listing, 2, is_wanted))


def tree_of_folder(folder: Path, commit: str | None, is_wanted: Callable[[str], bool]) -> Tree:
    """With edits that are not committed. A file that is amid a conflict counts as `commit`'s."""
    listing = read_git(folder, "ls-files", "--stage", "-z")
    blobs = _blobs(listing, 1, is_wanted)
    ours = _blobs("\0".join(re.findall(r"\d{6} \w+ 2\t[^\0]+", listing)), 1, is_wanted)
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
    return Tree(folder, commit, blobs | ours, frozenset(edited))


def _blobs(listing: str, column: int, is_wanted: Callable[[str], bool]) -> dict[str, str]:
    rows = (row.partition("\t") for row in listing.split("\0") if row.startswith(_FILE_MODES))
    return {
        path: about.split()[column]
        for about, _, path in rows
        if is_wanted(path) and not _UNNAMEABLE.search(path)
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
        self._committed = tree.commit and tree_of_commit(tree.folder, tree.commit, wanted).blobs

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
        # The user's settings must not change what is printed.
        plain = ("--no-show-signature", "--no-follow", "--no-color", "--format=%x00%at %P")
        deadline = self._deadline if self._reached else None
        arguments = (*log, *plain, f"-n{self._window}", start, "--", *self._pathspecs)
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
