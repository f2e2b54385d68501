"""Where a file that is gone from its old path went, and where one came from."""

import os
from collections.abc import Iterator
from pathlib import Path

from backstory.checkout.deadline import Deadline
from backstory.checkout.git import ask_git
from backstory.checkout.history import Tracked
from backstory.checkout.patches import LOG
from backstory.checkout.worktree import Worktree

_RENAMES = ("-M", "--diff-filter=R", "--name-status", "-z")
_UNTRACKED_COMPARED = 100
_REMEMBERED = 1_000


class Renames:
    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree
        self._generation = 0
        self._listed: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        self._staged: dict[str, str | None] = {}

    def new_path(self, commit: str, old: Tracked, deadline: Deadline) -> str | None:
        worktree = self._worktree
        if self._generation != worktree.generation:
            self._generation, self._listed, self._staged = worktree.generation, {}, {}
        # Step by step, since a file that was renamed and then rewritten is no longer like itself.
        log = ("log", "--reverse", "--topo-order", "--format=", "--no-show-signature")
        steps = [
            *self._pairs(deadline, *log, f"{commit}..HEAD"),
            *self._pairs(deadline, "diff-index", "HEAD"),
        ]
        path = old.path
        for before, after in steps:
            path = after if before == path else path
        if worktree.stamp(path):
            return path
        direct = dict(self._pairs(deadline, "diff-index", commit)).get(old.path)
        return direct or self._moved_by_hand(path, old.blob, deadline)

    def _moved_by_hand(self, path: str, blob: str | None, deadline: Deadline) -> str | None:
        """git does not pair a deleted file with one that it has not been told about."""
        untracked = self._worktree.blobs(self._worktree.untracked[:_UNTRACKED_COMPARED], deadline)
        if untracked and path not in self._staged:
            root = self._worktree.root
            self._staged[path] = ask_git(
                root, "rev-parse", "--verify", f":0:{path}", deadline=deadline
            )
        copies = [new for new, its in untracked.items() if its in (blob, self._staged[path])]
        return copies[0] if len(copies) == 1 else None

    def _pairs(self, deadline: Deadline, command: str, *arguments: str) -> list[tuple[str, str]]:
        key = (command, *arguments)
        if key not in self._listed:
            answer = ask_git(
                self._worktree.root, command, *_RENAMES, *arguments, "--", deadline=deadline
            )
            words = [word for word in (answer or "").split("\0") if word.strip()]
            self._listed[key] = list(zip(words[1::3], words[2::3], strict=False))
        return self._listed[key]


class FormerPaths:
    """What a file was called before. Any thread may ask."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._committed: dict[tuple[str, str], list[tuple[str, str, int]]] = {}

    def of(self, name: str, deadline: Deadline) -> Iterator[tuple[str, float | None]]:
        """Newest first, each with the time of the rename if another file has had the path since."""
        listed = self._words(deadline, "ls-files", "-z")
        if inside := [path for path in listed if path.startswith(f"{name}/")]:
            # A folder is taken to have come from where its first file did, if that is gone.
            rest = inside[0].removeprefix(name)
            olds = (old for old, _ in self.of(inside[0], deadline) if old.endswith(rest))
            folders = (old.removesuffix(rest) for old in olds)
            yield from ((old, None) for old in folders if not os.path.lexists(self._root / old))
            return
        fits = [path for path in listed if path.endswith(f"/{name}") and name not in listed]
        path = fits[0] if len(fits) == 1 else name
        if old := self._uncommitted(path, path in listed, deadline):
            path = old
            yield old, None
        for new, old, seconds in self._renames(path, deadline):
            if new == path:
                path = old
                yield old, seconds + 1 if old in listed else None

    def _uncommitted(self, path: str, is_tracked: bool, deadline: Deadline) -> str | None:
        if is_tracked:
            words = self._words(deadline, "diff-index", "--cached", *_RENAMES, "HEAD", "--")
            return dict(zip(words[2::3], words[1::3], strict=False)).get(path)
        # git does not pair a deleted file with one that it has not been told about.
        words = self._words(deadline, "diff-files", "--diff-filter=D", "-z")
        blob = words and ask_git(self._root, "hash-object", "--", path, deadline=deadline)
        pairs = zip(words[::2], words[1::2], strict=False)
        return next((old for record, old in pairs if record.split()[2] == blob), None)

    def _renames(self, path: str, deadline: Deadline) -> list[tuple[str, str, int]]:
        head = ask_git(self._root, "rev-parse", "-q", "--verify", "HEAD", deadline=deadline)
        if head and (head, path) not in self._committed:
            if len(self._committed) > _REMEMBERED:
                self._committed.clear()
            log = (*LOG, "--follow", "--format=%ct", *_RENAMES, head, "--", path)
            words = self._words(deadline, *log)
            found = zip(words[3::4], words[2::4], map(int, words[::4]), strict=False)
            self._committed[head, path] = list(found)
        return self._committed.get((head or "", path), [])

    def _words(self, deadline: Deadline, *arguments: str) -> list[str]:
        answer = ask_git(self._root, *arguments, deadline=deadline) or ""
        return [word for word in answer.split("\0") if word.strip()]
