"""Carrying the whole journal between one person's machines, through a folder."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from backstory.checkout.deadline import Deadline, Overdue
from backstory.entries import erasure
from backstory.entries.cleaner import Cleaner
from backstory.entries.exclusions import Exclusions
from backstory.entries.gate import InboundGate
from backstory.entries.sharing import FILES
from backstory.errors import BackstoryError, InvalidInput
from backstory.model import Checkpoint, Draft, Fields, JournalRecord, Progress
from backstory.sources import own_export
from backstory.store import Store
from backstory.store.backups import EXCLUSIONS, exclusions_of
from backstory.store.sources import exact_tombstones, tombstones_of
from backstory.sync import segments
from backstory.sync.outgoing import is_from_a_file, text_digest, texts_of
from backstory.sync.replica import Incoming, Replica, graph_of
from backstory.sync.revisions import RevisionGraph
from backstory.sync.segments import SEGMENT_BYTES, Segments, line_of, row_of

# The origin of its checkpoints, other than those of files.
_STATE = "sync:state"
_SETTINGS = "settings"
_EXCLUSION, _ALIASES = "exclusion:", "aliases:"
_BATCH = 500
_TOMBSTONES_A_LINE = 1000
_UUID = re.compile(r'"uuid": "([0-9a-f-]{36})"')

Line = Incoming | JournalRecord | RevisionGraph


class JournalSync:
    """One sync. A kill at any point loses nothing, and at worst writes some lines twice."""

    def __init__(self, store: Store, folder: Path, deadline: Deadline, progress: Progress) -> None:
        self._store, self._deadline, self._progress = store, deadline, progress
        self._segments = Segments(folder)
        self.replica = Replica(store)
        self._gate = InboundGate(store, FILES)
        self.cleaner = Cleaner(redacting=True)
        self.sent = 0
        self.erased: list[int] = []
        self.erased_threads: set[str] = set()
        self.written: set[str] = set()
        self.scrubbed: set[str] = set()

    def run(self, *, write: bool) -> bool:
        """False if time ran out."""
        try:
            self._register()
            self._record()
            self._read()
            self._erase()
            self._connect()
            if write:
                self._record()
                self._write()
                self._scrub()
        except Overdue:
            return False
        return True

    @contextmanager
    def _step(self) -> Iterator[None]:
        """One transaction. If time runs out before it, the next sync goes on from there."""
        self._deadline.left()
        with self._store.writing():
            yield
            if self.replica.has_erased:
                self._set("erasure", {"pending": True})
                self.replica.has_erased = False

    def _batches(self, step: str, ids: Sequence[int]) -> Iterator[Sequence[int]]:
        for start in range(0, len(ids), _BATCH):
            yield ids[start : start + _BATCH]
            self._progress(step, min(start + _BATCH, len(ids)), len(ids))

    def _get(self, name: str) -> dict[str, Any]:
        return self._store.sources.checkpoint(_STATE, name)

    def _set(self, name: str, state: dict[str, Any], origin: str = _STATE) -> None:
        self._store.sources.save_checkpoint(origin, Checkpoint(name, state))

    def _register(self) -> None:
        for batch in self._batches("Listing", self._store.sync.new()):
            with self._step():
                self.replica.register(batch)

    def _record(self) -> None:
        for batch in self._batches("Comparing", self._store.sync.changed()):
            with self._step():
                self.replica.record(batch)

    def _read(self) -> None:
        Exclusions(self._store).reopen(FILES, lambda state: state | {"stamp": None})
        known, stamps = self._store.sources.checkpoints(FILES), self._segments.stamps()
        changed = [
            name
            for name in (*sorted(known.keys() - stamps.keys()), *stamps)
            if known.get(name, {}).get("stamp") != stamps.get(name)
            # The reader may have been upgraded, or the file's permissions changed.
            or known[name].get("problem")
        ]
        for done, name in enumerate(changed, 1):
            with self._step():
                self._store.sync.release(name)
                if (settings := self._get(_SETTINGS)).get("file") == name:
                    self._set(_SETTINGS, settings | {"file": None})
                if name in stamps:
                    self._update_file_state(name, stamp=stamps[name], problem=self._read_file(name))
                else:
                    self._store.sources.forget_checkpoint(FILES, name)
            self._progress("Reading", done, len(changed))

    def _read_file(self, name: str) -> str | None:
        """Returns the first error in it."""
        faults: list[str] = []
        batch: list[Incoming] = []
        size = 0
        for number, text, line in self._parsed(name):
            if isinstance(line, BackstoryError):
                faults.append(f"Line {number} was skipped. {line}")
                self.replica.has_erased |= self._names_erased(text)
            elif isinstance(line, Incoming):
                batch.append(line)
                if (size := size + len(text)) > 4 * SEGMENT_BYTES:
                    self._take(batch, name)
                    batch, size = [], 0
            elif isinstance(line, RevisionGraph):
                self._merge_settings(line, name)
            else:
                tombstones = line.values["items"]
                self.replica.has_erased |= self._store.sources.known_tombstones(tombstones) != {
                    *tombstones
                }
                self._store.sources.add_tombstones(tombstones)
                self._store.sync.file_tombstones(name, tombstones)
        self._take(batch, name)
        return next(iter(faults), None)

    def _parsed(self, name: str) -> Iterator[tuple[int, str, Line | BackstoryError]]:
        number = 0
        try:
            for number, text in enumerate(self._segments.lines(name), 1):
                if not text.isspace():
                    yield number, text, _parse(text)
        except BackstoryError as error:
            yield number + 1, "", error

    def _take(self, batch: list[Incoming], file: str) -> None:
        erased = self._are_erased([one.draft for one in batch])
        self.replica.has_erased |= any(erased)
        batch = [one for one, gone in zip(batch, erased, strict=True) if not gone]
        # An exclusion keeps out new history. One's own notes, and changes to what is here, pass.
        here = {one.uuid for one in self._store.entries.with_uuids([i.draft.uuid for i in batch])}
        new = [
            i.draft for i in batch if i.draft.content_type != "note" and i.draft.uuid not in here
        ]
        refused = {*map(id, new)}.difference(
            map(id, self._gate.admit([*new, Checkpoint(file, {})]))
        )
        self.replica.take([one for one in batch if id(one.draft) not in refused], file)

    def _are_erased(self, entries: Sequence[Fields]) -> list[bool]:
        if not self._store.sources.has_tombstones():
            return [False] * len(entries)
        signs = [_signs_of_erasure(entry) for entry in entries]
        erased_names = self._store.sources.known_tombstones(
            [t for its in signs for sign in its for t in sign]
        )
        return [any(map(erased_names.issuperset, its)) for its in signs]

    def _names_erased(self, damaged: str) -> bool:
        named = [Fields(content="", uuid=uuid) for uuid in _UUID.findall(damaged[:200])]
        return any(self._are_erased(named))

    def _erase(self) -> None:
        """After any erasure, here or elsewhere, every entry and every file is looked at once."""
        store = self._store
        if not (self._get("erasure") or store.sync.unwritten_tombstones(1)):
            return
        while True:
            with self._step():
                # Read under the lock, since another sync may have set it back to the start.
                after = self._get("erasure").get("after", -(2**63))
                if not (page := store.entries.after(after, erasure.EVERYTHING, 10 * _BATCH)):
                    self._suspect_all()
                    self._set("erasure", {})
                    return
                gone = [
                    e for e, is_gone in zip(page, self._are_erased(page), strict=True) if is_gone
                ]
                erasure.erase(store, [entry.id for entry in gone])
                self._set("erasure", {"after": page[-1].id})
            self.erased += [entry.id for entry in gone]
            self.erased_threads |= {entry.thread for entry in gone if entry.thread}

    def _suspect_all(self) -> None:
        """Mark every file to be searched for erased lines."""
        for name, state in self._store.sources.checkpoints(FILES).items():
            self._set(name, state | {"suspect": True}, FILES)

    def _connect(self) -> None:
        for batch in self._batches("Linking", self._store.sync.waiting()):
            with self._step():
                for entry_id in batch:
                    self.replica.connect(entry_id)

    def _write(self) -> None:
        state = self._store.sync
        # Tombstones go first, so that a journal which has only some of this erases all the same.
        while state.unwritten_tombstones(1):
            with self._step():
                # Another sync may have written them since.
                if not (tombstones := state.unwritten_tombstones(_TOMBSTONES_A_LINE)):
                    break
                row = own_export.record_row(
                    JournalRecord(own_export.TOMBSTONES, {"items": tombstones})
                )
                state.file_tombstones(self._append([line_of(row, {})]), tombstones)
                self._suspect_all()
        with self._step():
            graph, file = self._settings()
            if not file and graph.parts:
                row = own_export.record_row(JournalRecord(_SETTINGS, {}))
                file = self._append([line_of(row, {"parts": graph.parts})])
                self._set(_SETTINGS, {"lineage": graph.stored(), "file": file})
        for batch in self._batches("Writing", state.unwritten()):
            with self._step():
                for lines in self._lines_of(batch):
                    state.file_entries(self._append([*lines.values()]), [*lines])
                    self.sent += len(lines)

    def _lines_of(self, ids: Sequence[int]) -> Iterator[dict[int, str]]:
        """As many at a time as fill a file. One that has just changed again waits its turn."""
        known = self._store.sync.of(ids)
        ready = {i: one for i, one in known.items() if not (one.changed or one.file)}
        lines: dict[int, str] = {}
        size = 0
        for item in self.replica.read([*ready], self.cleaner):
            synced = ready[item.entry.id]
            about = {"name": synced.name, **graph_of(synced).shared()}
            line = line_of(own_export.entry_row(item.draft), about)
            if lines and size + len(line.encode()) > SEGMENT_BYTES:
                yield lines
                lines, size = {}, 0
            lines[item.entry.id] = line
            size += len(line.encode())
        if lines:
            yield lines

    def _append(self, lines: list[str]) -> str:
        """To this journal's last file, if that has room and nothing else has touched it."""
        own, files = self._get("own"), self._segments
        name = str(own.get("name"))
        is_ours = own and files.stamp(name) == own["stamp"]
        if is_ours and files.has_room(name, sum(len(line.encode()) for line in lines)):
            files.extend(name, lines)
        else:
            name = files.start(lines)
        self._set("own", {"name": name, "stamp": files.stamp(name)})
        self._update_file_state(name, stamp=files.stamp(name))
        self.written.add(name)
        return name

    def _update_file_state(self, file: str, **changes: Any) -> None:
        self._set(file, self._store.sources.checkpoint(FILES, file) | changes, FILES)

    def _scrub(self) -> None:
        if self._get("erasure"):
            self._erase()
        files = self._store.sources.checkpoints(FILES)
        suspects = [name for name, state in files.items() if state.get("suspect")]
        for done, name in enumerate(suspects, 1):
            with self._step():
                # One that has changed since it was read is left for the next sync.
                if self._segments.stamp(name) == files[name]["stamp"]:
                    if numbers := self._erased_lines(name):
                        self._segments.drop(name, numbers)
                        self._update_file_state(name, stamp=self._segments.stamp(name))
                        self.scrubbed.add(name)
                    self._update_file_state(name, suspect=False)
            self._progress("Removing what was erased", done, len(suspects))
        if suspects:
            with self._step():
                self._segments.remove_leftovers()

    def _erased_lines(self, name: str) -> set[int]:
        numbers, entries = set(), {}
        for number, text, line in self._parsed(name):
            if isinstance(line, Incoming):
                entries[number] = line
            elif isinstance(line, BackstoryError) and self._names_erased(text):
                numbers.add(number)
        erased = self._are_erased([one.draft for one in entries.values()])
        known = self._store.sync.named([one.name for one in entries.values()])
        return numbers | {
            number
            for (number, one), is_erased in zip(entries.items(), erased, strict=True)
            if is_erased or (one.name in known and one.holds_erased(graph_of(known[one.name])))
        }

    def _settings(self) -> tuple[RevisionGraph, str | None]:
        """Exclusions and projects' other names, as parts, and the file that holds them."""
        state = self._get(_SETTINGS)
        graph = RevisionGraph.of(json.loads(state["lineage"])) if state else RevisionGraph()
        return graph, None if graph.observe(self._own_settings()) else state.get("file")

    def _own_settings(self) -> dict[str, Any]:
        rules, families = exclusions_of(self._store.db), self._store.projects.families()
        parts: dict[str, Any] = {_EXCLUSION + rule: [name] for rule, name in rules.items()}
        return parts | {_ALIASES + json.dumps(names): True for names in families}

    def _merge_settings(self, theirs: RevisionGraph, name: str) -> None:
        graph, file = self._settings()
        before = dict(graph.parts)
        graph.join(theirs)
        rules = exclusions_of(self._store.db)
        for part in (part for part, counted in graph.parts.items() if counted != before.get(part)):
            value, file = graph.value(part), None
            if part.startswith(_EXCLUSION):
                rules.pop(rule := part.removeprefix(_EXCLUSION), None)
                rules |= {rule: value[0]} if value else {}
                self._store.metadata.set(EXCLUSIONS, json.dumps(rules))
            elif value and part.startswith(_ALIASES):
                self._store.projects.join(json.loads(part.removeprefix(_ALIASES)))
        graph.hold(self._own_settings(), graph.parts)
        file = name if graph.parts == theirs.parts else file
        self._set(_SETTINGS, {"lineage": graph.stored(), "file": file})


def _parse(text: str) -> Line | InvalidInput:
    try:
        row = row_of(text)
        if row.get("record") == _SETTINGS:
            return RevisionGraph.of({"parts": row["sync"]["parts"]})
        item = own_export.read_row(row, "")
        if not isinstance(item, Draft):
            return item if item.kind == own_export.TOMBSTONES else segments.damaged()
        graph = RevisionGraph.of({key: row["sync"][key] for key in ("revisions", "parts")})
        if not graph.texts() or graph.texts() - {*map(text_digest, texts_of(item))}:
            return segments.damaged()
        return Incoming(row["sync"]["name"], item, graph)
    except InvalidInput as error:
        return error
    except (KeyError, TypeError, ValueError, AttributeError):
        return segments.damaged()


def _signs_of_erasure(entry: Fields) -> list[list[str]]:
    """Each is a set of tombstones that together mean this entry in every journal.

    An entry's number means nothing elsewhere, and neither does a file's path by itself.
    """
    named = Fields(content="", uuid=entry.uuid, origin=entry.origin, source_id=entry.source_id)
    if is_from_a_file(entry):
        named.source_digest = entry.source_digest
        return [tombstones_of(named)[:1], *filter(None, [tombstones_of(named)[1:]])]
    named.thread, named.metadata = entry.thread, entry.metadata
    return [[tombstone] for tombstone in exact_tombstones(named)]
