"""Links, tags, collections and attachments."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory import limits
from backstory.arguments import takes
from backstory.entries import records
from backstory.entries.cleaner import Cleaner, check_attachment_room
from backstory.errors import InvalidInput, NotFound
from backstory.journal.base import JournalBase, Location
from backstory.model import Attachment, Filter, Reply
from backstory.replies import camel_cased, link_reply
from backstory.search.filters import filter_of
from backstory.store import Store
from backstory.store.files import refuse_if_open
from backstory.text.times import now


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
        return link(store, cleaner, from_entry_id, to_entry_id, relationship_type, description)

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
        return unlink(store, from_entry_id, to_entry_id, relationship_type)

    @takes("project", "content_type")
    def tags(self, *, source: str | None = None, **filters: Any) -> Reply:
        """Tags and how many notes carry them, counting deleted notes that can still return."""
        where = filter_of(self._context, filters, notes=True)
        where = replace(where, include_deleted=True, include_superseded=True)
        counts = self._context.embedded_store(source).store.tags.counts(where)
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
        store, cleaner = self._context.embedded_store(source).store, Cleaner(self._context.redact)
        return collect(store, cleaner, collection, entry_ids, remove)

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
        given = Attachment(name or path.name, read_file(path) if data is None else data)
        store, cleaner = self._context.embedded_store(source).store, Cleaner(self._context.redact)
        return attach(store, cleaner, entry_id, given)

    @takes()
    def attachment(self, entry_id: int, name: str, *, source: str | None = None) -> Reply:
        """An attachment's contents: as `text` if it is UTF-8, otherwise as `base64`."""
        found = attachment_of(self._context.embedded_store(source).store, entry_id, name)
        text = found.text
        body = {"base64": base64.b64encode(found.data).decode()} if text is None else {"text": text}
        return {"success": True, **described(found), **body}

    @takes()
    def detach(self, entry_id: int, name: str, *, source: str | None = None) -> Reply:
        """Remove an attachment for good."""
        return detach(self._context.embedded_store(source).store, entry_id, name)


def link(
    store: Store, cleaner: Cleaner, from_id: int, to_id: int, kind: str, description: str | None
) -> Reply:
    if from_id == to_id:
        raise InvalidInput(
            "from_entry_id and to_entry_id must be different entries.", "Link it to another entry."
        )
    description = cleaner.description(description)
    with store.writing():
        records.require(store, from_id)
        records.require(store, to_id)
        existing = store.links.find(from_id, to_id, kind)
        made = existing or store.links.add(from_id, to_id, kind, description, now())
    reply = {"success": True, "relationship": link_reply(made)}
    if existing:
        return reply | {"duplicate": True, "message": "These entries were already linked this way."}
    return reply | cleaner.notice()


def unlink(store: Store, from_id: int, to_id: int, kind: str | None) -> Reply:
    with store.writing():
        links = [
            one
            for one in store.links.touching([from_id])
            if (one.from_entry_id, one.to_entry_id) == (from_id, to_id)
            and kind in (None, one.relationship_type)
        ]
        if not links:
            raise NotFound(
                f"There is no such link from entry {from_id} to entry {to_id}.",
                "Read the entry to see its links and which way they point.",
            )
        for one in links:
            store.links.remove(one.id)
    return {"success": True, "removed": [link_reply(one) for one in links]}


def collect(store: Store, cleaner: Cleaner, name: str, ids: Sequence[int], remove: bool) -> Reply:
    names = cleaner.field("collections", [name])
    if not names:
        raise InvalidInput("collection is empty.", "Give the collection a name.")
    with store.writing():
        for entry_id in ids:
            records.require(store, entry_id, deleted_too=remove)
            (store.collections.remove if remove else store.collections.add)(names[0], entry_id)
        count = dict(store.collections.counts()).get(names[0], 0)
    return {"success": True, "collection": names[0], "count": count} | cleaner.notice()


def read_file(path: Path) -> bytes:
    """Stops one byte past the limit, which is enough for the file to be refused."""
    try:
        refuse_if_open(path.expanduser(), "Attach an export or a backup of it.")
        if not path.expanduser().is_file():
            raise NotFound(f"{path} is not a file.", "Check the path.")
        with path.expanduser().open("rb") as file:
            return file.read(limits.ATTACHMENT_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def attach(store: Store, cleaner: Cleaner, entry_id: int, given: Attachment) -> Reply:
    attachment = cleaner.attachment(given)
    with store.writing():
        records.require(store, entry_id)
        present = store.attachments.of([entry_id]).get(entry_id, [])
        if any(info.name == attachment.name for info in present):
            raise InvalidInput(
                f"Entry {entry_id} already has an attachment named {attachment.name!r}.",
                "Give this one another name, or detach that one first.",
            )
        check_attachment_room(sum(info.size for info in present) + len(attachment.data))
        store.attachments.add(entry_id, attachment)
    reply = {"success": True, "entryId": entry_id, "attachment": described(attachment)}
    return reply | cleaner.notice()


def attachment_of(store: Store, entry_id: int, name: str) -> Attachment:
    records.require(store, entry_id)
    if attachment := store.attachments.get(entry_id, name):
        return attachment
    raise NotFound(
        f"Entry {entry_id} has no attachment named {name!r}.",
        "Read the entry to see its attachments.",
    )


def detach(store: Store, entry_id: int, name: str) -> Reply:
    with store.writing():
        attachment_of(store, entry_id, name)
        store.attachments.remove(entry_id, name)
    return {"success": True, "entryId": entry_id, "name": name}


def described(attachment: Attachment) -> Reply:
    values = attachment._asdict()
    return camel_cased({"size": len(values.pop("data")), **values})


_MERGE_PAGE = 500


def merge_tags(
    store: Store, cleaner: Cleaner, source_tag: str, target_tag: str, by: str | None
) -> Reply:
    """In every project, and in deleted entries too, or undeleting would bring the tag back."""
    target = next(iter(cleaner.field("tags", [target_tag])), None)
    if not target or not source_tag:
        raise InvalidInput("source_tag and target_tag cannot be empty.", "Name both tags.")
    if target == source_tag:
        raise InvalidInput("source_tag and target_tag are the same.", "Name two different tags.")
    tagged = Filter(tags=(source_tag,), include_deleted=True, include_superseded=True)
    updated, last = 0, -(2**63)
    with store.writing():
        while page := store.entries.after(last, tagged, _MERGE_PAGE):
            for entry in page:
                tags = dict.fromkeys(target if tag == source_tag else tag for tag in entry.tags)
                updated += records.revise(store, entry, {"tags": tuple(tags)}, by=by) is not entry
            last = page[-1].id
    if not updated:
        raise NotFound(
            f"Tag {source_tag!r} not found.", "List the tags: their letter case matters."
        )
    return {
        "success": True,
        "sourceTag": source_tag,
        "targetTag": target,
        "entriesUpdated": updated,
        "sourceDeleted": True,
        "message": f"Merged {source_tag!r} into {target!r}. Entries changed: {updated:,}.",
        **cleaner.notice(),
    }
