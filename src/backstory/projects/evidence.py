"""Telling which of several checkouts an entry was written in, when it does not record one."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from backstory.checkout.git import ask_git
from backstory.checkout.repository import Repository, checkout_root, path_name
from backstory.model import origin_of
from backstory.projects.identity import living
from backstory.store import Store
from backstory.store.entries import decoded
from backstory.store.projects import CheckoutRecord, Clue
from backstory.text.times import seconds_of


class Candidate:
    """A checkout, and the project that its entries are to have."""

    def __init__(self, git_folder: str, record: CheckoutRecord) -> None:
        self.git_folder, self.record, self.project = git_folder, record, record.project
        self.repository = Repository.at(Path(git_folder)) if living(git_folder, record) else None

    @cached_property
    def commits(self) -> set[str]:
        return self._lines("rev-list", "--all", "--reflog")

    @cached_property
    def branches(self) -> set[str]:
        return self._lines("for-each-ref", "--format=%(refname:short)", "refs/heads")

    def _lines(self, *asked: str) -> set[str]:
        return set(((self.repository and ask_git(self.repository.root, *asked)) or "").splitlines())


class Evidence:
    def __init__(
        self, store: Store, candidates: Sequence[Candidate], left_at: Mapping[str, int]
    ) -> None:
        """`left_at` has, for some projects, an entry by which they had a name of their own."""
        self._store = store
        self._candidates = candidates
        self._left_at = left_at
        self._of_folder: dict[str, Candidate | None] = {}

    def writer_of(self, clue: Clue) -> Candidate | None:
        """None unless the evidence leaves one project."""
        known = (one for one in self._candidates if one.record.id == clue.checkout)
        if certain := next(known, None) or self._in_folder(self._folders.get(clue.thread or "")):
            return certain
        left = list(self._candidates)
        for test in self._tests(clue):
            # A checkout that is gone cannot be ruled out, and a test that all fail says nothing.
            if any(one.repository and test(one, one.repository) for one in left):
                left = [one for one in left if not one.repository or test(one, one.repository)]
        return left[0] if len({one.project for one in left}) == 1 else None

    def _tests(self, clue: Clue) -> Iterator[Callable[[Candidate, Repository], bool]]:
        if clue.content_type == "commit":
            yield lambda one, _: (clue.source_id or "").partition("+")[0] in one.commits
            return
        position = decoded(clue.auto_context, dict) or {}
        if commit := str(position.get("commit") or ""):
            yield lambda one, _: commit in one.commits
            yield lambda one, _: clue.id < self._left_at.get(one.project, clue.id + 1)
            yield lambda _, repository: repository.was_at(commit, seconds_of(clue.timestamp))
            yield lambda one, _: str(position.get("branch")) in one.branches
        if files := [name for name in decoded(clue.files, list) or () if isinstance(name, str)]:
            yield lambda _, repository: any(os.path.lexists(repository.root / f) for f in files)

    @cached_property
    def _folders(self) -> dict[str, str]:
        """Where each conversation took place, as noted when its transcript was read."""
        states = self._store.sources.checkpoints(origin_of("transcripts", "")).values()
        sessions = (state.get("session") or {} for state in states)
        return {one["thread"]: one.get("folder", "") for one in sessions if one.get("thread")}

    def _in_folder(self, folder: str | None) -> Candidate | None:
        if not folder:
            return None
        if folder not in self._of_folder:
            root = checkout_root(Path(folder))
            repository = Repository.at(root) if root else None
            git_folder = repository and path_name(repository.git_folder)
            fitting = (
                one
                for one in self._candidates
                if one.git_folder == git_folder
                or (not root and Path(folder).is_relative_to(Path(one.git_folder).parent))
            )
            self._of_folder[folder] = next(fitting, None)
        return self._of_folder[folder]
