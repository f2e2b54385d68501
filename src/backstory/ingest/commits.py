"""Reading a repository's commits into the journal, and following them through rebases."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from backstory.checkout.deadline import Deadline, Overdue
from backstory.context import Context
from backstory.entries import records
from backstory.errors import InvalidInput
from backstory.ingest.source import CheckoutSource, PassResult, origin_in
from backstory.model import Fields, SourceItem
from backstory.sources.git import CommitLog, Rewrite
from backstory.status.landing import branches_of, stored_ledger
from backstory.store import Store
from backstory.store.entries import Identity
from backstory.store.sources import tombstones_of

_KIND = "git"


class CommitSource(CheckoutSource):
    def __init__(self, context: Context, folder: Path, time_limit: float | None = None) -> None:
        self._context, self._deadline = context, Deadline(time_limit)
        super().__init__(context.personal.store, context.projects, folder, _KIND)
        checkpoints = self._store.sources.checkpoints(self.origin)
        self._commits = None if self._reason else CommitLog(self._repository, checkpoints)
        self._rewrites = self._commits.rewrites() if self._commits else []
        self._total = self._commits.unread if self._commits else 0

    def items(self) -> Iterable[SourceItem]:
        _keep_deleted(self._store, self.origin, self._rewrites)
        if self._commits and self._commits.misread:
            _retire(self._store, self.origin, self._commits.misread)
        return self._commits.read(self.origin, self._project.name) if self._commits else ()

    def position(self, stored: int) -> tuple[str, int, int | None]:
        return "Reading", stored, self._total

    def settle(self) -> PassResult:
        if self._commits:
            _supersede(self._store, self.origin, self._rewrites)
            with suppress(Overdue, InvalidInput):
                self._follow_branches()
        return self._result(more=bool(self._commits and self._commits.unread))

    def _follow_branches(self) -> None:
        context, repository, deadline = self._context, self._repository, self._deadline
        ledger = stored_ledger(self._store, repository)
        # Commits that were read before there was a ledger may be of branches that have gone.
        read = [] if ledger and ledger.is_seeded else self._store.commits.hashes(self.origin)
        with branches_of(context, repository, deadline, read) as branches:
            branches.find_recent_copies(deadline)


def _stored(store: Store, origin: str, rewrites: list[Rewrite]) -> dict[str | None, Identity]:
    hashes = [commit for rewrite in rewrites for commit in (rewrite.old, rewrite.new)]
    return {
        one.source_id: one for one in store.entries.with_source_ids(hashes) if one.origin == origin
    }


def _keep_deleted(store: Store, origin: str, rewrites: list[Rewrite]) -> None:
    """A rebase must not bring a deleted entry back under a new hash."""
    stored = _stored(store, origin, rewrites)
    for old, new, is_reworded in rewrites:
        names = tombstones_of(Fields(content="", origin=origin, source_id=old))
        is_gone = stored[old].deleted_at if old in stored else store.sources.known_tombstones(names)
        if is_gone and not is_reworded:
            with store.writing():
                store.sources.add_tombstones(
                    tombstones_of(Fields(content="", origin=origin, source_id=new))
                )


def _retire(store: Store, origin: str, commits: list[str]) -> None:
    """Out of default results, and still there for `include_superseded`."""
    ids = [one.id for one in store.entries.with_source_ids(commits) if one.origin == origin]
    with store.writing():
        current = [one for one in store.entries.get_many(ids).values() if not one.superseded_at]
        for entry in current:
            records.retire(store, entry)
        records.count_mended(store, "tool commits", len(current))


def _supersede(store: Store, origin: str, rewrites: list[Rewrite]) -> None:
    stored = _stored(store, origin, rewrites)
    pairs = [
        (stored[r.old].id, stored[r.new].id) for r in rewrites if {r.old, r.new} <= stored.keys()
    ]
    if pairs:
        with store.writing():
            for old, new in pairs:
                # Undoing a rebase makes the commit that was superseded the current one again.
                found = store.entries.get_many([old, new])
                records.reinstate(store, found[new])
                records.supersede(store, found[old], records.require(store, new, deleted_too=True))


def is_erased(context: Context, commit: str) -> bool:
    """Whether the journal was told to forget a commit of this checkout."""
    store, project = context.personal.store, context.projects.current
    assert project
    origin = origin_in(store, project, _KIND)
    names = tombstones_of(Fields(content="", origin=origin, source_id=commit))
    stored = store.entries.with_source_ids([commit])
    return bool(store.sources.known_tombstones(names)) or any(one.deleted_at for one in stored)
