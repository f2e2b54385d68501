"""Three journals do anything in any order, through folders that an unreliable program carries."""

import json
import os
import random
import shutil
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import pytest
from support.checkouts import Checkout
from support.journals import exported

from backstory import BackstoryError, Journal
from backstory.store.store import Store
from backstory.text import times

SEEDS = range(1, 1 + int(os.environ.get("BACKSTORY_TEST_SYNC_SEEDS", "2")))
STEPS = 150
SKEWS = [timedelta(), timedelta(days=400), timedelta(hours=-30)]


class Killed(BaseException):
    """Nothing catches it, so the open transaction is lost and the files stay as they are."""


class Machine:
    def __init__(self, journal, folder, skew):
        self.journal, self.folder, self.skew = journal, folder, skew
        self.erased = set()

    def sync(self):
        return self.journal.sync(self.folder, everything=True, confirm=True, wait=False)

    def rows(self):
        rows = map(json.loads, exported(self.journal).splitlines())
        return {row["uuid"]: row for row in rows if "uuid" in row}

    def files(self):
        return {path.name: path.read_bytes() for path in sorted(self.folder.glob("journal-*"))}

    def state(self):
        """Numbers and the order of versions are each journal's own."""
        clashes = self.journal.clashes()["clashes"]
        rivals = {one["entry"]["uuid"]: {o["content"] for o in one["others"]} for one in clashes}
        return {
            uuid: {
                **{key: row.get(key) for key in ("content", "tags", "successor", "collections")},
                "deleted": "deletedAt" in row,
                "superseded": "supersededAt" in row,
                "texts": texts_in(row),
                "links": sorted(link["target"] for link in row.get("relationships", ())),
                "attachments": {one["name"]: one["data"] for one in row.get("attachments", ())},
                "rivals": rivals.get(uuid),
            }
            for uuid, row in self.rows().items()
        }


def texts_in(row):
    return {row["content"], *(old["fields"]["content"] for old in row.get("history", ()))}


class World:
    def __init__(self, machines, chance, patch):
        self.machines, self.chance, self.patch = machines, chance, patch
        self.numbers = count()
        # Every text that a journal acknowledged, by its entry.
        self.written = {}
        self.erased_entries, self.erased_texts = set(), set()
        self.in_flight = []
        # A tag makes a version with the same text, which outlives the erasure of another.
        self.tagged = set()

    def step(self):
        machine = self.chance.choice(self.machines)

        class Clock(datetime):
            @classmethod
            def now(cls, zone=None):
                return datetime.now(zone) + machine.skew

        self.patch.setattr(times, "datetime", Clock)
        rows = [*machine.rows().values()]
        moves = {self.add: 2, self.sync: 6, self.killed_sync: 2, self.send: 6, self.deliver: 8}
        if rows:
            moves |= {self.edit: 6, self.supersede: 3, self.delete: 2, self.organise: 3}
            moves |= {self.erase: 0.5, self.erase_version: 0.7, self.settle: 1}
        (move,) = self.chance.choices([*moves], [*moves.values()])
        # Few enough that two machines often pick the same one.
        picks = (
            self.chance.choices(sorted(rows, key=lambda row: row["content"])[:5], k=2)
            if rows
            else []
        )
        with suppress(BackstoryError) if move not in (self.sync, self.killed_sync) else ExitStack():
            move(machine, *picks)

    def text(self):
        return f"text-{next(self.numbers):04}"

    def add(self, machine, *_):
        entry = machine.journal.add(self.text())["entry"]
        self.written[entry["uuid"]] = {entry["content"]}

    def edit(self, machine, row, _):
        machine.journal.update(row["id"], content=(text := self.text()))
        self.written[row["uuid"]].add(text)

    def supersede(self, machine, row, other):
        if "successor" in row and self.chance.random() < 0.5:
            machine.journal.reinstate(row["id"])
        else:
            machine.journal.supersede(row["id"], other["id"])

    def delete(self, machine, row, _):
        (machine.journal.undelete if "deletedAt" in row else machine.journal.delete)(row["id"])

    def organise(self, machine, row, other):
        journal, entry_id = machine.journal, row["id"]
        self.chance.choice(
            [
                lambda: self.tag(machine, row),
                lambda: journal.link(entry_id, other["id"]),
                lambda: journal.unlink(entry_id, other["id"]),
                lambda: journal.collect("set", [entry_id], remove="collections" in row),
                lambda: journal.attach(entry_id, "log.txt", data=self.text().encode()),
                lambda: journal.detach(entry_id, "log.txt"),
            ]
        )()

    def tag(self, machine, row):
        machine.journal.update(row["id"], tags=[*row.get("tags", ()), self.text()])
        self.tagged.add(row["uuid"])

    def settle(self, machine, row, _):
        machine.journal.settle_clash(row["id"])

    def erase(self, machine, row, _):
        machine.journal.delete(row["id"], permanent=True)
        self.erased_entries.add(row["uuid"])
        machine.erased.add(row["uuid"])

    def erase_version(self, machine, row, _):
        """Only a first text: another machine might yet choose a later one in settling a clash."""
        first = min(self.written[row["uuid"]])
        for old in row.get("history", ()) if row["content"] != first else ():
            if old["fields"]["content"] == first:
                machine.journal.forget(entry_id=row["id"], version=old["version"], confirm=True)
                self.erased_texts.add(first)

    def sync(self, machine, *_):
        machine.sync()
        assert machine.erased.isdisjoint(machine.rows())

    def killed_sync(self, machine, *_):
        """Just before some transaction commits, which may be after its files were written."""
        left, writing = count(self.chance.randrange(8), -1), Store.writing

        class Doomed(ExitStack):
            def __exit__(self, kind, error, trace):
                if kind is None and not next(left):
                    super().__exit__(Killed, killed := Killed(), None)
                    raise killed
                return super().__exit__(kind, error, trace)

        def doomed(store):
            stack = Doomed()
            stack.enter_context(writing(store))
            return stack

        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            patch.setattr(Store, "writing", doomed)
            machine.sync()

    def send(self, machine, *_):
        for name, data in machine.files().items():
            others = [one for one in self.machines if one.files().get(name) != data]
            self.in_flight += [(one, name, data) for one in others if self.chance.random() < 0.7]

    def deliver(self, *_):
        """Late, out of order, over something newer, in part, as a conflict copy, or twice."""
        self.chance.shuffle(self.in_flight)
        for _ in range(min(4, len(self.in_flight))):
            machine, name, data = self.in_flight[-1]
            fate = self.chance.random()
            if fate < 0.15:
                data = data[: self.chance.randrange(len(data) + 1)]
            elif fate < 0.25:
                name = f"{name[:32]}.sync-conflict-{next(self.numbers)}.jsonl"
            elif fate < 0.9:
                self.in_flight.pop()
            (machine.folder / name).write_bytes(data)

    def all_texts(self):
        return set().union(*self.written.values())

    def come_to_rest(self):
        """The program that carries the files now keeps whichever copy was changed last."""
        for _ in range(10):
            before = [machine.files() for machine in self.machines]
            for machine in self.machines:
                for problem in machine.sync()["errors"]:
                    for one in self.machines:
                        (one.folder / problem["file"]).unlink(missing_ok=True)
                for other in self.machines:
                    for name, data in machine.files().items():
                        if other.files().get(name) != data:
                            shutil.copy(machine.folder / name, other.folder)
            if before == [machine.files() for machine in self.machines]:
                return
        pytest.fail("The journals go on writing.")


@pytest.mark.parametrize(
    ("location", "seed"),
    [("postgres", 0), *(("sqlite", seed) for seed in SEEDS)],
    indirect=["location"],
)
def test_three_journals_converge(location, tmp_path, monkeypatch, seed):
    places = [location, tmp_path / "second.db", tmp_path / "third.db"]
    with ExitStack() as stack:
        # With no model, since vectors do not travel.
        opened = (stack.enter_context(Journal(db, model=tmp_path, download=False)) for db in places)
        machines = [
            Machine(journal, Path(tmp_path, f"folder-{number}"), SKEWS[number])
            for number, journal in enumerate(opened)
        ]
        for machine in machines:
            machine.sync()
        world = World(machines, random.Random(seed), monkeypatch)
        for _ in range(STEPS):
            world.step()
        world.come_to_rest()

        first, *others = (machine.state() for machine in machines)
        assert others == [first, first]
        kept = {uuid: texts - world.erased_texts for uuid, texts in world.written.items()}
        for uuid in world.tagged & first.keys():
            kept[uuid] |= first[uuid]["texts"] & world.erased_texts
        gone = world.all_texts() - set().union(*(one["texts"] for one in first.values()))
        for uuid in world.erased_entries:
            del kept[uuid]
        assert {uuid: one["texts"] for uuid, one in first.items()} == kept
        in_folders = b"".join(data for machine in machines for data in machine.files().values())
        assert [text for text in gone if text.encode() in in_folders] == []
        with Journal(tmp_path / "new.db", model=tmp_path, download=False) as journal:
            newcomer = Machine(journal, machines[0].folder, timedelta())
            assert (newcomer.sync()["sent"], newcomer.state()) == (0, first)


class Member(Machine):
    def sync(self):
        return self.journal.sync(self.folder, confirm=True, wait=False)

    def state(self):
        """A team shares no history, so a deleted note is known only to those who once read it."""
        shared = {uuid for uuid, row in self.rows().items() if "folder:" in row.get("sharing", "")}
        return {
            uuid: [one[key] for key in ("content", "superseded", "rivals")]
            for uuid, one in super().state().items()
            if uuid in shared and not one["deleted"]
        }


class Team(World):
    def add(self, machine, *_):
        entry = machine.journal.add(self.text(), entry_type="pattern")["entry"]
        self.written[entry["uuid"]] = {entry["content"]}

    def send(self, machine, *_):
        """They have one folder between them."""

    erase_version = send


@pytest.mark.parametrize("seed", SEEDS)
def test_three_members_of_a_team_converge(tmp_path, monkeypatch, seed):
    root = Checkout(tmp_path / "shop").root
    with ExitStack() as stack:
        members = []
        for number, skew in enumerate(SKEWS):
            options = {"folder": root, "author": f"{number}", "model": tmp_path, "download": False}
            journal = stack.enter_context(Journal(tmp_path / f"{number}.db", **options))
            members.append(Member(journal, tmp_path / "notes", skew))
        team = Team(members, random.Random(seed), monkeypatch)
        for _ in range(STEPS):
            team.step()
        replies = [member.sync() for member in members * 3]
        assert [reply["written"] + reply["removed"] for reply in replies[-3:]] == [[], [], []]
        first, *others = (member.state() for member in members)
        assert others == [first, first]
        rows = [row for member in members for row in member.rows().values()]
        kept = [texts for uuid, texts in team.written.items() if uuid not in team.erased_entries]
        assert set().union(*map(texts_in, rows)) >= set().union(*kept)
        # An erasure only hides a teammate's note, and its text is gone from the folder.
        erased = set().union(*(team.written[uuid] for uuid in team.erased_entries))
        in_folder = "".join(file.read_text() for file in (tmp_path / "notes").glob("*.md"))
        assert [text for text in erased if text in in_folder] == []
        assert all(member.erased.isdisjoint(member.rows()) for member in members)
