"""Copying an entry to the team journal, and marking it for the team's folder, on request."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from backstory.context import Context
from backstory.embedding.backfill import embed
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries import records
from backstory.entries.agreed import marked_for_sharing
from backstory.entries.cleaner import Cleaner
from backstory.errors import BackstoryError, NotFound
from backstory.model import EDITABLE_FIELDS, Draft, Entry, Filter
from backstory.store import Store
from backstory.store.sources import tombstones_of
from backstory.team import WRITE_SECONDS, Team, read_team

# Another member's journal may hold the same commit or file under another UUID.
_PERSONAL_ONLY: dict[str, Any] = dict.fromkeys(
    ("origin", "source_digest", "sharing", "superseded_at", "supersession_changed_at", "updated_at")
)


class Shared(NamedTuple):
    """How sharing went. With neither a copy nor an error, the entry only awaits a sync."""

    # What was redacted from the copy.
    cleaner: Cleaner
    team_copy: Entry | None = None
    error: BackstoryError | None = None


class TeamCopy(NamedTuple):
    """A live copy in the team journal."""

    # None if the team journal did not answer, so that there may be one.
    id: int | None


def share(context: Context, entry: Entry) -> Shared:
    """Add or update the team's copy. A failure is returned, never raised: the entry is kept."""
    store, cleaner = context.personal.store, Cleaner(context.redact)
    if _mark_for_folder(store, entry) and not context.team:
        return Shared(cleaner)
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
    if not entry.project or entry.content_type != "note":
        return False
    with suppress(BackstoryError), store.writing():
        marked = marked_for_sharing(records.require(store, entry.id))
        store.entries.update(entry.id, {"sharing": marked})
        return True
    return False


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
        if known := store.entries.with_uuids([entry.uuid]):
            changes = {name: getattr(draft, name) for name in (*EDITABLE_FIELDS, "deleted_at")}
            copy = records.require(store, known[0].id, deleted_too=True)
            copy = records.revise(store, copy, changes, by=author)
        elif store.sources.buried(tombstones_of(draft)):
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
