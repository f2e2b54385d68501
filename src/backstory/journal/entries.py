"""Writing, reading and changing single entries."""

from typing import Any

from backstory.arguments import takes
from backstory.entries import records
from backstory.journal.base import JournalBase
from backstory.model import EDITABLE_FIELDS, Reply
from backstory.notes import details, edits, new_entry
from backstory.status.status import add_status, status_of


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
        return new_entry.add_entry(
            self._context,
            {"content": content, **fields},
            auto_context=auto_context,
            supersedes=supersedes,
            on_conflict=on_conflict,
            share_with_team=share_with_team,
        )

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
        entry = records.require(store, entry_id)
        reply = details.read_entry(store, entry, relationships=include_relationships, turns=context)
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
        return edits.update_entry(
            self._context,
            source,
            entry_id,
            fields,
            expected_version=expected_version,
            share_with_team=share_with_team,
        )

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
        if permanent:
            return edits.purge_entry(
                self._context.embedded_store(source), entry_id, expected_version
            )
        return edits.delete_entry(self._context, source, entry_id, expected_version)

    @takes()
    def undelete(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Bring back a deleted entry."""
        return edits.undelete_entry(self._context, source, entry_id)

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
        return edits.undo_change(self._context, source, entry_id, version, expected_version)

    @takes()
    def history(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Every version of an entry, what it supersedes, and what supersedes it."""
        return details.read_history(self._context.embedded_store(source).store, entry_id)

    @takes()
    def supersede(self, entry_id: int, successor_id: int, *, source: str | None = None) -> Reply:
        """Retire an entry in favour of another that is already stored."""
        return edits.set_successor(self._context, source, entry_id, successor_id)

    @takes()
    def reinstate(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Let a superseded entry stand again."""
        return edits.set_successor(self._context, source, entry_id, None)
