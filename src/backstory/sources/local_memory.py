"""local-memory-mcp's database."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from backstory.errors import InvalidInput
from backstory.model import ENTRY_TYPES, Draft, Problem, SourceItem
from backstory.sources.json_text import parse_json
from backstory.sources.rows import digest_of, draft_from

if TYPE_CHECKING:
    from backstory.store.foreign import ForeignDatabase

_SCOPE = ("owner", "repo", "branch", "folder", "language")
_PLACED = {"id", "title", "content", "tags", "metadata", "created_at", "updated_at", *_SCOPE}
# These change whenever a memory is read, which is no edit.
_USAGE = {"hit_count", "recall_count", "last_used_at"}
_UNSET: tuple[object, ...] = (None, "", "unknown", {})


def read_local_memory(database: "ForeignDatabase") -> Iterator[SourceItem]:
    successors = {row.get("supersedes"): row["id"] for row in database.memories()}
    for row in database.memories():
        place = f"memory {row['id']}"
        try:
            yield _draft(row, successors.get(row["id"]), place)
        except InvalidInput as error:
            yield Problem(place, str(error))


def _draft(row: dict[str, Any], successor: str | None, place: str) -> Draft:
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
