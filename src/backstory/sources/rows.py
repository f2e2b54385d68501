"""One row, however its keys are spelled, as a draft. The write path judges the values."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from backstory.errors import InvalidInput
from backstory.limits import check_nesting
from backstory.model import EDITABLE_FIELDS, ENTRY_TYPES, Draft, DraftLink
from backstory.text.times import parse_moment

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_CANONICAL_JSON = json.JSONEncoder(sort_keys=True)


def _text(value: Any) -> Any:
    return str(value).removesuffix(".0") if type(value) in (int, float) else value


def _people(value: Any) -> Any:
    """Several authors, or one with an address, are a name all the same."""
    people = value if isinstance(value, list) else [value]
    names = [_text(one.get("name") if isinstance(one, dict) else one) for one in people]
    return ", ".join(names) if all(isinstance(name, str) for name in names) else value


def _integer(value: Any) -> Any:
    digits = re.fullmatch(r"\s*#?(\d{1,19})(?:\.0+)?\s*", str(value))
    return int(digits[1]) if digits else value


def _truth(value: Any) -> Any:
    return _TRUTH.get(str(value).strip().lower(), value)


def _names(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith('["'):
        # A list that went through a spreadsheet or a database column.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list):
        return tuple(_text(name) for name in value if name is not None and name != "")
    if isinstance(value := _text(value), str):
        return tuple(name for part in value.split(",") if (name := part.strip()))
    return value


def _json_text(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value


def _object(value: Any) -> Any:
    return value if isinstance(value, dict) else {"metadata": value}


def _reference(value: Any) -> str:
    if isinstance(value := _text(value), str):
        return value.strip()
    raise InvalidInput("An id must be text or a number.", "Correct it or leave it out.")


_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys((*EDITABLE_FIELDS, "role", "deleted_at", "updated_at", "superseded_at"), _text),
    **dict.fromkeys(("project_number", "issue_number", "pr_number", "workflow_run_id"), _integer),
    **dict.fromkeys(("tags", "files", "collections"), _names),
    **dict.fromkeys(("id", "uuid", "superseded_by"), _reference),
    "author": _people,
    "is_personal": _truth,
    "auto_context": _json_text,
    "metadata": _object,
}
# Each counts only in a row that lacks the field's own name.
_SYNONYMS = {
    "sourceid": "id",
    "mjid": "id",
    "createdat": "timestamp",
    "created": "timestamp",
    "date": "timestamp",
    "type": "entry_type",
    "significance": "significance_type",
    "tag": "tags",
}


@lru_cache(maxsize=256)
def plain_key(key: str) -> str:
    """The same for `entry_type`, `entryType` and `Entry Type`."""
    return re.sub(r"[\s_-]", "", key).lower()


_FIELDS = {plain_key(name): name for name in _READERS}


def draft_from(row: Mapping[str, Any], place: str, default_id: str | None = None) -> Draft:
    """A row with no id gets `default_id`, or else one made from its values."""
    fields, others = _split(row)
    links = _adopt(others, fields) if others else []
    if "content" not in fields:
        raise InvalidInput(
            "content is missing or empty.", 'Give the entry\'s text under the key "content".'
        )
    if others:
        fields["metadata"] = others | fields.get("metadata", {})
    source_id = (
        fields.pop("id", None) or default_id or "~" + (fields.get("uuid") or digest_of(fields))
    )
    return Draft(**fields, source_id=source_id, links=links, place=place)


def _split(row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that have a field, by its name, and the rest under their own keys."""
    fields: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for key, value in row.items():
        if type(value) is not str:
            check_nesting(value)
        name = key if key in _READERS else _FIELDS.get(plain_key(key[:100]))
        if value in (None, "") or (name and value in ([], {})):
            continue
        if name is None:
            others[key] = value
        elif name not in fields:
            fields[name] = _READERS[name](value)
        elif fields[name] != _READERS[name](value):
            raise InvalidInput(f"{name} is given twice, with different values.", "Keep one.")
    return fields, others


def _adopt(others: dict[str, Any], fields: dict[str, Any]) -> list[DraftLink]:
    """Move synonyms from `others` to `fields`, and take the links out."""
    links = []
    for key, value in list(others.items()):
        plain = plain_key(key[:100])
        name = _SYNONYMS.get(plain)
        if plain == "type" and str(value).lower() not in ENTRY_TYPES:
            continue
        if name and name not in fields and value not in ([], {}):
            fields[name] = _READERS[name](others.pop(key))
        elif plain in ("links", "relationships") and isinstance(value, list):
            found = [link for item in value if (link := _link(item))]
            if len(found) == len(value):
                links += found
                del others[key]
    return links


def _link(item: Any) -> DraftLink | None:
    if not isinstance(item, dict):
        return None
    given = {plain_key(key[:100]): _text(value) for key, value in item.items()}
    target = given.get("target") or given.get("targetid")
    if not isinstance(target, str):
        return None
    kind = given.get("relationshiptype") or given.get("type") or "references"
    return DraftLink(target, kind, given.get("description"), given.get("createdat"))


def digest_of(fields: dict[str, Any]) -> str:
    """The same however the row's time is spelled."""
    if "timestamp" in fields:
        with suppress(InvalidInput):
            fields = fields | {"timestamp": parse_moment(fields["timestamp"]).timestamp()}
    return blake2b(_CANONICAL_JSON.encode(fields).encode(), digest_size=10).hexdigest()


class DistinctIds:
    """Keeps the rows of one source apart, so that none is taken for a new version of another."""

    def __init__(self) -> None:
        self._first: dict[str, int] = {}
        self._repeats: dict[str, int] = {}
        self._uuids: set[str] = set()

    def assign(self, draft: Draft, row: Mapping[str, Any]) -> Draft:
        if draft.uuid.lower() in self._uuids:
            draft.uuid = ""
        elif draft.uuid:
            self._uuids.add(draft.uuid.lower())
        given = draft.source_id or ""
        fingerprint = hash(repr(row))
        if given not in self._first:
            self._first[given] = fingerprint
        elif given.startswith("~"):
            self._repeats[given] = count = self._repeats.get(given, 1) + 1
            draft.source_id = f"{given}~{count}"
        elif self._first[given] != fingerprint:
            fields, others = _split(row)
            draft.source_id = f"{given}~{digest_of(others | fields)[:8]}"
        return draft
