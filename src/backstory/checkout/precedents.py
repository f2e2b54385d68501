"""Commits that speak against a change: it repeats what they took back, or undoes their fix."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.deadline import Deadline
from backstory.checkout.edits import CodeChange, FileChange, Repeat, by_file, repeat_in
from backstory.checkout.git import (
    CONTEXT,
    LOG,
    Commit,
    ask_git,
    if_few,
    read_commits,
    read_git,
    read_patches,
    revert_in,
)
from backstory.checkout.symbols import is_code

REVERTED, FIX, ABANDONED = "reverted", "fix", "abandoned"
# By default git skips a merged branch that left a file as it was, as one that holds a revert may.
EVERY_COMMIT = ("--no-merges", "--no-follow", "--full-history")
MAY_REVERT = (*EVERY_COMMIT, "--regexp-ignore-case", "--grep=revert")
_FIX = re.compile(
    r"\b(?:(?:bug|hot)?fix(?:e[sd]|ing)?|bugs?|regression|crash\w*|leak\w*|race|deadlock\w*"
    r"|work ?around|prevent\w*|cve-\d+)\b|исправ|修复|修正",
    re.IGNORECASE,
)
# A release or a squash lists fixes that are not its own.
_LIST_ITEM = re.compile(r"\n *[*-] .*(?:\n +\S.*)*")
_TAKES_BACK = re.compile(
    r"\A(?:.*: *)?(?:partial(?:ly)? )?(?:revert|undo|roll ?back|back ?out) |\breverts\b[^.]*commit",
    re.IGNORECASE,
)
# How far back to look: in all, among the commits of the changed files, and for reverts elsewhere.
_COMMITS, _OF_FILES, _REVERTS = 20_000, 2_000, 50
_RENAMES = 4
# Patches are read in batches, newest first, so that running out of time loses only the oldest.
_BATCH = 250
_MOVE = re.compile(r"[RC]\d+\0([^\0]+)\0([^\0]+)\0")


class Precedent(NamedTuple):
    commit: Commit
    kind: str
    change: FileChange
    repeat: Repeat


class Precedents:
    def __init__(self, root: Path, changes: Sequence[FileChange], deadline: Deadline) -> None:
        self._root, self._changes, self._deadline = root, changes, deadline
        # The changes to each file, under every path that it has had.
        self._of_path: dict[str, list[FileChange]] = {}
        for change in changes:
            for path in {change.path, change.old_path} - {""}:
                self._of_path.setdefault(path, []).append(change)

    def in_history(self, start: str) -> Iterator[Precedent]:
        root, deadline = self._root, self._deadline
        horizon = ask_git(root, "rev-list", "-1", f"--skip={_COMMITS}", start, deadline=deadline)
        revisions = [start, *([f"^{horizon}"] if horizon else [])]
        own = self._commits_of_files(revisions)
        kinds = {commit: _kind_of(commit) for commit in own}
        wanted = [commit for commit in own if kinds[commit]]
        for first in range(0, len(wanted), _BATCH):
            batch = {commit: kinds[commit] for commit in wanted[first : first + _BATCH]}
            yield from self._compared(batch, list(self._of_path))
        # The same attempt may be made in another file.
        latest = read_commits(root, revisions, *MAY_REVERT, f"-{_REVERTS}", deadline=deadline)
        yield from self._compared({c: REVERTED for c in latest if _kind_of(c) == REVERTED})

    def among_abandoned(self, commits: Sequence[Commit]) -> Iterator[Precedent]:
        return self._compared(dict.fromkeys(commits, ABANDONED))

    def _commits_of_files(self, revisions: list[str]) -> list[Commit]:
        """Those of all the files at once, which `git log --follow` cannot give."""
        root, deadline, paths = self._root, self._deadline, list(self._of_path)
        found: dict[str, Commit] = {}
        for _ in range(_RENAMES):
            options = (*EVERY_COMMIT, "--no-renames", f"-{_OF_FILES}", "--stdin")
            log = (*LOG, *options, "--format=%x01%H", "--name-status", "--", *if_few(paths))
            records = read_git(root, *log, given=revisions, deadline=deadline).split("\1")[1:]
            hashes = [record.partition("\0")[0] for record in records]
            commits = read_commits(root, hashes, "--no-walk=unsorted", deadline=deadline)
            found |= {commit.hash: commit for commit in commits}
            adding = [
                name
                for name, record in zip(hashes, records, strict=True)
                if re.search(r"\0\n?A\0", record)
            ]
            if not (paths := self._sources_in(adding, paths)):
                break
            revisions = [*adding, *(one for one in revisions if one.startswith("^"))]
        return list(found.values())

    def _sources_in(self, commits: list[str], paths: list[str]) -> list[str]:
        """The files that these commits renamed or split to make the given ones."""
        command = ("diff-tree", "-r", "-z", "-C30%", "--name-status", "--diff-filter=RC", "--stdin")
        moves = commits and ask_git(self._root, *command, given=commits, deadline=self._deadline)
        sources = []
        for old, new in _MOVE.findall(moves or ""):
            if new in paths:
                sources += [] if old in self._of_path else [old]
                known = self._of_path.setdefault(old, [])
                known += [change for change in self._of_path[new] if change not in known]
        return sources

    def _compared(self, kinds: dict[Commit, str], paths: Sequence[str] = ()) -> Iterator[Precedent]:
        hashes = [commit.hash for commit in kinds]
        patches = hashes and read_patches(self._root, hashes, self._deadline, paths, CONTEXT)
        for commit, kind in kinds.items():
            self._deadline.left()
            for done in by_file((patches or {}).get(commit.hash, ())):
                own = self._of_path.get(done.path) or self._of_path.get(done.old_path, [])
                earlier = done if kind == ABANDONED else done.reversed()
                others = [] if paths else [one for one in self._changes if one not in own]
                for change in [*(own if paths or kind == ABANDONED else ()), *others]:
                    repeat = repeat_in(change, earlier, is_same_file=change in own)
                    if not repeat or self._is_moved(repeat.edit, change):
                        continue
                    # New features and documents close issues too, and go on being revised.
                    is_all = repeat.edit is earlier.whole and is_code(change.path)
                    if is_all or kind != FIX or _FIX.search(commit.subject):
                        yield Precedent(commit, kind, change, repeat)

    def _is_moved(self, edit: CodeChange, change: FileChange) -> bool:
        """Whether most of what the file seems to gain or lose comes from, or goes to, another."""
        others = [one.whole for one in self._changes if one.path != change.path]
        opposite = edit.inverse()
        return any(2 * opposite.shared_with(one) > edit.distinct for one in others)


def _kind_of(commit: Commit) -> str:
    own = _LIST_ITEM.sub("", commit.message)
    if revert_in(commit.message).is_revert or _TAKES_BACK.search(own):
        return REVERTED
    return FIX if _FIX.search(own) else ""
