"""Links, collections and attachments."""

from collections.abc import Sequence
from pathlib import Path

from backstory import limits
from backstory.errors import InvalidInput, NotFound
from backstory.model import Attachment, Reply
from backstory.operations import records
from backstory.operations.cleaning import Cleaner, check_attachment_room
from backstory.replies import camel_cased, link_reply
from backstory.store import Store
from backstory.store.sqlite.open_files import refuse_if_open
from backstory.text.times import now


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
