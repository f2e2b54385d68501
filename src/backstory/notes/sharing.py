"""Copying an entry to the team journal, and marking it for the team's folder, on request."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from backstory.context import Context
from backstory.embedding.backfill import embed
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries import records
from backstory.entries.agreed import marked_for_sharing
from backstory.entries.cleaner import Cleaner
from backstory.errors import BackstoryError, NotFound
from backstory.model import EDITABLE_FIELDS, Draft, Entry, Filter, Reply
from backstory.store.sources import tombstones_of
from backstory.team import WRITE_SECONDS

# Another member's journal may hold the same commit or file under another UUID.
_PERSONAL_ONLY: dict[str, Any] = dict.fromkeys(
    ("origin", "source_digest", "sharing", "superseded_at", "supersession_changed_at", "updated_at")
)
_UNSENT = "It is kept in your own journal, and marked for sharing."


def share(context: Context, entry: Entry) -> Reply:
    """Add or update the team's copy. A failure is reported, never raised: the entry is kept."""
    is_marked = _mark_for_folder(context, entry)
    if is_marked and not context.team:
        hint = "`backstory sync` writes it to .backstory/ in the repository, for you to commit."
        return {"sharedWithTeam": False, "markedForSync": True, "teamError": f"{_UNSENT} {hint}"}
    # It may have been stored before redaction knew its secret.
    cleaner = Cleaner(context.redact)
    entry = replace(entry, **cleaner.stored(records.fields_of(entry)))
    try:
        author = context.signature()
        replaced = [old.uuid for old in records.predecessors(context.personal.store, entry)]
        copy = context.require_team().attempt(
            lambda team: _store_copy(team, entry, author, replaced), WRITE_SECONDS
        )
    except BackstoryError as error:
        retry = (
            f"Entry {entry.id} is kept in your own journal; update it with share_with_team=true."
        )
        return {"sharedWithTeam": False, "teamError": f"{error} {retry}"}
    return {
        "sharedWithTeam": True,
        "author": copy.author,
        "teamEntryId": copy.id,
    } | cleaner.notice()


def _mark_for_folder(context: Context, entry: Entry) -> bool:
    if not entry.project or entry.content_type != "note":
        return False
    store = context.personal.store
    with suppress(BackstoryError), store.writing():
        marked = marked_for_sharing(records.require(store, entry.id))
        store.entries.update(entry.id, {"sharing": marked})
        return True
    return False


def standing_copy(context: Context, entry: Entry, successor_id: int | None = None) -> Reply:
    """A warning if the team still has an entry that its owner has superseded or deleted."""
    if not context.team:
        return {}

    def standing(team: EmbeddedStore) -> list[int]:
        copies = [copy.id for copy in team.store.entries.with_uuids([entry.uuid])]
        return team.store.entries.passing(copies, Filter())

    try:
        copies = context.team.attempt(standing)
    except BackstoryError:
        return {"warning": "The team journal did not answer. Any copy there still stands."}
    if not copies:
        return {}
    ways = f'delete entry {copies[0]} with source="team"'
    if successor_id:
        ways = f"update entry {successor_id} with share_with_team=true, or {ways}"
    warning = f"The team's copy of entry {entry.id} still stands. To retire it, {ways}."
    return {"standingTeamEntryId": copies[0], "warning": warning}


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
