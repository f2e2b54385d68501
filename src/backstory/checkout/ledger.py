"""Keeping track of where a clone's commits are, since git soon forgets a deleted branch."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from backstory.checkout.copies import find_copies
from backstory.checkout.deadline import Deadline
from backstory.checkout.git import ask_git, read_git
from backstory.checkout.patches import Commit, read_commits
from backstory.checkout.refs import Refs, commits_made, read_refs

# Where a commit outside the default branch is: on a branch, on none, or held by a tag alone.
LIVE, LOST, TAGGED = "live", "lost", "tagged"
SHORT_HASH = 7
# With more than these, each is taken in only when an entry names it.
_REMOTE_BRANCHES = 200
_PAGE = 2_000
_REVERT = re.compile(r"^This reverts commit ([0-9a-f]{7,64})\b(, reversing)?", re.MULTILINE)


@dataclass
class Ledger:
    """What is known of a clone's branches, as JSON."""

    # The `RefWatch` state that this describes.
    state: str = ""
    # Whether the commits that the journal held already have been placed.
    is_seeded: bool = False
    defaults: list[str] = field(default_factory=list)
    default_tips: list[str] = field(default_factory=list)
    # For each worktree: its branch, its HEAD, and its commits that the default branch lacks.
    heads: dict[str, tuple[str, str, list[str]]] = field(default_factory=dict)
    # A commit's branch and time of authorship.
    made: dict[str, tuple[str, int]] = field(default_factory=dict)
    # Commits that the default branch lacks: where each is, and the tip that it leads to.
    outside: dict[str, tuple[str, str]] = field(default_factory=dict)
    # For a tip: where it was when its copies were last looked for, and among which commits.
    compared: dict[str, list[str]] = field(default_factory=dict)
    copies: dict[str, list[str]] = field(default_factory=dict)
    doubtful: list[str] = field(default_factory=list)
    # By the start of a hash: as much of it as a revert gives, and that revert.
    reverts: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    # The commits after which reverts are new, and those from which old ones remain to be read.
    reverts_read: list[str] = field(default_factory=list)
    reverts_unread: list[str] = field(default_factory=list)


class Bookkeeper:
    """Brings a ledger up to date. What is learned before a deadline stays in it."""

    def __init__(self, root: Path, ledger: Ledger) -> None:
        self.ledger = ledger
        self.is_changed = False
        self._root = root
        self._refs: Refs | None = None

    def head(self, deadline: Deadline) -> tuple[str, str, list[str]]:
        heads, root = self.ledger.heads, str(self._root)
        if root not in heads:
            head = ask_git(self._root, "rev-parse", "-q", "--verify", "HEAD", deadline=deadline)
            branch = ask_git(self._root, "branch", "--show-current", deadline=deadline)
            tips = self.ledger.default_tips
            own = self._between([head], tips, deadline) if head and tips else []
            self._read_new_reverts([*tips, *filter(None, [head])], deadline)
            heads[root], self.is_changed = (branch or "", head or "", own), True
        return heads[root]

    def survey(self, state: str, also: Collection[str], deadline: Deadline) -> None:
        refs = self._refs = read_refs(self._root, deadline)
        old, tips = self.ledger, refs.tips_of(refs.defaults)
        ledger = replace(old, state=state, defaults=refs.defaults, default_tips=tips, heads={})
        ledger.is_seeded |= bool(also and tips)
        if tips:
            logged = sorted(commits_made(self._root, deadline), key=lambda made: bool(made[1]))
            ledger.made = {
                commit: (branch, at)
                for commit, branch, at in logged
                if branch and branch not in refs.defaults
            } | {commit: made for commit, made in old.made.items() if made[0]}
            starts = {*also, *(commit for commit, _, _ in logged)}
            names = [*(refs.remote if len(refs.remote) <= _REMOTE_BRANCHES else ()), *refs.local]
            self._place(ledger, starts, {name: refs.tips_of([name]) for name in names}, deadline)
        else:
            ledger.outside = {}
        self.ledger, self.is_changed = ledger, True

    def adopt(self, branch: str, commit: str | None, deadline: Deadline) -> None:
        """Take in a branch that was never worked on here, such as a teammate's."""
        self._refs = self._refs or read_refs(self._root, deadline)
        tips = [*self._refs.tips_of([branch]), *filter(None, [commit])]
        if self._between(tips, self.ledger.default_tips, deadline):
            self._place(self.ledger, set(), {branch: tips}, deadline)
            self.is_changed = True

    def _place(
        self, ledger: Ledger, starts: set[str], branches: dict[str, list[str]], deadline: Deadline
    ) -> None:
        """Work out which commits are outside the default branch, and where."""
        assert self._refs
        refs, named = self._refs, {tip: name for name, tips in branches.items() for tip in tips}
        given = [*starts, *ledger.outside, *named, *(f"^{tip}" for tip in ledger.default_tips)]
        found = {
            c.hash: c for c in read_commits(self._root, given, "--topo-order", deadline=deadline)
        }
        # `--all` would count the stash, whose parents are no branch.
        living = [*refs.tips_of([*refs.local, *refs.remote]), *self._detached_heads(deadline)]
        lost = self._between(found, living, deadline)
        untagged = set(self._between(lost, [*living, *refs.tags], deadline) if refs.tags else lost)
        places = {commit: LOST if commit in untagged else TAGGED for commit in lost}
        outside = self._pruned([c for c in ledger.outside if c not in found], ledger, deadline)
        # Children come first, so a commit learns from them of its branch and its tip.
        tips: dict[str, str] = {}
        for name, commit in found.items():
            outside[name] = (places.get(name, LIVE), tips.get(name, name))
            branch = ledger.made.get(name, ("", 0))[0] or named.get(name, "")
            ledger.made[name] = (branch, commit.seconds)
            for parent in commit.parents:
                tips.setdefault(parent, outside[name][1])
            if branch and commit.parents:
                named.setdefault(commit.parents[0], branch)
        for name in outside:
            ledger.made.setdefault(name, ("", 0))
        ledger.outside = outside
        ledger.compared = {tip: was for tip, was in ledger.compared.items() if tip in outside}

    def _pruned(
        self, commits: list[str], ledger: Ledger, deadline: Deadline
    ) -> dict[str, tuple[str, str]]:
        """Of commits that are no longer found outside, those that git dropped after a verdict."""
        kept = {c.hash for c in read_commits(self._root, commits, "--no-walk", deadline=deadline)}
        return {
            commit: (LOST, tip)
            for commit in commits
            if commit not in kept
            and ledger.compared.get(tip := ledger.outside[commit][1], [""])[0] == LOST
        }

    def compare(self, tip: str, deadline: Deadline) -> None:
        ledger = self.ledger
        place, before = ledger.outside[tip][0], ledger.compared.get(tip, [""])
        among = [*ledger.default_tips, *filter(None, [self.head(deadline)[1]])]
        seen = before[1:] if before[0] == place else []
        if set(among) <= set(seen):
            return
        given = [tip, *(f"^{one}" for one in ledger.default_tips)]
        if work := read_commits(self._root, given, "--reverse", "--topo-order", deadline=deadline):
            self._refs = refs = self._refs or read_refs(self._root, deadline)
            # Deleted work may live on in any branch.
            others = refs.tips_of([*refs.local, *refs.remote]) if place == LOST else []
            revisions = [*among, *others, *(f"^{one}" for one in seen)]
            self._record(*find_copies(self._root, work, revisions, deadline))
        ledger.compared[tip], self.is_changed = [place, *among], True

    def _record(self, certain: dict[str, set[str]], possible: set[str]) -> None:
        ledger = self.ledger
        for commit, copies in certain.items():
            ledger.copies[commit] = sorted(copies.union(ledger.copies.get(commit, ())))
        ledger.doubtful = sorted(possible.union(ledger.doubtful))

    def read_old_reverts(self, deadline: Deadline) -> None:
        """A page at a time, so that a long history is got through however short the deadlines."""
        ledger = self.ledger
        while ledger.reverts_unread:
            limit = f"--max-count={_PAGE}"
            page = read_commits(self._root, ledger.reverts_unread, limit, deadline=deadline)
            self._note_reverts(page, deadline)
            ahead = {*ledger.reverts_unread, *(parent for one in page for parent in one.parents)}
            rest = sorted(ahead.difference(one.hash for one in page))
            ledger.reverts_unread, self.is_changed = rest if len(page) == _PAGE else [], True

    def _read_new_reverts(self, tips: list[str], deadline: Deadline) -> None:
        ledger = self.ledger
        if not ledger.reverts_read:
            ledger.reverts_unread = tips
        elif not set(tips) <= set(ledger.reverts_read):
            given = [*tips, *(f"^{tip}" for tip in ledger.reverts_read)]
            wanted = ("--fixed-strings", "--grep=This reverts commit ")
            self._note_reverts(
                read_commits(self._root, given, *wanted, deadline=deadline), deadline
            )
        ledger.reverts_read = tips

    def _note_reverts(self, commits: list[Commit], deadline: Deadline) -> None:
        for revert in commits:
            for named in self._reverted_by(revert, deadline):
                known = self.ledger.reverts.setdefault(named[:SHORT_HASH], [])
                if [named, revert.hash] not in map(list, known):
                    known.append((named, revert.hash))

    def _reverted_by(self, revert: Commit, deadline: Deadline) -> Iterator[str]:
        if "partial" not in revert.subject.lower():
            for named, is_merge in _REVERT.findall(revert.message):
                yield named
                if is_merge:
                    yield from self._between([named], [f"{named}^"], deadline)

    def _detached_heads(self, deadline: Deadline) -> list[str]:
        listing = ask_git(self._root, "worktree", "list", "--porcelain", deadline=deadline)
        return re.findall(r"^HEAD (\w+)\ndetached$", listing or "", re.MULTILINE)

    def _between(self, tips: Iterable[str], others: Iterable[str], deadline: Deadline) -> list[str]:
        """The commits that lead to `tips` and not to `others`."""
        if not (given := list(tips)):
            return []
        given += (f"^{other}" for other in others)
        walk = ("rev-list", "--ignore-missing", "--stdin")
        return read_git(self._root, *walk, given=given, deadline=deadline).split()
