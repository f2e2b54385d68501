"""One of the processes that use the journal until they are killed."""

import json
import os
import random
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any

import apsw
from kill_ledger import Ledger

from backstory import Journal
from backstory.errors import NotFound

IMPORTS = 6
OTHER_MACHINE = "other.db"
_IMPORTED_ROWS = 80
_WORDS = ("cache", "ledger", "retry", "queue", "deploy", "schema", "timeout", "walrus", "index")


def imported_marks(number: int) -> list[str]:
    return [f"mark-import{number}-{row}" for row in range(_IMPORTED_ROWS)]


def write_imports(folder: Path) -> None:
    """Few files, so that one is often imported again after a kill, or by two workers at once.

    Every other one is a transcript.
    """
    for number in range(IMPORTS):
        rows = (
            # Tool output is not embedded, which leaves the time for other work.
            {"id": mark, "content": mark, "content_type": "tool" if row % 8 else "note"}
            for row, mark in enumerate(imported_marks(number))
        )
        if number % 2:
            said = {"type": "user", "sessionId": f"talk-{number}", "cwd": "/code/shop"}
            rows = (
                said | {"uuid": mark, "message": {"role": "user", "content": mark}}
                for mark in imported_marks(number)
            )
        lines = "".join(f"{json.dumps(row)}\n" for row in rows)
        (folder / f"{number}.jsonl").write_text(lines, "utf-8")


def sync(journal: Journal, beside: Path) -> None:
    reply = journal.sync(beside.with_name("synced"), everything=True, confirm=True, wait=False)
    assert reply["success"], reply


class Worker:
    """Each text that it writes starts with a mark that no other write uses."""

    def __init__(self, number: int, path: Path, ledger: Ledger, seed: str, syncs: bool) -> None:
        """It either syncs or restores, since a sync brings back entries newer than a backup."""
        self._number, self._path, self._ledger = number, path, ledger
        self._chance = random.Random(seed)
        self._marks = (f"mark-{number}-{serial}" for serial in count())
        self.actions: dict[Callable[[], None], float] = {
            self._add: 30,
            self._edit: 20,
            self._search: 20,
            self._delete: 6,
            self._import: 7,
            self._backfill: 4,
            self._back_up: 3,
            self._purge: 1.5,
            self._forget: 1.5,
            **({self._sync: 4, self._work_elsewhere: 3} if syncs else {self._restore: 2.5}),
        }

    def open(self) -> Journal:
        with self._step("open"):
            self._journal = Journal(self._path, folder=self._path.parent, download=False)
        return self._journal

    def die_while_opening(self, statements: int) -> None:
        """At that SQL statement, or once the journal is open if that takes fewer."""
        counted = count(1)

        def trace(*_: object) -> bool:
            if next(counted) == statements:
                os.kill(os.getpid(), signal.SIGKILL)
            return True

        apsw.connection_hooks.append(lambda connection: connection.set_exec_trace(trace))
        self.open()
        os.kill(os.getpid(), signal.SIGKILL)

    def work(self) -> None:
        self.open()
        while True:
            self._chance.choices([*self.actions], [*self.actions.values()])[0]()

    @contextmanager
    def _step(self, kind: str, **facts: Any) -> Iterator[dict[str, Any]]:
        self._ledger.begin(self._number, kind, **facts)
        told: dict[str, Any] = {}
        try:
            yield told
        except Exception as error:
            # Another worker may have just deleted the entry, or restored a backup that lacks it.
            is_fair = isinstance(error, NotFound) and "id" in facts
            outcome = "refused" if is_fair else "failed"
            self._ledger.end(self._number, outcome, error=traceback.format_exc(-6)[-3000:])
        else:
            self._ledger.end(self._number, "acknowledged", **told)

    def _prose(self) -> str:
        return " ".join(self._chance.choices(_WORDS, k=4))

    def _target(self) -> int:
        """One of the newest entries of any worker, so that they contend for them."""
        with self._step("search"):
            found = self._journal.recent(12, tags=["worked"])["entries"]
            return self._chance.choice(found)["id"] if found else 10**9
        return 10**9

    def _add(self) -> None:
        mark = next(self._marks)
        with self._step("add", mark=mark) as told:
            entry = self._journal.add(f"{mark} {self._prose()}", tags=["worked"])["entry"]
            told |= {"id": entry["id"], "version": 1}

    def _edit(self) -> None:
        mark, target = next(self._marks), self._target()
        with self._step("edit", mark=mark, id=target) as told:
            entry = self._journal.update(target, content=f"{mark} {self._prose()}")["entry"]
            told["version"] = entry["version"]

    def _delete(self) -> None:
        with self._step("delete", id=(target := self._target())):
            self._journal.delete(target)

    def _purge(self) -> None:
        with self._step("purge", id=(target := self._target())):
            self._journal.delete(target, permanent=True)

    def _forget(self) -> None:
        """Of entries that no other worker touches."""
        text, ids = f"({next(self._marks)})", []
        for mark in islice(self._marks, 3):
            with self._step("add", mark=mark) as told:
                ids.append(self._journal.add(f"{mark} {text}")["entry"]["id"])
                told |= {"id": ids[-1], "version": 1}
        with self._step("forget", text=text, ids=ids) as told:
            told["count"] = self._journal.forget(containing=text, confirm=True)["count"]

    def _search(self) -> None:
        mode = self._chance.choice(("auto", "fts", "semantic", "hybrid", "blend"))
        with self._step("search") as told:
            told["degraded"] = self._journal.search(self._prose(), mode=mode).get("degraded")

    def _import(self) -> None:
        number = self._chance.randrange(IMPORTS)
        read = self._journal.ingest_transcripts if number % 2 else self._journal.import_path
        with self._step("ingest" if number % 2 else "import", file=number):
            reply = read(self._path.with_name(f"{number}.jsonl"), wait=False)
            assert reply["success"], reply

    def _backfill(self) -> None:
        with self._step("backfill"):
            self._journal.reindex()

    def _sync(self) -> None:
        with self._step("sync"):
            sync(self._journal, self._path)

    def _work_elsewhere(self) -> None:
        mark, other = next(self._marks), self._path.with_name(OTHER_MACHINE)
        with self._step("add elsewhere", mark=mark), Journal(other, download=False) as journal:
            journal.add(mark, content_type="tool", project="all")
        with self._step("sync"), Journal(other, download=False) as journal:
            sync(journal, self._path)

    def _back_up(self) -> str:
        name = f"{next(self._marks)}.db"
        with self._step("backup", name=name):
            self._journal.backup(name)
        return name

    def _restore(self) -> None:
        name = self._back_up()
        self._add()
        with self._step("restore", name=name):
            self._journal.restore(name, confirm=True)
