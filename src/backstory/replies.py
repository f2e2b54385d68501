"""Entries and links as JSON replies."""

from functools import cache
from typing import Any

from backstory.model import GITHUB_FIELDS, Entry, Relationship, Reply

# memory-journal-mcp always sends these, as null when unset.
_ALWAYS = (
    "id",
    "entry_type",
    "content",
    "timestamp",
    "is_personal",
    "significance_type",
    "auto_context",
    *GITHUB_FIELDS,
    "deleted_at",
)
_WHEN_SET = (
    "uuid",
    "version",
    "title",
    "content_type",
    "project",
    "thread",
    "author",
    "role",
    "metadata",
    "updated_at",
    "superseded_at",
    "status",
)


@cache
def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


def camel_cased(values: dict[str, Any]) -> Reply:
    return {camel_case(name): value for name, value in values.items()}


def entry_reply(entry: Entry, supersedes: int | None = None) -> Reply:
    reply = {camel_case(name): getattr(entry, name) for name in _ALWAYS}
    reply["tags"] = list(entry.tags)
    # A source id that starts with "~" was made up for a row that had none.
    given_id = entry.source_id if entry.source_id and entry.source_id[0] != "~" else None
    return reply | without_nulls(
        {
            **{camel_case(name): getattr(entry, name) for name in _WHEN_SET},
            "files": list(entry.files) or None,
            "sourceId": given_id,
            "supersedes": supersedes,
            "supersededBy": entry.superseded_by if entry.superseded_at else None,
        }
    )


def link_reply(link: Relationship) -> Reply:
    return camel_cased(link._asdict())


def without_nulls(reply: Reply) -> Reply:
    return {name: value for name, value in reply.items() if value is not None}
