"""What memory-journal-mcp writes: its database, and the entries in its exports."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from backstory.errors import InvalidInput
from backstory.limits import MB
from backstory.model import (
    ENTRY_TYPES,
    PR_STATUSES,
    SIGNIFICANCE_TYPES,
    WORKFLOW_STATUSES,
    Draft,
    Problem,
    SourceItem,
)
from backstory.sources.rows import draft_from

if TYPE_CHECKING:
    from backstory.store.foreign import ForeignDatabase

_LARGEST_EXPORT = 10 * MB
_CHOICES = {
    "entry_type": (ENTRY_TYPES, "other"),
    "significance_type": (SIGNIFICANCE_TYPES, None),
    "pr_status": (PR_STATUSES, None),
    "workflow_status": (WORKFLOW_STATUSES, None),
}


def read_memory_journal(database: "ForeignDatabase") -> Iterator[SourceItem]:
    for row in database.journal_entries():
        place = f"entry {row['id']}"
        try:
            yield adopt(draft_from(row, place))
        except InvalidInput as error:
            yield Problem(place, str(error))


def is_exported_entry(row: Mapping[str, Any]) -> bool:
    """Its JSON export always has these keys, if only as nulls."""
    return row.keys() >= {"id", "entryType", "autoContext", "deletedAt"}


def adopt(draft: Draft) -> Draft:
    """Keep the entry's number."""
    if draft.source_id and draft.source_id.isdecimal() and len(draft.source_id) < 19:
        draft.number = int(draft.source_id)
    return tolerate_types(draft)


def tolerate_types(draft: Draft) -> Draft:
    """Its versions differ in the types they allow. One unknown here must not cost the entry."""
    for name, (choices, stand_in) in _CHOICES.items():
        value = getattr(draft, name)
        is_unknown = isinstance(value, str) and value.lower() not in choices
        if is_unknown and isinstance(draft.metadata, dict | None):
            draft.metadata = {**(draft.metadata or {}), name: value}
            setattr(draft, name, stand_in)
    return draft


def oldest_first(items: Iterable[SourceItem]) -> Iterator[SourceItem]:
    """The export tools list the newest first, and numbers can be kept only when they rise."""
    held: list[Draft] = []
    size = 0
    for item in items:
        if not isinstance(item, Draft) or item.number is None:
            yield item
            continue
        held.append(item)
        if (size := size + len(repr(item))) > _LARGEST_EXPORT:
            yield from sorted(held, key=_number)
            held, size = [], 0
    yield from sorted(held, key=_number)


def _number(draft: Draft) -> int:
    return draft.number or 0


def drop_mirrored_links(drafts: list[Draft]) -> None:
    """Its Markdown files list a link at both ends, without direction: point it at the older."""
    numbers = {draft.source_id: draft.number or 0 for draft in drafts}
    listed = {
        (draft.source_id, link.target, str(link.relationship_type))
        for draft in drafts
        for link in draft.links
    }
    for draft in drafts:
        draft.links = [
            link
            for link in draft.links
            if (link.target, draft.source_id, str(link.relationship_type)) not in listed
            or numbers[link.target] < numbers[draft.source_id]
        ]
