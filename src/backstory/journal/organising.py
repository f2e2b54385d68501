"""Links, tags, collections and attachments."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory import limits
from backstory.journal.arguments import takes
from backstory.journal.base import JournalBase, Location
from backstory.model import Attachment, Reply
from backstory.operations import organising
from backstory.operations.cleaning import Cleaner
from backstory.operations.filters import filter_of
from backstory.parameters import Parameter, define

define(
    Parameter("from_entry_id", "integer", "The entry the link starts from."),
    Parameter("to_entry_id", "integer", "The entry it points to."),
    Parameter("entry_ids", "ids", "The entries' ids.", most_items=limits.RESULTS),
    Parameter("remove", "boolean", "Take them out instead."),
    Parameter("file_path", "string", "The file to attach.", most=limits.PATH_CHARACTERS),
)


class Organising(JournalBase):
    @takes()
    def link(
        self,
        from_entry_id: int,
        to_entry_id: int,
        relationship_type: str = "references",
        *,
        description: str | None = None,
        source: str | None = None,
    ) -> Reply:
        """Relate two entries of the same journal."""
        store, cleaner = self._context.volume(source).store, Cleaner(self._context.redact)
        return organising.link(
            store, cleaner, from_entry_id, to_entry_id, relationship_type, description
        )

    @takes()
    def unlink(
        self,
        from_entry_id: int,
        to_entry_id: int,
        relationship_type: str | None = None,
        *,
        source: str | None = None,
    ) -> Reply:
        """Remove the links from one entry to another, or only the link of one type."""
        store = self._context.volume(source).store
        return organising.unlink(store, from_entry_id, to_entry_id, relationship_type)

    @takes("project", "content_type")
    def tags(self, *, source: str | None = None, **filters: Any) -> Reply:
        """Tags and how many notes carry them, counting deleted notes that can still return."""
        where = filter_of(self._context, filters, notes=True)
        where = replace(where, include_deleted=True, include_superseded=True)
        counts = self._context.volume(source).store.tags.counts(where)
        tags = [{"name": name, "count": count} for name, count in counts]
        return {"success": True, "tags": tags, "count": len(tags)}

    @takes()
    def collect(
        self,
        collection: str,
        entry_ids: Sequence[int],
        *,
        remove: bool = False,
        source: str | None = None,
    ) -> Reply:
        """Put entries in a named set, which `collection=` then filters by."""
        store, cleaner = self._context.volume(source).store, Cleaner(self._context.redact)
        return organising.collect(store, cleaner, collection, entry_ids, remove)

    @takes()
    def collections(self, *, source: str | None = None) -> Reply:
        """The named sets and their sizes."""
        counts = self._context.volume(source).store.collections.counts()
        collections = [{"name": name, "count": count} for name, count in counts]
        return {"success": True, "collections": collections, "count": len(collections)}

    @takes()
    def attach(
        self,
        entry_id: int,
        file_path: Location,
        *,
        name: str | None = None,
        data: bytes | None = None,
        source: str | None = None,
    ) -> Reply:
        """Keep a copy of a file with an entry. Given `data`, the path supplies only the name."""
        path = Path(file_path)
        given = Attachment(name or path.name, organising.read_file(path) if data is None else data)
        store, cleaner = self._context.volume(source).store, Cleaner(self._context.redact)
        return organising.attach(store, cleaner, entry_id, given)

    @takes()
    def attachment(self, entry_id: int, name: str, *, source: str | None = None) -> Reply:
        """An attachment's contents: as `text` if it is UTF-8, otherwise as `base64`."""
        found = organising.attachment_of(self._context.volume(source).store, entry_id, name)
        text = found.text
        body = {"base64": base64.b64encode(found.data).decode()} if text is None else {"text": text}
        return {"success": True, **organising.described(found), **body}

    @takes()
    def detach(self, entry_id: int, name: str, *, source: str | None = None) -> Reply:
        """Remove an attachment for good."""
        return organising.detach(self._context.volume(source).store, entry_id, name)
