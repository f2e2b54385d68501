"""The repository a folder belongs to, and what tells it from others."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from backstory import limits
from backstory.checkout.git import ask_git, read_git
from backstory.checkout.remotes import normalise_remote
from backstory.errors import InvalidInput

__all__ = ["Repository", "checkout_root", "normalise_remote", "path_name", "why_unreadable"]

_LOCAL_CLONE_DEPTH = 4
_ADDRESSES = r"^(remote\..*\.url|url\..*\.insteadof)$"


def path_name(path: Path) -> str:
    """A path as a database can hold it. Bytes that are not UTF-8 are spelled out."""
    return os.fsencode(path).decode(errors="backslashreplace")[-limits.NAME_CHARACTERS :]


def checkout_root(folder: Path) -> Path | None:
    """The nearest folder with a `.git`, found without git. The folder itself may be gone."""
    # Unlike Path.exists, this never raises, whatever a transcript calls a folder.
    return next((one for one in (folder, *folder.parents) if os.path.lexists(one / ".git")), None)


def why_unreadable(root: Path) -> str | None:
    """What git has against a checkout, such as that another user owns it."""
    try:
        read_git(root, "rev-parse", "--git-dir")
    except InvalidInput as error:
        return " ".join(error.message.split())
    return None


def _path_from_git(folder: Path, option: str) -> Path | None:
    answer = ask_git(folder, "rev-parse", option, errors="surrogateescape")
    return (folder / answer).resolve() if answer else None


def file_stamp(path: Path | str) -> str:
    """Changes when the file is written or copied, but not when its folder moves. Empty if none."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return ""
    return f"{status.st_mtime_ns}:{status.st_ctime_ns}"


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
            [(folder / line).resolve() for line in answer.split("\n")]
            if answer.count("\n") == 1
            else [_path_from_git(folder, option) for option in options]
        )
        return cls(root, git_folder) if root and git_folder else None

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
        path = os.path.expanduser(full.removeprefix("file://"))  # noqa: PTH111 (never raises)
        return os.path.realpath(top / path)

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
        """Tells this clone from a later one in the same place: git writes that file only once."""
        return file_stamp(self.git_folder / "description")

    @property
    def is_shallow(self) -> bool:
        return (self.git_folder / "shallow").exists()

    def has_commit(self, commit: str) -> bool:
        return ask_git(self.root, "cat-file", "-e", commit) is not None

    def has_on_a_branch(self, commit: str) -> bool:
        return bool(ask_git(self.root, "for-each-ref", f"--contains={commit}", "refs/heads"))

    def made(self, commit: str) -> bool:
        """Whether it was committed here, and not fetched."""
        return bool(re.search(rf"^\w+ {commit} [^\t]*\tcommit", self._reflog(), re.M))

    def was_at(self, commit: str, seconds: float) -> bool:
        """Whether its log allows that this commit was checked out at that time."""
        steps = re.findall(r"^\w+ (\w+) [^\t]* (\d+) [-+]\d+(?:\t|$)", self._reflog(), re.M)
        if not steps or (self.git_folder / "worktrees").exists():
            return True
        earlier = [head for head, at in steps if int(at) < int(seconds)]
        if not earlier and not self.cloned_from:
            return True
        return commit in (*earlier[-1:], *(head for head, at in steps if int(at) == int(seconds)))

    @property
    def cloned_from(self) -> str | None:
        """Known for as long as git keeps its log."""
        found = re.match(r"[^\t]*\tclone: from (.*)", self._reflog())
        return self._address(found[1], {}) if found else None

    def _reflog(self) -> str:
        with suppress(OSError):
            return (self.git_folder / "logs" / "HEAD").read_text("utf-8", "surrogateescape")
        return ""

    def position(self) -> dict[str, str]:
        """The repository, branch and commit that are checked out now."""
        known = {
            "repository": self.remote or path_name(Path(self.root.name)),
            "branch": ask_git(self.root, "branch", "--show-current"),
            "commit": ask_git(self.root, "rev-parse", "--verify", "--quiet", "HEAD"),
        }
        return {name: value for name, value in known.items() if value}

    def relative(self, path: str) -> str:
        """A path inside the checkout as entries record it; any other path only gets slashes."""
        given, root = Path(path), self.root
        # Checking an argument has replaced any byte of the root's name that is not UTF-8.
        for top in (root, Path(re.sub("[\ud800-\udfff]", "\ufffd", str(root)))):
            if given.is_absolute() and given.resolve().is_relative_to(top):
                return given.resolve().relative_to(top).as_posix()
        return path.replace("\\", "/").removeprefix("./")
