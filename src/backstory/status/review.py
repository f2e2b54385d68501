"""The list of notes that are out of date, kept between calls so that only news is checked."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.drift import Checkout, Claim, FileSnapshot
from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.entries import records
from backstory.errors import InvalidInput
from backstory.model import Entry, Filter, Reply
from backstory.replies import entry_reply, without_nulls
from backstory.status.branch_copies import hidden_uuids
from backstory.status.cache import cached
from backstory.status.drift import (
    as_last_worded,
    checkout_of,
    is_of_checkout,
    record_snapshot,
    snapshot_key,
    snapshots_of,
)
from backstory.status.status import Status, landing_of, status_fields
from backstory.store.reports import Outline
from backstory.text.times import now

_PAGE = 2_000
_LANDINGS_AT_ONCE = 50
# No journal has this epoch.
_OUTDATED = ""


class _Review:
    """Works through the notes, newest first, and can stop and go on at any point."""

    def __init__(self, _: Repository) -> None:
        self.restart(None)

    def restart(self, epoch: str | None) -> None:
        self.epoch = epoch
        self.stale: set[int] = set()
        self.unchecked: set[int] = set()
        self._claims: dict[int, tuple[str, Claim]] = {}
        self._unread: list[tuple[int, int]] = []
        self._last_id = 0
        self._read_at = now()
        self._generation = 0

    def catch_up(
        self, context: Context, checkout: Checkout, where: Filter, deadline: Deadline
    ) -> None:
        """Raises `Overdue` if notes remain."""
        outline = context.personal.store.outline
        self._find_news(outline)
        checkout.worktree.survey(deadline)
        if self._generation != checkout.worktree.generation:
            self._generation = checkout.worktree.generation
            self.unchecked.update(self._claims)
        # A note that is set aside now may stand again without being edited.
        where = replace(where, include_superseded=True)
        self._check(context, checkout, deadline)
        while self._unread and deadline.left():
            for note in as_last_worded(context, outline.notes_between(*self._unread[-1], where)):
                if not checkout.is_too_old(note, deadline) and (claim := checkout.claim_of(note)):
                    self._claims[note.id] = (snapshot_key(note), claim)
                    self.unchecked.add(note.id)
            self._unread.pop()
            self._check(context, checkout, deadline)

    def _find_news(self, outline: Outline) -> None:
        moment, last = now(), outline.db.last_entry_id()
        self._unread += [(low, min(last, low + _PAGE)) for low in range(self._last_id, last, _PAGE)]
        self._unread += [(number - 1, number) for number in outline.edited_since(self._read_at)]
        self._last_id, self._read_at = last, moment

    def _check(self, context: Context, checkout: Checkout, deadline: Deadline) -> None:
        waiting = sorted(self.unchecked, reverse=True)
        for start in range(0, len(waiting), _PAGE):
            page = {number: self._claims[number] for number in waiting[start : start + _PAGE]}
            seen = snapshots_of(context, [key for key, _ in page.values()])
            checkout.prepare([(claim, seen.get(key, {})) for key, claim in page.values()], deadline)
            for number, (key, claim) in page.items():
                deadline.left()
                drift = checkout.drift(claim, seen.get(key, {}), deadline, in_detail=False)
                (self.stale.add if drift.has_losses else self.stale.discard)(number)
                self.unchecked.discard(number)


def list_stale(context: Context, project: str | None, limit: int, seconds: float) -> Reply:
    here, chosen = context.projects.current, context.projects.chosen(project)
    if here is None or (chosen and chosen.name not in here.names):
        hint = "Notes are checked against a checkout. Run this inside the project's repository."
        return {"success": True, "entries": [], "count": 0, "hint": hint}
    store = context.personal.store
    where = Filter(projects=here.names, not_uuids=hidden_uuids(context))
    entries: list[Reply] = []
    unlanded: list[Reply] = []
    is_complete = False
    with suppress(Overdue), checkout_of(context).locked(Deadline(seconds)) as checkout:
        review, epoch = cached(context, _Review), store.metadata.epoch()
        if review.epoch != epoch:
            review.restart(epoch)
        with suppress(Overdue):
            review.catch_up(context, checkout, where, Deadline(seconds * 0.7))
            is_complete = True
        standing = sorted(store.entries.passing(list(review.stale), where), reverse=True)
        deadline = Deadline(seconds * 0.3)
        try:
            for note, status in _with_landing(context, standing):
                if len(entries) > limit:
                    break
                if not status.has_landed:
                    unlanded.append({"id": note.id} | status_fields(status))
                elif (status := _with_drift(context, checkout, note, status, deadline)).is_stale:
                    entries.append(without_nulls(entry_reply(note)) | status_fields(status))
        except Overdue:
            is_complete = False
    reply = {"success": True, "entries": entries[:limit], "count": min(limit, len(entries))}
    if len(entries) > limit:
        reply["more"] = True
    if unlanded:
        reply["notLanded"] = unlanded[:limit]
    if not is_complete:
        hint = "Not every note is checked yet. Ask again, or run `backstory stale`."
        reply |= {"degraded": True, "hint": hint}
    return reply


def confirm(context: Context, entry_id: int, source: str | None) -> Reply:
    entry = records.require(context.embedded_store(source).store, entry_id)
    if not is_of_checkout(context.projects.current, entry):
        raise InvalidInput(
            f"Entry {entry_id} cannot be checked from here: this is not a checkout of its project.",
            f"Confirm it from inside {entry.project or 'the repository'}.",
        )
    try:
        record_snapshot(context, entry, Deadline())
    except Overdue:
        raise InvalidInput(
            "git cannot list this checkout's files.", "Check that `git status` works here."
        ) from None
    return {"success": True, "entryId": entry_id, "confirmed": True}


def restore_snapshot(context: Context, entry: Entry, snapshot: FileSnapshot) -> None:
    """Undo `confirm`."""
    if here := context.projects.current:
        with context.personal.store.db.writing():
            context.personal.store.sightings.record(snapshot_key(entry), here.name, snapshot)
        # A review does not look again at a note that it has found to hold.
        cached(context, _Review).epoch = _OUTDATED


def _with_landing(context: Context, ids: list[int]) -> Iterator[tuple[Entry, Status]]:
    for start in range(0, len(ids), _LANDINGS_AT_ONCE):
        page = ids[start : start + _LANDINGS_AT_ONCE]
        found = context.personal.store.entries.get_many(page)
        notes = [found[number] for number in page if number in found]
        yield from zip(notes, landing_of(context, notes), strict=True)


def _with_drift(
    context: Context, checkout: Checkout, note: Entry, status: Status, deadline: Deadline
) -> Status:
    """Checked again, since the note may have been edited or confirmed, even by another process."""
    if not (claim := checkout.claim_of(*as_last_worded(context, [note]))):
        return status
    key = snapshot_key(note)
    snapshot = snapshots_of(context, [key]).get(key, {})
    checkout.prepare([(claim, snapshot)], deadline)
    return replace(status, drift=checkout.drift(claim, snapshot, deadline))
