"""The journal's side of a team's folder: the notes that are in it, or should be."""

import json
from collections.abc import Sequence
from dataclasses import replace
from uuid import uuid5

from backstory.entries import clashes, records
from backstory.entries.agreed import Agreed, agreed_in
from backstory.entries.clashes import Edit
from backstory.entries.cleaner import Cleaner
from backstory.model import STANDING_FACT_TYPES, Draft, Entry, Fields, Filter, Version
from backstory.projects.lookup import Project
from backstory.store import Store
from backstory.store.entries import decoded
from backstory.store.sources import tombstones_of
from backstory.sync.note_files import (
    FIELDS,
    UNSHARED,
    Note,
    Text,
    day_in,
    is_file_name,
    text_of,
)
from backstory.sync.outgoing import NAMESPACE
from backstory.sync.revisions import digest_of

PRIVATE_TAGS = ("private", "#private")


def uuid_tombstone(uuid: str) -> str:
    return tombstones_of(Fields(content="", uuid=uuid))[0]


class SharedNotes:
    """Only through this does a folder reach the journal, so it can touch no other entry."""

    def __init__(self, store: Store, project: Project, folder: str) -> None:
        self._store, self._project, self._folder = store, project, folder
        self._marked = store.entries.get_many(store.sync.shared(project.names))
        known = ((entry.id, agreed_in(entry, folder)) for entry in self._marked.values())
        self.agreed = {entry_id: agreed for entry_id, agreed in known if agreed}
        self.by_id = {agreed.id: entry_id for entry_id, agreed in self.agreed.items()}

    def entry(self, entry_id: int) -> Entry:
        return records.require(self._store, entry_id, deleted_too=True)

    def agree(self, entry_id: int, agreed: Agreed | None) -> None:
        """None makes it a note that has yet to be written."""
        if agreed == self.agreed.get(entry_id):
            return
        folders = decoded(self.entry(entry_id).sharing, dict) or {}
        folders.pop(self._folder, None)
        if old := self.agreed.pop(entry_id, None):
            self.by_id.pop(old.id, None)
        if agreed:
            folders[self._folder] = agreed._asdict()
            self.agreed[entry_id], self.by_id[agreed.id] = agreed, entry_id
        self._store.entries.update(entry_id, {"sharing": json.dumps(folders)})

    def unwritten(self) -> list[Entry]:
        """The project's standing facts and marked notes that have never been in the folder."""
        where = Filter(projects=self._project.names, entry_types=STANDING_FACT_TYPES)
        found = dict(self._marked)
        for page in self._store.entries.pages(replace(where, content_types=("note",))):
            found |= {entry.id: entry for entry in page}
        return [
            entry
            for entry_id, entry in sorted(found.items())
            if entry_id not in self.agreed and self._may_leave(entry)
            if not (entry.deleted_at or entry.superseded_at)
        ]

    def history(self, entry: Entry) -> list[Version]:
        return self._store.versions.of([entry.id]).get(entry.id, []) if entry.version > 1 else []

    def texts(self, entry: Entry, cleaner: Cleaner | None = None) -> tuple[Text, list[Text]]:
        """What its file should say, and the rivals of that."""
        cleaner = cleaner or Cleaner(redacting=True)
        rivals = [text_of(cleaner, old.fields) for old in clashes.rivals_in(self.history(entry))]
        return text_of(cleaner, records.fields_of(entry)), rivals

    def is_edited(self, entry: Entry, agreed: Agreed) -> bool:
        """A text that another of one's machines took from its own checkout is no edit."""
        if digest_of(self.texts(entry)) == agreed.own_text:
            return False
        history = self.history(entry)
        last = next(iter(clashes.edits_in(history)), None)
        if not last or last.change != clashes.SYNC:
            return True
        # A gap is a rival that was erased, which the file must lose too.
        return sum(old.version >= last.version for old in history) < entry.version - last.version

    def is_astray(self, entry: Entry, agreed: Agreed) -> bool:
        return digest_of(self.texts(entry)) != agreed.own_text and not self.is_edited(entry, agreed)

    def is_ahead(self, entry: Entry, agreed: Agreed) -> bool:
        """Whether its file should be written again."""
        successor, filed = self.successor(entry), agreed.successor
        if filed and (named := self.named(filed)):
            filed = None if self.entry(named).deleted_at else self.agreed[named].file
        elif filed:
            filed = None if is_file_name(filed) else UNSHARED
        return successor != filed or self.is_edited(entry, agreed)

    def named(self, reference: str) -> int | None:
        files = (entry_id for entry_id, agreed in self.agreed.items() if agreed.file == reference)
        return self.by_id.get(reference) or next(files, None)

    def says_the_same(self, entry: Entry, note: Note) -> bool:
        """A file may lack the time, and an entry its author."""
        text, rivals = self.texts(entry)
        author = {"author": note.text["author"]} if "author" in note.text else {}
        return (author | text, rivals) == ({"timestamp": entry.timestamp} | note.text, note.rivals)

    def successor(self, entry: Entry) -> str | None:
        """As its file should name it."""
        if not entry.superseded_at:
            return None
        later = (one for one in records.successors(self._store, entry) if not one.deleted_at)
        return next((self.agreed[one.id].file for one in later if one.id in self.agreed), UNSHARED)

    def uuids_for(self, note: Note) -> list[str]:
        """The one to give its entry, and any other that it may have had before being erased."""
        derived = str(uuid5(NAMESPACE, f"{self._project.name}\n{note.id}"))
        # A fork's notes have the same UUIDs, and a file can claim that of a private note.
        is_free = note.uuid and not self._store.entries.with_uuids([note.uuid])
        return [note.uuid, derived] if is_free else [derived]

    def is_erased(self, note: Note) -> bool:
        tombstones = [*map(uuid_tombstone, self.uuids_for(note))]
        return note.id not in self.by_id and bool(self._store.sources.buried(tombstones))

    def adopt(self, note: Note) -> int | None:
        """The note that a file was written from, by a sync that was killed before it took note."""
        for found in self._store.entries.with_uuids([note.uuid]) if note.uuid else ():
            entry, cleaner = self.entry(found.id), Cleaner(redacting=True)
            states = [*(old.fields for old in self.history(entry)), records.fields_of(entry)]
            said = [text_of(cleaner, state)["content"] for state in states]
            if (
                self._may_leave(entry)
                and found.id not in self.agreed
                and note.text["content"] in said
            ):
                own_text = digest_of(self.texts(entry)) if self.says_the_same(entry, note) else ""
                self.agree(entry.id, Agreed(note.id, note.file, note.digest, own_text))
                return entry.id
        return None

    def add(self, note: Note) -> int | None:
        uuid = self.uuids_for(note)[0]
        if self._store.entries.with_uuids([uuid]):
            return None  # it was moved to another project
        fields: Text = {"timestamp": day_in(note.file) or ""} | note.text
        draft = Draft(**fields, uuid=uuid, project=self._project.name, is_personal=False)
        (entry,) = records.insert(self._store, [draft])
        if note.rivals:
            entry = self._show(entry, note, [])
        own_text = digest_of(self.texts(entry))
        self.agree(entry.id, Agreed(note.id, note.file, note.digest, own_text))
        return entry.id

    def take_text(self, entry: Entry, note: Note) -> None:
        """Of two edits, the folder's is shown, since that is the one which every journal has."""
        agreed = self.agreed[entry.id]
        text, rivals = self.texts(entry)
        is_same = self.says_the_same(entry, note)
        signature = {"author": note.text.get("author")}
        lost = [*rivals, text] if self.is_edited(entry, agreed) and not is_same else []
        lost = [
            one
            for one in lost
            if note.text not in (one, signature | one) and one not in note.rivals
        ]
        if not is_same:
            entry = self._show(entry, note, lost)
        # With a rival that the file lacks, the note is ahead of its file.
        own_text = "" if lost else digest_of(self.texts(entry))
        self.agree(entry.id, agreed._replace(file_text=note.digest, own_text=own_text))

    def take_successor(self, entry: Entry, named: str | None) -> None:
        store = self._store
        successor_id = self.named(named) if named else None
        if successor_id and not records.closes_circle(store, entry, self.entry(successor_id)):
            if entry.superseded_by != successor_id:
                successor = self.entry(successor_id)
                records.supersede(
                    store, entry, successor, max(entry.timestamp, successor.timestamp)
                )
        elif not named or successor_id or is_file_name(named):
            # A successor whose file is gone was deleted, or is not merged yet.
            records.reinstate(store, entry)
        elif self.successor(entry) != UNSHARED:
            records.retire(store, entry)

    def _show(self, entry: Entry, note: Note, lost: Sequence[Text]) -> Entry:
        blank = {name: getattr(Fields(content=""), name) for name in FIELDS}
        blank["timestamp"] = entry.timestamp
        rivals = [Edit(blank | one) for one in (*lost[::-1], *note.rivals)]
        if lost and lost[-1] == self.texts(entry)[0]:
            rivals[0] = Edit({})  # it is there already, with what redaction took out of it
        shown = Edit(blank | note.text, by=note.edited_by or note.text.get("author"))
        return clashes.show(self._store, entry, shown, rivals)

    def _may_leave(self, entry: Entry) -> bool:
        is_chosen = entry.entry_type in STANDING_FACT_TYPES or entry.sharing is not None
        is_ours = entry.project in self._project.names and entry.content_type == "note"
        return is_chosen and is_ours and not is_private(entry)


def is_private(entry: Entry) -> bool:
    return any(tag.lower() in PRIVATE_TAGS for tag in entry.tags)
