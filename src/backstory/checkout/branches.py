"""What became of the work done on branches. A ledger records it, since git soon forgets."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from backstory.checkout.copies import find_copies, without_copies
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.git import REVERT_PHRASE, Commit, read_commits, revert_in
from backstory.checkout.refs import Refs, commits_made
from backstory.checkout.repository import Repository
from backstory.errors import InvalidInput

# Where a commit outside the default branch is: on a branch, on none, or held by a tag alone.
LIVE, LOST, TAGGED = "live", "lost", "tagged"
SHORT_HASH = 7
# With more than these, each is added only when an entry names it.
_REMOTE_BRANCHES = 200
_PAGE = 2_000
UNMERGED, ABANDONED, REVERTED = "unmerged", "abandoned", "reverted"
_REVERTS_OF_REVERTS = 8
_DAY = 24 * 3600
_WEEK = 7 * _DAY
# A branch is often deleted before its squash is fetched. git prunes it after about as long.
_WATCHED_SECONDS = 45 * _DAY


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


class LedgerUpdater:
    """Brings a ledger up to date. What is learned before a deadline stays in it."""

    def __init__(self, repository: Repository, ledger: Ledger) -> None:
        self.ledger = ledger
        self.is_changed = False
        self._repository, self._root = repository, repository.root
        self._refs: Refs | None = None

    def head(self, deadline: Deadline) -> tuple[str, str, list[str]]:
        heads, root = self.ledger.heads, str(self._root)
        if root not in heads:
            head, branch = self._repository.head(deadline), self._repository.branch(deadline)
            tips = self.ledger.default_tips
            own = self._between([head], tips, deadline) if head and tips else []
            self._read_new_reverts([*tips, *filter(None, [head])], deadline)
            heads[root], self.is_changed = (branch or "", head or "", own), True
        return heads[root]

    def update(self, state: str, also: Collection[str], deadline: Deadline) -> None:
        refs = self._refs = self._repository.refs(deadline)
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
        """Add a branch that was never worked on here, such as a teammate's."""
        self._refs = self._refs or self._repository.refs(deadline)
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
        """Keep a commit that git has pruned as lost, if its copies were already looked for."""
        kept = {c.hash for c in self._repository.commits(commits, deadline)}
        return {
            commit: (LOST, tip)
            for commit in commits
            if commit not in kept
            and ledger.compared.get(tip := ledger.outside[commit][1], [""])[0] == LOST
        }

    def compare(self, tip: str, deadline: Deadline) -> None:
        ledger = self.ledger
        place, among, seen = ledger.outside[tip][0], self._among(deadline), self._seen_by(tip)
        if set(among) <= set(seen):
            return
        if work := self._work_of([tip], deadline):
            self._refs = refs = self._refs or self._repository.refs(deadline)
            # Deleted work may live on in any branch.
            others = refs.tips_of([*refs.local, *refs.remote]) if place == LOST else []
            revisions = [*among, *others, *(f"^{one}" for one in seen)]
            self._record(*find_copies(self._root, work, revisions, deadline))
        ledger.compared[tip], self.is_changed = [place, *among], True

    def rule_out(self, tips: Iterable[str], deadline: Deadline) -> None:
        """Spare `compare` the branches that have nothing in common with the new commits."""
        ledger, among = self.ledger, self._among(deadline)
        groups: dict[tuple[str, ...], list[str]] = {}
        for tip in (one for one in tips if ledger.outside[one][0] != LOST):
            groups.setdefault(self._seen_by(tip), []).append(tip)
        for seen, group in groups.items():
            is_due = len(group) > 1 and not set(among) <= set(seen)
            if is_due and (work := self._work_of(group, deadline)):
                revisions = [*among, *(f"^{one}" for one in seen)]
                clear = without_copies(self._root, work, revisions, deadline)
                for tip in clear.intersection(group):
                    ledger.compared[tip], self.is_changed = [ledger.outside[tip][0], *among], True

    def _among(self, deadline: Deadline) -> list[str]:
        return [*self.ledger.default_tips, *filter(None, [self.head(deadline)[1]])]

    def _seen_by(self, tip: str) -> tuple[str, ...]:
        place, *seen = self.ledger.compared.get(tip, [""])
        return tuple(seen) if place == self.ledger.outside[tip][0] else ()

    def _work_of(self, tips: list[str], deadline: Deadline) -> list[Commit]:
        given = [*tips, *(f"^{one}" for one in self.ledger.default_tips)]
        return read_commits(self._root, given, "--reverse", "--topo-order", deadline=deadline)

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
            wanted = ("--fixed-strings", f"--grep={REVERT_PHRASE}")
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
        for named, is_merge in revert_in(revert.message).commits:
            yield named
            if is_merge:
                yield from self._between([named], [f"{named}^"], deadline)

    def _detached_heads(self, deadline: Deadline) -> list[str]:
        return [head for _, head, branch in self._repository.worktrees(deadline) if not branch]

    def _between(self, tips: Iterable[str], others: Iterable[str], deadline: Deadline) -> list[str]:
        return self._repository.between(tips, others, deadline=deadline)


class Fate(NamedTuple):
    """`landing` is None for work that has landed, and where that cannot be known."""

    landing: str | None = None
    branch: str | None = None
    revert: str | None = None


class Branches:
    """One worktree's view of a ledger, for as long as no branch moves."""

    def __init__(self, repository: Repository, ledger: Ledger) -> None:
        self.updater = LedgerUpdater(repository, ledger)
        # In a shallow clone, old commits would seem to be on no branch.
        self._is_shallow = bool(repository.cut_off_commits)
        self._looked_for: set[tuple[str, str | None]] = set()
        self._branch, self._here = "", set[str]()
        self._by_branch: dict[str, list[tuple[int, str]]] = {}
        self._reverted_as: dict[str, list[str]] = {}

    @property
    def ledger(self) -> Ledger:
        return self.updater.ledger

    def catch_up(self, state: str, deadline: Deadline, also: Collection[str] = ()) -> None:
        """`also` are further commits to place, which may be in no branch or reflog any more."""
        if not state or state != self.ledger.state or also:
            self.updater.update(state, also, deadline)
        self._branch, _, own = self.updater.head(deadline)
        self._here = set(own)
        with suppress(Overdue):
            self.updater.read_old_reverts(deadline.halved())
        self._index()

    def of_commit(self, commit: str, deadline: Deadline) -> Fate:
        fate = self._placed(commit, set(), deadline)
        if not fate.landing and (revert := self._revert_of(commit, deadline)):
            return Fate(REVERTED, revert=revert)
        return fate

    def of_work(self, branch: str, seconds: float, commit: str | None, deadline: Deadline) -> Fate:
        """For a note or turn written on a branch at a time, perhaps with `commit` checked out."""
        if branch in (self._branch, *self.ledger.defaults) or not self.ledger.defaults:
            return Fate()
        if branch not in self._by_branch and (branch, commit) not in self._looked_for:
            self.updater.adopt(branch, commit, deadline)
            self._index()
            self._looked_for.add((branch, commit))
        made = self._by_branch.get(branch, [])
        # It goes with the branch's next commit. One much later may be a new branch of that name.
        before = [at for at, _ in made if at < int(seconds)]
        is_next_near = any(int(seconds) <= at <= seconds + _DAY for at, _ in made)
        start = before[-1] if before and not is_next_near else int(seconds)
        fate = Fate()
        for at, its in (one for one in made if one[0] >= start):
            if fate.landing and at > start + _WEEK:
                break
            fate, start = self.of_commit(its, deadline), at
            # One commit that was dropped or reverted does not speak for the branch.
            if fate.landing in (None, UNMERGED):
                break
        return fate

    def find_recent_copies(self, deadline: Deadline) -> None:
        """Look for copies of recent branches, and of deleted ones while git still has them."""
        ledger = self.ledger
        tips = {tip for _, tip in ledger.outside.values() if tip in ledger.outside}
        order = sorted(
            ((ledger.outside[t][0] == LOST, ledger.made[t][1], t) for t in tips), reverse=True
        )
        due = []
        for is_lost, made_at, tip in order:
            is_recent = made_at > time.time() - _WATCHED_SECONDS
            is_found = any(copy not in ledger.outside for copy in ledger.copies.get(tip, ()))
            is_due = is_lost and ledger.compared.get(tip, [""])[0] != LOST
            if is_due or (is_recent and not is_found and tip not in self._here):
                due.append(tip)
        with suppress(Overdue, InvalidInput):
            self.updater.rule_out(due, deadline.halved())
        # One at a time, branches are got through however short the deadlines.
        for tip in due:
            self.updater.compare(tip, deadline)
        self._index()

    def copies(self, commit: str) -> list[str]:
        """The commits that hold its work after a rebase or a squash, and their own copies."""
        found = [commit]
        for one in found:
            found += (copy for copy in self.ledger.copies.get(one, ()) if copy not in found)
        return found[1:]

    def _placed(self, commit: str, seen: set[str], deadline: Deadline) -> Fate:
        ledger = self.ledger
        if commit not in ledger.outside or commit in self._here:
            return Fate()
        seen.add(commit)
        place, tip = ledger.outside[commit]
        if not any(copy not in ledger.outside for copy in ledger.copies.get(commit, ())):
            self.updater.compare(tip, deadline)
        unseen = [copy for copy in ledger.copies.get(commit, ()) if copy not in seen]
        fates = [self._placed(copy, seen, deadline) for copy in unseen]
        if place == TAGGED or Fate() in fates:
            return Fate()
        own = Fate(UNMERGED if place == LIVE else ABANDONED, ledger.made[commit][0] or None)
        if living := [fate for fate in (own, *fates) if fate.landing == UNMERGED]:
            return living[0]
        return Fate() if self._is_shallow or commit in ledger.doubtful else own

    def _revert_of(self, commit: str, deadline: Deadline, depth: int = 0) -> str | None:
        """A revert that has landed, and was not itself reverted."""
        names = [commit, *self.copies(commit), *self._reverted_as.get(commit, ())]
        for name in names if depth < _REVERTS_OF_REVERTS else ():
            for named, revert in self.ledger.reverts.get(name[:SHORT_HASH], ()):
                if (
                    name.startswith(named)
                    and revert != commit
                    and not self._placed(revert, set(), deadline).landing
                    and not self._revert_of(revert, deadline, depth + 1)
                ):
                    return revert
        return None

    def _index(self) -> None:
        self._by_branch = {}
        for commit, (branch, seconds) in self.ledger.made.items():
            self._by_branch.setdefault(branch, []).append((seconds, commit))
        for made in self._by_branch.values():
            made.sort()
        # A rebase leaves the old hash in the message of a revert.
        self._reverted_as, made_on = {}, self.ledger.made.get
        for old in (old for old in self.ledger.copies if old[:SHORT_HASH] in self.ledger.reverts):
            for new in self.copies(old):
                if made_on(old, ("", -1))[1] == made_on(new, ("", -2))[1]:
                    self._reverted_as.setdefault(new, []).append(old)
