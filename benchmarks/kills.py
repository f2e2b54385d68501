"""Kills eight processes at random while they share one journal, then looks for anything lost.

Rounds start in turn from a memory-journal-mcp file and a format 1 journal, and the first kills land
in the migration. In half of them the journal is synced with another machine's. The seed fixes
those first kills, what workers do and who is killed; where a later kill lands is up to the
scheduler. kill_audit.py says what counts as a fault. Needs fork, and so does not run on Windows.
"""

import argparse
import gc
import gzip
import json
import logging
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path

import apsw
from kill_audit import audit
from kill_ledger import Ledger
from kill_worker import Worker, write_imports

from backstory import Journal

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.old_files import old_file, sql

TESTS = Path(__file__).parents[1] / "tests"
STARTS = ("memory-journal-mcp's file", "format 1")
WORKERS = 8
FIRST_MARKS = [f"mark-old-{row}" for row in range(30)]
# Some places are killed seldom, so that long jobs also get to finish.
_RISKS = (12, 8, 6, 4, 3, 2, 1, 1)
# A share of the kills is aimed at these, which take up too little of the time to be hit often.
_RARE_JOBS = ("import", "ingest", "backup", "restore", "purge", "forget", "sync")
_AIMED_SHARE = 0.35
_STUCK_SECONDS = 60


class Crew:
    """Workers are forked from this process, which has the code and the model loaded."""

    def __init__(self, path: Path, ledger: Ledger, seed: str, syncs: bool) -> None:
        self._path, self._ledger, self._seed, self._syncs = path, ledger, seed, syncs
        self._numbers = count()
        self.running: dict[int, tuple[int, int]] = {}
        self.kills = 0
        self.faults: list[str] = []

    def start(self, place: int, statements: int | None = None) -> None:
        """With `statements`, the worker only opens the journal, and dies at that one."""
        number = next(self._numbers)
        if pid := os.fork():
            self.running[place] = (pid, number)
            return
        try:
            worker = Worker(number, self._path, self._ledger, f"{self._seed}-{number}", self._syncs)
            worker.die_while_opening(statements) if statements else worker.work()
        finally:
            os._exit(1)

    def kill(self, place: int) -> None:
        os.kill(self.running[place][0], signal.SIGKILL)
        self.bury(place)

    def bury(self, place: int) -> None:
        pid, number = self.running.pop(place)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if status != -signal.SIGKILL:
            self.faults.append(f"Worker {number} ended by itself, with status {status}.")
        self._ledger.end(number, "killed")
        self.kills += 1

    def close(self) -> None:
        for place in [*self.running]:
            self.kill(place)


def prepare(folder: Path, start: str) -> Path:
    folder.mkdir(parents=True)
    write_imports(folder)
    rows = ", ".join(f"('research', '{mark}')" for mark in FIRST_MARKS)
    insert = f"INSERT INTO memory_journal (entry_type, content) VALUES {rows}"
    path = folder / "journal.db"
    if start == STARTS[0]:
        return old_file(path, then=insert)
    path.write_bytes(gzip.decompress((TESTS / "formats" / "format-1.db.gz").read_bytes()))
    sql(path, insert)
    return path


def statements_to_open(folder: Path, start: str) -> int:
    path, statements = prepare(folder, start), []

    def trace(*statement: object) -> bool:
        statements.append(statement)
        return True

    apsw.connection_hooks.append(lambda connection: connection.set_exec_trace(trace))
    Journal(path, folder=folder, download=False).close()
    apsw.connection_hooks.pop()
    return len(statements)


def warm_up(folder: Path) -> None:
    """Do everything once, so that no worker spends its short life on imports."""
    path = prepare(folder, STARTS[0])
    with closing(Ledger(folder / "ledger")) as ledger:
        for syncs in (False, True):
            worker = Worker(int(syncs), path, ledger, "", syncs)
            with worker.open():
                for action in worker.actions:
                    action()
    gc.freeze()


def kill_migrations(
    crew: Crew, ledger: Ledger, chance: random.Random, most: int, statements: int
) -> None:
    """Later and later in it. After the first few, a rival is killed wherever it has got to."""
    for turn, statement in enumerate(sorted(chance.sample(range(1, statements), most))):
        if crew.kills >= most or any(step.is_acknowledged for step in ledger.steps()):
            return
        crew.start(0, statement)
        if turn >= most // 2:
            crew.start(1)
        crew.bury(0)
        crew.close()


def kill_at_random(
    crew: Crew, ledger: Ledger, chance: random.Random, kills: int, pause: float
) -> None:
    for place in range(WORKERS):
        crew.start(place)
    while crew.kills < kills - WORKERS:
        size, deadline = ledger.size(), time.monotonic() + _STUCK_SECONDS
        # A busy machine must not turn the run into one in which nothing gets done.
        while ledger.size() < size + 500:
            if time.monotonic() > deadline:
                crew.faults.append(f"The workers were stuck for {_STUCK_SECONDS} s.")
                return
            time.sleep(0.01)
        time.sleep(chance.expovariate(1 / pause))
        place = choose_victim(crew, ledger, chance)
        crew.kill(place)
        crew.start(place)


def choose_victim(crew: Crew, ledger: Ledger, chance: random.Random) -> int:
    (place,), is_aimed = chance.choices(range(WORKERS), _RISKS), chance.random() < _AIMED_SHARE
    steps = ledger.steps() if is_aimed else []
    busy = {s.worker for s in steps if s.outcome == "unfinished" and s.kind in _RARE_JOBS}
    return min((at for at, (_, number) in crew.running.items() if number in busy), default=place)


def run_round(
    folder: Path, number: int, seed: str, kills: int, pause: float, tally: Counter
) -> list[str]:
    start, syncs = STARTS[number % 2], number % 4 in (1, 2)
    path, chance = prepare(folder, start), random.Random(seed)
    statements = statements_to_open(folder / "counted", start)
    with closing(Ledger(folder / "ledger")) as ledger:
        with closing(Crew(path, ledger, seed, syncs)) as crew:
            kill_migrations(crew, ledger, chance, kills // 5, statements)
            kill_at_random(crew, ledger, chance, kills, pause)
        steps = ledger.steps()
    migrated = min((step.ended for step in steps if step.is_acknowledged), default=float("inf"))
    tally["kills"] += crew.kills
    for step in steps:
        if step.outcome == "killed":
            tally[
                f"killed in {f'migration from {start}' if step.ended < migrated else step.kind}"
            ] += 1
        elif step.is_acknowledged:
            tally[f"finished {step.kind}"] += 1
            tally["degraded searches"] += bool(step.facts.get("degraded"))
    return [f"Round {seed}: {f}" for f in (*crew.faults, *audit(path, steps, FIRST_MARKS, tally))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--kills", type=int, default=100, help="in each round")
    parser.add_argument("--pause", type=float, default=0.06, help="mean seconds before a kill")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the files")
    options = parser.parse_args()
    logging.getLogger("backstory").setLevel(logging.ERROR)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    tally, faults, started = Counter(), [], time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        # Killed workers leave their temporary files behind.
        tempfile.tempdir = scratch
        folder = Path(options.keep or scratch).absolute()
        warm_up(folder / "warm-up")
        for number in range(options.rounds):
            seed = f"{options.seed}.{number}"
            found = run_round(folder / seed, number, seed, options.kills, options.pause, tally)
            print(f"Round {seed}: {len(found)} faults", *found[:10], sep="\n", file=sys.stderr)
            faults += found
    tally["seconds"] = round(time.monotonic() - started)
    print(json.dumps({**dict(sorted(tally.items())), "faults": len(faults)}, indent=2))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
