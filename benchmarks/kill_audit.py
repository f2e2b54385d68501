"""Comparing a journal with what its workers were told.

A write that was cut short may or may not have happened, but never twice or in part. One that was
acknowledged is in the journal, under the id and version given, with two exceptions:

- A permanent delete, or `forget`, takes its entries' writes with it. No restore undoes either.
- A restore takes back the writes made between its backup's moment and its own, and no others.
  Each of those is then in a backup that a restore made of the journal before replacing it.

Once synced, the journal, another machine's and a new one hold the same.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import apsw
from kill_ledger import Step
from kill_worker import OTHER_MACHINE, imported_marks, sync

from backstory import Journal

WRITES = ("add", "edit", "delete", "purge", "import", "ingest")


class Contents:
    """A file, read without Backstory."""

    def __init__(self, path: Path) -> None:
        with closing(apsw.Connection(str(path))) as connection:
            now = connection.execute(
                "SELECT id, version, content, deleted_at FROM memory_journal"
            ).fetchall()
            earlier = connection.execute(
                "SELECT entry_id, version, fields FROM backstory_versions"
            ).fetchall()
        self.is_deleted = {row[0]: bool(row[3]) for row in now}
        self.texts = {(row[2], bool(row[3])) for row in now}
        # Each mark's entries, with the version in which it first stood there.
        self.places: dict[str, dict[int, int]] = defaultdict(dict)
        versions = [(*row[:2], json.loads(row[2])["content"]) for row in earlier]
        for entry_id, version, text in sorted(versions + [row[:3] for row in now]):
            if text.startswith("mark"):
                self.places[text.split()[0]].setdefault(entry_id, version)

    def keeps(self, forget: Step) -> bool:
        """Unless a restore had just taken some of its entries away, and another put them back."""
        ids = forget.facts["ids"]
        is_due = forget.facts.get("count", len(ids)) == len(ids)
        return is_due and not self.is_deleted.keys().isdisjoint(ids)

    def shows(self, write: Step) -> bool:
        facts = write.facts
        match write.kind:
            case "import" | "ingest":
                return all(self.places.get(mark) for mark in imported_marks(facts["file"]))
            case "delete":
                return self.is_deleted.get(facts["id"], False)
            case "purge":
                return facts["id"] not in self.is_deleted
        return self.places.get(facts["mark"]) == {facts["id"]: facts["version"]}


def audit(path: Path, steps: list[Step], first_marks: list[str], tally: Counter) -> Iterator[str]:
    """Every fault, a sentence each."""
    yield from (f"{s.kind} failed: {s.facts['error']}" for s in steps if s.outcome == "failed")
    with Journal(path, folder=path.parent, download=False) as journal:
        # It embeds the small backlog that killed workers leave, which is no fault.
        journal.index_stats()
        # Until it is repeated, an erasure that was cut short is rightly warned of.
        checks = [check for check in journal.doctor()["checks"] if check["name"] != "erasures"]
        yield from (f"doctor: {check['detail']}" for check in checks if check["status"] != "ok")
        for step in steps:
            if step.kind == "forget" and step.outcome == "killed":
                journal.forget(containing=step.facts["text"], confirm=True)
    if any(step.kind == "sync" for step in steps):
        yield from _faulty_sync(path, steps, tally)
    final = Contents(path)
    yield from (f"Not forgotten: {s}" for s in steps if s.kind == "forget" and final.keeps(s))
    yield from (f"{m} was lost in migration." for m in first_marks if not final.places.get(m))
    yield from (f"{m} is in entries {[*ids]}." for m, ids in final.places.items() if len(ids) > 1)
    given = Counter(s.facts["id"] for s in steps if s.kind == "add" and s.is_acknowledged)
    yield from (f"Id {one} was given out twice." for one, times in given.items() if times > 1)
    yield from _faulty_backups(path.parent / "backups", steps)
    yield from _faulty_writes(path, final, steps, tally)


def _faulty_sync(path: Path, steps: list[Step], tally: Counter) -> Iterator[str]:
    others = path.with_name(OTHER_MACHINE), path.with_name("newcomer.db")
    for file in (others[0], path, *others):
        with Journal(file, folder=path.parent, download=False) as journal:
            sync(journal, path)
    final = Contents(path)
    for other in others:
        if different := final.texts ^ Contents(other).texts:
            yield f"{other.name} differs in {sorted(different)[:4]}"
    for step in steps:
        if step.kind == "add elsewhere" and step.is_acknowledged:
            tally["acknowledged writes"] += 1
            yield from [] if final.places.get(step.facts["mark"]) else [f"Lost: {step}"]


def _faulty_backups(folder: Path, steps: list[Step]) -> Iterator[str]:
    for step in steps:
        if step.kind == "backup" and step.is_acknowledged:
            yield from [] if (folder / step.facts["name"]).exists() else [f"Lost: {step}"]
    for file in folder.glob("*.db"):
        with closing(apsw.Connection(str(file))) as connection:
            has_entries = connection.table_exists("main", "memory_journal")
            if not has_entries or connection.pragma("quick_check") != "ok":
                yield f"The backup {file.name} is not whole."


def _faulty_writes(path: Path, final: Contents, steps: list[Step], tally: Counter) -> Iterator[str]:
    kept = [Contents(file) for file in path.parent.glob("backups/*before-restore*.db")]
    backups = {step.facts["name"]: step for step in steps if step.kind == "backup"}
    restores = [(backups[step.facts["name"]], step) for step in steps if step.kind == "restore"]
    purged = {s.facts["id"] for s in steps if s.kind == "purge" and s.outcome != "refused"}
    purged |= {one for step in steps if step.kind == "forget" for one in step.facts["ids"]}
    for write in steps:
        if write.kind not in WRITES or not write.is_acknowledged:
            continue
        tally["acknowledged writes"] += 1
        if final.shows(write):
            if write.kind == "add" and _must_be_taken_back(write, restores):
                yield f"A restore left in place: {write}"
        elif write.kind != "purge" and write.facts.get("id") in purged:
            tally["of which deleted for good"] += 1
        elif write.kind == "purge":
            yield f"Brought back: {write}"
        elif _may_be_taken_back(write, restores) and any(one.shows(write) for one in kept):
            tally["of which taken back by a restore"] += 1
        else:
            yield f"Lost: {write}"


def _may_be_taken_back(write: Step, restores: list[tuple[Step, Step]]) -> bool:
    return any(
        backup.began < write.ended and write.began < restore.ended for backup, restore in restores
    )


def _must_be_taken_back(write: Step, restores: list[tuple[Step, Step]]) -> bool:
    """Unless a later restore could have brought it back, from a backup that has it."""
    return any(
        restore.is_acknowledged
        and backup.ended < write.began
        and write.ended < restore.began
        and not any(b.ended > write.began and r.ended > restore.began for b, r in restores)
        for backup, restore in restores
    )
