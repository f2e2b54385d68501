"""Writing to a team's folder: what the gate lets out, and taking back what it no longer does."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from backstory import limits
from backstory.entries.cleaner import Cleaner
from backstory.entries.sharing import LastSynced, drop_erased_words, original_of
from backstory.model import STANDING_FACT_TYPES, Entry, Filter, Problem
from backstory.status.outbound import ShareRefusal, note_filed, refusals, without_lost_file
from backstory.sync import note_files
from backstory.sync.branch_edits import is_erased_copy, move_successor, move_to_branch
from backstory.sync.note_files import ERASED, NOTHING, UNSHARED, Heading, Note, erasure_mark
from backstory.sync.team_folder import GONE, TeamFolder


class ErasedFile(NamedTuple):
    """A file whose note has been erased from this journal."""

    file: str
    content: str
    mark: str


@dataclass
class Plan:
    notes: dict[int, Note] = field(default_factory=dict)
    # The id of the note that supersedes each of those, if any.
    successors: dict[int, str | None] = field(default_factory=dict)
    # Files to remove, with their entries: those deleted, and those that no longer pass the gate.
    removed: dict[str, int | None] = field(default_factory=dict)
    # The old names of files that get new ones.
    renamed: list[str] = field(default_factory=list)
    # These need consent each time. `erased` has the files of those that had it.
    erasures: list[ErasedFile] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)
    # What is not written, and why.
    waiting: list[Problem] = field(default_factory=list)
    withheld: dict[int, ShareRefusal] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.notes or self.removed or self.erasures)


class TeamWriter:
    """For a folder that has just been read."""

    def __init__(self, folder: TeamFolder) -> None:
        self._folder, self._store, self._history = folder, folder.store, folder.history
        self.cleaner = Cleaner(redacting=True)

    def plan(self) -> Plan:
        folder, shared, plan = self._folder, self._folder.shared, Plan()
        ids = {shared.id_here(note_id) or 0 for note_id in shared.by_id}
        known = [*self._store.entries.get_many(sorted(ids)).values()]
        new = self._unwritten()
        refused = self._refusals([*known, *new])
        room = limits.SHARED_FILES - len(folder.files.stamps)
        for entry in new:
            if entry.id in refused:
                plan.withheld[entry.id] = refused[entry.id]
                continue
            last = LastSynced(entry.uuid, note_files.file_name(entry.uuid, shared.texts(entry)[0]))
            if (room := room - 1) < 0:
                why = f"The folder is full, at {limits.SHARED_FILES:,} notes. Delete some."
                plan.waiting.append(Problem(last.file, why))
                continue
            # Not yet recorded, but its predecessor's file must be able to name it.
            shared.last[entry.id], shared.by_id[last.id] = last, entry.id
            known.append(entry)
        for entry in known:
            if entry.id in refused:
                self._take_out(plan, entry, refused[entry.id])
        for entry in known:
            if entry.id not in refused:
                self._plan_note(plan, entry, refused)
        self._plan_erasures(plan)
        # What was pencilled in above must not pass for stored.
        del folder.shared
        return plan

    def _unwritten(self) -> list[Entry]:
        """The project's standing facts and marked notes that have never been in the folder."""
        shared, names = self._folder.shared, self._folder.project.names
        where = Filter(projects=names, entry_types=STANDING_FACT_TYPES, content_types=("note",))
        found = self._store.entries.get_many(sorted(shared.marked))
        found |= {entry.id: entry for page in self._store.entries.pages(where) for entry in page}
        return [
            entry
            for entry_id, entry in sorted(found.items())
            if entry_id not in shared.last and entry.project in names and not original_of(entry)
            if entry.content_type == "note" and not (entry.deleted_at or entry.superseded_at)
        ]

    def _refusals(self, entries: list[Entry]) -> dict[int, ShareRefusal]:
        """Until its file is committed here, a note has landed only if its own work has."""
        folder, committed = self._folder, self._history.files_in("HEAD")

        def judged(entry: Entry) -> Entry:
            last = folder.shared.last.get(entry.id)
            is_read = last and last.id in folder.notes and not entry.auto_context
            if last and (last.file in committed or last.branch or is_read):
                return replace(entry, sharing=None, auto_context=None, metadata=None)
            if not last or last.id in folder.notes:
                return replace(entry, sharing=None)
            return without_lost_file(folder.context, entry) if last.is_wanted else entry

        found = refusals(folder.context, [*map(judged, entries)], folder.project)
        return {entry.id: why for entry, why in zip(entries, found, strict=True) if why}

    def _take_out(self, plan: Plan, entry: Entry, refusal: ShareRefusal) -> None:
        """On a guess, only a file that this journal wrote and that nobody has committed."""
        shared = self._folder.shared
        last = shared.last[entry.id]
        here = self._folder.notes.get(last.id)
        is_unsent = here and entry.auto_context and here.file not in self._history.committed
        is_in_doubt = (
            here and is_unsent and here.digest == last.file_text and not refusal.is_of_edit
        )
        if here and (refusal.is_chosen or is_in_doubt):
            plan.removed[here.file], plan.withheld[entry.id] = entry.id, refusal
            shared.last[entry.id] = last._replace(is_removed=True)
        elif not refusal.is_chosen and shared.is_ahead(entry, last):
            plan.withheld[entry.id] = refusal

    def _plan_note(self, plan: Plan, entry: Entry, refused: dict[int, ShareRefusal]) -> None:
        folder, shared = self._folder, self._folder.shared
        last = shared.last[entry.id]
        here = folder.notes.get(last.id)
        file = here.file if here else last.file
        is_outdated = file in self._history.outdated
        if entry.deleted_at:
            is_marked = here and here.uuid and erasure_mark(last.id) in folder.files.marks
            if here and (is_marked or not last.is_removed) and not is_outdated:
                plan.removed[file] = entry.id
            return
        if any(problem.place == file for problem in folder.files.problems):
            return
        successor = self._successor(entry, refused)
        is_new = not last.file_text or last.is_removed
        is_asked = is_new or (not here and (last.is_wanted or self._was_never_committed(last)))
        is_changed = successor != shared.filed_successor(last) or self._reveals(entry, here)
        if not (is_asked or is_changed or last.is_renamed or shared.is_edited(entry, last)):
            return
        if is_outdated:
            why = "The default branch has a later version. Merge it, then sync again."
            plan.waiting.append(Problem(file, why))
        elif not (here or is_asked):
            why = f"It is on another branch. Sync there, or `edit {entry.id} --share`."
            plan.waiting.append(Problem(file, why))
        else:
            plan.renamed += [file] if last.is_renamed and file != last.file else []
            plan.notes[entry.id] = self._note_of(entry, here, successor)
            plan.successors[entry.id] = successor

    def _was_never_committed(self, last: LastSynced) -> bool:
        """Such as after `git clean`. Another clone's file may only have yet to arrive."""
        folder, history = self._folder, self._history
        is_ours = last.clone == folder.project.checkout or folder.last_seen(last.id)
        is_elsewhere = last.file in history.committed or history.is_in_a_worktree(last.file)
        return bool(is_ours) and not is_elsewhere

    def _successor(self, entry: Entry, refused: dict[int, ShareRefusal]) -> str | None:
        """Work that has not landed here retires nothing for the team."""
        shared, refusal = self._folder.shared, refused.get(entry.superseded_by or 0)
        if refusal and refusal.landing:
            return shared.filed_successor(shared.last[entry.id])
        return (
            UNSHARED
            if refusal and refusal.is_chosen and entry.superseded_at
            else shared.successor(entry)
        )

    def _reveals(self, entry: Entry, here: Heading | None) -> bool:
        """Whether its file has a private edit as a clash, or its successor's erased name."""
        if not here:
            return False
        shared, rivals = self._folder.shared, self._folder.files.note(here).rivals
        successor = here.successor and shared.id_here(here.successor)
        if successor and shared.last[successor].is_renamed:
            return True
        return bool(rivals) and len(shared.texts(entry)[1]) < len(rivals)

    def _note_of(self, entry: Entry, here: Heading | None, successor: str | None) -> Note:
        folder, shared = self._folder, self._folder.shared
        last = shared.last[entry.id]
        text, rivals = shared.texts(entry, self.cleaner)
        file = here.file if here and not last.is_renamed else last.file
        was = folder.files.note(here) if here else Note(file, {})
        # The file is signed, and the entry left as it is.
        author = text.get("author") or was.text.get("author") or self._signature
        text = note_files.text_of(Cleaner(redacting=False), text | {"author": author})
        editor = was.edited_by
        if was.text and shared.is_edited(entry, last) and not rivals:
            editor = None if self._signature == author else self._signature
        if successor and successor != UNSHARED:
            successor = shared.last[shared.id_here(successor) or 0].file
        # Another file may claim to supersede it.
        successor = successor or (NOTHING if file in self._claimed else None)
        uuid = "" if note_files.is_file_name(last.id) else last.id
        return Note(file, text, uuid, successor, was.supersedes, editor, rivals)

    @cached_property
    def _claimed(self) -> set[str]:
        return {name for one in self._folder.notes.values() for name in one.supersedes}

    @cached_property
    def _signature(self) -> str:
        return self._folder.context.signature()

    def _plan_erasures(self, plan: Plan) -> None:
        folder, shared = self._folder, self._folder.shared
        unknown = [one for one in folder.notes.values() if one.id not in shared.by_id]
        erased = {key for key, uuid in shared.uuids_for(unknown).items() if not uuid}
        for here in folder.notes.values():
            mark, entry_id = erasure_mark(here.id), shared.by_id.get(here.id)
            is_erased = here.id in erased or (
                here.file in self._history.changed
                and entry_id
                and here.id not in shared.copies
                and is_erased_copy(self._store, shared.entry(entry_id), here)
            )
            if mark in folder.files.marks and not here.uuid and not entry_id:
                why = "A note of this name was erased. Rename the file if it is a new one."
                plan.waiting.append(Problem(here.file, why))
            elif mark in folder.files.marks and not entry_id:
                plan.removed[here.file] = None
            elif is_erased and f"{ERASED}/{mark}" in self._history.outdated:
                why = "A later commit erases it. Merge that, or check it out."
                plan.waiting.append(Problem(here.file, why))
            elif is_erased and self._history.deleted({f"{ERASED}/{mark}"}):
                why = "You erased it, and a commit brought it back. If it must go, delete the file."
                plan.waiting.append(Problem(here.file, why))
            elif is_erased:
                content = folder.files.note(here).text["content"]
                plan.erasures.append(ErasedFile(here.file, content, mark))

    def write(self, erasing: Container[str] | None) -> Plan:
        """Of the erasures, only the files in `erasing` are carried out; None means all."""
        folder = self._folder
        with folder.writing(with_seen=True):
            self._rename_erased()
            plan = self.plan()
            if self._keep_to_branch(plan):
                plan = self.plan()
            folder.shared.has_changed = bool(plan)
            for entry_id, note in plan.notes.items():
                self._write_note(entry_id, note, plan.successors[entry_id])
            for file in (*plan.removed, *plan.renamed):
                folder.files.remove(file)
            for entry_id in filter(None, plan.removed.values()):
                folder.see(folder.shared.last[entry_id].id, GONE)
                folder.shared.change(entry_id, is_removed=True)
            for erasure in plan.erasures:
                if erasing is None or erasure.file in erasing:
                    folder.files.write(f"{ERASED}/{erasure.mark}", "")
                    folder.files.remove(erasure.file)
                    plan.erased.append(erasure.file)
        return plan

    def _keep_to_branch(self, plan: Plan) -> bool:
        """What is written on a branch must not hold on the default one. True if any would."""
        shared = self._folder.shared
        changed = [*plan.notes, *filter(None, plan.removed.values())]
        own = [one for one in changed if one in shared.last and one not in plan.withheld]
        moving = [*filter(self._folder.is_on_default_branch, own)]
        for entry_id in moving:
            move_to_branch(shared, shared.entry(entry_id))
        originals = (
            shared.entry(shared.by_id[note_id])
            for note_id in shared.copies
            if note_id in shared.by_id
        )
        replaced = [
            one for one in originals if one.superseded_by in plan.notes.keys() - shared.last.keys()
        ]
        for entry in replaced:
            move_successor(shared, entry)
        return bool(moving or replaced)

    def _rename_erased(self) -> None:
        """For a version that release 0.2, or another machine, erased."""
        entries = self._store.entries.get_many([*self._folder.shared.last])
        histories = self._store.versions.of([i for i, one in entries.items() if one.version > 1])
        for entry in entries.values():
            if len(histories.get(entry.id, ())) < entry.version - 1:
                drop_erased_words(self._store, entry)
        del self._folder.shared

    def _write_note(self, entry_id: int, note: Note, successor: str | None) -> None:
        folder, shared = self._folder, self._folder.shared
        contents = note_files.contents_of(note)
        if note.id not in folder.notes:
            folder.note_written(note.id)
        folder.files.write(note.file, contents)
        if erasure_mark(note.id) in folder.files.marks:
            folder.files.remove(f"{ERASED}/{erasure_mark(note.id)}")
        # As the next reading will find it.
        filed = note_files.parse(Cleaner(folder.context.redact), note.file, contents)
        branch = shared.last[entry_id].branch if entry_id in shared.last else None
        last = LastSynced(note.id, note.file, filed.digest, successor=successor, branch=branch)
        shared.record(entry_id, shared.in_step(shared.entry(entry_id), last))
        note_filed(self._store, shared.entry(entry_id))
        folder.see(note.id, Heading(note.file, note.uuid, filed.digest, successor).stamp)
        if branch:
            self._store.entries.update(entry_id, {"source_digest": filed.digest})
