"""Why a file of one folder is missing from a checkout, or differs: what git can tell of that."""

from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from backstory.checkout.branches import ABANDONED, UNMERGED, Fate
from backstory.checkout.deadline import Deadline
from backstory.checkout.git import ask_git, read_git
from backstory.checkout.refs import Refs
from backstory.checkout.repository import Repository
from backstory.checkout.trees import Mainline, tree_of_commit
from backstory.model import origin_of

_PLAIN = ("--no-renames", "--no-ext-diff", "--no-color", "-z")


def branch_name(repository: Repository) -> str:
    """A detached HEAD counts as a branch of its worktree's own."""
    return repository.branch() or _detached(repository.root)


def _detached(root: Path) -> str:
    return origin_of("detached", str(root.resolve()))


class FolderHistory:
    """Names are relative to the folder. Outside a repository, nothing was ever committed."""

    def __init__(self, root: Path | None, folder: Path) -> None:
        self._root = root or folder
        self._repository = Repository(self._root, self._root / ".git")
        self._path = folder.relative_to(self._root).as_posix()
        self.head = root and self._repository.head()

    @cached_property
    def branch(self) -> str | None:
        """None on the default branch, and where there is none."""
        name = branch_name(self._repository) if self._default_tips else None
        return None if name in self._refs.defaults else name

    @cached_property
    def inherited(self) -> set[str]:
        """The files that this branch started with."""
        return self.files_in(self._fork) if self._fork else set()

    @cached_property
    def changed(self) -> set[str]:
        """Those of `inherited` that this branch has changed or deleted, committed or not."""
        return self._changed_since(self._fork) & self.inherited if self._fork else set()

    def before_branch(self, longest: int) -> dict[str, bytes]:
        """The files in `changed`, as they were."""
        if not (self._fork and self.changed):
            return {}
        tree = tree_of_commit(self._repository, self._fork, self._is_changed)
        return {self._relative(path): data for path, data in tree.read(tree.blobs, longest).items()}

    def _is_changed(self, path: str) -> bool:
        return path.startswith(f"{self._path}/") and self._relative(path) in self.changed

    @cached_property
    def later(self) -> dict[str, str]:
        """Files that later history has added (A), changed (M) or deleted (D)."""
        if not self.branch:
            return self.outdated
        found = dict(self._uncommitted_on_default())
        for changes in self._later_changes.values():
            found |= changes
        return found

    @cached_property
    def outdated(self) -> dict[str, str]:
        """Those that later commits have changed, and that this checkout has not."""
        found: dict[str, str] = {}
        for base, changes in self._later_changes.items():
            own = self._changed_since(base)
            found |= {name: status for name, status in changes.items() if name not in own}
        return found

    @cached_property
    def _later_changes(self) -> dict[str, dict[str, str]]:
        """By the commit at which each later line of history parted from this one."""
        found: dict[str, dict[str, str]] = {}
        for tip in {*self._default_tips, *self._later_tips()} - {self.head}:
            base = self._repository.fork_point(tip)
            if base and base != tip:
                fields = self._fields("diff", *_PLAIN, "--name-status", base, tip)
                changes = zip(map(self._relative, fields[1::2]), fields[::2], strict=True)
                found.setdefault(base, {}).update(changes)
        return found

    def _uncommitted_on_default(self) -> Iterator[tuple[str, str]]:
        status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        for folder, _, branch in self._worktrees:
            if branch in self._refs.defaults:
                for row in (ask_git(Path(folder), *status, "--", self._path) or "").split("\0")[
                    :-1
                ]:
                    state = "D" if "D" in row[:2] else "A" if row[0] in "A?" else "M"
                    yield self._relative(row[3:]), state

    def _changed_since(self, commit: str) -> set[str]:
        return self._names("diff", *_PLAIN, "--name-only", commit)

    def is_in_a_worktree(self, name: str) -> bool:
        return any(Path(folder, self._path, name).exists() for folder, _, _ in self._worktrees)

    def ended(self, branches: set[str]) -> set[str]:
        """Those that are gone, or merged and checked out nowhere."""
        if not branches:
            return set()
        detached = {_detached(Path(folder)) for folder, _, name in self._worktrees if not name}
        return Mainline(self._repository, None, bool).ended(branches - detached)

    def deleted(self, names: Collection[str]) -> set[str]:
        """Of files that are missing, those that someone deleted on the way to this checkout."""
        if not (names and self.head):
            return set()
        only = (*_PLAIN, "--name-only", "--diff-filter=D")
        found = self._names("diff", *only, "HEAD")
        if not found.issuperset(names):
            found |= self._names("log", *only, "--format=", "--full-history", "HEAD")
        return found.intersection(names)

    @cached_property
    def committed(self) -> set[str]:
        """Every file that any branch, stash or discarded commit has held."""
        return self.committed_since(None)

    def committed_since(self, commit: str | None) -> set[str]:
        everywhere = ("--all", "--reflog", "--full-history", "--root", "--diff-filter=A")
        since = ("--ignore-missing", f"^{commit}") if commit else ()
        listed = ("log", *_PLAIN, "--name-only", "--format=", *everywhere, *since)
        return self._names(*listed) if self.head else set()

    def files_in(self, commit: str) -> set[str]:
        blobs = self._repository.blobs_in(commit, self._path) if self.head else ()
        return set(map(self._relative, blobs))

    def is_ignored(self, name: str) -> bool:
        options = ("--others", "--ignored", "--exclude-standard")
        ignored = self._repository.files(*options, under=[self._path]) if self.head else []
        return name in map(self._relative, ignored)

    @cached_property
    def _refs(self) -> Refs:
        return self._repository.refs() if self.head else Refs({}, {}, [], [])

    @cached_property
    def _default_tips(self) -> list[str]:
        return self._refs.tips_of(self._refs.defaults)

    @cached_property
    def _fork(self) -> str | None:
        """Where this branch left the default one."""
        return (
            ask_git(self._root, "merge-base", "HEAD", *self._default_tips) if self.branch else None
        )

    @cached_property
    def _worktrees(self) -> list[tuple[str, str, str]]:
        return self._repository.worktrees() if self.head else []

    def _later_tips(self) -> list[str]:
        """With an old commit of some branch checked out, that branch is later history too."""
        if not self.head or self._repository.branch():
            return []
        containing = ("for-each-ref", "--format=%(objectname)", "--contains=HEAD", "--count=5")
        tips = read_git(self._root, *containing, "--sort=-committerdate", "refs/heads").split()
        return [] if self.head in tips else tips

    def _names(self, *command: str) -> set[str]:
        return set(map(self._relative, self._fields(*command)))

    def _fields(self, *command: str) -> list[str]:
        output = read_git(self._root, *command, "--", self._path)
        return [field for field in output.split("\0") if field]

    def _relative(self, path: str) -> str:
        return normalize("NFC", path.removeprefix(f"{self._path}/"))


def fate_of_file(root: Path, path: str, default_tips: list[str], deadline: Deadline) -> Fate | None:
    """Of a file that this checkout lacks. None if it was never committed."""

    def added_on(*revisions: str) -> str | None:
        first = ("log", "-1", "--full-history", "--no-renames", "--diff-filter=A", "--format=%h %S")
        return ask_git(root, *first, *revisions, "--", path, deadline=deadline)

    if not default_tips or added_on(*default_tips, "HEAD"):
        return Fate()
    if branch := added_on("--branches"):
        return Fate(UNMERGED, branch.partition(" ")[2])
    if remote := added_on("--remotes"):
        return Fate(UNMERGED, remote.partition("/")[2])
    is_lost = added_on("--reflog") and not added_on("--all")
    return Fate(ABANDONED) if is_lost else None
