"""The repository a folder belongs to, and what identifies it across clones."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from backstory.checkout.git import ask_git

_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:.*@)?(?P<host>[^/:@]+)(?::\d*)?/(?P<path>[^?#]+)", re.I)
# A one-letter host would be a Windows drive.
_SCP_STYLE = re.compile(r"(?:[^/]*@)?(?P<host>[^/\\:@]{2,}):(?!//)(?P<path>[^?#]+)")
_LOCAL_CLONE_DEPTH = 4


def normalise_remote(url: str) -> str | None:
    """`host/owner/name` however the URL is spelled, with no credentials; None for a local path."""
    found = _URL.match(url.strip()) or _SCP_STYLE.match(url.strip())
    if not found:
        return None
    return f"{found['host']}/{found['path'].strip('/')}".lower().removesuffix(".git")


@dataclass(frozen=True)
class Repository:
    root: Path
    # The same for all worktrees of one clone.
    git_folder: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        answer = ask_git(folder, "rev-parse", "--show-toplevel", "--git-common-dir")
        if not answer or answer.count("\n") != 1:
            return None
        root, git_folder = answer.split("\n")
        return cls(Path(root).resolve(), (folder / git_folder).resolve())

    @cached_property
    def remote(self) -> str | None:
        """The normalised origin. A clone of a local folder takes that folder's origin."""
        folder = self.root
        for _ in range(_LOCAL_CLONE_DEPTH):
            url = ask_git(folder, "config", "--get", "remote.origin.url")
            if not url:
                break
            if remote := normalise_remote(url):
                return remote
            folder = folder / url.removeprefix("file://")
        return None

    @cached_property
    def root_commit(self) -> str | None:
        """Walks the whole history, so callers remember it."""
        return ask_git(self.root, "rev-list", "--max-parents=0", "--first-parent", "HEAD") or None

    def position(self) -> dict[str, str]:
        """The repository, branch and commit that are checked out now."""
        known = {
            "repository": self.remote or self.root.name,
            "branch": ask_git(self.root, "branch", "--show-current"),
            "commit": ask_git(self.root, "rev-parse", "--verify", "--quiet", "HEAD"),
        }
        return {name: value for name, value in known.items() if value}

    def relative(self, path: str) -> str:
        """A path inside the checkout as entries record it; any other path only gets slashes."""
        given = Path(path)
        if given.is_absolute() and given.resolve().is_relative_to(self.root):
            return given.resolve().relative_to(self.root).as_posix()
        return path.replace("\\", "/").removeprefix("./")
