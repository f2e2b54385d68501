"""A repository's commits, oldest first, starting from where the last pass stopped."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from backstory import limits
from backstory.checkout.git import read_git
from backstory.checkout.repository import Repository
from backstory.errors import InvalidInput
from backstory.model import Checkpoint, Draft, Problem, SourceItem, origin_of
from backstory.sources.cutting import pieces
from backstory.text.times import stamp

_BATCH = 500
# HEAD is missing until the first commit, and is on no branch while it is detached.
_TIPS = ("--ignore-missing", "--branches", "HEAD", "--")


class Rewrite(NamedTuple):
    old: str
    new: str
    is_reworded: bool


class CommitLog:
    """The commits of HEAD and of the local branches of work that earlier passes have not read."""

    def __init__(self, repository: Repository, checkpoints: dict[str, dict[str, Any]]) -> None:
        self._repository, self._root = repository, repository.root
        # Clones share their entries, but each has branches of its own to keep track of.
        self._name = origin_of("clone", str(repository.git_folder))
        self._cut_off = repository.cut_off_commits
        state = checkpoints.get(self._name, {})
        # Deepening a clone brings in commits older than the ones already read.
        self._read = set(state["tips"]) if state.get("cut_off") == self._cut_off else set()
        tips = read_git(self._root, "rev-list", "--no-walk", *_TIPS).split()
        # Release 0.2 read every branch, so its tips are judged again.
        self._is_judged = "edition" in state or not self._read
        tools = _tool_branches(repository, {*tips} - self._read if self._is_judged else {*tips})
        self._tips = [tip for tip in tips if tip not in tools]
        # The commits of those branches that were read all the same.
        self.misread = [] if self._is_judged else self._between({*self._tips}, sorted(tools))
        self._new = [line.split() for line in self._between(self._read, self._tips, "--parents")]
        self.unread = len(self._new)

    def read(self, origin: str, project: str | None) -> Iterator[SourceItem]:
        read = set(self._read)
        if not self._new and not self._is_judged:
            yield self._checkpoint(set(self._tips))
        for start in range(0, len(self._new), _BATCH):
            batch = self._new[start : start + _BATCH]
            yield from self._drafts([commit for commit, *_ in batch], origin, project)
            for commit, *parents in batch:
                read.difference_update(parents)
                read.add(commit)
            self.unread -= len(batch)
            yield self._checkpoint(read if self.unread else set(self._tips))

    def rewrites(self) -> list[Rewrite]:
        """Commits read earlier that a rebase or an amend has since replaced."""
        lost = self._between(set(self._tips), sorted(self._read)) if self._read else []
        if not lost or not self._new:
            return []
        # Both keep the author and the time of authorship; an amend may change the message.
        old, new = self._by_authorship(lost), self._by_authorship([c for c, *_ in self._new])
        found = []
        for authorship, commits in old.items():
            candidates = new.get(authorship, {})
            for message, commit in commits.items():
                if message in candidates:
                    found.append(Rewrite(commit, candidates[message], is_reworded=False))
                elif len(commits) == len(candidates) == 1:
                    found.append(Rewrite(commit, min(candidates.values()), is_reworded=True))
        return found

    def _by_authorship(self, commits: list[str]) -> dict[tuple[str, int], dict[str, str]]:
        found: dict[tuple[str, int], dict[str, str]] = {}
        for commit, _, seconds, author, message in self._repository.commits(commits):
            found.setdefault((author, seconds), {})[message] = commit
        return found

    def _checkpoint(self, tips: set[str]) -> Checkpoint:
        return Checkpoint(
            self._name, {"tips": sorted(tips), "cut_off": self._cut_off, "edition": 2}
        )

    def _between(self, excluded: set[str], included: list[str], *options: str) -> list[str]:
        if excluded.issuperset(included):
            return []
        return self._repository.between(included, excluded, "--reverse", "--date-order", *options)

    def _drafts(self, commits: list[str], origin: str, project: str | None) -> Iterator[SourceItem]:
        # The first commit of a shallow clone would seem to have added every file.
        files = self._files([commit for commit in commits if commit not in self._cut_off])
        for commit, _, seconds, author, message in self._repository.commits(commits):
            place = f"commit {commit[:10]}"
            try:
                timestamp = stamp(datetime.fromtimestamp(seconds, UTC))
            except (ValueError, OverflowError, OSError):
                yield Problem(place, "Its date cannot be read.")
                continue
            parts = filter(str.strip, pieces(message.replace("\r\n", "\n").strip()))
            for number, content in enumerate(parts, 1):
                yield Draft(
                    content=content,
                    content_type="commit",
                    entry_type="development_note",
                    is_personal=False,
                    timestamp=timestamp,
                    author=author[: limits.NAME_CHARACTERS] or None,
                    files=_without_shared_notes(files.get(commit, []))[: limits.FILES],
                    project=project,
                    origin=origin,
                    source_id=commit if number == 1 else f"{commit}+{number}",
                    place=place,
                )

    def _files(self, commits: list[str]) -> dict[str, list[str]]:
        options = ("-r", "-z", "--root", "--name-status", "--no-renames", "--stdin")
        try:
            words = iter(read_git(self._root, "diff-tree", *options, given=commits).split("\0"))
        except InvalidInput:
            # A partial clone may lack the trees; the messages are still worth having.
            return {}
        files: dict[str, list[str]] = {}
        current: list[str] = []
        for word in words:
            if len(word) != 1:
                current = files[word] = []
            elif len(path := next(words)) <= limits.PATH_CHARACTERS:
                current.append(path)
        return files


def _tool_branches(repository: Repository, tips: set[str]) -> set[str]:
    """Those of the tips that a program keeps for itself, such as checkpoints or a built site.

    Such a branch is not checked out, and either has a history of its own or is written directly.
    """
    if not tips:
        return set()
    refs = repository.refs()
    work = {*refs.tips_of(refs.defaults), repository.head() or ""} - {""}
    others = {name: tip for name, tip in refs.local.items() if tip in tips - work}
    if not work or not others:
        return set()
    found = {others[name] for name in repository.written_directly(others)}
    roots = repository.between(others.values(), work, "--max-parents=0")
    # In a shallow clone, branches may meet below where it ends.
    if set(roots).difference(repository.cut_off_commits):
        found |= {tip for tip in others.values() if not repository.is_related(tip, work)}
    return found


def _without_shared_notes(paths: list[str]) -> tuple[str, ...]:
    """A note's file is named for its first words, which must not outlast the note's erasure."""
    return tuple(path for path in paths if not path.startswith(".backstory/"))
