"""Reading a team's folder: its files are the truth for the checkout that holds them.

The notes follow the default branch's files. What another branch makes of a file goes to that
branch's copy of the note. No file, and no missing file, does more than hide a note.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.folder_history import FolderHistory
from backstory.checkout.refs import RefWatch
from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.entries import records
from backstory.entries.clashes import history_of
from backstory.entries.cleaner import Cleaner
from backstory.entries.exclusions import Exclusions
from backstory.entries.sharing import LastSynced, is_private, is_written_here, without_words
from backstory.errors import InvalidInput
from backstory.model import Checkpoint, Entry, origin_of
from backstory.projects.lookup import Project, Projects
from backstory.sync.branch_edits import end_copies, end_copy, is_erased_copy, move_to_branch
from backstory.sync.note_files import (
    ERASED,
    LONGEST_FILE,
    UNSHARED,
    Heading,
    NoteFiles,
    erasure_mark,
    resolved,
)
from backstory.sync.revisions import digest_of
from backstory.sync.shared_notes import Owner, SharedNotes
from backstory.text.times import now

T = TypeVar("T")

# Few enough that a hook stores some in its time.
_BATCH = 100
GONE = "gone"


@dataclass
class Received:
    """Entries by what a reading did to them."""

    created: set[int] = field(default_factory=set)
    updated: set[int] = field(default_factory=set)
    deleted: set[int] = field(default_factory=set)
    # Of the deleted, those that a teammate has erased.
    erased_by_team: set[int] = field(default_factory=set)


class TeamFolder:
    def __init__(
        self, context: Context, project: Project, repository: Repository | None, path: Path
    ) -> None:
        """`repository` is the checkout which `path` is in, if any."""
        if path.resolve() != path:
            raise InvalidInput(f"{path} is a link, which is not followed.", "Make it a folder.")
        self.store, self.project, self.path = context.personal.store, project, path
        self._repository, root = repository, repository and repository.root
        here = context.projects.repository
        if root and (not here or here.root != root) and project != context.projects.current:
            context = replace(context, projects=Projects(self.store, root))
        self.context = context
        self.key = path.relative_to(root).as_posix() if root else origin_of("folder", str(path))
        self._origin = self._origin_as(project.name)
        # Changes whenever any checkout changes the project's shared notes.
        self._revision_origin = origin_of("shared-notes", f"{project.name}\n{self.key}")
        self._revision = self._stored_revision()
        self.received = Received()
        # Set if an exclusion kept new notes out.
        self.excluded_by: str | None = None
        # This checkout's notes, by id.
        self.notes: dict[str, Heading] = {}

    @cached_property
    def files(self) -> NoteFiles:
        return NoteFiles(self.path, Cleaner(self.context.redact))

    @cached_property
    def history(self) -> FolderHistory:
        return FolderHistory(self._repository.root if self._repository else None, self.path)

    @cached_property
    def shared(self) -> SharedNotes:
        place = Owner(self.project, self.key, self._repository, self.history.branch)
        origins = map(self._origin_as, (*self.project.names, *self.project.former))
        seen = [one for at in origins for one in self.state("seen", at).values()]
        return SharedNotes(self.store, place, [s["tombstone"] for s in seen if "tombstone" in s])

    @cached_property
    def _seen(self) -> dict[str, Any]:
        """By each note's erasure mark, what its file last said in this checkout."""
        return self.state("seen")

    def _origin_as(self, project: str) -> str:
        return origin_of("shared", f"{project}\n{os.fspath(self.path)}")

    def state(self, name: str, origin: str | None = None) -> dict[str, Any]:
        return self.store.sources.checkpoint(origin or self._origin, name)

    def remember(self, name: str, state: dict[str, Any], origin: str | None = None) -> None:
        self.store.sources.save_checkpoint(origin or self._origin, Checkpoint(name, state))

    def see(self, note_id: str, stamp: str | None) -> None:
        self._seen.setdefault(erasure_mark(note_id), {})["file"] = stamp

    def note_written(self, note_id: str) -> None:
        """For a file that was not there. An earlier commit may have deleted one of its name."""
        self._seen.setdefault(erasure_mark(note_id), {})["writtenAt"] = self.history.head

    def _is_uncommitted(self, last: LastSynced) -> bool:
        written_at = self._seen.get(erasure_mark(last.id), {}).get("writtenAt")
        return bool(written_at) and last.file not in self.history.committed_since(written_at)

    def last_seen(self, note_id: str) -> str | None:
        stamp: str | None = self._seen.get(erasure_mark(note_id), {}).get("file")
        return stamp

    def _stored_revision(self) -> str | None:
        return self.state("revision", self._revision_origin).get("id")

    @contextmanager
    def writing(self, *, with_seen: bool = False) -> Iterator[SharedNotes]:
        with self.store.writing():
            if (revision := self._stored_revision()) != self._revision:
                self._revision = revision
                vars(self).pop("shared", None)
            yield self.shared
            if with_seen:
                self.remember("seen", self._seen)
            if self.shared.has_changed:
                self.shared.has_changed, self._revision = False, uuid4().hex
                self.remember("revision", {"id": self._revision}, self._revision_origin)

    @cached_property
    def _signature(self) -> str:
        """Differs once a file or a branch has changed. Empty if that cannot be told yet."""
        refs = RefWatch(self._repository.git_folder).state() if self._repository else "none"
        files = self.files
        return refs and digest_of([files.stamps, sorted(files.marks), sorted(files.problems), refs])

    def has_changed(self) -> bool:
        if not self.path.is_dir() and not self._revision and not self.state("read"):
            return False
        read = self.state("read")
        known = read.get("signature"), read.get("revision")
        return not self._signature or known != (self._signature, self._revision)

    def read(self, deadline: Deadline | None = None) -> bool:
        """False if time ran out. With a deadline, a file that looks untouched is not opened."""
        signature, limit = self._signature, deadline or Deadline()
        try:
            self._parse(limit, self.state("files") if deadline else {})
            self.notes = resolved(self.files.headings.values(), self._ids_by_file())
            standing = self._on_default_branch()
            self._follow(standing, limit)
            with self.writing(with_seen=True):
                self._hide_missing(standing)
                self._follow_branch(standing)
                end_copies(self.context, self.shared, self.history)
        except Overdue:
            return False
        with self.store.writing():
            about = {"folder": str(self.path), "skipped": len(self.files.problems), "at": now()}
            signature = "" if self.excluded_by else signature
            self.remember("read", about | {"signature": signature, "revision": self._revision})
        return True

    def _parse(self, deadline: Deadline, known: Mapping[str, Any]) -> None:
        """Newest first. Of many files, new notes are stored as they are met, for the brief."""
        names = self.files.unknown(known)
        if len(names) > _BATCH:
            # A reading that was cut short may have stored some without saying so in `known`.
            names.sort(key=self._ids_by_file().__contains__)
        try:
            for batch in _batches(names, deadline):
                headings = self.files.read(batch)
                if len(names) > _BATCH:
                    self._store_early(headings)
        finally:
            if names or len(known) != len(self.files.headings):
                with self.store.writing():
                    self.remember("files", self.files.known())

    def _store_early(self, batch: Sequence[Heading]) -> None:
        new = [one for one in batch if one.id not in self.shared.by_id]
        new = [
            one for one in new if one.file not in self.history.changed and not self._is_marked(one)
        ]
        if not new:
            return
        # A successor that is not stored yet retires a note all the same.
        others = dict.fromkeys(self.files.stamps, UNSHARED) | self._ids_by_file()
        claimers = [one for one in self.files.headings.values() if one.supersedes]
        notes = resolved({*batch, *claimers}, others)
        new = [notes[one.id] for one in new if one.id in notes]
        with self.writing():
            self._add(new)
            for heading in new:
                self._take_successor(self.shared.by_id.get(heading.id), heading)

    def _ids_by_file(self) -> dict[str, str]:
        """A successor counts even while its file is missing, unless that was deleted."""
        return {last.file: last.id for last in self.shared.last.values() if not last.is_removed}

    def _unread(self) -> dict[str, str]:
        """The notes whose files are there but cannot be read, by file."""
        skipped = {problem.place for problem in self.files.problems}
        return {last.file: last.id for last in self.shared.last.values() if last.file in skipped}

    def _is_marked(self, heading: Heading) -> bool:
        return erasure_mark(heading.id) in self.files.marks

    def _on_default_branch(self) -> dict[str, Heading]:
        """The notes as they were before this branch changed any, with those that it added."""
        history = self.history
        if not history.branch:
            return {key: one for key, one in self.notes.items() if not self._is_marked(one)}
        before = self.files.parsed(history.before_branch(LONGEST_FILE))
        untouched = history.inherited - history.changed
        kept = [one for one in self.files.headings.values() if one.file in untouched]
        inherited = resolved([*kept, *before], self._ids_by_file())
        standing = {
            key: one
            for key, one in inherited.items()
            if f"{ERASED}/{erasure_mark(key)}" not in history.inherited
        }
        added = (one for one in self.notes.values() if one.id not in inherited)
        return standing | {one.id: one for one in added if not self._is_marked(one)}

    def _follow(self, notes: Mapping[str, Heading], deadline: Deadline) -> None:
        with self.writing():
            self._release_misfiled()
        new = [one for one in notes.values() if one.id not in self.shared.by_id]
        for batch in _batches(new, deadline):
            with self.writing():
                self._add(batch)
        changed = [one for one in notes.values() if self._has_news(one)]
        for batch in _batches(changed, deadline):
            with self.writing():
                for heading in batch:
                    if entry_id := self.shared.by_id.get(heading.id):
                        self._take(entry_id, heading)
        for heading in notes.values():
            self.see(heading.id, heading.stamp)

    def _release_misfiled(self) -> None:
        """A teammate's note that went along when projects were parted is read anew, not removed."""
        for entry in map(self.shared.entry, [*self.shared.moved]):
            olds = history_of(self.store, entry)
            is_moved_alone = any(old.fields.get("project") != entry.project for old in olds)
            if not (is_written_here(entry) or is_moved_alone):
                self.shared.record(entry.id, None)
                self.shared.moved.discard(entry.id)

    def _add(self, headings: Sequence[Heading]) -> None:
        shared, later = self.shared, self.history.later
        by_uuid = {one.uuid: one for one in headings if one.uuid and one.id not in shared.by_id}
        for found in self.store.entries.with_uuids([*by_uuid]):
            entry, note = shared.entry(found.id), self.files.note(by_uuid[found.uuid])
            is_ours = entry.project in self.project.names and entry.content_type == "note"
            if is_ours and entry.id not in shared.last and shared.has_held(entry, note):
                shared.adopt(entry, note)
        new = [one for one in headings if one.id not in shared.by_id and later.get(one.file) != "D"]
        uuids = shared.uuids_for(new)
        new = [one for one in new if uuids.get(one.id)]
        if new and (reason := Exclusions(self.store).of_folder(self.path, self.project)):
            self.excluded_by = reason
            return
        notes = [self.files.note(one) for one in new]
        self.received.created.update(shared.add(notes, [str(uuids[one.id]) for one in new]))

    def _has_news(self, heading: Heading) -> bool:
        entry_id = self.shared.by_id.get(heading.id)
        if not entry_id:
            return False
        last = self.shared.last[entry_id]
        known = (last.file, last.file_text, last.successor, last.is_removed, last.is_wanted)
        if known == (heading.file, heading.digest, heading.successor, False, False):
            return False
        if entry_id in self.received.created:
            return True
        return heading.file not in self.history.later and not self._is_behind(entry_id, heading)

    def _is_behind(self, entry_id: int, heading: Heading) -> bool:
        """Whether another clone, perhaps on another machine, has seen a later state of the file."""
        last, seen = self.shared.last[entry_id], self.last_seen(heading.id)
        if last.clone in (None, self.project.checkout):
            return False
        if seen or (heading.successor and not last.successor):
            return seen == heading.stamp
        return self.shared.has_held(self.shared.entry(entry_id), self.files.note(heading))

    def is_kept_back(self, entry: Entry) -> bool:
        """A note that was made private, or moved, no longer follows its file."""
        return is_private(entry.tags) or entry.id in self.shared.moved

    def _take(self, entry_id: int, heading: Heading) -> None:
        shared = self.shared
        before, last = shared.entry(entry_id), shared.last[entry_id]
        if self.is_kept_back(before):
            return
        if last.is_removed and before.deleted_at:
            records.revise(self.store, before, {"deleted_at": None}, "undelete")
        elif last.is_removed and heading.id not in self.notes:
            return  # this branch removed it while it was private, and is to write it again
        # Another checkout may have renamed the file already.
        is_renamed = last.is_renamed or last.file == without_words(heading.file)
        is_renamed &= heading.file != last.file
        file = last.file if is_renamed else heading.file
        shared.change(entry_id, file=file, is_renamed=is_renamed, is_removed=False, is_wanted=False)
        if heading.digest != last.file_text:
            shared.take_text(shared.entry(entry_id), self.files.note(heading))
        self._take_successor(entry_id, heading)
        after = shared.entry(entry_id)
        if (after.version, after.superseded_at) != (before.version, before.superseded_at):
            self.received.updated.add(entry_id)

    def _take_successor(self, entry_id: int | None, heading: Heading) -> None:
        shared = self.shared
        is_known = heading.successor == UNSHARED or heading.successor in shared.by_id
        named = heading.successor if is_known else None
        if entry_id and named != shared.last[entry_id].successor:
            shared.take_successor(shared.entry(entry_id), named)

    def _hide_missing(self, standing: Mapping[str, Heading]) -> None:
        """Only a file that someone deleted counts. One never committed is written again."""
        shared, history, unread = self.shared, self.history, self._unread()
        missing = {
            entry_id: last
            for note_id, entry_id in shared.by_id.items()
            if note_id not in standing and not (last := shared.last[entry_id]).is_removed
            if last.file not in unread and last.file not in history.later
        }
        deleted = history.deleted({last.file for last in missing.values()})
        for entry_id, last in missing.items():
            seen, is_erased = self.last_seen(last.id), erasure_mark(last.id) in self.files.marks
            # Without git, only this tells that a file was deleted.
            is_gone = not self._repository and seen is not None and self.path.is_dir()
            is_behind = seen == GONE and last.clone not in (None, self.project.checkout)
            if last.file in deleted and not is_erased and self._is_uncommitted(last):
                shared.change(entry_id, is_wanted=True)
            elif (is_erased or is_gone or last.file in deleted) and not is_behind:
                self.see(last.id, GONE)
                self._hide(entry_id)

    def _hide(self, entry_id: int) -> None:
        entry, last = self.shared.entry(entry_id), self.shared.last[entry_id]
        if not (entry.deleted_at or self.is_kept_back(entry)):
            records.revise(self.store, entry, {"deleted_at": now()}, "delete")
            self.received.deleted.add(entry_id)
            if erasure_mark(last.id) in self.files.marks:
                self.received.erased_by_team.add(entry_id)
        self.shared.change(entry_id, is_removed=True, is_wanted=False)

    def is_on_default_branch(self, entry_id: int) -> bool:
        """From another branch: whether this is a note that only a copy may change."""
        last, history = self.shared.last[entry_id], self.history
        if not history.branch or last.branch or last.is_removed:
            return False
        if last.is_renamed:
            # The default branch's file has yet to lose an erased word from its name.
            added = (name for name, change in history.later.items() if change == "A")
            if last.file in map(without_words, (*history.inherited, *added)):
                return True
        return last.file in history.inherited or history.later.get(last.file) == "A"

    def _follow_branch(self, standing: Mapping[str, Heading]) -> None:
        shared, unread = self.shared, {*self._unread().values()}
        for note_id, entry_id in [*shared.by_id.items()] if self.history.branch else ():
            here, copy_id = self.notes.get(note_id), shared.copies.get(note_id)
            here = None if here and self._is_marked(here) else here
            is_own = here != standing.get(note_id)
            if (
                here
                and self.history.later.get(here.file) == "A"
                and here.file not in self.history.outdated
            ):
                is_own = here.digest != shared.last[entry_id].file_text
            if note_id in unread or not (
                copy_id or (is_own and self.is_on_default_branch(entry_id))
            ):
                continue
            if self.is_kept_back(entry := shared.entry(entry_id)):
                if copy_id:
                    end_copy(shared, shared.entry(copy_id))
            elif copy_id or not (here and is_erased_copy(self.store, entry, here)):
                copy = shared.entry(copy_id) if copy_id else move_to_branch(shared, entry)
                self._follow_with_copy(copy, here, is_own=is_own)

    def _follow_with_copy(self, copy: Entry, here: Heading | None, *, is_own: bool) -> None:
        shared, last = self.shared, self.shared.last[copy.id]
        if here and (is_own or here.file not in self.history.later):
            self._take(copy.id, here)
            self.store.entries.update(copy.id, {"source_digest": here.digest})
        elif not here and is_own and not last.is_removed:
            self._hide(copy.id)
        copy = shared.entry(copy.id)
        if not is_own and not shared.is_ahead(copy, shared.last[copy.id]):
            end_copy(shared, copy)


def _batches(items: Sequence[T], deadline: Deadline) -> Iterator[Sequence[T]]:
    """The first is given however late it is, so that every reading gets further."""
    for start in range(0, len(items), _BATCH):
        if start:
            deadline.left()
        yield items[start : start + _BATCH]
