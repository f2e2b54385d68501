"""The journal's side of a team's folder: the notes that are in it, or should be."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from uuid import uuid5

from backstory.checkout.repository import Repository
from backstory.entries import clashes, records
from backstory.entries.clashes import Edit, history_of
from backstory.entries.cleaner import Cleaner
from backstory.entries.sharing import LastSynced, folders_of, sharing_of
from backstory.model import Draft, Entry, Fields
from backstory.projects.lookup import Project
from backstory.status.outbound import shareable_rivals
from backstory.store import Store
from backstory.store.sources import tombstones_of
from backstory.sync.note_files import FIELDS, UNSHARED, Heading, Note, Text, day_in, text_of
from backstory.sync.outgoing import NAMESPACE
from backstory.sync.revisions import digest_of
from backstory.text.times import now

_BLANK = {name: getattr(Fields(content=""), name) for name in FIELDS}


class Owner(NamedTuple):
    """Whose folder it is."""

    project: Project
    # What an entry's `sharing` calls the folder.
    key: str
    repository: Repository | None
    # None on the default branch, and outside git.
    branch: str | None


def uuid_tombstone(uuid: str) -> str:
    return tombstones_of(Fields(content="", uuid=uuid))[0]


def text_in(fields: Mapping[str, Any], cleaner: Cleaner | None = None) -> Text:
    return text_of(cleaner or Cleaner(redacting=True), fields)


class SharedNotes:
    """Only through this does a folder reach the journal, so it can touch no other entry."""

    def __init__(self, store: Store, place: Owner, written_here: Sequence[str] = ()) -> None:
        """`written_here` has tombstones of the notes that release 0.2 knew to be in the folder."""
        self.store, self.place = store, place
        self.has_changed = False
        # By entry id. `by_id` and `copies` lead there from a note's id; `copies` on this branch.
        self.last: dict[int, LastSynced] = {}
        self.by_id: dict[str, int] = {}
        self.copies: dict[str, int] = {}
        self.other_copies: dict[int, LastSynced] = {}
        # Marked for sharing and never written; and moved to another project since written.
        self.marked: set[int] = set()
        self.moved: set[int] = set()
        self._keys: dict[int, str] = {}
        project, known = place.project, set(written_here)
        for entry_id, uuid, its_project, sharing in store.sync.shared():
            is_here = its_project in project.names
            for key, last in folders_of(sharing).items():
                if key.partition("\n")[0] != place.key:
                    continue
                if last.project:
                    is_ours = last.project in project.names or last.clone == project.checkout
                else:
                    is_ours = is_here or (bool(known) and uuid_tombstone(uuid or "") in known)
                if is_ours:
                    self._keys[entry_id] = key
                    self._index(entry_id, last)
            if entry_id in self.last and not is_here:
                self.moved.add(entry_id)
            elif entry_id not in self._keys and is_here:
                self.marked.add(entry_id)

    def _index(self, entry_id: int, last: LastSynced) -> None:
        if not last.branch:
            self.last[entry_id], self.by_id[last.id] = last, entry_id
        elif (last.branch, last.clone) == (self.place.branch, self.place.project.checkout):
            self.last[entry_id], self.copies[last.id] = last, entry_id
        elif last.clone == self.place.project.checkout:
            self.other_copies[entry_id] = last

    def entry(self, entry_id: int) -> Entry:
        return records.require(self.store, entry_id, deleted_too=True)

    def id_here(self, note_id: str) -> int | None:
        return self.copies.get(note_id) or self.by_id.get(note_id)

    def record(self, entry_id: int, last: LastSynced | None) -> None:
        """None makes it a note that has yet to be written."""
        if last == self.last.get(entry_id):
            return
        self.has_changed = True
        folders = folders_of(self.entry(entry_id).sharing)
        folders.pop(self._keys.pop(entry_id, ""), None)
        if old := self.last.pop(entry_id, None):
            (self.copies if old.branch else self.by_id).pop(old.id, None)
        if last:
            last, key = self.stamped(last), self.place.key
            # A note that was moved is remembered in both projects, until its old file is removed.
            if key in folders and entry_id in self.moved:
                key = f"{key}\n{last.project}"
            elif key in folders:
                folders[f"{key}\n{folders[key].project}"] = folders[key]
            folders[key], self._keys[entry_id] = last, key
            self._index(entry_id, last)
        self.store.entries.update(entry_id, {"sharing": sharing_of(folders)})

    def note_inserted(self, entry_id: int, last: LastSynced) -> None:
        """For an entry that was stored with `last` already in its `sharing`."""
        self._keys[entry_id], self.has_changed = self.place.key, True
        self._index(entry_id, last)

    def change(self, entry_id: int, **changes: Any) -> None:
        self.record(entry_id, self.last[entry_id]._replace(**changes))

    def stamped(self, last: LastSynced) -> LastSynced:
        return last._replace(project=self.place.project.name, clone=self.place.project.checkout)

    def texts(self, entry: Entry, cleaner: Cleaner | None = None) -> tuple[Text, list[Text]]:
        """What its file should say, and the rivals of that."""
        rivals = shareable_rivals(entry, history_of(self.store, entry))
        return text_in(records.fields_of(entry), cleaner), [
            text_in(rival.fields, cleaner) for rival in rivals
        ]

    def in_step(self, entry: Entry, last: LastSynced) -> LastSynced:
        """For an entry that now says what its file does."""
        text, rivals = self.texts(entry)
        base = digest_of([text, []]) if rivals else ""
        return last._replace(own_text=digest_of([text, rivals]), base_text=base)

    def base_of(self, entry: Entry, last: LastSynced) -> dict[str, Any] | None:
        """The entry's fields when it was last in step. None if that version is gone."""
        olds = map(records.restored, reversed(history_of(self.store, entry)))
        wanted = last.base_text or last.own_text
        states = (records.fields_of(entry), *olds)
        return next((one for one in states if digest_of([text_in(one), []]) == wanted), None)

    def is_edited(self, entry: Entry, last: LastSynced) -> bool:
        """A text that another of one's machines took from its own checkout is no edit."""
        if digest_of(self.texts(entry)) == last.own_text:
            return False
        history = history_of(self.store, entry)
        latest = next(iter(clashes.edits_in(history)), None)
        if not latest or latest.change != clashes.SYNC:
            return True
        # A missing version means that a conflicting edit was erased, so rewrite the file.
        kept = sum(old.version >= latest.version for old in history)
        return kept < entry.version - latest.version

    def is_ahead(self, entry: Entry, last: LastSynced) -> bool:
        """Whether the entry has a change that its file lacks."""
        is_shown_wrongly = bool(entry.deleted_at) != last.is_removed
        if is_shown_wrongly or entry.deleted_at:
            return is_shown_wrongly
        is_replaced = self.successor(entry) != self.filed_successor(last)
        return is_replaced or last.is_renamed or self.is_edited(entry, last)

    def filed_successor(self, last: LastSynced) -> str | None:
        """The id of the successor that its file names, or `UNSHARED`."""
        if not last.successor or last.successor == UNSHARED:
            return last.successor
        # Release 0.2 recorded the name of the successor's file.
        by_name = (entry_id for entry_id, one in self.last.items() if one.file == last.successor)
        named = self.by_id.get(last.successor) or next(by_name, None)
        return self.last[named].id if named else None

    def has_held(self, entry: Entry, note: Note) -> bool:
        olds = (old.fields for old in history_of(self.store, entry))
        said = (text_in(state)["content"] for state in (records.fields_of(entry), *olds))
        return note.text["content"] in said

    def successor(self, entry: Entry) -> str | None:
        """The id of the note that has superseded it, or `UNSHARED`."""
        if not entry.superseded_at:
            return None
        later = (one.id for one in records.successors(self.store, entry) if not one.deleted_at)
        shared = (self.last[one] for one in later if one in self.last)
        return next((last.id for last in shared if not last.is_removed), UNSHARED)

    def uuids_for(self, headings: Sequence[Heading]) -> dict[str, str | None]:
        """For notes that have no entry: the UUID to give each, or None if it was erased."""
        store, name = self.store, self.place.project.name
        derived = {one.id: str(uuid5(NAMESPACE, f"{name}\n{one.id}")) for one in headings}
        # A fork's notes have the same UUIDs, and a file can claim that of a private note.
        asked = [*derived.values(), *(one.uuid for one in headings)]
        taken = {one.uuid for one in store.entries.with_uuids(asked)}
        free = {
            one.id: [uuid for uuid in (one.uuid, derived[one.id]) if uuid and uuid not in taken]
            for one in headings
        }
        erased_names = store.sources.known_tombstones(
            [uuid_tombstone(u) for some in free.values() for u in some]
        )
        return {
            note_id: None if any(uuid_tombstone(uuid) in erased_names for uuid in some) else some[0]
            for note_id, some in free.items()
            if some
        }

    def adopt(self, entry: Entry, note: Note) -> None:
        """Pair a file with the note it was written from, by a sync that was killed just after."""
        olds = map(records.restored, reversed(history_of(self.store, entry)))
        texts = map(text_in, (records.fields_of(entry), *olds))
        same = next((text for text in texts if _says_the_same(text, note.text)), None)
        own_text = digest_of([same, note.rivals]) if same else ""
        self.record(entry.id, LastSynced(note.id, note.file, note.digest, own_text))

    def add(self, notes: Sequence[Note], uuids: Sequence[str]) -> list[int]:
        project, drafts, lasts = self.place.project, [], []
        for note, uuid in zip(notes, uuids, strict=True):
            fields: Text = {"timestamp": day_in(note.file) or now()} | note.text
            own_text = digest_of([text_in(fields), []])
            lasts.append(
                last := self.stamped(LastSynced(note.id, note.file, note.digest, own_text))
            )
            draft = Draft(**fields, uuid=uuid, project=project.name, checkout=project.checkout)
            draft.is_personal, draft.sharing = False, sharing_of({self.place.key: last})
            drafts.append(draft)
        entries = records.insert(self.store, drafts)
        for entry, note, last in zip(entries, notes, lasts, strict=True):
            self.note_inserted(entry.id, last)
            if note.rivals:
                self.record(entry.id, self.in_step(self.show(entry, note.text, note.rivals), last))
        return [entry.id for entry in entries]

    def take_text(self, entry: Entry, note: Note) -> None:
        """Follow a file. An edit made here is merged in, and loses where the two collide."""
        last, (text, rivals) = self.last[entry.id], self.texts(entry)
        theirs = {"timestamp": entry.timestamp} | note.text
        shown, lost, by = theirs, [], note.edited_by or note.text.get("author")
        if self.is_edited(entry, last) and not _says_the_same(text, note.text):
            own = {"author": theirs.get("author")} | text
            if base := self.base_of(entry, last):
                own, shown = clashes.merged(text_in(base), [text, theirs])
            lost = [_set(one) for one in (*rivals, own) if _set(one) != _set(shown)]
            # The file's signature alone is no reason to keep this journal's text a second time.
            signed = {"author": theirs.get("author")} | text
            lost = [text if one == signed else one for one in lost if one not in note.rivals]
        if lost or _set(shown) != theirs:
            self.show(entry, shown, [*lost[::-1], *note.rivals], by, theirs)
            # The note is ahead of its file.
            last = last._replace(own_text="", base_text=digest_of([text_in(theirs), []]))
        else:
            if not _says_the_same(text, note.text) or rivals != note.rivals:
                entry = self.show(entry, theirs, note.rivals, by)
            last = self.in_step(entry, last)
        self.record(entry.id, last._replace(file_text=note.digest))

    def show(
        self,
        entry: Entry,
        text: Text,
        rivals: Sequence[Text],
        by: str | None = None,
        merged_from: Text | None = None,
    ) -> Entry:
        """Make `text` the entry's. If it merges a file's text, that is kept as a version too."""
        own = text_in(records.fields_of(entry))

        def edit(text: Text, change: str = clashes.SYNC, by: str | None = None) -> Edit:
            # A field that has not changed keeps what redaction took out of it.
            same = {name: getattr(entry, name) for name in own if own[name] == text.get(name)}
            return Edit(_BLANK | {"timestamp": entry.timestamp} | _set(text) | same, change, by)

        is_merged = merged_from is not None and merged_from != _set(text)
        earlier = [edit(merged_from, by=by)] if merged_from and is_merged else []
        shown = edit(text, clashes.MERGE if is_merged else clashes.SYNC, by)
        return clashes.show(self.store, entry, shown, [*map(edit, rivals)], earlier)

    def take_successor(self, entry: Entry, named: str | None) -> None:
        store = self.store
        successor = self.entry(self.by_id[named]) if named in self.by_id else None
        if successor and not records.closes_circle(store, entry, successor):
            if entry.superseded_by != successor.id:
                since = max(entry.timestamp, successor.timestamp)
                records.supersede(store, entry, successor, since)
        elif named != UNSHARED:
            records.reinstate(store, entry)
        elif self.successor(entry) != UNSHARED:
            records.retire(store, entry)
        self.change(entry.id, successor=named)


def _set(text: Mapping[str, Any]) -> Text:
    return {name: value for name, value in text.items() if value}


def _says_the_same(own: Text, filed: Text) -> bool:
    """A file may lack the time, and an entry its author."""
    author = {"author": filed["author"]} if "author" in filed else {}
    return author | own == {"timestamp": own.get("timestamp")} | filed
