"""What became of the work done on branches."""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.ledger import LIVE, LOST, SHORT_HASH, TAGGED, Bookkeeper, Ledger
from backstory.checkout.refs import cut_off_commits
from backstory.checkout.repository import Repository

UNMERGED, ABANDONED, REVERTED = "unmerged", "abandoned", "reverted"
_REVERTS_OF_REVERTS = 8
_DAY = 24 * 3600
_WEEK = 7 * _DAY
# A branch is often deleted before its squash is fetched. git prunes it after about as long.
_WATCHED_SECONDS = 45 * _DAY


class Fate(NamedTuple):
    """`landing` is None for work that has landed, and where that cannot be known."""

    landing: str | None = None
    branch: str | None = None
    revert: str | None = None


class Branches:
    """One worktree's view of a ledger, for as long as no branch moves."""

    def __init__(self, repository: Repository, ledger: Ledger) -> None:
        self.keeper = Bookkeeper(repository.root, ledger)
        # Commits beyond the cut would seem to be on no branch.
        self._is_shallow = bool(cut_off_commits(repository.git_folder))
        self._looked_for: set[tuple[str, str | None]] = set()
        self._branch, self._here = "", set[str]()
        self._by_branch: dict[str, list[tuple[int, str]]] = {}
        self._reverted_as: dict[str, list[str]] = {}

    @property
    def ledger(self) -> Ledger:
        return self.keeper.ledger

    def catch_up(self, state: str, deadline: Deadline, also: Collection[str] = ()) -> None:
        """`also` are commits to place that the branches and reflogs may no longer tell of."""
        if not state or state != self.ledger.state or also:
            self.keeper.survey(state, also, deadline)
        self._branch, _, own = self.keeper.head(deadline)
        self._here = set(own)
        with suppress(Overdue):
            self.keeper.read_old_reverts(deadline.halved())
        self._index()

    def of_commit(self, commit: str, deadline: Deadline) -> Fate:
        fate = self._placed(commit, set(), deadline)
        if not fate.landing and (revert := self._revert_of(commit, deadline)):
            return Fate(REVERTED, revert=revert)
        return fate

    def of_work(self, branch: str, seconds: float, commit: str | None, deadline: Deadline) -> Fate:
        """Of something said on a branch at a time, perhaps with `commit` checked out."""
        if branch in (self._branch, *self.ledger.defaults) or not self.ledger.defaults:
            return Fate()
        if branch not in self._by_branch and (branch, commit) not in self._looked_for:
            self.keeper.adopt(branch, commit, deadline)
            self._index()
            self._looked_for.add((branch, commit))
        made = self._by_branch.get(branch, [])
        # It belongs with the next commit, unless that came much later: names are used again.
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

    def settle(self, deadline: Deadline) -> None:
        """Look for copies of recent branches, and of deleted ones while git still has them."""
        ledger = self.ledger
        tips = {tip for _, tip in ledger.outside.values() if tip in ledger.outside}
        order = sorted(
            ((ledger.outside[t][0] == LOST, ledger.made[t][1], t) for t in tips), reverse=True
        )
        for is_lost, made_at, tip in order:
            is_recent = made_at > time.time() - _WATCHED_SECONDS
            is_found = any(copy not in ledger.outside for copy in ledger.copies.get(tip, ()))
            is_due = is_lost and ledger.compared.get(tip, [""])[0] != LOST
            if is_due or (is_recent and not is_found and tip not in self._here):
                self.keeper.compare(tip, deadline)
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
            self.keeper.compare(tip, deadline)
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
