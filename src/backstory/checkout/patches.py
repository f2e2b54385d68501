"""What commits say, and the lines that they change."""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.deadline import Deadline
from backstory.checkout.git import read_git

# Settings of the user's that would change what `git log` prints are overridden.
LOG = ("log", "--no-show-signature", "--no-notes", "--no-color", "--encoding=UTF-8", "-z")
PATCH = ("-p", "-U0", "-M", "--no-textconv", "--no-ext-diff")
# Windows allows a command 32,767.
_ARGUMENT_CHARACTERS = 16_000
_FIELDS = ("%H", "%P", "%at", "%aN", "%B")
_HASH = re.compile(r"[0-9a-f]{40,64}")
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


class Commit(NamedTuple):
    hash: str
    parents: tuple[str, ...]
    # Of authorship, which a rebase keeps.
    seconds: int
    author: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()


@dataclass
class Hunk:
    """A path is empty on the side where the file does not exist."""

    old_path: str
    new_path: str
    old_start: int = 0
    new_start: int = 0
    removed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)


def read_commits(
    root: Path,
    revisions: Iterable[str],
    *options: str,
    paths: Sequence[str] = (),
    deadline: Deadline | None = None,
) -> list[Commit]:
    """Those of the `revisions` that are not in this clone are passed over."""
    given = list(revisions)
    if not given:
        return []
    form = "--format=" + "%x00".join(_FIELDS)
    command = (*LOG, form, "--ignore-missing", *options, "--stdin", "--", *paths)
    values = iter(read_git(root, *command, given=given, deadline=deadline).split("\0"))
    return [
        Commit(name, tuple(parents.split()), int(seconds or 0), author, message.strip())
        for name, parents, seconds, author, message in zip(*[values] * len(_FIELDS), strict=False)
    ]


def read_patches(
    root: Path, commits: Sequence[str], deadline: Deadline, paths: Iterable[str] = ()
) -> dict[str, list[Hunk]]:
    """By commit. A merge, and a commit that touches none of the `paths`, are left out."""
    command = ("diff-tree", "-r", "--root", *PATCH, "--stdin", "--", *if_few(paths))
    return parse_patches(read_git(root, *command, given=commits, deadline=deadline))


def if_few(paths: Iterable[str]) -> list[str]:
    """The paths if a command can take them, and otherwise none, which stands for all."""
    listed = list(paths)
    return listed if sum(map(len, listed)) + len(listed) < _ARGUMENT_CHARACTERS else []


def parse_patches(text: str) -> dict[str, list[Hunk]]:
    """Hunks that follow no commit's hash are filed under empty text."""
    patches: dict[str, list[Hunk]] = {}
    commit, old, new, blobs = "", "", "", ""
    hunk: Hunk | None = None
    for line in text.split("\n"):
        if hunk and line[:1] in ("+", "-"):
            (hunk.added if line[0] == "+" else hunk.removed).append(line[1:].lstrip("\ufeff"))
        elif found := _HUNK.match(line):
            hunk = Hunk(old, new, int(found[1]), int(found[2]))
            patches.setdefault(commit, []).append(hunk)
        elif line.startswith("diff --git "):
            hunk = None
        elif line.startswith("--- "):
            old = unquoted(line[4:]).removeprefix("/dev/null")[2:]
        elif line.startswith("+++ "):
            new = unquoted(line[4:]).removeprefix("/dev/null")[2:]
        elif line.startswith("index "):
            blobs = line.split()[1]
        elif line.startswith("rename from "):
            old = unquoted(line.removeprefix("rename from "))
        elif line.startswith("rename to "):
            new = unquoted(line.removeprefix("rename to "))
            patches.setdefault(commit, []).append(Hunk(old, new))
        elif line.startswith("Binary files "):
            # The ids of its content stand in for its lines.
            patches.setdefault(commit, []).append(Hunk("", "", added=[blobs.partition("..")[2]]))
        elif _HASH.fullmatch(line):
            commit, hunk = line, None
    return patches


def unquoted(path: str) -> str:
    """git writes an unusual path as a C string, and may put a tab after one with spaces."""
    path = path.removesuffix("\t")
    if not path.startswith('"'):
        return path
    return (
        codecs.decode(path[1:-1].encode(), "unicode_escape")
        .encode("latin-1")
        .decode(errors="replace")
    )
