"""The files of the official MCP memory server, and the exports of mcp-memory-service."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backstory import limits
from backstory.errors import InvalidInput
from backstory.model import ENTRY_TYPES, DraftLink, Problem, SourceItem
from backstory.sources.cutting import pieces
from backstory.sources.files import bounded_lines, open_text
from backstory.sources.json_text import parse_json
from backstory.sources.rows import DistinctIds, draft_from

_GRAPH_ROW = re.compile(r'"type"\s*:\s*"(?:entity|relation)"')
_GRAPH_KEY = re.compile(r'"(?:entityType|relationType)"\s*:')
_SERVICE_TYPES = {"decision": "project_decision", "error": "bug_fix", "meeting": "meeting_notes"}
# Its vectors are another model's, and its times are given twice.
_SERVICE_LEFT_OUT = ("embedding", "created_at_iso", "updated_at_iso")

Row = dict[str, Any]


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
