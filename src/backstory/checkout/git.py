"""Running git, which is only ever asked about local state, and parsing what it prints."""

import codecs
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.deadline import Deadline, Overdue
from backstory.errors import InvalidInput

# The oldest that the tests are run with.
LEAST_VERSION = (2, 30)
NEEDS_GIT = "Check that git {}.{} or later is installed.".format(*LEAST_VERSION)
_DROPPED_VARIABLES = (
    # A git hook exports these, and they would point every command at the hook's repository.
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
    # These would turn a path into a pattern.
    *("GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS"),
    # These would outrank a patch's options, and hide the repository's settings.
    *("GIT_DIFF_OPTS", "GIT_CONFIG"),
)
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    # For a git that is too old to know the one above.
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    # Its messages tell one failure from another.
    "LANGUAGE": "en",
}
# Git's defaults, in place of any setting of the user's that would change an answer.
_SETTINGS = (
    # Reading the index would start git's file watcher, which stays running.
    "core.fsmonitor=",
    *("core.longpaths=true", "core.bigFileThreshold=512m", "i18n.logOutputEncoding=UTF-8"),
    *("color.ui=false", "color.diff=false", "submodule.recurse=false"),
    *("log.showSignature=false", "log.follow=false", "log.showRoot=true", "log.mailmap=true"),
    *("log.date=default", "log.diffMerges=separate"),
    *("diff.algorithm=myers", "diff.indentHeuristic=true", "diff.interHunkContext=0"),
    *("diff.renames=true", "diff.renameLimit=1000", "diff.orderFile=/dev/null"),
    *("diff.relative=false", "diff.submodule=short", "diff.suppressBlankEmpty=false"),
)
_OPTIONS = tuple(word for setting in _SETTINGS for word in ("-c", setting))
_MISSING_OBJECT = re.compile(r"promisor|lazy fetch|(not|unable to) read|bad (object|tree)", re.I)
_TOO_OLD = re.compile(r"unknown option|unrecognized arg|^usage: |repository extension", re.I | re.M)
_QUICK_SECONDS = 10.0
LOG = ("log", "--no-notes", "-z")
PATCH = ("-p", "-U0", "-M", "--no-textconv", "--no-ext-diff")
# After `PATCH`, this puts the lines around a change on both sides of its hunk.
CONTEXT = "-U3"
# Windows allows a command 32,767.
_ARGUMENT_CHARACTERS = 16_000
_FIELDS = ("%H", "%P", "%at", "%aN", "%B")
FULL_HASH = re.compile(r"[0-9a-f]{40,64}")
# What `git revert` writes. A hand-written subject may say so without naming the commit.
REVERT_PHRASE = "This reverts commit "
_REVERT_LINE = re.compile(rf"^{REVERT_PHRASE}([0-9a-f]{{7,64}})\b(, reversing)?", re.MULTILINE)
_REVERT_SUBJECT = re.compile(r"revert(?:s|ed|ing)?(?![\w-])", re.IGNORECASE)
# Hosts give each commit that they squash a paragraph, which opens with its subject.
_SQUASHED = re.compile(r"\n\n\* .+\n\n|^[*-] Revert\b", re.MULTILINE)
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


class PartialClone(InvalidInput):
    """git needs objects that were left on the server."""


def read_git(
    folder: Path,
    *arguments: str,
    given: Iterable[str] = (),
    deadline: Deadline | None = None,
    errors: str = "replace",
) -> str:
    """All that git prints when `given` these lines. A path among the arguments is no pattern.

    Raises `InvalidInput` if git fails or is not installed, and `Overdue` at the deadline.
    """
    kept = {name: value for name, value in os.environ.items() if name not in _DROPPED_VARIABLES}
    try:
        finished = subprocess.run(
            [_program(), "-C", str(folder), *_OPTIONS, *arguments],
            input="".join(f"{line}\n" for line in given).encode(errors="surrogateescape"),
            capture_output=True,
            env=kept | _VARIABLES,
            timeout=deadline.left() if deadline else None,
            check=False,
            # Under a desktop program, Windows would flash a console for each command.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except subprocess.TimeoutExpired:
        raise Overdue from None
    except (OSError, ValueError) as error:
        raise InvalidInput(f"git cannot be run: {error}.", NEEDS_GIT) from None
    if finished.returncode:
        reason = finished.stderr.decode(errors="replace").strip()
        if _MISSING_OBJECT.search(reason) and _is_partial_clone(folder, arguments):
            raise PartialClone(
                "This partial clone lacks the old versions of files, and Backstory never fetches.",
                "`git fetch --refetch --no-filter` gets them all, from git 2.36 on.",
            )
        raise InvalidInput(f"git cannot read {folder}: {reason}", _remedy(reason))
    return finished.stdout.decode(errors=errors)


def _program() -> str:
    """Windows would look in the working folder first, which is anyone's repository."""
    if os.name != "nt":
        return "git"
    places = (Path(folder.strip('"'), "git.exe") for folder in os.get_exec_path())
    if found := next((one for one in places if one.is_absolute() and os.path.isfile(one)), None):  # noqa: PTH113
        return str(found)
    raise FileNotFoundError("git.exe is not on PATH")


def _is_partial_clone(folder: Path, failed: Sequence[str]) -> bool:
    """Only some versions of git say so when they miss an object."""
    settings = r"^(remote\..*\.promisor|extensions\.partialclone)$"
    return "config" not in failed[:1] and bool(ask_git(folder, "config", "--get-regexp", settings))


def _remedy(reason: str) -> str:
    if "safe.directory" in reason:
        return "Run that command if you trust the folder's owner."
    if _TOO_OLD.search(reason):
        return f"This may need a newer git. {NEEDS_GIT}"
    return "Check it with `git fsck`."


def ask_git(
    folder: Path,
    *arguments: str,
    given: Iterable[str] = (),
    deadline: Deadline | None = None,
    errors: str = "replace",
) -> str | None:
    """As `read_git`, without the last line end, and None if git refuses.

    With no deadline the question must be a quick one, and taking long counts as refusing.
    """
    limit = deadline or Deadline(_QUICK_SECONDS)
    try:
        return read_git(folder, *arguments, given=given, deadline=limit, errors=errors).rstrip("\n")
    except InvalidInput:
        return None
    except Overdue:
        if deadline:
            raise
        return None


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


class TreeEntry(NamedTuple):
    path: str
    # None for a folder, link or submodule.
    blob: str | None

    @classmethod
    def parse(cls, record: str) -> "TreeEntry":
        """A record of `ls-tree -z` or of `ls-files --stage -z`."""
        details, _, path = record.partition("\t")
        return cls(path, max(details.split(), key=len) if details.startswith("100") else None)


class Revert(NamedTuple):
    # Whether reverting is what the commit is for. A squash may merely hold a revert.
    is_revert: bool
    # The hashes of the commits that it wholly takes back, each with whether that is a merge.
    commits: list[tuple[str, bool]]


def revert_in(message: str) -> Revert:
    """What a commit's message says that it reverts."""
    subject = message.partition("\n")[0]
    lines = list(_REVERT_LINE.finditer(message))
    is_own_line = bool(lines) and not _SQUASHED.search(message, 0, lines[0].start())
    named = [] if "partial" in subject.lower() else [(one[1], bool(one[2])) for one in lines]
    return Revert(is_own_line or bool(_REVERT_SUBJECT.match(subject)), named)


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
    root: Path, commits: Sequence[str], deadline: Deadline, paths: Iterable[str] = (), *options: str
) -> dict[str, list[Hunk]]:
    """By commit. A merge, and a commit that touches none of the `paths`, are left out."""
    command = ("diff-tree", "-r", "--root", *PATCH, *options, "--stdin", "--", *if_few(paths))
    return parse_patches(read_git(root, *command, given=commits, deadline=deadline))


def if_few(paths: Iterable[str]) -> list[str]:
    """The paths if they fit on a command line. Otherwise none, which git takes to mean all."""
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
        elif hunk and line[:1] == " ":
            hunk.removed.append(line := line[1:].lstrip("\ufeff"))
            hunk.added.append(line)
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
        elif FULL_HASH.fullmatch(line):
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


def user_name(folder: Path) -> str | None:
    """The name that git would put on a commit made in the folder, which may be in no repository."""
    return ask_git(folder, "config", "user.name")


def git_version() -> str:
    """Raises `InvalidInput` if git is not installed, or is too old."""
    version = read_git(Path(os.sep), "--version").removeprefix("git version").strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < LEAST_VERSION:
        raise InvalidInput(f"git {version} is older than Backstory supports.", NEEDS_GIT)
    return version
