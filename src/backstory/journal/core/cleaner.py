"""Validation and redaction, which every write passes through."""

import mimetypes
from collections.abc import Mapping
from functools import lru_cache
from itertools import compress
from operator import attrgetter, is_not
from typing import Any
from uuid import UUID

from backstory import limits
from backstory.errors import InvalidInput
from backstory.model import EDITABLE_FIELDS, VERSIONED_FIELDS, Attachment, Draft, Version
from backstory.parameters import PARAMETERS, Parameter, storable
from backstory.text.secrets import redact
from backstory.text.times import now, parse_moment, stamp

_TIMES = ("timestamp", "deleted_at", "updated_at", "superseded_at", "supersession_changed_at")
_RULES = {
    **{name: PARAMETERS[name] for name in (*EDITABLE_FIELDS, "role")},
    "auto_context": Parameter("auto_context", "string", "", most=limits.METADATA_CHARACTERS),
    "source_id": Parameter("id", "string", ""),
    "origin": Parameter("origin", "string", ""),
    "source_digest": Parameter("source_digest", "string", ""),
    "sharing": Parameter("sharing", "string", "", most=limits.METADATA_CHARACTERS),
    "collections": Parameter(
        "collections", "strings", "", most=limits.TAG_CHARACTERS, most_items=999
    ),
}
_CHECKED = (*(name for name in _RULES if name not in ("content", *_TIMES)), *_TIMES, "uuid")
_checked_values = attrgetter(*_CHECKED)
_DEFAULTS = _checked_values(Draft(content=""))
# Row after row of an import has the same values in these.
_LABELS = frozenset(("entry_type", "content_type", "project", "thread", "author", "role", "origin"))
_FREE_TEXT = frozenset(
    name
    for name, rule in _RULES.items()
    if rule.kind in ("string", "strings", "object") and not rule.choices
) - {"source_id", "origin", "source_digest", "sharing"}


class Cleaner:
    """Cleans values, and collects the kind of each secret that it takes out."""

    def __init__(self, redacting: bool) -> None:
        self._redacting = redacting
        self.redacted: list[str] = []

    def draft(self, draft: Draft) -> None:
        """In place. An unset time stays unset, for the caller to fill."""
        draft.content = self.field("content", draft.content)
        for name in compress(_CHECKED, map(is_not, _checked_values(draft), _DEFAULTS)):
            value = getattr(draft, name)
            if not value and value != 0:
                continue
            if not _is_clean_label(name, value):
                setattr(draft, name, self.field(name, value))
        if draft.attachments:
            draft.attachments = [self.attachment(one) for one in draft.attachments]
            check_attachment_room(sum(len(one.data) for one in draft.attachments))
        if draft.history:
            draft.history = [old._replace(fields=self._scrub(old.fields)) for old in draft.history]
        if draft.links:
            draft.links = [
                link._replace(
                    relationship_type=PARAMETERS["relationship_type"].check(link.relationship_type),
                    description=self.description(link.description),
                )
                for link in draft.links
            ]

    def fields(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.field(name, value) for name, value in values.items()}

    def field(self, name: str, value: Any) -> Any:
        if name in _TIMES:
            return stamp(parse_moment(value, name))
        if name == "uuid":
            return _checked_uuid(value)
        value = _RULES[name].check(value)
        if name == "content" and not value.strip():
            raise InvalidInput(
                f"content is empty: it must hold 1 to {limits.CONTENT_CHARACTERS:,} characters.",
                "Write what should be remembered.",
            )
        if name == "content_type" and value == "all":
            raise InvalidInput("content_type 'all' is only a filter.", "Leave it out for a note.")
        if name not in _FREE_TEXT or (scrubbed := self._scrub(value)) == value:
            return value
        # A marker can be longer than the secret it replaces.
        return _RULES[name].check(scrubbed)

    def description(self, text: str | None) -> str | None:
        return self._scrub(PARAMETERS["description"].check(text)) if text else None

    def attachment(self, given: Attachment) -> Attachment:
        name = PARAMETERS["name"].check(given.name).replace("\\", "/").rpartition("/")[2].strip()
        if name in ("", ".", ".."):
            raise InvalidInput("The attachment has no name.", "Give it a file name.")
        check_attachment_size(name, len(given.data))
        text = given.text
        return Attachment(
            self._scrub(name),
            given.data if text is None else self._scrub(text).encode(),
            storable(given.media_type or "") or mimetypes.guess_type(name)[0],
            stamp(parse_moment(given.created_at)) if given.created_at else now(),
        )

    def scrub(self, value: Any) -> Any:
        """Redact without judging, for what is stored already and may predate today's rules."""
        return self._scrub(value)

    def _scrub(self, value: Any, key: str = "") -> Any:
        if not self._redacting:
            return value
        if isinstance(value, str):
            return self._scrub_text(value, key)
        if isinstance(value, dict):
            return {name: self._scrub(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._scrub, value))
        return value

    def _scrub_text(self, value: str, key: str) -> str:
        value, kinds = redact(value)
        if key and not kinds and (assigned := redact(f'{key}="{value}"')[1]):
            # Only its key says that this value is a secret.
            value, kinds = f"[REDACTED:{assigned[0]}]", assigned[:1]
        self.redacted += kinds
        return value

    def notice(self) -> dict[str, Any]:
        """What a reply says of it."""
        return {"redacted": sorted(set(self.redacted))} if self.redacted else {}


def _is_clean_label(name: str, value: object) -> bool:
    if name == "metadata" and isinstance(value, dict) and len(value) == 1:
        # Such as the agent that a transcript's turn came from.
        ((key, text),) = value.items()
        return type(key) is type(text) is str and _is_clean(name, text, key)
    return name in _LABELS and type(value) is str and _is_clean(name, value)


@lru_cache(maxsize=64)
def _is_clean(name: str, text: str, key: str | None = None) -> bool:
    value = text if key is None else {key: text}
    return bool(Cleaner(redacting=True).field(name, value) == value)


def check_attachment_size(name: str, size: int) -> None:
    if size > limits.ATTACHMENT_BYTES:
        raise InvalidInput(
            f"The attachment {name!r} is over {limits.ATTACHMENT_BYTES // limits.MB} MB.",
            "Attach the part that matters, or note where the file is kept.",
        )


def check_attachment_room(total: int) -> None:
    if total > limits.ATTACHMENT_BYTES_PER_ENTRY:
        raise InvalidInput(
            f"Attachments may total {limits.ATTACHMENT_BYTES_PER_ENTRY // limits.MB} MB.",
            "Attach the rest to another entry.",
        )


def _checked_uuid(value: object) -> str:
    try:
        return str(UUID(str(value)))
    except ValueError:
        raise InvalidInput(
            f"uuid {str(value)[:60]!r} is not a UUID.", "Leave it out to be given a new one."
        ) from None


# PostgreSQL's integer.
_HIGHEST_VERSION = 2**31 - 2


def clean_imported(cleaner: Cleaner, draft: Draft) -> None:
    if draft.history:
        draft.history = [_version(old) for old in draft.history]
        _check_distinct([old.version for old in draft.history], "versions", "number")
    cleaner.draft(draft)
    if draft.attachments:
        _check_distinct([one.name for one in draft.attachments], "attachments", "name")
    if draft.number is not None and not 0 < draft.number <= limits.LARGEST_INTEGER:
        draft.number = None
    draft.superseded_by = draft.superseded_by and storable(draft.superseded_by)
    if draft.links:
        draft.links = [
            link._replace(target=storable(link.target), created_at=_link_time(link.created_at))
            for link in draft.links
        ]


def _link_time(given: object) -> str | None:
    if given is None:
        return None
    moment = parse_moment(given, "The link's created_at")
    # SQLite's own spelling stays, so that memory-journal-mcp's links read back as they were.
    return str(given) if given == f"{moment:%Y-%m-%d %H:%M:%S}" else stamp(moment)


def _version(old: Version) -> Version:
    """Undo can make these values current, so they meet the rules of any other write."""
    if not 0 < old.version <= _HIGHEST_VERSION or "content" not in old.fields:
        raise InvalidInput("A version in the history is damaged.", "Export the journal again.")
    given = {name: old.fields[name] for name in VERSIONED_FIELDS if name in old.fields}
    checker = Cleaner(redacting=False)
    fields = {name: _kept(checker, name, value) for name, value in given.items()}
    moment = checker.field("updated_at", old.replaced_at)
    by = old.changed_by and checker.field("author", old.changed_by)
    return Version(old.version, moment, PARAMETERS["name"].check(old.change), fields, by)


def _kept(checker: Cleaner, name: str, value: object) -> object:
    # A migrated entry may once have had a type that is unknown here.
    if name in PARAMETERS and PARAMETERS[name].choices and isinstance(value, str):
        return PARAMETERS["name"].check(value)
    checked = checker.field(name, value)
    return list(checked) if isinstance(checked, tuple) else checked


def _check_distinct(values: list[int] | list[str], parts: str, label: str) -> None:
    if len(set(values)) < len(values):
        raise InvalidInput(f"Two {parts} have the same {label}.", "Remove one of them.")
