"""The rows of our own export, written and read in one place so that the two cannot drift."""

import binascii
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from backstory.errors import InvalidInput
from backstory.limits import PATH_CHARACTERS
from backstory.model import Attachment, Draft, DraftLink, Fields, JournalRecord, Version
from backstory.parameters import Parameter
from backstory.replies import camel_case
from backstory.sources.rows import plain_key

# Every row opens with this key, whose value is the version of the format.
MARKER = "backstory"
FORMAT = 1
# The kinds of `JournalRecord`. These two hold a list of text.
ALIASES = "aliases"
TOMBSTONES = "tombstones"
# This one holds each rule with the name of the project that it stands for, or null.
EXCLUSIONS = "exclusions"

_UNSET: tuple[object, ...] = (None, "", [], {})

_NAMES_OR_DIGESTS = Parameter("items", "strings", "", most=PATH_CHARACTERS, most_items=10_000)

T = TypeVar("T")


_KEYS = {
    **{name: camel_case(name) for name in ("uuid", *(field.name for field in fields(Fields)))},
    # Not `supersededBy`, which in a tool's reply is a number.
    "superseded_by": "successor",
    "collections": "collections",
}
# It names a clone on this machine, as this journal alone knows it.
del _KEYS["checkout"]
_NAMES = {plain_key(key): name for name, key in _KEYS.items()}


def entry_row(draft: Draft) -> dict[str, Any]:
    """Unset fields are left out."""
    row: dict[str, Any] = {MARKER: FORMAT, "id": draft.number}
    for name, key in _KEYS.items():
        if (value := getattr(draft, name)) is not None and value != ():
            row[key] = list(value) if isinstance(value, tuple) else value
    lists: dict[str, Any] = {
        "relationships": draft.links,
        "history": draft.history,
        "attachments": draft.attachments,
    }
    for key, parts in lists.items():
        if parts:
            row[key] = [_part_row(part._asdict()) for part in parts]
    return row


def _part_row(part: Mapping[str, Any]) -> dict[str, Any]:
    return {
        camel_case(name): b64encode(value).decode() if isinstance(value, bytes) else value
        for name, value in part.items()
        if value is not None
    }


def record_row(record: JournalRecord) -> dict[str, Any]:
    return {MARKER: FORMAT, "record": record.kind, **record.values}


def is_own(row: Mapping[str, Any]) -> bool:
    return MARKER in row and re.fullmatch(r"\d{1,3}(\.0)?", str(row[MARKER])) is not None


def read_row(row: Mapping[str, Any], place: str) -> Draft | JournalRecord:
    if float(row[MARKER]) > FORMAT:
        raise InvalidInput("A newer version of Backstory wrote this.", "Upgrade Backstory.")
    given = {plain_key(key[:100]): value for key, value in row.items() if value not in _UNSET}
    if "record" in given:
        return _record(given)
    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for key, value in given.items()
        if (name := _NAMES.get(key))
    }
    values["content"] = _optional(given, "content") or ""
    values["superseded_by"] = _optional(given, "successor")
    return Draft(
        **values,
        place=place,
        number=_typed(given, "id", int) if "id" in given else None,
        links=[_link(part) for part in _parts(given, "relationships")],
        history=[_version(part) for part in _parts(given, "history")],
        attachments=[_attachment(part) for part in _parts(given, "attachments")],
    )


def _record(given: Mapping[str, Any]) -> JournalRecord:
    if given["record"] == EXCLUSIONS:
        rules = _typed(given, "rules", dict)
        _NAMES_OR_DIGESTS.check([*rules, *filter(None, rules.values())])
        return JournalRecord(EXCLUSIONS, {"rules": rules})
    if given["record"] not in (ALIASES, TOMBSTONES):
        raise InvalidInput("This kind of record is unknown.", "Upgrade Backstory.")
    items = _NAMES_OR_DIGESTS.check(given.get("items", []))
    return JournalRecord(given["record"], {"items": list(items)})


def _typed(given: Mapping[str, Any], key: str, kind: type[T]) -> T:
    value = given.get(plain_key(key))
    if not isinstance(value, kind) or isinstance(value, bool):
        raise InvalidInput(f"{key} is missing or of the wrong type.", "Export the journal again.")
    return value


def _optional(given: Mapping[str, Any], key: str) -> str | None:
    return None if given.get(plain_key(key)) is None else _typed(given, key, str)


def _parts(given: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    parts = _typed(given, key, list) if key in given else []
    return [
        {plain_key(name[:100]): value for name, value in _typed({key: part}, key, dict).items()}
        for part in parts
    ]


def _link(part: Mapping[str, Any]) -> DraftLink:
    return DraftLink(
        _typed(part, "target", str),
        _typed(part, "relationshipType", str),
        _optional(part, "description"),
        _optional(part, "createdAt"),
    )


def _version(part: Mapping[str, Any]) -> Version:
    return Version(
        _typed(part, "version", int),
        _typed(part, "replacedAt", str),
        _typed(part, "change", str),
        _typed(part, "fields", dict),
        _optional(part, "changedBy"),
    )


def _attachment(part: Mapping[str, Any]) -> Attachment:
    try:
        data = b64decode(_typed(part, "data", str).encode(errors="replace"), validate=True)
    except binascii.Error:
        raise InvalidInput(
            "An attachment's data is not base64.", "Export the journal again."
        ) from None
    return Attachment(
        _typed(part, "name", str), data, _optional(part, "mediaType"), _optional(part, "createdAt")
    )
