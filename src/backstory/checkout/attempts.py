"""Changes to some lines or a file that were reverted, of which `git blame` shows nothing."""

import re
from collections.abc import Iterable
from pathlib import Path

from backstory.checkout.blame import Step
from backstory.checkout.deadline import Deadline
from backstory.checkout.git import (
    FULL_HASH,
    LOG,
    PATCH,
    Commit,
    ask_git,
    parse_patches,
    read_commits,
    revert_in,
)
from backstory.checkout.precedents import MAY_REVERT
from backstory.checkout.targets import Target

_QUOTED = re.compile(r'"(.+)"')
_REVERTS = 20


def attempts_at(root: Path, target: Target, steps: list[Step], deadline: Deadline) -> list[Step]:
    """Each revert followed by what it took back, the newest first. `steps` are what blame found."""
    path, start = target.path, target.revision or "HEAD"
    paths = [*dict.fromkeys([path, *(step.path for step in steps if step.path)])]
    found = read_commits(root, [start], *MAY_REVERT, paths=paths, deadline=deadline)
    reverts = [commit for commit in found if revert_in(commit.message).is_revert]
    if reverts and target.label != path:
        touching = {step.commit for step in steps} | _touching(root, target, deadline)
        reverts = [commit for commit in reverts if commit.hash in touching]
    chain = reverts[:_REVERTS]
    attempts: list[Step] = []
    while chain:
        commit = chain.pop(0)
        if commit.hash not in (step.commit for step in attempts):
            undone = _undone_by(root, commit, paths, deadline)
            is_revert = revert_in(commit.message).is_revert
            restores = any(revert_in(one.message).is_revert for one in undone)
            relation = "restored" if restores else "reverted" if is_revert else "attempted"
            attempts.append(Step(commit.hash, path, relation=relation))
            chain[:0] = undone
    return attempts


def _undone_by(
    root: Path, commit: Commit, paths: Iterable[str], deadline: Deadline
) -> list[Commit]:
    """A message that was written by hand may only quote the subject."""
    revert = revert_in(commit.message)
    if named := [name for name, _ in revert.commits]:
        return read_commits(root, named, "--no-walk=unsorted", deadline=deadline)
    if not (quoted := revert.is_revert and _QUOTED.search(commit.subject)):
        return []
    wanted = ("-1", "--no-follow", "--fixed-strings", f"--grep={quoted[1]}")
    return read_commits(root, commit.parents, *wanted, paths=[*paths], deadline=deadline)


def _touching(root: Path, target: Target, deadline: Deadline) -> set[str]:
    """The commits of `git log -L`, which counts lines as they were last committed."""
    first, last = min(target.numbers), max(target.numbers)
    if not target.revision:
        edited = ask_git(root, "diff-index", *PATCH, "HEAD", "--", target.path, deadline=deadline)
        for hunk in reversed(parse_patches(edited or "").get("", [])):
            start, shift = hunk.new_start + (not hunk.added), len(hunk.added) - len(hunk.removed)
            before = [max(n - shift, start) if n >= start else n for n in (first, last)]
            first, last = before if hunk.old_path else (0, 0)
    span = f"-L{first},{last}:{target.path}"
    log = (*LOG, "--format=%H", "--no-patch", "--no-follow", span, target.revision or "HEAD")
    return set(FULL_HASH.findall(ask_git(root, *log, deadline=deadline) or ""))
