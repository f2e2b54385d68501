"""An entry as other journals see it: redacted, and divided into its text and its other parts."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from backstory.entries import clashes, records, snapshot
from backstory.entries.cleaner import Cleaner
from backstory.model import EDITABLE_FIELDS, Attachment, Draft, Entry, Fields
from backstory.parameters import storable
from backstory.store import Store
from backstory.sync.revisions import RevisionGraph, digest_of

# A project's entries are moved all at once, which must not clash with edits to them.
DIGESTED_FIELDS = tuple(name for name in (*EDITABLE_FIELDS, "role") if name != "project")
# Parts that are one column each.
COLUMNS = ("project", "sharing")
DELETED, SUCCESSOR = "deleted", "successor"
# The rest of such a part's name says which one it is.
LINK, ATTACHMENT, COLLECTION = "link:", "attachment:", "collection:"
# The successor of an entry that was superseded by something which does not travel.
UNNAMED = "?"
NAMESPACE = UUID("0b5c6a4e-6f0d-4a53-9d1e-7c1f3b8a52e9")

_WORDING = (
    "content",
    "title",
    "thread",
    "author",
    "role",
    "tags",
    "files",
    "metadata",
    "project",
    "project_owner",
    "issue_url",
    "pr_url",
    "workflow_name",
)


def name_of(entry: Fields) -> str:
    """Two machines that read the same commit or file give it two UUIDs, but one name."""
    if not (entry.origin and entry.source_id):
        return entry.uuid
    # Two machines may have different files at one path.
    digest = entry.source_digest if is_from_a_file(entry) else None
    return str(uuid5(NAMESPACE, json.dumps([entry.origin, entry.source_id, digest])))


def is_from_a_file(entry: Fields) -> bool:
    return (entry.origin or "").startswith("file:")


def is_pointer(part: str) -> bool:
    return part == SUCCESSOR or part.startswith(LINK)


def text_digest(fields: Mapping[str, Any]) -> str:
    values = ((name, fields.get(name)) for name in DIGESTED_FIELDS)
    return digest_of({name: value for name, value in values if value or value is False})


def texts_of(draft: Draft) -> list[dict[str, Any]]:
    """Of each version, the current one last."""
    states = [*map(records.restored, draft.history), records.fields_of(draft)]
    return [{name: state[name] for name in DIGESTED_FIELDS} for state in states]


def attachment_part(attachment: Attachment) -> str:
    """By its data too, so that two files of one name are both kept."""
    digest = blake2b(attachment.name.encode() + b"\0" + attachment.data, digest_size=12)
    return ATTACHMENT + digest.hexdigest()


def redacted(cleaner: Cleaner, fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: cleaner.scrub(value) if value and name in _WORDING else value
        for name, value in fields.items()
    }


class Outgoing(NamedTuple):
    entry: Entry
    # Redacted, as is all that follows.
    draft: Draft
    # Of each version's text, the current one last.
    digests: list[str]
    parts: dict[str, Any]
    # What the journal calls each link, attachment and collection among the parts.
    handles: dict[str, Any]

    def record_in(self, graph: RevisionGraph) -> bool:
        """Add what has been done here since. Returns whether anything was erased."""
        history = self.draft.history
        numbers = [*(old.version for old in history), self.entry.version]
        made = [("sync", None), *((old.change, old.changed_by) for old in history)]
        states = [*map(records.restored, history), records.fields_of(self.draft)]
        last, tip = graph.shown(), next(reversed(graph.in_order()), "")
        for at, (number, digest) in enumerate(zip(numbers, self.digests, strict=True)):
            change, by = made[at]
            is_new = number > graph.version
            # Another program may change the current text without making a version.
            differs = digest != last and (is_new or number == self.entry.version)
            if not (differs or (is_new and change == records.SETTLE)):
                continue
            parents: Iterable[str] = graph.leaves()
            if tip and clashes.rivals_of(states[at], history[:at]):
                # The clash stays open: a winner stands beside its rival, and an edit follows it.
                parents = graph.revisions[tip].parents if change == clashes.CLASH else [tip]
            tip = graph.revise(last := digest, change, by, parents)
        while graph.shown() != last:
            tip = graph.revise(str(last), clashes.SYNC, None, [tip])
        graph.version = self.entry.version
        changed = graph.observe(self.parts)
        is_detached = any(p.startswith(ATTACHMENT) and p not in self.parts for p in changed)
        return graph.keep_only(self.digests) or is_detached


def outgoing(store: Store, cleaner: Cleaner, entries: Sequence[Entry]) -> Iterator[Outgoing]:
    """One at a time, since attachments can be large."""
    links = store.links.touching([entry.id for entry in entries])
    targets = {link.to_entry_id for link in links} | {e.superseded_by or 0 for e in entries}
    names = {entry_id: one.name for entry_id, one in store.sync.of([*targets]).items()}
    for entry, draft, own_links in snapshot.with_details(store, entries):
        cleaner.expect(draft.content_type)
        for name, value in redacted(cleaner, {n: getattr(draft, n) for n in _WORDING}).items():
            setattr(draft, name, value)
        # PostgreSQL refuses some of what another program can put in a SQLite file.
        draft.content = storable(draft.content)
        draft.auto_context = draft.auto_context and cleaner.scrub(draft.auto_context)
        draft.history = [
            old._replace(fields=redacted(cleaner, old.fields)) for old in draft.history
        ]
        parts = {name: getattr(draft, name) for name in COLUMNS} | {DELETED: draft.deleted_at}
        parts[SUCCESSOR] = names.get(entry.superseded_by or 0) or (entry.superseded_at and UNNAMED)
        handles: dict[str, Any] = {}
        for link in own_links:
            if target := names.get(link.to_entry_id):
                part = f"{LINK}{link.relationship_type}:{target}"
                parts[part] = [cleaner.scrub(link.description), link.created_at]
                handles[part] = link.id
        draft.links = [
            one._replace(description=cleaner.scrub(one.description)) for one in draft.links
        ]
        collections, draft.collections = draft.collections, cleaner.scrub(draft.collections)
        for name, shown in zip(collections, draft.collections, strict=True):
            handles[COLLECTION + shown] = name
        for place, attachment in enumerate(draft.attachments):
            draft.attachments[place] = cleaner.attachment(attachment)
            handles[attachment_part(draft.attachments[place])] = attachment.name
        parts = dict.fromkeys(handles, True) | {k: v for k, v in parts.items() if v is not None}
        yield Outgoing(entry, draft, [*map(text_digest, texts_of(draft))], parts, handles)
