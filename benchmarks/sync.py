"""What `sync --everything` costs on a large journal: time, memory and bytes rewritten."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MB = 1024 * 1024
MOST_IDLE_SECONDS, MOST_REWRITTEN_MB, MOST_MEMORY_MB = 1.0, 1.0, 300


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory_mb: float
    rewritten_mb: float


def run(db: Path, *arguments: object) -> tuple[float, float]:
    """A whole command, in a process of its own. Returns its CPU seconds and its peak in MB."""
    command = [sys.executable, "-m", "backstory", "--db", db, "--json", *arguments]
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, cwd=db.parent) as child:
        reply = json.load(child.stdout)
        _, _, usage = os.wait4(child.pid, 0)
    assert reply["success"], reply
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, peak / MB


def stamps(folder: Path) -> set[tuple[str, int, int]]:
    return {(path.name, path.stat().st_mtime_ns, path.stat().st_size) for path in folder.glob("*")}


def sync(step: str, db: Path, folder: Path) -> Cost:
    before, started = stamps(folder), time.perf_counter()
    cpu_seconds, memory = run(db, "sync", folder, "--everything", "--yes", "--no-wait")
    seconds = time.perf_counter() - started
    cost = Cost(
        seconds, cpu_seconds, memory, sum(size for *_, size in stamps(folder) - before) / MB
    )
    print(
        f"| {step} | {seconds:.2f} | {cpu_seconds:.2f} | {memory:.0f} | {cost.rewritten_mb:.2f} |",
        flush=True,
    )
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a JSON Lines file")
    corpus = parser.parse_args().corpus.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        desk, laptop, folder = (Path(scratch, name) for name in ("desk.db", "laptop.db", "folder"))
        run(desk, "import", corpus, "--no-wait")
        print("| Sync | Seconds | CPU seconds | Peak MB | MB written |\n|---|---|---|---|---|")
        costs = [sync("The first", desk, folder), sync("Into an empty journal", laptop, folder)]
        idle = min(sync("Nothing new", desk, folder) for _ in range(3))
        run(desk, "add", "One more note.")
        one_more = sync("One new note", desk, folder)
        costs += [idle, one_more, sync("Receiving that note", laptop, folder)]
        run(desk, "delete", 1, "--permanent")
        costs += [sync("One erasure", desk, folder), sync("Receiving that erasure", laptop, folder)]
        print(f"\nFiles in the folder: {len(stamps(folder)):,}")
    targets = {
        f"nothing new in under {MOST_IDLE_SECONDS} s": idle.seconds < MOST_IDLE_SECONDS,
        f"one note in under {MOST_REWRITTEN_MB} MB": one_more.rewritten_mb < MOST_REWRITTEN_MB,
        f"memory under {MOST_MEMORY_MB} MB": max(c.memory_mb for c in costs) < MOST_MEMORY_MB,
    }
    if missed := [target for target, is_met in targets.items() if not is_met]:
        sys.exit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
