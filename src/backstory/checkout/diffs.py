"""The changes of a range of commits, or those in the working tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

from backstory import limits
from backstory.checkout.deadline import Deadline
from backstory.checkout.edits import FileChange, by_file
from backstory.checkout.git import CONTEXT, PATCH, Hunk, ask_git, if_few, parse_patches, read_git
from backstory.checkout.repository import Repository
from backstory.errors import InvalidInput

WORKING_TREE = "the working tree"
_RANGE = re.compile(r"(.*?)\.{2,3}(.*)")
_COUNTS = re.compile(r"(\d+|-)\t(\d+|-)\t(?:([^\0]+)|\0([^\0]+)\0([^\0]+))\0")
_RANGES = "Give a range such as main..HEAD or HEAD~3, COMMIT^! for one commit, or none."
_NARROW = "Give a shorter range, or a file or folder as the target."
# git takes a larger file for a binary one, and so does not compare its lines.
_SMALL_FILES = ("-c", f"core.bigFileThreshold={limits.FOLLOWED_BYTES}")
_BLANK_LINES = ("-c", "diff.suppressBlankEmpty=false")
# The share of a deleted file's lines that a new one must have, to be the same file.
_MOVED = 0.3


@dataclass
class Diff:
    label: str
    # The commit whose history counts. None before the first commit.
    start: str | None
    # None for the working tree.
    end: str | None = None
    changes: list[FileChange] = field(default_factory=list)
    binary: list[str] = field(default_factory=list)
    too_large: list[str] = field(default_factory=list)

    def lines_after(self, root: Path, path: str, deadline: Deadline) -> list[str]:
        if self.end:
            text = ask_git(root, "cat-file", "blob", f"{self.end}:{path}", deadline=deadline)
        else:
            text = _text_of(root / path)
        return (text or "").split("\n")


def read_diff(repository: Repository, given: str, under: list[str], deadline: Deadline) -> Diff:
    """A range starts where its two ends parted. One revision is compared with the working tree."""
    root = repository.root
    diff, base = _ends_of(repository, given.strip(), deadline)
    if diff.end:
        diff.changes = _read(root, diff, ("diff-tree", "-r", base, diff.end), under, deadline)
        return diff
    changes = _read(root, diff, ("diff-index", base), under, deadline)
    staged = _read(root, diff, ("diff-index", "--cached", base), under, deadline)
    new = repository.files("--others", "--exclude-standard", under=under, deadline=deadline)
    diff.changes = _with_moves([*changes, *_new_files(root, diff, new)])
    # What is staged gets committed, even if the file has been edited since.
    known = {change.path: change.hunks for change in changes}
    diff.changes += [change for change in staged if known.get(change.path) != change.hunks]
    return diff


def _ends_of(repository: Repository, given: str, deadline: Deadline) -> tuple[Diff, str]:
    def ask(*arguments: str) -> str | None:
        return ask_git(repository.root, *arguments, deadline=deadline)

    def commit(name: str) -> str:
        is_name = name.isprintable() and not name.startswith(("-", "^"))
        if is_name and (found := ask("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")):
            return found
        why = "is no commit of this repository" if is_name else "is not a range"
        raise InvalidInput(f"{name!r} {why}.", _RANGES)

    def nothing() -> str:
        return ask("hash-object", "-t", "tree", "--stdin") or ""

    if given in ("", "HEAD"):
        head = repository.head(deadline)
        return Diff(WORKING_TREE, head), head or nothing()
    if given.endswith("^!"):
        end = commit(given[:-2])
        parent = ask("rev-parse", "--verify", "--quiet", f"{end}^")
        return Diff(given, parent, end), parent or nothing()
    if ends := _RANGE.fullmatch(given):
        diff = Diff(given, start := commit(ends[1] or "HEAD"), commit(ends[2] or "HEAD"))
    else:
        diff = Diff(f"{WORKING_TREE} since {given}", start := commit(given))
    fork = ask("merge-base", start, diff.end or "HEAD")
    # A range that runs backwards undoes the commits between its ends.
    return diff, start if not fork or (fork == diff.end and "..." not in given) else fork


def _read(
    root: Path, diff: Diff, command: tuple[str, ...], under: list[str], deadline: Deadline
) -> list[FileChange]:
    def read(paths: list[str], *options: str) -> str:
        shared = (command[0], "--ignore-submodules", *options, *command[1:])
        return read_git(
            root, *_SMALL_FILES, *_BLANK_LINES, *shared, "--", *paths, deadline=deadline
        )

    wanted, lines = [], 0
    counts = _COUNTS.findall(read(under, "--numstat", "-z", "-M"))
    for added, removed, *names in counts:
        paths = [*filter(None, names)]
        if added == "-":
            diff.binary.append(paths[-1])
        elif (size := int(added) + int(removed)) > limits.DIFF_LINES_OF_FILE:
            diff.too_large.append(paths[-1])
        elif size:
            wanted += paths
            lines += size
    if len(wanted) > limits.DIFF_FILES or lines > limits.DIFF_LINES:
        raise InvalidInput(
            f"The diff is too large to check: {lines:,} lines in {len(wanted):,} files. The most "
            f"is {limits.DIFF_LINES:,} lines in {limits.DIFF_FILES:,} files.",
            _NARROW,
        )
    text = read(if_few(wanted) or under, *PATCH, CONTEXT) if wanted else ""
    return [change for change in by_file(parse_patches(text).get("", [])) if change.path in wanted]


def _new_files(root: Path, diff: Diff, paths: list[str]) -> Iterator[FileChange]:
    """The shallowest first, since a flood of them is mostly a folder that should be ignored."""
    room = limits.DIFF_LINES
    for place, path in enumerate(sorted(paths, key=lambda path: path.count("/"))):
        if place >= limits.DIFF_FILES:
            diff.too_large.append(path)
        elif (text := _text_of(root / path)) is None:
            diff.binary.append(path)
        elif len(lines := text.removesuffix("\n").split("\n")) > room:
            diff.too_large.append(path)
        elif text:
            room -= len(lines)
            yield FileChange([Hunk("", path, 0, 1, [], lines)])


def _text_of(file: Path) -> str | None:
    """Empty for a link, a folder or a file that is gone. None if binary, large or unreadable."""
    try:
        if file.is_symlink() or not file.is_file():
            return ""
        data = file.read_bytes() if file.stat().st_size <= limits.FOLLOWED_BYTES else b"\0"
    except OSError:
        return None
    return None if b"\0" in data else data.decode("utf-8-sig", "replace")


def _with_moves(changes: list[FileChange]) -> list[FileChange]:
    """git pairs a deleted file with a new one only if that is staged, and laid out much alike."""
    new = [change for change in changes if not change.old_path]
    for gone in [change for change in changes if new and not change.hunks[0].new_path]:
        runs = gone.whole.lost.keys()
        best = max(new, key=lambda one: len(runs & one.whole.gained.keys()))
        if len(runs & best.whole.gained.keys()) >= _MOVED * len(runs):
            old, lines = gone.hunks[0].removed, best.hunks[0].added
            before, after = (["".join(line.split()) for line in side] for side in (old, lines))
            groups = SequenceMatcher(None, before, after).get_grouped_opcodes()
            spans = [(g[0][1], g[-1][2], g[0][3], g[-1][4]) for g in groups]
            hunks = [
                Hunk(gone.path, best.path, a + 1, c + 1, old[a:b], lines[c:d])
                for a, b, c, d in spans
            ]
            new.remove(best)
            changes = [*(one for one in changes if one not in (gone, best)), *by_file(hunks)]
    return changes
