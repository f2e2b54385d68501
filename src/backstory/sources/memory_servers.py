"""What other memory servers store or export.

These are memory-journal-mcp, local-memory-mcp, mcp-memory-service and the official memory server.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory import limits
from backstory.errors import InvalidInput
from backstory.limits import MB
from backstory.model import (
    ENTRY_TYPES,
    PR_STATUSES,
    SIGNIFICANCE_TYPES,
    WORKFLOW_STATUSES,
    Draft,
    DraftLink,
    Problem,
    SourceItem,
)
from backstory.sources.files import bounded_lines, open_text, parse_json
from backstory.sources.rows import DistinctIds, digest_of, draft_from

if TYPE_CHECKING:
    from backstory.store.foreign import ForeignDatabase

_LARGEST_EXPORT = 10 * MB
_CHOICES = {
    "entry_type": (ENTRY_TYPES, "other"),
    "significance_type": (SIGNIFICANCE_TYPES, None),
    "pr_status": (PR_STATUSES, None),
    "workflow_status": (WORKFLOW_STATUSES, None),
}

_SCOPE = ("owner", "repo", "branch", "folder", "language")
_PLACED = {"id", "title", "content", "tags", "metadata", "created_at", "updated_at", *_SCOPE}
# These change whenever a memory is read, which is no edit.
_USAGE = {"hit_count", "recall_count", "last_used_at"}
_UNSET: tuple[object, ...] = (None, "", "unknown", {})
_GRAPH_ROW = re.compile(r'"type"\s*:\s*"(?:entity|relation)"')
_GRAPH_KEY = re.compile(r'"(?:entityType|relationType)"\s*:')
_SERVICE_TYPES = {"decision": "project_decision", "error": "bug_fix", "meeting": "meeting_notes"}
# Its vectors are another model's, and its times are given twice.
_SERVICE_LEFT_OUT = ("embedding", "created_at_iso", "updated_at_iso")
Row = dict[str, Any]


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


def read_local_memory(database: "ForeignDatabase") -> Iterator[SourceItem]:
    successors = {row.get("supersedes"): row["id"] for row in database.memories()}
    for row in database.memories():
        place = f"memory {row['id']}"
        try:
            yield _local_draft(row, successors.get(row["id"]), place)
        except InvalidInput as error:
            yield Problem(place, str(error))


def _local_draft(row: dict[str, Any], successor: str | None, place: str) -> Draft:
    kind = "project_decision" if row.get("type") == "decision" else row.get("type")
    changed_at = row.get("archived_at") or row.get("updated_at") or row["created_at"]
    repository = "/".join(str(row[part]) for part in ("owner", "repo") if row.get(part))
    fields = {
        "id": row["id"],
        "uuid": row["id"],
        "title": row.get("title"),
        "content": row["content"],
        "entry_type": kind if kind in ENTRY_TYPES else "other",
        "timestamp": row["created_at"],
        "updated_at": None if changed_at == row["created_at"] else changed_at,
        "project": None if row.get("is_global") else repository.lower(),
        "author": None if row.get("agent") in _UNSET else row["agent"],
        "tags": _decoded(row.get("tags")),
        "files": [row.get("folder")],
        "metadata": _metadata(row),
    }
    if row.get("status") == "archived" and successor:
        fields |= {"superseded_by": successor, "superseded_at": changed_at}
    elif row.get("status") == "archived":
        fields["deleted_at"] = changed_at
    draft = draft_from(fields, place)
    draft.source_digest = digest_of({name: row[name] for name in row.keys() - _USAGE})
    return draft


def _metadata(row: dict[str, Any]) -> dict[str, Any]:
    own = _decoded(row.get("metadata"))
    columns = {name: value for name, value in row.items() if name not in _PLACED}
    columns["is_global"] = bool(row.get("is_global"))
    columns["scope"] = {name: row[name] for name in _SCOPE if row.get(name)}
    # The user's own keys sit beside the columns unless one would hide the other.
    if not isinstance(own, dict) or own.keys() & columns.keys():
        own = {"metadata": own}
    return {name: value for name, value in (own | columns).items() if value not in _UNSET}


def _decoded(column: Any) -> Any:
    try:
        return parse_json(column) if isinstance(column, str) else column
    except InvalidInput:
        return column


def is_graph(head: str) -> bool:
    rows = [line for line in head.split("\n") if line.lstrip().startswith("{")]
    return '"content"' not in head and any(
        _GRAPH_ROW.search(r) and _GRAPH_KEY.search(r) for r in rows
    )


def read_graph(path: Path) -> Iterator[SourceItem]:
    """An entity is a note that lists its observations and relations. A relation is also a link."""
    entities: list[tuple[str, Row]] = []
    relations: dict[str, list[tuple[str, str]]] = defaultdict(list)
    with open_text(path) as text:
        for number, line in enumerate(bounded_lines(text, lambda _: limits.ROW_CHARACTERS), 1):
            try:
                if isinstance(line, InvalidInput):
                    raise line
                if line.isspace():
                    continue
                match parse_json(line):
                    case {"type": "entity", "name": str(name)} as row if name.strip():
                        entities.append((f"line {number}", row))
                    case {"from": str(name), "to": str(to), "relationType": str(kind)}:
                        relations[name].append((kind, to))
                    case _:
                        raise InvalidInput("Neither an entity nor a relation.", "Correct the line.")
            except InvalidInput as error:
                yield Problem(f"line {number}", str(error))
    # The server lets a relation start from an entity that it does not have.
    unlisted = sorted(relations.keys() - {row["name"] for _, row in entities})
    ids = DistinctIds()
    for place, row in (*entities, *((name, {"name": name}) for name in unlisted)):
        try:
            yield from _entity(row, relations.get(row["name"], []), place, ids)
        except InvalidInput as error:
            yield Problem(place, str(error))


def _entity(
    row: Row, relations: list[tuple[str, str]], place: str, ids: DistinctIds
) -> Iterator[SourceItem]:
    # Every command loads this module, and the secret patterns are slow to load.
    from backstory.sources.cutting import pieces

    name, kind, seen = row["name"], row.get("entityType"), row.get("observations") or []
    facts = [*map(str, seen if isinstance(seen, list) else [seen])]
    facts += (f"{name} {verb.replace('_', ' ')} {other}" for verb, other in relations)
    others = {k: v for k, v in row.items() if k not in ("type", "name", "observations")}
    for number, content in enumerate(pieces("\n".join(f"- {fact}" for fact in facts) or name), 1):
        values = {
            "id": name if number == 1 else f"{name}+{number}",
            "title": name,
            "content": content,
            "tags": [kind] if isinstance(kind, str) and len(kind) <= limits.TAG_CHARACTERS else [],
            "metadata": others,
        }
        draft = ids.assign(draft_from(values, place), values)
        if number == 1:
            draft.links = [DraftLink(other.strip(), description=verb) for verb, other in relations]
        yield draft


def service_row(memory: Row) -> Row:
    """One of mcp-memory-service's memories, under the keys of any other import."""
    row = {key: value for key, value in memory.items() if key not in _SERVICE_LEFT_OUT}
    if "id" not in row and "content_hash" in row:
        row["id"] = row.pop("content_hash")
    kind = str(row.get("memory_type")).lower()
    if (kind := _SERVICE_TYPES.get(kind, kind)) in ENTRY_TYPES:
        row.setdefault("entry_type", kind)
    return row
