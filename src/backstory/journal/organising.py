"""Links, tags, collections and attachments."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory.arguments import takes
from backstory.entries.cleaner import Cleaner
from backstory.entries.sharing import is_private
from backstory.journal import sync_replies
from backstory.journal.base import JournalBase, Location
from backstory.model import Attachment, Reply
from backstory.notes import organising, sharing
from backstory.replies import camel_cased, link_reply
from backstory.search.filters import filter_of


class OrganisingMethods(JournalBase):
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
        store, cleaner = self._context.embedded_store(source).store, Cleaner(self._context.redact)
        link, is_new = organising.link(
            store, cleaner, from_entry_id, to_entry_id, relationship_type, description
        )
        reply = {"success": True, "relationship": link_reply(link)}
        if is_new:
            return reply | cleaner.notice()
        return reply | {"duplicate": True, "message": "These entries were already linked this way."}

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
        store = self._context.embedded_store(source).store
        links = organising.unlink(store, from_entry_id, to_entry_id, relationship_type)
        return {"success": True, "removed": [link_reply(link) for link in links]}

    @takes("project", "content_type")
    def tags(self, *, source: str | None = None, **filters: Any) -> Reply:
        """Tags and how many notes carry them, counting deleted notes that can still return."""
        where = filter_of(self._context, filters, notes=True)
        where = replace(where, include_deleted=True, include_superseded=True)
        counts = self._context.embedded_store(source).store.tags.counts(where)
        tags = [{"name": name, "count": count} for name, count in counts]
        return {"success": True, "tags": tags, "count": len(tags)}

    @takes()
    def merge_tags(self, source_tag: str, target_tag: str, *, source: str | None = None) -> Reply:
        """Replace one tag with another in every entry, keeping each entry's old version."""
        store, cleaner = self._context.embedded_store(source).store, Cleaner(self._context.redact)
        by = self._context.writer(source)
        target, updated = organising.merge_tags(store, cleaner, source_tag, target_tag, by)
        reply = {
            "success": True,
            "sourceTag": source_tag,
            "targetTag": target,
            "entriesUpdated": updated,
            "sourceDeleted": True,
            "message": f"Merged {source_tag!r} into {target!r}. Entries changed: {updated:,}.",
            **cleaner.notice(),
        }
        if source == "team" or not is_private([target]):
            return reply
        return sync_replies.taken_back(reply, sharing.take_back(self._context))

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
        store, cleaner = self._context.embedded_store(source).store, Cleaner(self._context.redact)
        name, count = organising.collect(store, cleaner, collection, entry_ids, remove)
        return {"success": True, "collection": name, "count": count} | cleaner.notice()

    @takes()
    def collections(self, *, source: str | None = None) -> Reply:
        """The named sets and their sizes."""
        counts = self._context.embedded_store(source).store.collections.counts()
        collections = [{"name": name, "count": count} for name, count in counts]
        return {"success": True, "collections": collections, "count": len(collections)}

    @takes(unchecked=("data",))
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
        store, cleaner = self._context.embedded_store(source).store, Cleaner(self._context.redact)
        attached = _attachment_reply(organising.attach(store, cleaner, entry_id, given))
        return {"success": True, "entryId": entry_id, "attachment": attached} | cleaner.notice()

    @takes()
    def attachment(self, entry_id: int, name: str, *, source: str | None = None) -> Reply:
        """An attachment's contents: as `text` if it is UTF-8, otherwise as `base64`."""
        found = organising.attachment_of(self._context.embedded_store(source).store, entry_id, name)
        text = found.text
        body = {"base64": base64.b64encode(found.data).decode()} if text is None else {"text": text}
        return {"success": True, **_attachment_reply(found), **body}

    @takes()
    def detach(self, entry_id: int, name: str, *, source: str | None = None) -> Reply:
        """Remove an attachment for good."""
        organising.detach(self._context.embedded_store(source).store, entry_id, name)
        return {"success": True, "entryId": entry_id, "name": name}


def _attachment_reply(attachment: Attachment) -> Reply:
    values = attachment._asdict()
    return camel_cased({"size": len(values.pop("data")), **values})
