"""The repository that a folder belongs to, and the questions that features ask of git."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.deadline import Deadline
from backstory.checkout.git import LOG, Commit, TreeEntry, ask_git, read_commits, read_git
from backstory.checkout.paths import as_on_disk, local_path, path_inside, path_name, real_path
from backstory.checkout.refs import Refs, normalise_remote, read_refs
from backstory.checkout.stamps import birth_of
from backstory.errors import InvalidInput

_LOCAL_CLONE_DEPTH = 4
_WORKTREE = re.compile(r"^worktree (.+)\nHEAD (\w+)\n(?:branch refs/heads/(.+)|detached)", re.M)
_RENAME = re.compile(r"(?:(\d+)\0\n?)?R\d+\0([^\0]+)\0([^\0]+)\0")
_REFLOG_STEP = re.compile(r"(\w+) \S+@\{(\d+)\} ([^\0]*)\0")
_RENAMES_ONLY = ("-M", "--diff-filter=R", "--name-status", "-z")
_CLONED = "clone: from "
_ADDRESSES = r"^(remote\..*\.url|url\..*\.insteadof)$"


def checkout_root(folder: Path) -> Path | None:
    """The nearest folder with a `.git`, found without git. The folder itself may be gone."""
    # Unlike Path.exists, this never raises, whatever a transcript calls a folder.
    return next((one for one in (folder, *folder.parents) if os.path.lexists(one / ".git")), None)


def why_unreadable(folder: Path) -> InvalidInput | None:
    """What git has against a checkout, such as that another user owns it. None outside one."""
    try:
        read_git(folder, "rev-parse", "--git-dir")
    except InvalidInput as error:
        if "not a git repository" not in error.message:
            return InvalidInput(" ".join(error.message.split()), error.suggestion)
    return None


def _path_from_git(folder: Path, option: str) -> Path | None:
    answer = ask_git(folder, "rev-parse", option, errors="surrogateescape")
    return real_path(answer, folder) if answer else None


class Rename(NamedTuple):
    old: str
    new: str
    # When it was committed, if that is known.
    seconds: int = 0


@dataclass(frozen=True)
class Repository:
    root: Path
    # The same for all worktrees of one clone.
    git_folder: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        options = ("--show-toplevel", "--git-common-dir")
        answer = ask_git(folder, "rev-parse", *options, errors="surrogateescape")
        if not answer:
            return None
        # A folder's name may have a line end of its own.
        root, git_folder = (
            [real_path(line, folder) for line in answer.split("\n")]
            if answer.count("\n") == 1
            else [_path_from_git(folder, option) for option in options]
        )
        return cls(root, git_folder) if root and git_folder else None

    @classmethod
    def assumed(cls, root: Path) -> "Repository":
        """For a folder already known to be a checkout's root. It runs no git."""
        return cls(root, root / ".git")

    @classmethod
    def at(cls, path: Path) -> "Repository | None":
        """Given exactly its top folder or its git folder, so it may be bare."""
        top = path.parent if path.name == ".git" else path
        if os.path.lexists(top / ".git"):
            return cls.around(top)
        is_bare = os.path.lexists(path / "HEAD") and _path_from_git(path, "--git-dir") == path
        return cls(path, path) if is_bare else None

    @cached_property
    def remotes(self) -> dict[str, str]:
        """Each remote's normalised address or, for a local one, its absolute path."""
        asked = ("config", "-z", "--get-regexp", _ADDRESSES)
        answer = ask_git(self.root, *asked, errors="surrogateescape") or ""
        pairs = [setting.partition("\n")[::2] for setting in answer.split("\0")]
        rules = {short: key[4:-10] for key, short in pairs if key.startswith("url.")}
        return {
            key[7:-4]: self._address(url, rules)
            # Of several addresses, git fetches from the first.
            for key, url in reversed(pairs)
            if key.startswith("remote.") and url
        }

    def _address(self, url: str, rules: dict[str, str]) -> str:
        short = max(filter(url.startswith, rules), key=len, default="")
        full = rules.get(short, "") + url.removeprefix(short)
        if remote := normalise_remote(full) or normalise_remote(url):
            return os.fsencode(remote).decode(errors="backslashreplace")
        top = self.git_folder.parent if self.git_folder.name == ".git" else self.root
        return str(real_path(os.path.expanduser(full), top))  # noqa: PTH111 (never raises)

    @cached_property
    def remote(self) -> str | None:
        """The normalised origin. A clone of a local folder takes that folder's origin."""
        repository: Repository | None = self
        for _ in range(_LOCAL_CLONE_DEPTH):
            origin = repository.remotes.get("origin") if repository else None
            if not origin or not Path(origin).is_absolute():
                return origin
            repository = Repository.at(Path(origin))
        return None

    @property
    def root_commit(self) -> str | None:
        """Walks the whole history, so callers remember it."""
        asked = ("rev-list", "--max-parents=0", "--first-parent", "HEAD", "--")
        return ask_git(self.root, *asked) or None

    @property
    def birth(self) -> str:
        return birth_of(self.git_folder)

    @property
    def is_shallow(self) -> bool:
        return (self.git_folder / "shallow").exists()

    @property
    def cut_off_commits(self) -> list[str]:
        """Those whose parents a shallow clone lacks."""
        shallow = self.git_folder / "shallow"
        return sorted(shallow.read_text("ascii").split()) if shallow.exists() else []

    def head(self, deadline: Deadline | None = None) -> str | None:
        """None before the first commit."""
        return ask_git(self.root, "rev-parse", "--verify", "--quiet", "HEAD", deadline=deadline)

    def branch(self, deadline: Deadline | None = None) -> str | None:
        """None while HEAD is detached."""
        return ask_git(self.root, "branch", "--show-current", deadline=deadline) or None

    def refs(self, deadline: Deadline | None = None) -> Refs:
        return read_refs(self.root, deadline)

    def branch_names(self, *, remote_too: bool = False) -> set[str]:
        """Empty if git cannot tell."""
        with suppress(InvalidInput):
            refs = self.refs()
            return {*refs.local, *(refs.remote if remote_too else ())}
        return set()

    def worktrees(self, deadline: Deadline | None = None) -> list[tuple[str, str, str]]:
        """The folder, commit and branch of each. The branch is empty while HEAD is detached."""
        listing = ask_git(self.root, "worktree", "list", "--porcelain", deadline=deadline)
        return _WORKTREE.findall(listing or "")

    def all_commits(self) -> set[str]:
        """Also those that only a reflog still knows."""
        return set((ask_git(self.root, "rev-list", "--all", "--reflog") or "").split())

    def commits(self, hashes: Iterable[str], deadline: Deadline | None = None) -> list[Commit]:
        """Those that this clone has, in the order given."""
        return read_commits(self.root, hashes, "--no-walk=unsorted", deadline=deadline)

    def between(
        self,
        tips: Iterable[str],
        excluded: Iterable[str],
        *options: str,
        deadline: Deadline | None = None,
    ) -> list[str]:
        """The commits that lead to `tips` and not to `excluded`. Pruned ones are passed over."""
        if not (given := list(tips)):
            return []
        given += (f"^{commit}" for commit in excluded)
        walk = ("rev-list", "--ignore-missing", *options, "--stdin")
        return read_git(self.root, *walk, given=given, deadline=deadline).splitlines()

    def fork_point(self, commit: str) -> str | None:
        """Where HEAD and the commit parted."""
        return ask_git(self.root, "merge-base", "HEAD", commit)

    def is_related(self, commit: str, others: Iterable[str]) -> bool:
        """Whether it shares history with any of them."""
        return ask_git(self.root, "merge-base", commit, *others) is not None

    def written_directly(self, branches: Collection[str]) -> set[str]:
        """Those last moved by `update-ref`, which unlike a person's commands logs no reason."""
        names = [f"refs/heads/{name}" for name in branches]
        log = (*LOG, "--walk-reflogs", "--format=%gD %gs", "--stdin")
        records = (ask_git(self.root, *log, given=names) or "").split("\0")
        latest = (one.removesuffix("@{0} ") for one in records if one.endswith("@{0} "))
        return {name.removeprefix("refs/heads/") for name in latest}.intersection(branches)

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        return ask_git(self.root, "merge-base", "--is-ancestor", ancestor, commit) is not None

    def files(
        self, *options: str, under: Iterable[str] = (), deadline: Deadline | None = None
    ) -> list[str]:
        """The tracked paths, or the records that `options` of `ls-files` ask for.

        Raises `InvalidInput` if git cannot list them.
        """
        listing = read_git(self.root, "ls-files", "-z", *options, "--", *under, deadline=deadline)
        return listing.split("\0")[:-1]

    def tree(self, commit: str, *under: str, deadline: Deadline | None = None) -> str:
        """A commit's files and folders, as text that is quick to search. See `TreeEntry.parse`."""
        options = ("-r", "-t", "-z", "--full-tree")
        return read_git(self.root, "ls-tree", *options, commit, "--", *under, deadline=deadline)

    def blobs_in(self, commit: str, *under: str) -> dict[str, str]:
        """The blob of each ordinary file in a commit, by path."""
        entries = map(TreeEntry.parse, self.tree(commit, *under).split("\0")[:-1])
        return {path: blob for path, blob in entries if blob}

    def blobs_at(self, files: Sequence[tuple[str, str]], deadline: Deadline) -> list[str | None]:
        """For each commit and path. None where that is no file, or git cannot tell."""
        given = (f"{commit}:{path}" for commit, path in files)
        form = "--batch-check=%(objecttype) %(objectname)"
        answer = ask_git(self.root, "cat-file", form, given=given, deadline=deadline) or ""
        blobs = [line[5:] if line.startswith("blob ") else None for line in answer.split("\n")]
        return blobs if len(blobs) == len(files) else [None] * len(files)

    def renames_in(self, commits: Sequence[str], deadline: Deadline) -> dict[str, list[Rename]]:
        """For the commits that have any."""
        asked = ("diff-tree", "-r", *_RENAMES_ONLY, "--stdin")
        answer = ask_git(self.root, *asked, given=commits, deadline=deadline) or ""
        words = iter(answer.split("\0"))
        found: dict[str, list[Rename]] = {}
        current: list[Rename] = []
        for word in words:
            if word.startswith("R"):
                current.append(Rename(next(words), next(words)))
            elif word:
                current = found[word] = []
        return found

    def renames_leading_to(self, path: str, *revisions: str, deadline: Deadline) -> list[Rename]:
        """Newest first."""
        return self._renames((*LOG, "--format=%ct", "--follow"), [*revisions, "--", path], deadline)

    def renames_since(
        self, commit: str, deadline: Deadline, *, staged: bool = False
    ) -> list[Rename]:
        """Between a commit and the working files, or the index."""
        return self._renames(("diff-index", *["--cached"] * staged), [commit, "--"], deadline)

    def _renames(
        self, command: Iterable[str], scope: list[str], deadline: Deadline
    ) -> list[Rename]:
        answer = ask_git(self.root, *command, *_RENAMES_ONLY, *scope, deadline=deadline) or ""
        return [Rename(old, new, int(at or 0)) for at, old, new in _RENAME.findall(answer)]

    def lacks_history_of(self, paths: Iterable[str]) -> bool:
        """Whether it is certain that no commit has touched any of them."""
        return ask_git(self.root, "rev-list", "--all", "-1", "--", *paths) == ""

    def is_ignored(self, path: str) -> bool:
        asked = ("--no-literal-pathspecs", "check-ignore", "--no-index", "--", path)
        return ask_git(self.root, *asked) is not None

    def has_file(self, commit: str, path: str) -> bool:
        return ask_git(self.root, "cat-file", "-e", f"{commit}:{path}") is not None

    def has_commit(self, commit: str) -> bool:
        return ask_git(self.root, "cat-file", "-e", commit) is not None

    def has_on_a_branch(self, commit: str) -> bool:
        return bool(ask_git(self.root, "for-each-ref", f"--contains={commit}", "refs/heads"))

    def made(self, commit: str) -> bool:
        """Whether it was committed here, and not fetched."""
        return any(head == commit and why.startswith("commit") for head, _, why in self._reflog())

    def was_at(self, commit: str, seconds: float) -> bool:
        """Whether its log allows that this commit was checked out at that time."""
        steps = self._reflog_at_first_use
        if not steps or (self.git_folder / "worktrees").exists():
            return True
        earlier = [head for head, at, _ in steps if at < int(seconds)]
        if not earlier and not steps[0][2].startswith(_CLONED):
            return True
        return commit in (*earlier[-1:], *(head for head, at, _ in steps if at == int(seconds)))

    @cached_property
    def cloned_from(self) -> str | None:
        """Known for as long as git keeps its log."""
        first = next((why for _, _, why in self._reflog()), "")
        return self._address(first.removeprefix(_CLONED), {}) if first.startswith(_CLONED) else None

    def _reflog(self) -> list[tuple[str, int, str]]:
        """Each commit that the main worktree has been at, since when, and why. Oldest first."""
        asked = (*LOG, "--walk-reflogs", "--date=unix", "--format=%H %gd %gs", "main-worktree/HEAD")
        log = ask_git(self.root, *asked, "--", errors="surrogateescape") or ""
        return [(head, int(at), why) for head, at, why in reversed(_REFLOG_STEP.findall(log))]

    _reflog_at_first_use = cached_property(_reflog)

    def position(self) -> dict[str, str]:
        """The repository, branch and commit that are checked out now."""
        known = {
            "repository": self.remote or path_name(Path(self.root.name)),
            "branch": self.branch(),
            "commit": self.head(),
        }
        return {name: value for name, value in known.items() if value}

    def relative(self, path: str, folder: Path | None = None) -> str:
        """A path inside the checkout as entries record it; any other path only gets slashes.

        A relative path may start at `folder`, as in a shell, or at the root, as replies give it.
        """
        path = local_path(path)
        if folder and (meant := self._seen_from(folder, path.replace("\\", "/"))):
            return meant
        # Checking an argument has replaced any byte of the root's name that is not UTF-8.
        tops = (str(self.root), re.sub("[\ud800-\udfff]", "\ufffd", str(self.root)))
        for top in tops if Path(path).is_absolute() else ():
            if (inside := path_inside(str(real_path(path)), top)) is not None:
                return inside or "."
        return path.replace("\\", "/").removeprefix("./")

    def _seen_from(self, folder: Path, path: str) -> str | None:
        """The path from the root, if it fits the folder at least as well as it fits the root."""
        full = real_path(folder) / path
        if not path or Path(path).is_absolute() or path_inside(str(full), str(self.root)) is None:
            return None
        # A file may be deleted or not written yet, so the folders that lead to it count too.
        steps = [Path(path), *Path(path).parents[:-1]]
        here, there = ([os.path.lexists(top / one) for one in steps] for top in (folder, self.root))
        is_meant = path.startswith(("./", "../")) or (any(here) and here >= there)
        return (path_inside(str(as_on_disk(full)), str(self.root)) or ".") if is_meant else None
