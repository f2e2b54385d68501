"""Validation, redaction and the removal of private spans, which every write passes through."""

import codecs
import mimetypes
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import blake2b
from itertools import compress
from operator import attrgetter, is_not
from typing import Any
from uuid import UUID

from backstory import limits
from backstory.errors import InvalidInput
from backstory.model import (
    CONTENT_GROUPS,
    EDITABLE_FIELDS,
    VERSIONED_FIELDS,
    Attachment,
    Draft,
    Version,
)
from backstory.parameters import PARAMETERS, Parameter, storable
from backstory.text.private import without_private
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
# The fields that hold free text, which may be secret or private.
TEXT_FIELDS = frozenset(
    name
    for name, rule in _RULES.items()
    if rule.kind in ("string", "strings", "object") and not rule.choices
) - {"source_id", "origin", "source_digest", "sharing"}
# Hashes, UUIDs, numbers and short words, which are nearly all ids and keys.
_PLAIN_ID = re.compile(r"[\da-f#+-]*|[a-z_]{1,19}")
_BYTE_ORDER_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_BINARY = re.compile("[\0-\x06\x0e-\x19]")
# Labels and paths recur in entry after entry.
_LABEL_CHARACTERS = 120


class Cleaner:
    """Cleans values, and collects the kind of each secret that it takes out."""

    def __init__(self, redacting: bool) -> None:
        self._redacting = redacting
        self.redacted: list[str] = []
        self.private_spans = 0
        self._is_output = False
        # Attachments that are not text, and so could not be searched.
        self.unchecked: list[str] = []

    def expect(self, content_type: str | None) -> None:
        """Say what comes next. In a program's output, half a pair of private tags cuts nothing."""
        self._is_output = content_type == "tool"

    def draft(self, draft: Draft) -> None:
        """In place. An unset time stays unset, for the caller to fill."""
        self.expect(draft.content_type)
        draft.content = self.field("content", draft.content)
        for name in compress(_CHECKED, map(is_not, _checked_values(draft), _DEFAULTS)):
            value = getattr(draft, name)
            if not value and value != 0:
                continue
            if not _is_clean_label(name, value):
                setattr(draft, name, self.field(name, value))
        if draft.source_id:
            draft.source_id = self.identifier(draft.source_id, draft.origin)
        if draft.attachments:
            draft.attachments = [self.attachment(one) for one in draft.attachments]
            check_attachment_room(sum(len(one.data) for one in draft.attachments))
        if draft.history:
            draft.history = [old._replace(fields=self.scrub(old.fields)) for old in draft.history]
        if draft.links:
            draft.links = [
                link._replace(
                    target=self.identifier(link.target, draft.origin),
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
        if name == "content_type" and value in CONTENT_GROUPS:
            raise InvalidInput(
                f"content_type {value!r} is only a filter.", "Leave it out for a note."
            )
        if name not in TEXT_FIELDS or (scrubbed := self.scrub(value)) == value:
            return value
        if name == "content" and not scrubbed.strip():
            raise InvalidInput(
                "Nothing was stored: all of the content is marked <private>.",
                "Put the tags around only the part that is to be left out.",
            )
        # A marker can be longer than the secret it replaces.
        return _RULES[name].check(scrubbed)

    def description(self, text: str | None) -> str | None:
        return self.scrub(PARAMETERS["description"].check(text)) if text else None

    def attachment(self, given: Attachment) -> Attachment:
        name = PARAMETERS["name"].check(given.name).replace("\\", "/").rpartition("/")[2].strip()
        if name in ("", ".", ".."):
            raise InvalidInput("The attachment has no name.", "Give it a file name.")
        check_attachment_size(name, len(given.data))
        return Attachment(
            self.scrub(name),
            self.attached(given._replace(name=name)),
            storable(given.media_type or "") or mimetypes.guess_type(name)[0],
            stamp(parse_moment(given.created_at)) if given.created_at else now(),
        )

    def attached(self, given: Attachment) -> bytes:
        """Its data, in the encoding that it came in."""
        if encoding := attachment_encoding(given):
            return str(self.scrub(given.data.decode(encoding))).encode(encoding)
        if self._redacting:
            self.unchecked.append(_redacted(given.name, "")[0])
        return given.data

    def stored(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The changes that a stored entry's fields need."""
        self.expect(fields.get("content_type"))
        given = {name: fields[name] for name in TEXT_FIELDS - {"project"} if fields.get(name)}
        changes = {name: self.scrub(value) for name, value in given.items()}
        if not changes.get("content", "kept").strip():
            changes["content"] = "[REDACTED:private]"
        if "tags" in changes:
            changes["tags"] = type(given["tags"])(dict.fromkeys(filter(None, changes["tags"])))
        if fields.get("source_id"):
            changes["source_id"] = self.identifier(fields["source_id"], fields.get("origin"))
        return {name: value for name, value in changes.items() if value != fields[name]}

    def identifier(self, given: str, origin: str | None = None) -> str:
        """It must still tell its row from the others. A document's is ours, and is looked up."""
        is_plain = _PLAIN_ID.fullmatch(given) or (origin or "").startswith("docs:")
        if is_plain or (scrubbed := self.scrub(given)) == given:
            return given
        digest = blake2b(given.encode(errors="replace"), digest_size=4).hexdigest()
        return f"{scrubbed[: limits.NAME_CHARACTERS - 9]}#{digest}"

    def scrub(self, value: Any, key: str = "") -> Any:
        """Redact without judging, so it also serves for what predates today's rules."""
        if isinstance(value, str):
            return self._scrub_text(value, key)
        if isinstance(value, dict):
            # As in {"name": "DB_PASSWORD", "value": ...}.
            paired = str(value.get("name") or value.get("key") or "")[:_LABEL_CHARACTERS]
            return {
                self.identifier(str(name)): self.scrub(item, paired if name == "value" else name)
                for name, item in value.items()
            }
        if isinstance(value, list | tuple):
            return type(value)(self.scrub(item, key) for item in value)
        return value

    def _scrub_text(self, value: str, key: str) -> str:
        if (public := without_private(value, closed_only=self._is_output)) != value:
            self.private_spans += 1
        if not self._redacting:
            return public
        is_label = len(public) < _LABEL_CHARACTERS
        value, kinds = (_redacted_label if is_label else _redacted)(public, key)
        self.redacted += kinds
        return value

    def notice(self) -> dict[str, Any]:
        """What a reply says of it."""
        notice: dict[str, Any] = {"redacted": sorted(set(self.redacted))} if self.redacted else {}
        if self.private_spans:
            notice["privateSpans"] = self.private_spans
        return notice | unchecked_notice(self.unchecked)


def attachment_encoding(attachment: Attachment) -> str | None:
    """An encoding that reads it as text and writes it back unchanged. None for binary data."""
    if attachment.text is not None:
        return "utf-8"
    # Secrets are ASCII, and Latin-1 gives every other byte back as it was.
    encoding = _BYTE_ORDER_MARKS.get(attachment.data[:2], "latin-1")
    try:
        return None if _BINARY.search(attachment.data.decode(encoding)) else encoding
    except UnicodeError:
        return None


def attachment_texts(attachment: Attachment) -> Iterator[str]:
    """Every text it may hold. Unless it is UTF-8, any of the encodings may be mixed into it."""
    others = () if attachment.text is not None else ("latin-1", *_BYTE_ORDER_MARKS.values())
    return (attachment.data.decode(encoding, "replace") for encoding in ("utf-8", *others))


def unchecked_notice(names: list[str]) -> dict[str, Any]:
    shown = ", ".join(names[:5]) + ", …" * (len(names) > 5)
    warning = f"Not checked for secrets, since only text can be: {shown}."
    return {"unchecked": names, "warning": warning} if names else {}


def _redacted(text: str, key: str) -> tuple[str, list[str]]:
    # Its patterns take 20 ms to compile, which a command that only reads need not spend.
    from backstory.text import secret_values, secrets

    text, kinds = secrets.redact(text)
    if key and not kinds and secret_values.has_cue(key):
        given = f'{key}="{text}"'
        for secret in secrets.find_secrets(given):
            if secret.start > len(key):
                # Only its key says that this value is a secret.
                return f"[REDACTED:{secret.kind}]", [secret.kind]
    return text, kinds


_redacted_label = lru_cache(maxsize=1024)(_redacted)


def _is_clean_label(name: str, value: object) -> bool:
    if name == "metadata" and isinstance(value, dict) and len(value) < 5 and "value" not in value:
        # Such as the agent and the branch of a transcript's turn.
        return all(
            type(key) is type(text) is str and len(text) < 200 and _is_clean(name, text, key)
            for key, text in value.items()
        )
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
    if draft.superseded_by:
        draft.superseded_by = cleaner.identifier(storable(draft.superseded_by), draft.origin)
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
