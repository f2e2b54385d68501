"""A clone's branches and remotes: their names, their tips, and where each commit was made."""

import os
import re
import shlex
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from glob import glob
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.deadline import Deadline
from backstory.checkout.git import FULL_HASH, LOG, ask_git, read_git

_USUAL_DEFAULTS = (("main", "master"), ("trunk",), ("develop",))
_SWITCH = re.compile(r"checkout: moving from (\S+) to (\S+)")
_MAKES_COMMIT = ("commit", "cherry-pick", "revert")
# A second change within one tick of the file system's clock leaves the same time behind.
_TICK_NANOSECONDS = 15_000_000
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?:.*@)?(?P<host>[^/:@]+)(?::\d*)?/(?P<path>[^?#]+)", re.I
)
# A one-letter host would be a Windows drive.
_SCP_STYLE = re.compile(r"(?:[^/]*@)?(?P<host>[^/\\:@]{2,}):(?!//)(?P<path>[^?#]+)")
# Hosts whose SSH and HTTPS addresses differ by more than the scheme.
_SPELLINGS = (
    (r"^(?:www|ssh|altssh)\.(github\.com|gitlab\.com|bitbucket\.org)/", r"\1/"),
    (
        r"^(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/([^/]+/[^/]+)/",
        r"dev.azure.com/\1/_git/",
    ),
    (r"^([^/.]+)\.visualstudio\.com/(?:defaultcollection/)?", r"dev.azure.com/\1/"),
    (r"^(dev\.azure\.com/[^/]+)/_git/([^/]+)$", r"\1/\2/_git/\2"),
)
# A tunnel's `localhost`, or a bare address, says less than the alias does.
_DOMAIN = re.compile(r"[\w.-]+\.[a-z][\w-]*")
_INCLUDE_DEPTH = 4


class Refs(NamedTuple):
    # Commits by branch name. Of remote branches, several may share a name.
    local: dict[str, str]
    remote: dict[str, list[str]]
    tags: list[str]
    # Usually one. None if nothing tells which branch is the default, and two if both may be.
    defaults: list[str]

    def tips_of(self, names: Iterable[str]) -> list[str]:
        tips = (t for name in names for t in (self.local.get(name), *self.remote.get(name, ())))
        return sorted({tip for tip in tips if tip})


def read_refs(root: Path, deadline: Deadline | None = None) -> Refs:
    form = "--format=%(objectname) %(refname) %(symref)"
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    refs = Refs({}, {}, [], [])
    declared: dict[str, str] = {}
    for line in read_git(root, "for-each-ref", form, *kinds, deadline=deadline).split("\n")[:-1]:
        tip, ref, target = line.split(" ")
        _, kind, name = ref.split("/", 2)
        remote, _, branch = name.partition("/")
        if kind == "tags":
            refs.tags.append(tip)
        elif kind == "heads":
            refs.local[name] = tip
        elif branch == "HEAD":
            declared[remote] = target.removeprefix(f"refs/remotes/{remote}/")
        else:
            refs.remote.setdefault(branch, []).append(tip)
    # A clone of a checkout takes whichever branch that was on for the default.
    named = [declared.get("origin") or min(declared.values(), default=""), *_USUAL_DEFAULTS[0]]
    for names in (named, *_USUAL_DEFAULTS[1:], None):
        names = names or [ask_git(root, "config", "init.defaultBranch", deadline=deadline) or ""]
        refs.defaults.extend(name for name in dict.fromkeys(names) if refs.tips_of([name]))
        if refs.defaults:
            break
    return refs


def commits_made(root: Path, deadline: Deadline) -> Iterator[tuple[str, str, int]]:
    """From the reflogs: a commit, its branch if that is known, and its time of authorship.

    A branch's own log goes when it does, but each worktree's tells where its HEAD has been.
    """
    command = (*LOG, "--walk-reflogs", "--all", "--format=%H %at %gD %gs")
    # The log is newest first, so a switch tells the branch of the records that follow it.
    branches: dict[str, str] = {}
    for record in (ask_git(root, *command, deadline=deadline) or "").split("\0")[:-1]:
        commit, seconds, selector, action = record.split(" ", 3)
        log = selector.rpartition("@{")[0]
        if switch := _SWITCH.fullmatch(action):
            branches[log] = "" if FULL_HASH.fullmatch(switch[1]) else switch[1]
        elif action.startswith(_MAKES_COMMIT):
            own = log.removeprefix("refs/heads/") if log.startswith("refs/heads/") else ""
            yield commit, own or branches.get(log, ""), int(seconds or 0)


class RefWatch:
    """Tells, without running git, whether any branch or HEAD has moved."""

    def __init__(self, git_folder: Path) -> None:
        self._git_folder = git_folder
        self._paths: list[Path] = []
        self._times: list[int] = []
        self._state = ""

    def state(self) -> str:
        """Differs after any move. Empty if the last move was too recent to be sure of that."""
        if not self._state or self._times != _times_of(self._paths):
            # git replaces a ref's file to change it, which shows in the time of its folder.
            top = self._git_folder
            trees = [top / "reftable", *top.glob("worktrees/*/reftable"), top / "refs"]
            files = [top / "HEAD", top / "packed-refs", top / "shallow", top / "worktrees"]
            self._paths = [
                *files,
                *sorted(top.glob("worktrees/*/HEAD")),
                *sorted(Path(folder) for tree in trees for folder, _, _ in os.walk(tree)),
            ]
            self._times = _times_of(self._paths)
            is_settled = abs(time.time_ns() - max(self._times)) > _TICK_NANOSECONDS
            digest = blake2b(repr(self._times).encode(), digest_size=8).hexdigest()
            self._state = digest if is_settled else ""
        return self._state


def _times_of(paths: Iterable[Path]) -> list[int]:
    times = []
    for path in paths:
        try:
            times.append(path.stat().st_mtime_ns)
        except OSError:
            times.append(0)
    return times


def normalise_remote(url: str) -> str | None:
    """`host/owner/name`, with no credentials; None for a local path."""
    found = _URL.match(url.strip()) or _SCP_STYLE.match(url.strip())
    if not found:
        return None
    host = found["host"].lower()
    if "ssh" in found.groupdict().get("scheme", "ssh").lower():
        host = _host_behind(host)
    name = f"{host}/{found['path'].strip('/')}".lower().removesuffix(".git")
    for spelling, usual in _SPELLINGS:
        name = re.sub(spelling, usual, name)
    return name


def _host_behind(alias: str) -> str:
    """Read from the user's SSH settings, since `ssh -G` may run commands and look up names."""
    applies = True
    for keyword, *values in _ssh_settings("config", _INCLUDE_DEPTH):
        if keyword == "host":
            fitting = [one for one in values if fnmatch(alias, one.removeprefix("!"))]
            applies = bool(fitting) and not any(one.startswith("!") for one in fitting)
        elif keyword == "match":
            applies = False
        elif keyword == "hostname" and applies and values:
            host = values[0].replace("%h", alias)
            return host if _DOMAIN.fullmatch(host) else alias
    return alias


def _ssh_settings(pattern: str, depth: int) -> Iterator[list[str]]:
    """The words of each line, in lower case, with included files in their place."""
    with suppress(OSError, RuntimeError, ValueError):
        # Path.glob takes no absolute pattern.
        for file in sorted(glob(str(Path("~/.ssh").expanduser() / Path(pattern).expanduser()))):  # noqa: PTH207
            for line in Path(file).read_text("utf-8-sig", "replace").splitlines():
                if not (found := re.match(r"\s*(host|hostname|match|include)[\s=]+", line, re.I)):
                    continue
                keyword, values = found[1].lower(), shlex.split(line[found.end() :], comments=True)
                if keyword != "include":
                    yield [keyword, *map(str.lower, values)]
                elif depth:
                    for included in values:
                        yield from _ssh_settings(included, depth - 1)
