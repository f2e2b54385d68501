"""Sharing an entry with the team on request, and taking back what no longer passes the gate."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from backstory.context import Context
from backstory.embedding.backfill import embed
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries import clashes, erasure, records
from backstory.entries.clashes import Edit
from backstory.entries.cleaner import Cleaner
from backstory.entries.sharing import (
    folders_of,
    is_private,
    is_written_here,
    marked_for_sharing,
    original_of,
    private_entries,
)
from backstory.errors import BackstoryError, NotFound
from backstory.model import EDITABLE_FIELDS, Draft, Entry, Fields, Filter
from backstory.status.outbound import ShareRefusal, refusals, without_lost_file
from backstory.store import Store
from backstory.store.sources import tombstones_of
from backstory.team import WRITE_SECONDS, Team, read_team
from backstory.text.times import now

# Another member's journal may hold the same commit or file under another UUID.
_PERSONAL_ONLY: dict[str, Any] = dict.fromkeys(
    ("origin", "source_digest", "sharing", "superseded_at", "supersession_changed_at", "updated_at")
)


class Shared(NamedTuple):
    """How sharing went. With no copy, error or refusal, the entry only awaits a sync."""

    # What was redacted from the copy.
    cleaner: Cleaner
    team_copy: Entry | None = None
    error: BackstoryError | None = None
    refusal: ShareRefusal | None = None


class Withdrawal(NamedTuple):
    """What became of the team's copies of entries that no longer pass the gate."""

    removed: int = 0
    # Set if the team journal did not answer.
    error: BackstoryError | None = None
    # Whether a team's folder has the entry until the next sync.
    has_file: bool = False


class TeamCopy(NamedTuple):
    """A live copy in the team journal."""

    # None if the team journal did not answer, so that there may be one.
    id: int | None


def share(context: Context, entry: Entry) -> Shared:
    """Add or update the team's copy. A failure is returned, never raised: the entry is kept."""
    store, cleaner = context.personal.store, Cleaner(context.redact)
    (refusal,) = refusals(context, [without_lost_file(context, entry)])
    if refusal and refusal.is_chosen:
        return Shared(cleaner, refusal=refusal)
    # The mark lets a later sync write it, once its work has landed.
    if (_mark_for_folder(store, entry) and not context.team) or refusal:
        return Shared(cleaner, refusal=refusal)
    if original := original_of(entry):
        entry = replace(entry, uuid=original, source_id=None)
    # It may have been stored before redaction knew its secret.
    entry = replace(entry, **cleaner.stored(records.fields_of(entry)))
    try:
        author = context.signature()
        replaced = [old.uuid for old in records.predecessors(store, entry)]
        copy = context.require_team().attempt(
            lambda team: _store_copy(team, entry, author, replaced), WRITE_SECONDS
        )
    except BackstoryError as error:
        return Shared(cleaner, error=error)
    return Shared(cleaner, copy)


def _mark_for_folder(store: Store, entry: Entry) -> bool:
    """False if no folder can take it. The mark also tells `take_back` what the team may have."""
    with suppress(BackstoryError), store.writing():
        marked = marked_for_sharing(records.require(store, entry.id))
        store.entries.update(entry.id, {"sharing": marked})
        return bool(entry.project) and entry.content_type == "note"
    return False


def after_edit(context: Context, entry_id: int) -> Withdrawal:
    """What follows every change to one of one's own entries."""
    store = context.personal.store
    if context.serves_team or not (entry := store.entries.get(entry_id)):
        return Withdrawal()
    if entry.sharing:
        from backstory.sync.sync import keep_to_branch

        entry = keep_to_branch(context, entry)
    olds = clashes.history_of(store, entry)[-1:]
    if not is_private(entry.tags) and all(v.fields.get("project") == entry.project for v in olds):
        return Withdrawal()
    has_file = any(not last.is_removed for last in folders_of(entry.sharing).values())
    done = take_back(context, [entry.uuid])
    if context.team and entry.sharing and is_private(entry.tags) and not done.error:
        # A restore of the team journal may have left the copy in its backups alone.
        with suppress(BackstoryError):
            context.team.attempt(partial(_withdraw_absent, entry.uuid), WRITE_SECONDS)
    return done._replace(has_file=has_file)


def take_back(context: Context, uuids: Sequence[str] | None = None) -> Withdrawal:
    """Take out of the team journal one's copies that no longer pass the gate: all, or these."""
    store, team = context.personal.store, context.team
    if not team or store.db.read_only:
        return Withdrawal()
    if uuids is None:
        uuids = [entry.uuid for entry in private_entries(store)]
        uuids += [uuid for _, uuid, _, _ in store.sync.shared()]
    count = 0
    try:
        found = team.attempt(lambda it: it.store.entries.with_uuids(uuids)) if uuids else []
        copies = {one.uuid: one for one in found}
        entries = store.entries.get_many([one.id for one in store.entries.with_uuids([*copies])])
        own = [*filter(is_written_here, entries.values())]
        for entry, refusal in zip(own, refusals(context, own), strict=True):
            copy = copies[entry.uuid]
            if (refusal and refusal.is_chosen) or _was_moved(context, entry, copy.project):
                team.attempt(partial(_remove_copy, store, entry, copy.id), WRITE_SECONDS)
                count += 1
            elif refusal and _is_dropped(refusal) and not copy.deleted_at:
                count += team.attempt(partial(_hide_copy, context, copy.id), WRITE_SECONDS)
    except BackstoryError as error:
        return Withdrawal(count, error)
    return Withdrawal(count)


def _is_dropped(refusal: ShareRefusal) -> bool:
    return refusal.landing in ("abandoned", "reverted") and not refusal.is_of_edit


def _was_moved(context: Context, entry: Entry, shared_in: str | None) -> bool:
    """By its owner, out of the project that the team has it in."""
    if entry.project == shared_in or not shared_in:
        return False
    olds = clashes.history_of(context.personal.store, entry)
    is_same = entry.project in context.projects.called(shared_in).names
    return not is_same and any(old.fields.get("project") == shared_in for old in olds)


def _remove_copy(own: Store, entry: Entry, copy_id: int, team: EmbeddedStore) -> None:
    """With its versions, which the team could read. Its owner keeps teammates' edits."""
    store = team.store

    def contents(store: Store, entry: Entry) -> list[str]:
        return [*(old.fields["content"] for old in clashes.history_of(store, entry)), entry.content]

    with store.writing():
        if not (copy := store.entries.get(copy_id)):
            return
        with own.writing():
            entry = records.require(own, entry.id, deleted_too=True)
            held = contents(own, entry)
            if edits := [Edit({"content": t}) for t in contents(store, copy)[1:] if t not in held]:
                clashes.show(own, entry, Edit({"content": entry.content}, "edit"), [], edits)
        # The tombstones take it out of the backups, wherever those are kept.
        store.sources.renew_tombstones([_withdrawal_mark(copy)])
        records.erase(store, copy)
    erasure.finish(store, [copy_id], set(), thorough=False)


def _withdraw_absent(uuid: str, team: EmbeddedStore) -> None:
    store, copy = team.store, Fields(content="", uuid=uuid)
    with store.writing():
        if store.entries.with_uuids([uuid]) or store.sources.known_tombstones(tombstones_of(copy)):
            return
        store.sources.renew_tombstones([_withdrawal_mark(copy), *tombstones_of(copy)])
    erasure.finish(store, [], set(), thorough=False)


def _withdrawal_mark(entry: Fields) -> str:
    """Tells a copy that its owner took back, and may share again, from one that was erased."""
    return f"withdrawn:{tombstones_of(entry)[0]}"


def _hide_copy(context: Context, copy_id: int, team: EmbeddedStore) -> bool:
    """Only once, so that a teammate can bring it back."""
    store = team.store
    with store.writing():
        copy = records.require(store, copy_id, deleted_too=True)
        if any(old.change == "undelete" for old in clashes.history_of(store, copy)):
            return False
        records.revise(store, copy, {"deleted_at": now()}, "delete", context.signature())
    return True


def team_copy_of(team: Team | None, entry: Entry) -> TeamCopy | None:
    def live_copies(shared: EmbeddedStore) -> list[int]:
        copies = [copy.id for copy in shared.store.entries.with_uuids([entry.uuid])]
        return shared.store.entries.passing(copies, Filter())

    results, hint = read_team(team, live_copies)
    if hint:
        return TeamCopy(None)
    return next((TeamCopy(ids[0]) for ids in results if ids), None)


def _store_copy(team: EmbeddedStore, entry: Entry, author: str, replaced: list[str]) -> Entry:
    store = team.store
    draft = replace(Draft(**records.fields_of(entry) | _PERSONAL_ONLY), is_personal=False)
    draft.author = author
    with store.writing():
        if store.sources.known_tombstones([mark := _withdrawal_mark(draft)]):
            store.sources.lift_tombstones([mark, *tombstones_of(draft)])
        if known := store.entries.with_uuids([entry.uuid]):
            changes = {name: getattr(draft, name) for name in (*EDITABLE_FIELDS, "deleted_at")}
            copy = records.require(store, known[0].id, deleted_too=True)
            copy = records.revise(store, copy, changes, by=author)
        elif store.sources.known_tombstones(tombstones_of(draft)):
            raise NotFound("The team deleted this entry for good.", "Write a new entry instead.")
        else:
            (copy,) = records.insert(store, [draft])
        for old in store.entries.get_many(
            [i.id for i in store.entries.with_uuids(replaced)]
        ).values():
            if not old.superseded_at:
                records.supersede(store, old, copy)
    # The copy is safe by now, and stays on the team's backlog if this fails.
    with suppress(BackstoryError):
        embed(team, [copy.id])
    return copy
