"""The journal's side of carrying everything: recording its changes, and taking in those of others.

Every method runs inside the caller's transaction.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from backstory.entries import clashes, records
from backstory.entries.clashes import Edit
from backstory.entries.cleaner import Cleaner
from backstory.entries.erasure import erase_version
from backstory.model import Draft, Entry
from backstory.store import Store
from backstory.store.sync import Synced
from backstory.sync.outgoing import (
    ATTACHMENT,
    COLLECTION,
    COLUMNS,
    DELETED,
    DIGESTED_FIELDS,
    LINK,
    SUCCESSOR,
    UNNAMED,
    Outgoing,
    attachment_part,
    is_pointer,
    name_of,
    outgoing,
    redacted,
    text_digest,
    texts_of,
)
from backstory.sync.revisions import RevisionGraph


class Incoming(NamedTuple):
    name: str
    draft: Draft
    graph: RevisionGraph

    def holds_erased(self, known: RevisionGraph) -> bool:
        """Whether it has a version or an attachment that is known to have been erased since."""
        joined = RevisionGraph.of(known.shared())
        joined.join(self.graph)
        attached = map(attachment_part, self.draft.attachments)
        return bool(self.graph.texts() - joined.texts()) or not all(map(joined.value, attached))


def graph_of(synced: Synced) -> RevisionGraph:
    return RevisionGraph.of(json.loads(synced.lineage))


def _with(synced: Synced, graph: RevisionGraph, file: str | None) -> Synced:
    return Synced(synced.entry_id, synced.name, graph.stored(), file, int(bool(graph.held)))


def _merge_heads(graph: RevisionGraph, texts: dict[str, dict[str, Any]]) -> None:
    """Give each head the others' changes that do not collide. Every journal gets the same."""
    heads = graph.heads()
    digests = [str(graph.revisions[name].text) for name in heads]
    if len({*digests}) < 2 or not (base := graph.common_text(heads)):
        return
    # Journals agree only on redacted texts.
    cleaner = Cleaner(redacting=True)
    was, *edits = (redacted(cleaner, texts[digest]) for digest in (base, *digests))
    # A clash that was opened again is still one, though a side is as their ancestor was.
    sides = [texts[digest] for digest in graph.sides(heads, clashes.CLASH)]
    disputed = [name for name in was if any(side[name] != sides[0][name] for side in sides)]
    results = clashes.merged(was, edits, disputed)
    is_one = len({*map(text_digest, results)}) == 1
    for name, before, result in zip(heads, digests, results, strict=True):
        texts.setdefault(digest := text_digest(result), result)
        if is_one or digest != before:
            graph.revise(digest, clashes.MERGE, None, heads if is_one else [name])


class Replica:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.created = 0
        self.updated: set[int] = set()
        # Whether the folder may hold a version or an attachment that has been erased.
        self.has_erased = False

    def read(self, ids: Sequence[int], cleaner: Cleaner | None = None) -> Iterator[Outgoing]:
        entries = self._store.entries.get_many(ids)
        in_order = [entries[entry_id] for entry_id in sorted(entries)]
        return outgoing(self._store, cleaner or Cleaner(redacting=True), in_order)

    def register(self, ids: Sequence[int]) -> None:
        """Give new entries their sync names, which links between them are recorded under."""
        state = self._store.sync
        new = self._store.entries.get_many([*{*ids} - state.of(ids).keys()]).values()
        names = {entry.id: name_of(entry) for entry in new}
        taken = state.named([*names.values()])
        blank = RevisionGraph().stored()
        state.add(
            [
                Synced(e.id, e.uuid if names[e.id] in taken else names[e.id], blank, changed=1)
                for e in new
            ]
        )

    def record(self, ids: Sequence[int]) -> dict[int, Synced]:
        """Add this journal's own changes to these entries' revision graphs."""
        known = self._store.sync.of(ids)
        changed = [entry_id for entry_id, one in known.items() if one.changed]
        for item in self.read(changed) if changed else ():
            synced = known[item.entry.id]
            graph = graph_of(synced)
            before = graph.fingerprint()
            self.has_erased |= item.record_in(graph)
            file = synced.file if graph.fingerprint() == before else None
            known[synced.entry_id] = _with(synced, graph, file)
        self._store.sync.save(known[entry_id] for entry_id in changed)
        return known

    def take(self, batch: Sequence[Incoming], file: str) -> None:
        ids = self._recognise(batch)
        first: dict[str, Incoming] = {}
        for one in batch:
            if one.draft.uuid not in ids and one.name not in ids:
                first.setdefault(one.name, one)
        new = [*{one.draft.uuid: one for one in first.values()}.values()]
        ids |= self._insert(new, file)
        inserted = {id(one) for one in new}
        for one in batch:
            entry_id = ids.get(one.name) or ids.get(one.draft.uuid)
            if entry_id and id(one) not in inserted:
                self._merge(entry_id, one, file)

    def connect(self, entry_id: int) -> None:
        """Make the links and the supersession whose other ends are here by now."""
        store = self._store
        synced = self.record([entry_id]).get(entry_id)
        if not synced or not synced.waiting:
            return
        graph, (item,) = graph_of(synced), self.read([entry_id])
        for part in graph.held:
            if part == SUCCESSOR:
                self._supersede(item.entry, synced.name, graph.value(part))
                continue
            if part in item.handles:
                store.links.remove(item.handles[part])
            kind, _, name = part.removeprefix(LINK).rpartition(":")
            if (link := graph.value(part)) and (target := store.sync.named([name]).get(name)):
                store.links.add(entry_id, target.entry_id, kind, *link)
        self._hold(synced, graph)

    def _recognise(self, batch: Sequence[Incoming]) -> dict[str, int]:
        """The entries that are here already, by name and by UUID."""
        store = self._store
        uuids = {
            one.uuid: one.id for one in store.entries.with_uuids([i.draft.uuid for i in batch])
        }
        source_ids = [one.draft.source_id for one in batch if one.draft.source_id]
        sourced = {(e.origin, e.source_id): e.id for e in store.entries.with_source_ids(source_ids)}
        self.register([*uuids.values(), *sourced.values()])
        named = store.sync.named([one.name for one in batch])
        holders: dict[tuple[str | None, str | None], object] = {**sourced}
        for name, draft, _ in batch:
            source = (draft.origin, draft.source_id)
            if draft.source_id and name not in named and holders.setdefault(source, name) != name:
                # Another machine read another file at the same path.
                draft.origin = None
        return uuids | {name: one.entry_id for name, one in named.items()}

    def _insert(self, batch: Sequence[Incoming], file: str) -> dict[str, int]:
        entries = records.insert(self._store, [replace(one.draft, number=None) for one in batch])
        rows = []
        for (name, _, theirs), entry in zip(batch, entries, strict=True):
            graph = replace(theirs, version=entry.version)
            retired = {SUCCESSOR: entry.superseded_at and UNNAMED}
            graph.hold(retired, {SUCCESSOR, *filter(is_pointer, graph.parts)})
            rows.append(_with(Synced(entry.id, name, ""), graph, file))
        self._store.sync.add(rows)
        self.created += len(rows)
        return {e.uuid: e.id for e in entries} | {row.name: row.entry_id for row in rows}

    def _merge(self, entry_id: int, theirs: Incoming, file: str) -> None:
        synced = self.record([entry_id])[entry_id]
        before, graph = graph_of(synced), graph_of(synced)
        graph.join(theirs.graph)
        self.has_erased |= theirs.holds_erased(graph)
        is_whole = graph.fingerprint() == theirs.graph.fingerprint()
        if graph.fingerprint() == before.fingerprint():
            if is_whole:
                self._store.sync.file_entries(file, [entry_id])
            return
        (item,) = self.read([entry_id])
        entry = item.entry
        if graph.in_order() != before.in_order():
            entry = self._take_texts(item, theirs.draft, before, graph)
            is_whole = graph.fingerprint() == theirs.graph.fingerprint()
        entry = self._take_parts(item._replace(entry=entry), theirs.draft, graph)
        graph.version = entry.version
        self._hold(synced._replace(file=file if is_whole else None), graph)
        self.updated.add(entry_id)

    def _take_texts(
        self, item: Outgoing, theirs: Draft, before: RevisionGraph, joined: RevisionGraph
    ) -> Entry:
        store, entry = self._store, item.entry
        # This journal's own texts override the incoming ones, which are redacted.
        states = [*map(records.restored, store.versions.of([entry.id]).get(entry.id, ()))]
        states.append(records.fields_of(entry))
        texts = {text_digest(text): text for text in texts_of(theirs)}
        for digest, state in zip(item.digests, states, strict=True):
            texts[digest] = {name: state[name] for name in DIGESTED_FIELDS}

        def edit(name: str) -> Edit:
            revision = joined.revisions[name]
            return Edit(texts[str(revision.text)], revision.change, revision.by)

        _merge_heads(joined, texts)
        # The same text reached in two ways is no clash.
        heads = {joined.revisions[name].text: name for name in joined.heads()}
        shown = heads.pop(joined.shown(), None) or joined.in_order()[-1]
        rivals = sorted(heads.values(), key=lambda name: name not in before.revisions)
        arrived = [name for name in joined.in_order() if name not in before.revisions]
        if arrived or joined.shown() != before.shown():
            earlier = [edit(name) for name in arrived if name not in (shown, *rivals)]
            entry = clashes.show(store, entry, edit(shown), [*map(edit, rivals)], earlier)
        if erased := before.texts() - joined.texts():
            self.has_erased = True
            (now,) = self.read([entry.id])
            for old, digest in zip(now.draft.history, now.digests, strict=False):
                if digest in erased:
                    erase_version(store, entry, old)
        return entry

    def _take_parts(self, item: Outgoing, theirs: Draft, graph: RevisionGraph) -> Entry:
        """Apply the merged parts. Links and supersession wait for `connect`."""
        store, entry = self._store, item.entry
        differing = [part for part in graph.parts if item.parts.get(part) != graph.value(part)]
        attachments = {attachment_part(one): one for one in theirs.attachments}
        # Apply removals first, which frees an attachment's name.
        for part in sorted(differing, key=lambda part: bool(graph.value(part))):
            value = graph.value(part)
            if part == DELETED and bool(value) != bool(entry.deleted_at):
                change = "delete" if value else "undelete"
                entry = records.revise(store, entry, {"deleted_at": value}, change)
            elif part in (DELETED, *COLUMNS):
                store.entries.update(entry.id, {"deleted_at" if part == DELETED else part: value})
            elif part.startswith(COLLECTION) and value:
                store.collections.add(part.removeprefix(COLLECTION), entry.id)
            elif part.startswith(COLLECTION):
                store.collections.remove(item.handles[part], entry.id)
            elif part.startswith(ATTACHMENT) and not value:
                self.has_erased = store.attachments.remove(entry.id, item.handles[part])
            elif attachment := attachments.get(part):
                if store.attachments.get(entry.id, attachment.name):
                    attachment = attachment._replace(name=f"{part[-6:]}-{attachment.name}")
                    store.attachments.remove(entry.id, attachment.name)
                store.attachments.add(entry.id, attachment)
        return entry

    def _supersede(self, entry: Entry, name: str, target: str | None) -> None:
        store = self._store
        if target == UNNAMED:
            return records.retire(store, entry)
        if not target:
            return records.reinstate(store, entry)
        if not (found := store.sync.named([target]).get(target)):
            return None
        successor = records.require(store, found.entry_id, deleted_too=True)
        if records.closes_circle(store, entry, successor) and self._breaks_circle_at(
            entry, name, successor
        ):
            return records.reinstate(store, entry)
        since = entry.superseded_at or max(entry.timestamp, successor.timestamp)
        return records.supersede(store, entry, successor, since)

    def _breaks_circle_at(self, entry: Entry, name: str, successor: Entry) -> bool:
        """Whether a circle is to be broken at this entry. If at another, that is done here.

        Two machines can each supersede the other's entry. In every journal, the one whose name
        comes first then stands.
        """
        circle = [successor.id]
        while (following := self._store.entries.successor_id(circle[-1])) not in (None, entry.id):
            circle.append(int(following or 0))
        first = min(self.record(circle).values(), key=lambda one: one.name, default=None)
        if not first or name <= first.name:
            return True
        standing = records.require(self._store, first.entry_id, deleted_too=True)
        records.reinstate(self._store, standing)
        self._hold(first, graph_of(first))
        return False

    def _hold(self, synced: Synced, graph: RevisionGraph) -> None:
        """Save a graph after the journal has been made to follow it as far as it can."""
        (item,) = self.read([synced.entry_id])
        graph.hold(item.parts, {*filter(is_pointer, (*graph.parts, *item.parts))})
        # An attachment that had to be renamed is a change of this journal's own.
        file = None if graph.observe(item.parts) else synced.file
        self._store.sync.save([_with(synced, graph, file)])
