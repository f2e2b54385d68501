"""Keeping a project's shared notes in step with a team's folder.

The journal is one and checkouts are many, so a note follows a file only when that file changes in
the checkout being read, and git is asked whether a file is missing or merely out of date.
"""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from backstory.checkout.folder_history import FolderHistory
from backstory.context import Context
from backstory.entries import records
from backstory.entries.agreed import Agreed
from backstory.entries.cleaner import Cleaner
from backstory.errors import InvalidInput
from backstory.model import Checkpoint, Entry, Problem, origin_of
from backstory.projects.lookup import Project
from backstory.sync import note_files
from backstory.sync.note_files import ERASED, NOTHING, Note, NoteFiles, erasure_mark
from backstory.sync.revisions import digest_of
from backstory.sync.shared_notes import SharedNotes, is_private, uuid_tombstone
from backstory.text.times import now

_GONE = "gone"


@dataclass
class Received:
    created: set[int] = field(default_factory=set)
    updated: set[int] = field(default_factory=set)
    deleted: set[int] = field(default_factory=set)
    erased: set[int] = field(default_factory=set)


@dataclass
class Plan:
    """What the folder lacks."""

    notes: dict[int, Note] = field(default_factory=dict)
    # Files of notes that were deleted, with their entries, and of those that were erased.
    deleted: dict[str, int] = field(default_factory=dict)
    erased: list[str] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    # Changes that this checkout is not the place for.
    waiting: list[Problem] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.notes or self.deleted or self.erased or self.marks)


class TeamFolder:
    def __init__(self, context: Context, project: Project, root: Path | None, path: Path) -> None:
        """`root` is that of the checkout which `path` is in, if any."""
        if path.resolve() != path:
            raise InvalidInput(f"{path} is a link, which is not followed.", "Make it a folder.")
        self._context, self._store, self._project = context, context.personal.store, project
        self._root, self.path = root, path
        self._origin = origin_of("shared", f"{project.name}\n{os.fspath(path)}")
        self._key = path.relative_to(root).as_posix() if root else origin_of("folder", str(path))
        self.files = NoteFiles(path)
        self.received = Received()
        self.cleaner = Cleaner(redacting=True)
        # By each note's erasure mark: what its file last said here, and the entry's tombstone.
        self._seen: dict[str, Any] = {}
        self._notes: dict[str, Note] = {}

    @cached_property
    def history(self) -> FolderHistory:
        return FolderHistory(self._root, self.path)

    def state(self, name: str) -> dict[str, Any]:
        return self._store.sources.checkpoint(self._origin, name)

    def remember(self, name: str, state: dict[str, Any]) -> None:
        self._store.sources.save_checkpoint(self._origin, Checkpoint(name, state))

    def has_changed(self) -> bool:
        read = self.state("read")
        return read.get("signature") != self.files.signature() if read else self.path.is_dir()

    def read(self) -> None:
        notes = self.files.notes(Cleaner(self._context.redact))
        outdated = self.history.outdated
        with self._store.writing():
            self._seen, shared = self.state("seen"), self._shared()
            held_back = self._erase(shared)
            self._notes = {note.id: note for note in notes}
            current = [n for n in notes if erasure_mark(n.id) not in self.files.marks]
            changed = {note.id for note in current if self._last_seen(note.id) != note.stamp}
            taken = [note for note in current if self._take(shared, note, outdated.get(note.file))]
            self._take_deletions(shared, current)
            for note in taken:
                self._take_successor(shared, note, is_changed=note.id in changed)
            self._save(shared, None if held_back else self.files.signature())

    def plan(self) -> Plan:
        """Call after `read`."""
        shared, plan = self._shared(), Plan()
        skipped = {problem.place for problem in self.files.problems}
        for entry in shared.unwritten():
            text, _ = shared.texts(entry)
            # Not yet recorded, but its predecessor's file must be able to name it.
            shared.agreed[entry.id] = Agreed(entry.uuid, note_files.file_name(entry.uuid, text))
        for entry_id, agreed in shared.agreed.items():
            entry, note = shared.entry(entry_id), self._notes.get(agreed.id)
            file = note.file if note else agreed.file
            is_new = not agreed.file_text or agreed.is_removed
            is_asked = is_new or (agreed.is_wanted and not note)
            if entry.deleted_at:
                if note and not agreed.is_removed and file not in self.history.outdated:
                    plan.deleted[file] = entry_id
            elif (
                is_private(entry) or file in skipped or erasure_mark(agreed.id) in self.files.marks
            ):
                continue
            elif is_asked or shared.is_ahead(entry, agreed):
                if file in self.history.outdated:
                    why = "The default branch has a later version. Merge it, then sync again."
                    plan.waiting.append(Problem(file, why))
                elif not (note or is_asked):
                    why = f"It is on another branch. Sync there, or `edit {entry_id} --share`."
                    plan.waiting.append(Problem(file, why))
                else:
                    plan.notes[entry_id] = self._note_of(shared, entry, agreed._replace(file=file))
        self._plan_erasures(shared, plan)
        return plan

    def write(self) -> Plan:
        with self._store.writing():
            plan, shared = self.plan(), self._shared()
            for mark in sorted(plan.marks):
                self.files.write(f"{ERASED}/{mark}", "")
            for file in (*plan.erased, *plan.deleted):
                self.files.remove(file)
            for entry_id in plan.deleted.values():
                shared.agree(entry_id, shared.agreed[entry_id]._replace(is_removed=True))
                self._see(shared.agreed[entry_id].id, _GONE)
            for entry_id, note in plan.notes.items():
                contents = note_files.contents_of(note)
                if contents != self.files.contents.get(note.file):
                    self.files.write(note.file, contents)
                # As the next reading will find it.
                filed = note_files.parse(Cleaner(self._context.redact), note.file, contents)
                filed.successor = None if note.successor == NOTHING else note.successor
                own = digest_of(shared.texts(shared.entry(entry_id)))
                shared.agree(
                    entry_id, Agreed(note.id, note.file, filed.digest, own, filed.successor)
                )
                self._see(note.id, filed.stamp)
            self._save(shared, None if plan else self.state("read").get("signature"))
        return plan

    def _shared(self) -> SharedNotes:
        return SharedNotes(self._store, self._project, self._key)

    def _see(self, note_id: str, digest: str | None) -> None:
        self._seen.setdefault(erasure_mark(note_id), {})["file"] = digest

    def _last_seen(self, note_id: str) -> str | None:
        digest: str | None = self._seen.get(erasure_mark(note_id), {}).get("file")
        return digest

    def _save(self, shared: SharedNotes, signature: str | None) -> None:
        # Once a note is erased, only this tells that the folder had it.
        for entry in self._store.entries.get_many([*shared.agreed]).values():
            mark = erasure_mark(shared.agreed[entry.id].id)
            self._seen.setdefault(mark, {})["tombstone"] = uuid_tombstone(entry.uuid)
        self.remember("seen", self._seen)
        about = {"folder": str(self.path), "skipped": len(self.files.problems)}
        self.remember("read", about | {"signature": signature, "at": now()})

    def _erase(self, shared: SharedNotes) -> bool:
        """True if an erasure is held back: a branch that is merely looked at only hides a note."""
        is_held_back = False
        for entry_id, agreed in [*shared.agreed.items()]:
            if (mark := erasure_mark(agreed.id)) not in self.files.marks:
                continue
            if f"{ERASED}/{mark}" in self.history.unmerged:
                is_held_back = True
            else:
                shared.agree(entry_id, None)
                records.erase(self._store, shared.entry(entry_id))
                self.received.erased.add(entry_id)
        return is_held_back

    def _take(self, shared: SharedNotes, note: Note, later: str | None) -> bool:
        """False if the file is passed over. `later` is what later history has done to it."""
        entry_id = shared.by_id.get(note.id) or shared.adopt(note)
        if entry_id is None:
            if later == "D" or shared.is_erased(note) or not (entry_id := shared.add(note)):
                return False
            self.received.created.add(entry_id)
        elif later in ("M", "D"):
            return False
        agreed, entry = shared.agreed[entry_id], shared.entry(entry_id)
        is_changed = self._last_seen(note.id) != note.stamp
        self._see(note.id, note.stamp)
        if is_changed and agreed.is_removed:
            entry = records.revise(self._store, entry, {"deleted_at": None}, "undelete")
            agreed = agreed._replace(is_removed=False)
            self.received.updated.add(entry_id)
        shared.agree(entry_id, agreed._replace(file=note.file, is_wanted=False))
        is_news = is_changed and note.digest != agreed.file_text
        if is_news or shared.is_astray(entry, agreed):
            shared.take_text(entry, note)
            if shared.entry(entry_id).version != entry.version:
                self.received.updated.add(entry_id)
        return True

    def _take_successor(self, shared: SharedNotes, note: Note, *, is_changed: bool) -> None:
        entry_id = shared.by_id[note.id]
        agreed = shared.agreed[entry_id]
        # A successor's file may come later than the file that names it.
        has_arrived = note.successor and shared.named(note.successor) in self.received.created
        if has_arrived or (is_changed and note.successor != agreed.successor):
            entry = shared.entry(entry_id)
            shared.take_successor(entry, note.successor)
            shared.agree(entry_id, agreed._replace(successor=note.successor))
            if shared.entry(entry_id).superseded_at != entry.superseded_at:
                self.received.updated.add(entry_id)

    def _take_deletions(self, shared: SharedNotes, notes: list[Note]) -> None:
        present = {note.id for note in notes}
        skipped = {problem.place for problem in self.files.problems}
        missing = {
            entry_id: agreed
            for entry_id, agreed in shared.agreed.items()
            if agreed.id not in present and self._last_seen(agreed.id) != _GONE
            if agreed.file not in skipped and agreed.file not in self.history.outdated
        }
        deleted = self.history.deleted({agreed.file for agreed in missing.values()})
        for entry_id, agreed in missing.items():
            was_here = self._last_seen(agreed.id) is not None
            self._see(agreed.id, None)
            if agreed.file not in deleted:
                if not was_here or agreed.file in self.history.committed:
                    continue
                if not self.path.is_dir():
                    # Such as by `git clean`, before the first commit: the notes are written again.
                    shared.agree(entry_id, None)
                    continue
            self._see(agreed.id, _GONE)
            entry = shared.entry(entry_id)
            if not agreed.is_removed and not entry.deleted_at:
                records.revise(self._store, entry, {"deleted_at": now()}, "delete")
                self.received.deleted.add(entry_id)
            shared.agree(entry_id, agreed._replace(is_removed=True, is_wanted=False))

    def _note_of(self, shared: SharedNotes, entry: Entry, agreed: Agreed) -> Note:
        text, rivals = shared.texts(entry, self.cleaner)
        was = self._notes.get(agreed.id) or Note(agreed.file, {})
        # The file is signed, and the entry left as it is.
        author = text.get("author") or was.text.get("author") or self._signature
        text = note_files.text_of(Cleaner(redacting=False), text | {"author": author})
        editor = was.edited_by
        if was.text and shared.is_edited(entry, agreed) and not rivals:
            editor = None if self._signature == author else self._signature
        # Another file may claim to supersede it.
        is_claimed = any(agreed.file in note.supersedes for note in self._notes.values())
        successor = shared.successor(entry) or (NOTHING if is_claimed else None)
        uuid = "" if note_files.is_file_name(agreed.id) else agreed.id
        return Note(agreed.file, text, uuid, successor, was.supersedes, editor, rivals)

    def _plan_erasures(self, shared: SharedNotes, plan: Plan) -> None:
        marks = {one["tombstone"]: mark for mark, one in self._seen.items() if "tombstone" in one}
        plan.marks = {marks[buried] for buried in self._store.sources.buried([*marks])}
        # git would refuse to merge or check out a mark that lay here untracked.
        later = {name.removeprefix(f"{ERASED}/") for name in self.history.outdated}
        for note in self._notes.values():
            mark = erasure_mark(note.id)
            if mark in later:
                why = "A later commit erases it. Merge that, or check it out."
                plan.waiting.append(Problem(note.file, why))
            elif mark in self.files.marks and not note.uuid:
                why = "A note of this name was erased. Rename the file if it is a new one."
                plan.waiting.append(Problem(note.file, why))
            elif mark in self.files.marks or shared.is_erased(note):
                plan.erased.append(note.file)
                plan.marks.add(mark)
        plan.marks -= self.files.marks | later

    @cached_property
    def _signature(self) -> str:
        return self._context.signature()
