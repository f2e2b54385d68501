"""Folding one tag into another."""

from backstory.errors import InvalidInput, NotFound
from backstory.model import Filter, Reply
from backstory.operations import records
from backstory.operations.cleaning import Cleaner
from backstory.store import Store

_PAGE = 500


def merge_tags(store: Store, cleaner: Cleaner, source_tag: str, target_tag: str) -> Reply:
    """In every project, and in deleted entries too, or undeleting would bring the tag back."""
    target = next(iter(cleaner.field("tags", [target_tag])), None)
    if not target or not source_tag:
        raise InvalidInput("source_tag and target_tag cannot be empty.", "Name both tags.")
    if target == source_tag:
        raise InvalidInput("source_tag and target_tag are the same.", "Name two different tags.")
    tagged = Filter(tags=(source_tag,), include_deleted=True, include_superseded=True)
    updated, last = 0, -(2**63)
    with store.writing():
        while page := store.entries.after(last, tagged, _PAGE):
            for entry in page:
                tags = dict.fromkeys(target if tag == source_tag else tag for tag in entry.tags)
                records.revise(store, entry, {"tags": tuple(tags)})
            updated, last = updated + len(page), page[-1].id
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
