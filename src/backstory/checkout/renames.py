"""Where a file that is gone from its old path went."""

from backstory.checkout.deadline import Deadline
from backstory.checkout.git import ask_git
from backstory.checkout.history import Tracked
from backstory.checkout.worktree import Worktree

_RENAMES = ("-M", "--diff-filter=R", "--name-status", "-z")
_UNTRACKED_COMPARED = 100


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
