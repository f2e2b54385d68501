"""Finding the secrets that were stored before redaction knew them, and redacting them in place."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backstory.entries import erasure, records, snapshot
from backstory.entries.cleaner import Cleaner
from backstory.errors import BackstoryError
from backstory.model import Draft, Filter, Progress, Reply, no_progress
from backstory.store import Store

# Stands among the kinds of secret for a `<private>` span.
PRIVATE = "private"
_BATCH = 200


class Finding(NamedTuple):
    entry_id: int
    kinds: list[str]


def findings(store: Store) -> list[Finding]:
    with store.db.reading():
        return [
            Finding(draft.number or 0, kinds)
            for draft in _drafts(store, snapshot.EVERYTHING)
            if (kinds := _kinds_in(draft))
        ]


def redact_stored(store: Store, progress: Progress) -> Reply:
    """Redact the journal and its automatic backups. A new version would keep the secret."""
    found = _redact_all(store, progress)
    for backup in store.backups.listed():
        with suppress(BackstoryError, OSError):
            if backup.is_automatic and _holds_any(backup.path):
                with erasure.opened(backup.path, rewrite=True) as copy:
                    _redact_all(copy, no_progress)
    reply: Reply = {"redactedEntries": [one.entry_id for one in found]}
    if found:
        kinds = {kind for one in found for kind in one.kinds}
        reply |= {"redacted": secrets} if (secrets := sorted(kinds - {PRIVATE})) else {}
        if PRIVATE in kinds:
            reply["privateSpans"] = sum(PRIVATE in one.kinds for one in found)
        reply["warning"] = "Revoke these secrets all the same. " * bool(secrets) + (
            "Exports, the agents' own transcripts and the backups that you made still hold the "
            "text. `backstory backup` and then `backstory backup prune --keep-count 1` leave one "
            "clean backup."
        )
        erasure.scrub(store, thorough=True)
    return reply


def _holds_any(backup: Path) -> bool:
    with erasure.opened(backup) as copy:
        return bool(findings(copy))


def _redact_all(store: Store, progress: Progress) -> list[Finding]:
    found = findings(store)
    for start in range(0, len(found), _BATCH):
        with store.writing():
            for entry_id, _ in found[start : start + _BATCH]:
                _redact(store, entry_id)
            store.erasure.note_removal()
        progress("Redacting", min(start + _BATCH, len(found)), len(found))
    return found


def _drafts(store: Store, where: Filter) -> Iterator[Draft]:
    return (draft for draft in snapshot.whole(store, where) if isinstance(draft, Draft))


def _kinds_in(draft: Draft) -> list[str]:
    cleaner = Cleaner(redacting=True)
    for fields in (records.fields_of(draft), *(old.fields for old in draft.history)):
        cleaner.stored(fields)
    cleaner.scrub([*draft.collections, *(link.description for link in draft.links)])
    for attachment in draft.attachments:
        cleaner.scrub(attachment.name)
        cleaner.attached(attachment)
    return sorted({*cleaner.redacted, *[PRIVATE] * bool(cleaner.private_spans)})


def _redact(store: Store, entry_id: int) -> None:
    cleaner = Cleaner(redacting=True)
    if not (entry := store.entries.get(entry_id)):
        return
    store.entries.update(entry_id, cleaner.stored(records.fields_of(entry)))
    store.redaction.drop_unused_tags(entry.tags)
    for old in store.versions.of([entry_id]).get(entry_id, ()):
        if changes := cleaner.stored(old.fields):
            store.redaction.rewrite_version(entry_id, old.version, old.fields | changes)
    for link in store.links.touching([entry_id]):
        if (description := cleaner.scrub(link.description)) != link.description:
            store.redaction.rewrite_link(link.id, description)
    for name in store.collections.of([entry_id]).get(entry_id, ()):
        store.collections.remove(name, entry_id)
        store.collections.add(cleaner.scrub(name) or "private", entry_id)
    for info in store.attachments.of([entry_id]).get(entry_id, ()):
        if attachment := store.attachments.get(entry_id, info.name):
            store.attachments.remove(entry_id, info.name)
            name = cleaner.scrub(info.name)
            while not name or store.attachments.get(entry_id, name):
                name = f"_{name}"
            store.attachments.add(
                entry_id, attachment._replace(name=name, data=cleaner.attached(attachment))
            )
