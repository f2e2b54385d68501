"""Links, collections, attachments, and merging tags."""

from collections.abc import Sequence
from pathlib import Path

from backstory import limits
from backstory.entries import records
from backstory.entries.cleaner import Cleaner, check_attachment_room
from backstory.errors import InvalidInput, NotFound
from backstory.model import Attachment, Filter, Relationship
from backstory.store import Store
from backstory.store.files import refuse_if_open
from backstory.text.times import now


def link(
    store: Store, cleaner: Cleaner, from_id: int, to_id: int, kind: str, description: str | None
) -> tuple[Relationship, bool]:
    """The link, and whether it is new."""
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
    return made, not existing


def unlink(store: Store, from_id: int, to_id: int, kind: str | None) -> list[Relationship]:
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
    return links


def collect(
    store: Store, cleaner: Cleaner, name: str, ids: Sequence[int], remove: bool
) -> tuple[str, int]:
    """The collection's name as stored, and its size afterwards."""
    names = cleaner.field("collections", [name])
    if not names:
        raise InvalidInput("collection is empty.", "Give the collection a name.")
    with store.writing():
        for entry_id in ids:
            records.require(store, entry_id, deleted_too=remove)
            (store.collections.remove if remove else store.collections.add)(names[0], entry_id)
        count = dict(store.collections.counts()).get(names[0], 0)
    return names[0], count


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


def attach(store: Store, cleaner: Cleaner, entry_id: int, given: Attachment) -> Attachment:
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
    return attachment


def attachment_of(store: Store, entry_id: int, name: str) -> Attachment:
    records.require(store, entry_id)
    if attachment := store.attachments.get(entry_id, name):
        return attachment
    raise NotFound(
        f"Entry {entry_id} has no attachment named {name!r}.",
        "Read the entry to see its attachments.",
    )


def detach(store: Store, entry_id: int, name: str) -> None:
    with store.writing():
        attachment_of(store, entry_id, name)
        store.attachments.remove(entry_id, name)


def merge_tags(
    store: Store, cleaner: Cleaner, source_tag: str, target_tag: str, by: str | None
) -> tuple[str, int]:
    """The new tag as stored, and how many entries changed.

    It covers every project, and deleted entries too, or undeleting would bring the old tag back.
    """
    target = next(iter(cleaner.field("tags", [target_tag])), None)
    if not target or not source_tag:
        raise InvalidInput("source_tag and target_tag cannot be empty.", "Name both tags.")
    if target == source_tag:
        raise InvalidInput("source_tag and target_tag are the same.", "Name two different tags.")
    tagged = Filter(tags=(source_tag,), include_deleted=True, include_superseded=True)
    updated = 0
    with store.writing():
        for page in store.entries.pages(tagged):
            for entry in page:
                tags = dict.fromkeys(target if tag == source_tag else tag for tag in entry.tags)
                updated += records.revise(store, entry, {"tags": tuple(tags)}, by=by) is not entry
    if not updated:
        raise NotFound(
            f"Tag {source_tag!r} not found.", "List the tags: their letter case matters."
        )
    return target, updated


def keep_both(store: Store, one: int, other: int, *, remove: bool = False) -> None:
    """Stop offering two entries as duplicates or, with `remove`, start again."""
    with store.writing():
        records.require(store, one)
        records.require(store, other)
        (store.kept_pairs.remove if remove else store.kept_pairs.add)(one, other)
