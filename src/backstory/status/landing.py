"""Whether the work that an entry records has landed in this checkout, or was taken back."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Lock
from typing import NamedTuple

from backstory.checkout.branches import Branches, Fate, Ledger
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.folder_history import fate_of_file
from backstory.checkout.git import FULL_HASH
from backstory.checkout.refs import RefWatch
from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.entries.sharing import FOLDER, last_synced
from backstory.errors import BackstoryError
from backstory.model import Checkpoint, Entry, origin_of
from backstory.status.cache import cached
from backstory.store import Store
from backstory.store.entries import decoded
from backstory.text.times import seconds_of

# The ledger can be worked out again, so a search does not wait long to save it.
_WRITE_TIMEOUT = 0.05
_LEDGER = "ledger"


class Landing(NamedTuple):
    """What became of work that is not in this checkout."""

    # "unmerged", "abandoned" or "reverted".
    state: str
    branch: str | None = None
    # The hash of the commit that reverted it, and that commit's entry if it is stored.
    revert: str | None = None
    revert_id: int | None = None
    # The notes that this entry superseded. They hold here for as long as it has not landed.
    still_stands: tuple[int, ...] = ()


class _BranchCache:
    """What an open journal knows of one worktree's branches."""

    def __init__(self, repository: Repository) -> None:
        self.watch = RefWatch(repository.git_folder)
        self.branches: Branches | None = None
        self.state = ""
        # What became of the shared notes' files. It is cleared when a branch moves.
        self.files: dict[str, Fate | None] = {}
        self.lock = Lock()


def landings_of(context: Context, entries: Sequence[Entry]) -> list[Landing | None]:
    """None for work that has landed, and where that cannot be known."""
    here = context.projects.current
    landings: list[Landing | None] = [None] * len(entries)
    ours = [
        (row, entry)
        for row, entry in enumerate(entries)
        if here
        and (
            commit_of(entry)
            or (entry.project in here.names and (entry.sharing or branch_of(entry)))
        )
    ]
    if not ours or not (repository := context.projects.repository):
        return landings
    deadline = Deadline(context.marking_seconds)
    with suppress(Overdue, BackstoryError), branches_of(context, repository, deadline) as branches:

        def fate_of(entry: Entry) -> Fate:
            shared = _fate_of_shared(context, repository, entry, branches, deadline)
            return shared or _fate_of(entry, branches, deadline)

        for row, entry in ours:
            with suppress(Overdue):
                state, branch, revert = fate_of(entry)
                if state:
                    found = Landing(state, branch, revert, _id_of_commit(context, revert))
                    # Set first, so that it stands if time runs out on the next line.
                    landings[row] = found
                    landings[row] = found._replace(still_stands=_displaced(context, entry, fate_of))
    return landings


def commit_of(entry: Entry) -> str | None:
    commit = (entry.source_id or "").partition("+")[0]
    return commit if entry.content_type == "commit" and FULL_HASH.fullmatch(commit) else None


def branch_of(entry: Entry) -> str | None:
    """A note records its branch along with the commit that was checked out."""
    branch = (entry.metadata or {}).get("branch") or _position(entry).get("branch")
    return branch if isinstance(branch, str) else None


@contextmanager
def branches_of(
    context: Context, repository: Repository, deadline: Deadline, also: Collection[str] = ()
) -> Iterator[Branches]:
    """As they stand now. While no branch has moved this runs no git, and so needs no time."""
    store = (context.own or context.personal).store
    cache = cached(context, _BranchCache, repository)
    if not cache.lock.acquire(blocking=False) and not cache.lock.acquire(timeout=deadline.left()):
        raise Overdue
    try:
        state = cache.watch.state()
        if not cache.branches or not state or state != cache.state or also:
            stored = stored_ledger(store, repository)
            # Another process may have learned more, unless the journal cannot be written.
            known = cache.branches.ledger if cache.branches and store.db.read_only else stored
            cache.branches, cache.state = Branches(repository, known or Ledger()), ""
            cache.files.clear()
            cache.branches.catch_up(state, deadline, also)
            cache.state = state
        yield cache.branches
    finally:
        try:
            if cache.branches and cache.branches.updater.is_changed:
                _save(store, repository, cache.branches)
        finally:
            cache.lock.release()


def stored_ledger(store: Store, repository: Repository) -> Ledger | None:
    stored = store.sources.checkpoints(_origin_of(repository)).get(_LEDGER)
    return Ledger(**stored) if stored else None


def _save(store: Store, repository: Repository, branches: Branches) -> None:
    branches.updater.is_changed = False
    with suppress(BackstoryError), store.db.writing(_WRITE_TIMEOUT):
        checkpoint = Checkpoint(_LEDGER, vars(branches.ledger))
        store.sources.save_checkpoint(_origin_of(repository), checkpoint)


def _origin_of(repository: Repository) -> str:
    return origin_of("branches", str(repository.git_folder))


def _fate_of_shared(
    context: Context, repository: Repository, entry: Entry, branches: Branches, deadline: Deadline
) -> Fate | None:
    """A note in the team's folder has landed where its file has, whatever branch it was made on."""
    if not (synced := last_synced(entry, FOLDER)):
        return None
    path, known = f"{FOLDER}/{synced.file}", cached(context, _BranchCache).files
    if os.path.lexists(repository.root / path):
        return Fate()
    if path not in known:
        known[path] = fate_of_file(repository.root, path, branches.ledger.default_tips, deadline)
    return known[path]


def _fate_of(entry: Entry, branches: Branches, deadline: Deadline) -> Fate:
    if commit := commit_of(entry):
        return branches.of_commit(commit, deadline)
    recorded = str(_position(entry).get("commit"))
    checked_out = recorded if FULL_HASH.fullmatch(recorded) else None
    branch = branch_of(entry) or ""
    return branches.of_work(branch, seconds_of(entry.timestamp), checked_out, deadline)


def _displaced(context: Context, entry: Entry, fate_of: Callable[[Entry], Fate]) -> tuple[int, ...]:
    """The landed notes that work which did not land has superseded. They hold here as before."""
    entries = context.personal.store.entries
    # The entry may be the team's, whose numbers are its own.
    own = entries.with_uuids([entry.uuid]) if entry.uuid and entry.content_type == "note" else []
    waiting = [one.id for one in own]
    found: list[int] = []
    while waiting:
        for old in entries.superseded_by(waiting.pop()):
            if not old.deleted_at:
                (waiting if fate_of(old).landing else found).append(old.id)
    return tuple(found)


def _position(entry: Entry) -> dict[str, object]:
    return decoded(entry.auto_context, dict) or {}


def _id_of_commit(context: Context, commit: str | None) -> int | None:
    stored = context.personal.store.entries.with_source_ids([commit]) if commit else []
    return min((one.id for one in stored if not one.deleted_at), default=None)
