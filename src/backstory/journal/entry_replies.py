"""The replies about one entry: reading it, its history, and each kind of write."""

from backstory.entries import records
from backstory.model import Entry, Reply
from backstory.notes.edits import Changed
from backstory.notes.new_entry import Added
from backstory.notes.sharing import Shared, TeamCopy
from backstory.replies import camel_cased, entry_reply, link_reply, without_nulls
from backstory.search.importance import importances
from backstory.store import Store

_TURN_CHARACTERS = 2_000
_PREVIEW_CHARACTERS = 200


def added(result: Added) -> Reply:
    entry = result.entry
    reply: Reply = {
        "success": True,
        "entry": entry_reply(entry, result.superseded.id if result.superseded else None),
        "indexStatus": "indexed" if result.is_indexed else "pending",
    }
    if result.similar:
        reply["similar"] = [
            {
                "id": other.id,
                "entryType": other.entry_type,
                "content": other.content[:_PREVIEW_CHARACTERS],
                "similarity": round(cosine, 3),
            }
            for other, cosine in result.similar
        ]
    if result.shortfalls:
        reply |= {"degraded": True, "hint": " ".join(result.shortfalls)}
    return reply | {"enrichmentStatus": "complete" if entry.auto_context else "skipped"}


def changed(result: Changed) -> Reply:
    return {
        "success": True,
        "entry": entry_reply(result.entry, result.supersedes),
        "indexStatus": "indexed" if result.is_indexed else "pending",
    }


def shared(result: Shared, entry_id: int) -> Reply:
    if copy := result.team_copy:
        reply = {"sharedWithTeam": True, "author": copy.author, "teamEntryId": copy.id}
        return reply | result.cleaner.notice()
    if refusal := result.refusal:
        why = f"It will not be shared. {refusal.reason} It is kept in your own journal."
        return {"sharedWithTeam": False, "teamError": why}
    if result.error:
        retry = (
            f"Entry {entry_id} is kept in your own journal; update it with share_with_team=true."
        )
        return {"sharedWithTeam": False, "teamError": f"{result.error} {retry}"}
    hint = (
        "It is kept in your own journal, and marked for sharing. "
        "`backstory sync` writes it to .backstory/ in the repository, for you to commit."
    )
    return {"sharedWithTeam": False, "markedForSync": True, "teamError": hint}


def team_copy_warning(
    copy: TeamCopy | None, entry_id: int, successor_id: int | None = None
) -> Reply:
    """For an entry that its owner has superseded or deleted, and that the team may still have."""
    if copy is None:
        return {}
    if copy.id is None:
        return {"warning": "The team journal did not answer. Any copy there still stands."}
    ways = f'delete entry {copy.id} with source="team"'
    if successor_id:
        ways = f"update entry {successor_id} with share_with_team=true, or {ways}"
    warning = f"The team's copy of entry {entry_id} still stands. To retire it, {ways}."
    return {"standingTeamEntryId": copy.id, "warning": warning}


def details(store: Store, entry: Entry, *, relationships: bool, turns: int) -> Reply:
    ids = [entry.id]
    parts = importances(store, [(entry.id, entry.timestamp, entry.significance_type)])[entry.id]
    reply: Reply = {
        "success": True,
        "entry": entry_reply(entry, store.entries.predecessors(ids).get(entry.id)),
        "importance": round(parts.total, 2),
        "importanceBreakdown": {name: round(part, 2) for name, part in parts._asdict().items()},
    }
    if entry.version > 1 and (writer := store.versions.last_writer(entry.id)):
        reply["entry"]["updatedBy"] = writer
    if relationships:
        reply["relationships"] = [link_reply(link) for link in store.links.touching(ids)]
    if attached := store.attachments.of(ids).get(entry.id):
        reply["attachments"] = [camel_cased(info._asdict()) for info in attached]
    if collections := store.collections.of(ids).get(entry.id):
        reply["collections"] = collections
    if turns:
        before, after = store.conversations.around(entry.id, turns)
        reply["context"] = {"before": _turns(store, before), "after": _turns(store, after)}
    return reply


def history(store: Store, entry_id: int) -> Reply:
    """Versions run from the first to the current one, each with what made it, and who."""
    with store.db.reading():
        entry = records.require(store, entry_id, deleted_too=True)
        kept = store.versions.of([entry_id]).get(entry_id, [])
        earlier, later = records.predecessors(store, entry), records.successors(store, entry)
    states = [
        *((old.version, old.fields) for old in kept),
        (entry.version, records.snapshot(entry)),
    ]
    first = states[0][1]
    made = [
        ("create", first.get("timestamp"), first.get("author")),
        *((old.change, old.replaced_at, old.changed_by) for old in kept),
    ]
    versions = [
        {"version": number, "change": change, "changedAt": moment, **camel_cased(fields)}
        | without_nulls({"changedBy": by})
        for (number, fields), (change, moment, by) in zip(states, made, strict=True)
    ]
    return {
        "success": True,
        "entryId": entry_id,
        "versions": versions,
        "count": len(versions),
        "supersedes": [without_nulls(entry_reply(one)) for one in earlier],
        "supersededBy": [without_nulls(entry_reply(one)) for one in later],
    }


def _turns(store: Store, ids: list[int]) -> list[Reply]:
    entries = store.entries.get_many(ids)
    return [
        without_nulls(
            {
                "id": turn.id,
                "timestamp": turn.timestamp,
                "author": turn.author,
                "role": turn.role,
                "contentType": turn.content_type,
                "content": turn.content[:_TURN_CHARACTERS],
                "truncated": len(turn.content) > _TURN_CHARACTERS or None,
            }
        )
        for entry_id in ids
        if (turn := entries.get(entry_id))
    ]
