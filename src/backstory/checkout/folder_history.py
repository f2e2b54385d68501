"""Why a file of one folder is missing from a checkout, or differs: what git can tell of that."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from backstory.checkout.branches import ABANDONED, UNMERGED, Fate
from backstory.checkout.deadline import Deadline
from backstory.checkout.git import ask_git, read_git
from backstory.checkout.repository import Repository

_PLAIN = ("--no-renames", "--no-ext-diff", "--no-color", "-z")
# The user's own settings would change what `log` prints.
_SETTINGS = ("-c", "log.showSignature=false", "-c", "log.follow=false")


class FolderHistory:
    """Names are relative to the folder. Outside a repository, nothing was ever committed."""

    def __init__(self, root: Path | None, folder: Path) -> None:
        self._root = root or folder
        self._repository = Repository(self._root, self._root / ".git")
        self._path = folder.relative_to(self._root).as_posix()
        self._head = root and self._repository.head()

    @cached_property
    def outdated(self) -> dict[str, str]:
        """Files that later history has added (A), changed (M) or deleted (D), and this has not."""
        found: dict[str, str] = {}
        for tip in {*self._default_tips, *self._later_tips()} - {self._head}:
            base = self._repository.fork_point(tip)
            if base and base != tip:
                own = self._names("diff", *_PLAIN, "--name-only", base)
                fields = self._fields("diff", *_PLAIN, "--name-status", base, tip)
                changes = zip(map(self._relative, fields[1::2]), fields[::2], strict=True)
                found |= {name: status for name, status in changes if name not in own}
        return found

    def deleted(self, names: Collection[str]) -> set[str]:
        """Of files that are missing, those that someone deleted on the way to this checkout."""
        if not (names and self._head):
            return set()
        only = (*_PLAIN, "--name-only", "--diff-filter=D")
        found = self._names("diff", *only, "HEAD")
        if not found.issuperset(names):
            found |= self._names("log", *only, "--format=", "--full-history", "HEAD")
        return found.intersection(names)

    @cached_property
    def committed(self) -> set[str]:
        """Every file that any branch, stash or discarded commit has held."""
        everywhere = ("--all", "--reflog", "--full-history", "--root", "--diff-filter=A")
        listed = ("log", *_PLAIN, "--name-only", "--format=", *everywhere)
        return self._names(*listed) if self._head else set()

    @cached_property
    def unmerged(self) -> set[str]:
        """Files that this checkout has committed, and that the default branch lacks."""
        if not self._default_tips:
            return set()
        return self.files_in("HEAD").difference(*map(self.files_in, self._default_tips))

    def files_in(self, commit: str) -> set[str]:
        return set(map(self._relative, self._repository.blobs_in(commit, self._path)))

    def is_ignored(self, name: str) -> bool:
        options = ("--others", "--ignored", "--exclude-standard")
        ignored = self._repository.files(*options, under=[self._path]) if self._head else []
        return name in map(self._relative, ignored)

    @cached_property
    def _default_tips(self) -> list[str]:
        refs = self._repository.refs() if self._head else None
        return refs.tips_of(refs.defaults) if refs else []

    def _later_tips(self) -> list[str]:
        """With an old commit of some branch checked out, that branch is later history too."""
        if not self._head or self._repository.branch():
            return []
        containing = ("for-each-ref", "--format=%(objectname)", "--contains=HEAD", "--count=5")
        tips = read_git(self._root, *containing, "--sort=-committerdate", "refs/heads").split()
        return [] if self._head in tips else tips

    def _names(self, *command: str) -> set[str]:
        return set(map(self._relative, self._fields(*command)))

    def _fields(self, *command: str) -> list[str]:
        output = read_git(self._root, *_SETTINGS, *command, "--", self._path)
        return [field for field in output.split("\0") if field]

    def _relative(self, path: str) -> str:
        return normalize("NFC", path.removeprefix(f"{self._path}/"))


def fate_of_file(root: Path, path: str, default_tips: list[str], deadline: Deadline) -> Fate | None:
    """Of a file that this checkout lacks. None if it was never committed."""

    def added_on(*revisions: str) -> str | None:
        first = ("log", "-1", "--full-history", "--no-renames", "--diff-filter=A", "--format=%h %S")
        return ask_git(root, *_SETTINGS, *first, *revisions, "--", path, deadline=deadline)

    if not default_tips or added_on(*default_tips, "HEAD"):
        return Fate()
    if branch := added_on("--branches"):
        return Fate(UNMERGED, branch.partition(" ")[2])
    if remote := added_on("--remotes"):
        return Fate(UNMERGED, remote.partition("/")[2])
    is_lost = added_on("--reflog") and not added_on("--all")
    return Fate(ABANDONED) if is_lost else None
