"""Writing, reading and changing single entries."""

from typing import Any

from backstory.arguments import takes
from backstory.entries import erasure, records
from backstory.entries.cleaner import Cleaner
from backstory.errors import InvalidInput
from backstory.journal import entry_replies, sync_replies
from backstory.journal.base import JournalBase
from backstory.model import EDITABLE_FIELDS, Entry, Reply
from backstory.notes import edits, new_entry, sharing
from backstory.replies import entry_reply
from backstory.status.branch_copies import id_here
from backstory.status.status import add_status, status_of
from backstory.store.files import synced_folder_advice
from backstory.text.periods import days_named


class EntryMethods(JournalBase):
    @takes(*EDITABLE_FIELDS[1:])
    def add(
        self,
        content: str,
        *,
        auto_context: bool = True,
        supersedes: int | None = None,
        on_conflict: str | None = None,
        share_with_team: bool = False,
        **fields: Any,
    ) -> Reply:
        """Store a new entry. `fields` are its `entry_type`, `tags` and so on."""
        context, cleaner = self._context, Cleaner(self._context.redact)
        supersedes = supersedes and id_here(context, supersedes)
        added = new_entry.add_entry(
            context,
            cleaner,
            {"content": content, **_dated(fields)},
            auto_context=auto_context,
            supersedes=supersedes,
            on_conflict=on_conflict,
        )
        entry, reply = added.entry, entry_replies.added(added)
        if added.superseded:
            sharing.after_edit(context, added.superseded.id)
        if context.serves_team:
            reply |= {"sharedWithTeam": True, "author": entry.author}
        elif share_with_team:
            reply |= entry_replies.shared(sharing.share(context, entry), entry.id)
        elif added.superseded:
            reply |= self._team_copy_warning(None, added.superseded, entry.id)
        if not fields.get("project"):
            reply = context.projects.with_warning(reply)
        if advice := synced_folder_advice(context.personal.store.maintenance.file):
            reply["warning"] = " ".join(filter(None, [reply.get("warning"), *advice]))
        return reply | cleaner.notice()

    @takes()
    def get(
        self,
        entry_id: int,
        *,
        include_relationships: bool = True,
        context: int = 0,
        source: str | None = None,
    ) -> Reply:
        """One entry in full, with up to `context` turns of its conversation on each side."""
        store = self._context.embedded_store(source).store
        entry = records.require(store, id_here(self._context, entry_id, source))
        reply = entry_replies.details(
            store, entry, relationships=include_relationships, turns=context
        )
        add_status([reply["entry"]], status_of(self._context, [entry]))
        return reply

    @takes(*EDITABLE_FIELDS)
    def update(
        self,
        entry_id: int,
        *,
        expected_version: int | None = None,
        share_with_team: bool = False,
        source: str | None = None,
        **fields: Any,
    ) -> Reply:
        """Change the given fields, keeping the old version. Empty text clears a field."""
        if not fields and not share_with_team:
            raise InvalidInput(
                "Nothing to change.", "Give a field to change, such as content or tags."
            )
        context, cleaner = self._context, Cleaner(self._context.redact)
        entry_id = id_here(context, entry_id, source)
        fields = _dated(fields)
        changed = edits.update_entry(context, cleaner, source, entry_id, fields, expected_version)
        reply = entry_replies.changed(changed) | cleaner.notice()
        reply |= erasure.left_in_history(changed.before, changed.entry, source)
        if share_with_team and not context.is_team(source):
            reply |= entry_replies.shared(sharing.share(context, changed.entry), entry_id)
        return self._after_edit(reply, entry_id, source)

    @takes()
    def delete(
        self,
        entry_id: int,
        *,
        permanent: bool = False,
        expected_version: int | None = None,
        source: str | None = None,
    ) -> Reply:
        """Hide an entry until it is undeleted, or erase it for good."""
        store = self._context.embedded_store(source).store
        reply = {"success": True, "entryId": entry_id, "permanent": permanent}
        own_id = id_here(self._context, entry_id, source)
        if permanent:
            return reply | {"warning": edits.purge_entry(store, own_id, expected_version)}
        entry = edits.delete_entry(store, own_id, expected_version, self._context.writer(source))
        return self._after_edit(reply | self._team_copy_warning(source, entry), own_id, source)

    @takes()
    def undelete(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Bring back a deleted entry."""
        embedded_store, by = self._context.embedded_store(source), self._context.writer(source)
        changed = edits.undelete_entry(embedded_store, id_here(self._context, entry_id, source), by)
        return self._after_edit(entry_replies.changed(changed), changed.entry.id, source)

    @takes()
    def undo(
        self,
        entry_id: int,
        *,
        version: int | None = None,
        expected_version: int | None = None,
        source: str | None = None,
    ) -> Reply:
        """Take back an entry's last change, or return it to a given version."""
        embedded_store, by = self._context.embedded_store(source), self._context.writer(source)
        entry_id = id_here(self._context, entry_id, source)
        changed = edits.undo_change(embedded_store, entry_id, version, expected_version, by)
        return self._after_edit(entry_replies.changed(changed), entry_id, source)

    @takes()
    def history(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Every version of an entry, what it supersedes, and what supersedes it."""
        entry_id = id_here(self._context, entry_id, source)
        return entry_replies.history(self._context.embedded_store(source).store, entry_id)

    @takes()
    def supersede(self, entry_id: int, successor_id: int, *, source: str | None = None) -> Reply:
        """Retire an entry in favour of another that is already stored."""
        store = self._context.embedded_store(source).store
        entry = edits.set_successor(store, id_here(self._context, entry_id, source), successor_id)
        warning = self._team_copy_warning(source, entry, successor_id)
        reply = {"success": True, "entry": entry_reply(entry)} | warning
        return self._after_edit(reply, entry.id, source)

    @takes()
    def reinstate(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Let a superseded entry stand again."""
        entry_id = id_here(self._context, entry_id, source)
        entry = edits.set_successor(self._context.embedded_store(source).store, entry_id, None)
        return self._after_edit({"success": True, "entry": entry_reply(entry)}, entry_id, source)

    @takes()
    def settle_clash(
        self, entry_id: int, *, version: int | None = None, expected_version: int | None = None
    ) -> Reply:
        """Keep the text that is shown, or another `version`. Editing the clash settles it too."""
        personal, by = self._context.personal, self._context.writer()
        entry_id = id_here(self._context, entry_id)
        changed = edits.settle_clash(personal, entry_id, version, expected_version, by)
        return self._after_edit(entry_replies.changed(changed), entry_id, None)

    def _after_edit(self, reply: Reply, entry_id: int, source: str | None) -> Reply:
        if source == "team":
            return reply
        return sync_replies.taken_back(reply, sharing.after_edit(self._context, entry_id))

    def _team_copy_warning(
        self, source: str | None, entry: Entry, successor_id: int | None = None
    ) -> Reply:
        copy = None if source == "team" else sharing.team_copy_of(self._context.team, entry)
        return entry_replies.team_copy_warning(copy, entry.id, successor_id)


def _dated(fields: dict[str, Any]) -> dict[str, Any]:
    """A caller may say "yesterday". A row of a file may not, since it is read on another day."""
    days = days_named(str(fields["timestamp"])) if "timestamp" in fields else None
    return fields | {"timestamp": days[0]} if days and days[0] == days[1] else fields
