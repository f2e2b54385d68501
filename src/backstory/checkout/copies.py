"""Finding a branch's commits again after a rebase, a squash or a cherry-pick."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.deadline import Deadline
from backstory.checkout.git import Commit, Hunk, read_commits, read_patches
from backstory.errors import InvalidInput

# Shares of the changed lines. Resolving a conflict alters a few; review may alter many.
_SAME, _ALIKE = 0.9, 0.5
_CLOCK_SLACK_SECONDS = 24 * 3600
# What `git merge --squash` and `git cherry-pick -x` write.
_SOURCE = re.compile(r"^(?:commit|\(cherry picked from commit) ([0-9a-f]{40,64})\b", re.MULTILINE)
# Hosts list the subjects of the commits that they squash, or number the only one.
_LISTED = re.compile(r"^[*-] (.+?)\s*$|\A(.+) \([#!]\d+\)\s*$", re.MULTILINE)
_WORD = re.compile(r"\w")

Change = tuple[str, str]
"""A file, and a line put into it or taken out of it."""


class CommitCopies(NamedTuple):
    # For a commit, the later ones that hold its work.
    certain: dict[str, set[str]]
    # Commits whose work may be in a later one.
    possible: set[str]


def sources_named(message: str) -> list[str]:
    return _SOURCE.findall(message)


def subjects_listed(message: str) -> list[str]:
    return [listed or numbered for listed, numbered in _LISTED.findall(message)]


def find_copies(
    root: Path, work: Sequence[Commit], revisions: Sequence[str], deadline: Deadline
) -> CommitCopies:
    """`work` is a branch's own commits, oldest first. Copies are looked for among `revisions`."""
    if not (later := _later_than(root, work, [*revisions, f"^{work[-1].hash}"], deadline)):
        return CommitCopies({}, set())
    copies = CommitCopies({}, set())
    try:
        ours, theirs = _patches_of(root, work, later, deadline)
    except InvalidInput:
        # A partial clone may lack the files, and then only messages can tell.
        ours, theirs = {}, {}
        copies.possible.update(commit.hash for commit in work)
    holders: dict[Change, list[str]] = {}
    for commit, hunks in theirs.items():
        for change in _all_lines(hunks):
            holders.setdefault(change, []).append(commit)
    for old, new, is_certain in _by_message(work, later, theirs):
        copies.certain.setdefault(old, set()).add(new) if is_certain else copies.possible.add(old)
    patches = {commit.hash: ours.get(commit.hash, []) for commit in work}
    for old, new in _by_content(patches, holders):
        copies.certain.setdefault(old, set()).add(new)
    rest = {commit: hunks for commit, hunks in patches.items() if commit not in copies.certain}
    *_, whole = set(), *_net_changes(rest)
    for commit, hunks in rest.items():
        own = _changes(hunks)
        # A merge has no lines of its own, and goes the way of the commits around it.
        if _share(whole, holders) >= _ALIKE or (
            _share(own, holders) >= _ALIKE if own else copies.certain
        ):
            copies.possible.add(commit)
    return copies


def without_copies(
    root: Path, work: Sequence[Commit], revisions: Sequence[str], deadline: Deadline
) -> set[str]:
    """The commits for which `find_copies` would find nothing, were each the tip of its branch.

    `work` may be of many branches, parents first. They cost four git commands together.
    """
    linked: set[str] = set()
    if later := _later_than(root, work, revisions, deadline):
        fewer, more = sorted((work, later), key=len)
        first = read_patches(root, [commit.hash for commit in fewer], deadline)
        second = _patches_to_same_files(root, first, more, deadline)
        ours, theirs = (first, second) if fewer is work else (second, first)
        changed = {change for hunks in theirs.values() for change in _all_lines(hunks)}
        linked = {commit for commit, hunks in ours.items() if _all_lines(hunks) & changed}
        linked.update(old for old, _, _ in _by_message(work, later, theirs))
    for commit in work:
        if not linked.isdisjoint(commit.parents):
            linked.add(commit.hash)
    return {commit.hash for commit in work} - linked


def _later_than(
    root: Path, work: Sequence[Commit], revisions: Sequence[str], deadline: Deadline
) -> list[Commit]:
    since = max(0, min(commit.seconds for commit in work) - _CLOCK_SLACK_SECONDS)
    return read_commits(root, revisions, f"--max-age={since}", deadline=deadline)


def _patches_of(
    root: Path, work: Sequence[Commit], later: Sequence[Commit], deadline: Deadline
) -> tuple[dict[str, list[Hunk]], dict[str, list[Hunk]]]:
    """Of the later commits, only what they do to the files that the work touches."""
    ours = read_patches(root, [commit.hash for commit in work], deadline)
    # Every branch that syncs makes the same changes to shared notes, so those prove no copy.
    own = {commit: [*filter(_is_own_work, hunks)] for commit, hunks in ours.items()}
    ours = own if any(own.values()) else ours
    return ours, _patches_to_same_files(root, ours, later, deadline)


def _patches_to_same_files(
    root: Path, patches: Mapping[str, list[Hunk]], commits: Sequence[Commit], deadline: Deadline
) -> dict[str, list[Hunk]]:
    paths = {hunk.new_path or hunk.old_path for hunks in patches.values() for hunk in hunks}
    sources = {hunk.old_path for hunks in patches.values() for hunk in hunks if hunk.old_path}
    # A binary file's hunk has no path.
    wanted = () if "" in paths else paths | sources
    return read_patches(root, [c.hash for c in commits], deadline, wanted) if patches else {}


def _is_own_work(hunk: Hunk) -> bool:
    return not (hunk.new_path or hunk.old_path).startswith(".backstory/")


def _by_message(
    work: Sequence[Commit], later: Sequence[Commit], touching: Mapping[str, object]
) -> Iterator[tuple[str, str, bool]]:
    by_subject: dict[str, list[Commit]] = {}
    for commit in work:
        by_subject.setdefault(commit.subject, []).append(commit)
    hashes = {commit.hash for commit in work}
    for new in later:
        for source in hashes.intersection(sources_named(new.message)):
            yield source, new.hash, True
        for old in by_subject.get(new.subject, ()):
            is_twin = (old.author, old.seconds) == (new.author, new.seconds)
            if is_twin or new.hash in touching:
                yield old.hash, new.hash, is_twin
        for subject in subjects_listed(new.message):
            for old in by_subject.get(subject, ()):
                if old.seconds <= new.seconds:
                    yield old.hash, new.hash, new.hash in touching


def _by_content(
    patches: Mapping[str, list[Hunk]], holders: Mapping[Change, list[str]]
) -> Iterator[tuple[str, str]]:
    """A squash holds what the first few commits add up to, and a cherry-pick what one did."""
    commits = list(patches)
    best: dict[str, tuple[int, int]] = {}
    for count, net in enumerate(_net_changes(patches), 1):
        for new, held in _holding(net, holders):
            # The branch may have gone on afterwards, so the stretch that fits best is taken.
            best[new] = max(best.get(new, (0, 0)), (2 * held - len(net), count))
    for new, (_, count) in best.items():
        yield from ((old, new) for old in commits[:count])
    for old, hunks in patches.items():
        yield from ((old, new) for new, _ in _holding(_changes(hunks), holders))


def _holding(changes: set[Change], holders: Mapping[Change, list[str]]) -> list[tuple[str, int]]:
    held = Counter(commit for change in changes for commit in holders.get(change, ()))
    return [(commit, count) for commit, count in held.items() if count >= _SAME * len(changes)]


def _share(changes: set[Change], holders: Mapping[Change, list[str]]) -> float:
    return sum(change in holders for change in changes) / max(1, len(changes))


def _net_changes(patches: Mapping[str, list[Hunk]]) -> Iterator[set[Change]]:
    """What the first commit changes, then the first two together, and so on."""
    net: set[Change] = set()
    for hunks in patches.values():
        undone = net & {(path, f"+{line[1:]}") for path, line in _lines(hunks, "-")}
        own = _changes(hunks) - {(path, f"-{line[1:]}") for path, line in undone}
        net = (net - undone) | own
        yield net


def _changes(hunks: list[Hunk]) -> set[Change]:
    """Two rival changes remove the same line, so removals count only if nothing is added."""
    return _lines(hunks, "+") or _lines(hunks, "-")


def _all_lines(hunks: list[Hunk]) -> set[Change]:
    return _lines(hunks, "+") | _lines(hunks, "-")


def _lines(hunks: list[Hunk], sign: str) -> set[Change]:
    lines = {
        (hunk.new_path or hunk.old_path, sign + "".join(line.split()))
        for hunk in hunks
        for line in (hunk.added if sign == "+" else hunk.removed)
        if _WORD.search(line)
    }
    moves = {(h.new_path, h.old_path) for h in hunks if sign == "+" and not h.added + h.removed}
    return lines | moves
