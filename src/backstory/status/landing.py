"""Telling the reader when a hit is of work that did not land, or was taken back."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Lock

from backstory.checkout.branches import Branches, Fate
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.folder_history import fate_of_file
from backstory.checkout.ledger import Ledger
from backstory.checkout.refs import RefWatch
from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.entries.agreed import FOLDER, agreed_in
from backstory.errors import BackstoryError
from backstory.model import Checkpoint, Entry, Reply, origin_of
from backstory.replies import without_nulls
from backstory.store import Store
from backstory.store.entries import decoded
from backstory.text.literals import holds
from backstory.text.times import seconds_of

# A hit answers as well as another with this share of its score, or if both are sure.
_AS_WELL, _SURE = 0.7, 0.75
# What was learned can be learned again; a search cannot wait.
_WRITE_TIMEOUT = 0.05
_LEDGER = "ledger"
_HASH = re.compile(r"[0-9a-f]{40,64}")
_log = logging.getLogger(__name__)

Hits = Sequence[tuple[Entry, Reply]]


@dataclass
class Tracker:
    """What an open journal holds of one worktree's branches."""

    watch: RefWatch
    branches: Branches | None = None
    state: str = ""
    # Of the shared notes' files, until a branch moves.
    files: dict[str, Fate | None] = field(default_factory=dict)
    lock: Lock = field(default_factory=Lock)


def mark_landing(context: Context, hits: Hits) -> None:
    """Add `landing`, with `branch`, `revertedBy` or `stillStands`, to the replies that need it."""
    here = context.projects.current
    ours = [
        (entry, reply)
        for entry, reply in hits
        if here
        and (
            commit_of(entry)
            or (entry.project in here.names and (entry.sharing or branch_of(entry)))
        )
    ]
    if not ours or not (repository := context.projects.repository):
        return
    deadline = Deadline(context.marking_seconds)
    try:
        with (
            suppress(Overdue, BackstoryError),
            branches_of(context, repository, deadline) as branches,
        ):

            def fate_of(entry: Entry) -> Fate:
                shared = _fate_of_shared(context, repository, entry, branches, deadline)
                return shared or _fate_of(entry, branches, deadline)

            for entry, reply in ours:
                with suppress(Overdue):
                    reply |= _remark(context, fate_of(entry))
                    if "landing" in reply and (kept := _displaced(context, entry, fate_of)):
                        reply["stillStands"] = kept
    except Exception:
        # A remark on the hits is never worth losing them for.
        _log.warning("Could not check whether the hits have landed.", exc_info=True)


def landed_first(hits: Hits, literals: Collection[str]) -> list[tuple[Entry, Reply]]:
    """Marked hits, each moved under the landed ones that answer as well as it does."""
    places: list[float] = list(range(len(hits)))
    for place, (entry, hit) in enumerate(hits):
        if "landing" in hit:
            # A question that names the value which was tried is asking about the attempt.
            named = [literal for literal in literals if holds(entry.text, literal)]
            rivals = [
                later
                for later, (other, its) in enumerate(hits)
                if "landing" not in its and _answers_as_well(its, hit)
                if all(holds(other.text, literal) for literal in named)
            ]
            places[place] = max([place, *rivals]) + 0.5
    return [hits[row] for row in sorted(range(len(hits)), key=places.__getitem__)]


def commit_of(entry: Entry) -> str | None:
    commit = (entry.source_id or "").partition("+")[0]
    return commit if entry.content_type == "commit" and _HASH.fullmatch(commit) else None


def branch_of(entry: Entry) -> str | None:
    """A note records its branch along with the commit that was checked out."""
    branch = (entry.metadata or {}).get("branch") or _position(entry).get("branch")
    return branch if isinstance(branch, str) else None


@contextmanager
def branches_of(
    context: Context, repository: Repository, deadline: Deadline, also: Collection[str] = ()
) -> Iterator[Branches]:
    """As they stand now. While no branch has moved this runs no git, and so needs no time."""
    store, root = (context.own or context.personal).store, repository.root
    tracker = context.trackers.get(root) or context.trackers.setdefault(
        root, Tracker(RefWatch(repository.git_folder))
    )
    if not tracker.lock.acquire(blocking=False) and not tracker.lock.acquire(
        timeout=deadline.left()
    ):
        raise Overdue
    try:
        state = tracker.watch.state()
        if not tracker.branches or not state or state != tracker.state or also:
            stored = stored_ledger(store, repository)
            # Another process may have learned more, unless the journal cannot be written.
            known = tracker.branches.ledger if tracker.branches and store.db.read_only else stored
            tracker.branches, tracker.state = Branches(repository, known or Ledger()), ""
            tracker.files.clear()
            tracker.branches.catch_up(state, deadline, also)
            tracker.state = state
        yield tracker.branches
    finally:
        try:
            if tracker.branches and tracker.branches.keeper.is_changed:
                _save(store, repository, tracker.branches)
        finally:
            tracker.lock.release()


def stored_ledger(store: Store, repository: Repository) -> Ledger | None:
    stored = store.sources.checkpoints(_origin_of(repository)).get(_LEDGER)
    return Ledger(**stored) if stored else None


def _save(store: Store, repository: Repository, branches: Branches) -> None:
    branches.keeper.is_changed = False
    with suppress(BackstoryError), store.db.writing(_WRITE_TIMEOUT):
        checkpoint = Checkpoint(_LEDGER, vars(branches.ledger))
        store.sources.save_checkpoint(_origin_of(repository), checkpoint)


def _origin_of(repository: Repository) -> str:
    return origin_of("branches", str(repository.git_folder))


def _fate_of_shared(
    context: Context, repository: Repository, entry: Entry, branches: Branches, deadline: Deadline
) -> Fate | None:
    """A note in the team's folder has landed where its file has, whatever branch it was made on."""
    if not (agreed := agreed_in(entry, FOLDER)):
        return None
    path, known = f"{FOLDER}/{agreed.file}", context.trackers[repository.root].files
    if os.path.lexists(repository.root / path):
        return Fate()
    if path not in known:
        known[path] = fate_of_file(repository.root, path, branches.ledger.default_tips, deadline)
    return known[path]


def _fate_of(entry: Entry, branches: Branches, deadline: Deadline) -> Fate:
    if commit := commit_of(entry):
        return branches.of_commit(commit, deadline)
    recorded = str(_position(entry).get("commit"))
    checked_out = recorded if _HASH.fullmatch(recorded) else None
    branch = branch_of(entry) or ""
    return branches.of_work(branch, seconds_of(entry.timestamp), checked_out, deadline)


def _displaced(context: Context, entry: Entry, fate_of: Callable[[Entry], Fate]) -> list[int]:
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
    return found


def _position(entry: Entry) -> dict[str, object]:
    return decoded(entry.auto_context, dict) or {}


def _remark(context: Context, fate: Fate) -> Reply:
    remark: Reply = {"landing": fate.landing, "branch": fate.branch}
    if fate.revert:
        stored = context.personal.store.entries.with_source_ids([fate.revert])
        ids = [one.id for one in stored if not one.deleted_at]
        remark["revertedBy"] = without_nulls(
            {"id": min(ids, default=None), "sourceId": fate.revert}
        )
    return without_nulls(remark)


def _answers_as_well(hit: Reply, unlanded: Reply) -> bool:
    is_sure = hit.get("confidence", 0) >= _SURE
    return bool(is_sure or hit["score"] >= _AS_WELL * unlanded["score"])
