"""The time to read one new commit, with few unmerged branches and with many.

Each branch adds a file of its own and a line to a shared one, as does the new commit.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hooks import BACKSTORY, git, seconds_of
from real_use import data_block

TARGET_RATIO = 3
RUNS = 5


def history(branches: int) -> Iterator[str]:
    def commit(branch: str, message: str, start: str, files: dict[str, str]) -> str:
        who = f"Developer <developer@example.com> {int(time.time()) - 3600} +0000"
        changes = "".join(f"M 644 inline {path}\n{data_block(files[path])}" for path in files)
        return f"commit refs/heads/{branch}\ncommitter {who}\n{data_block(message)}{start}{changes}"

    yield commit("main", "Start", "", {f"src/part{n}.py": f"size = {n}\n" for n in range(100)})
    for n in range(branches):
        files = {f"src/try{n}.py": f"limit = {n}\n", "NEWS": f"Idea {n} is tried.\n"}
        yield commit(f"try-{n}", f"Try idea {n}", "from refs/heads/main\n", files)


def measure(root: Path, branches: int) -> float:
    root.mkdir()
    git(root, "init", "--initial-branch=main")
    stream = "".join(history(branches)).encode()
    subprocess.run(["git", "-C", root, "fast-import", "--quiet"], input=stream, check=True)
    git(root, "reset", "--hard")
    command = [*BACKSTORY, "--db", root.with_suffix(".db"), "ingest", "git", root, "--no-wait"]
    ingest = partial(subprocess.run, command, check=True, capture_output=True)
    first, times = seconds_of(ingest), []
    for run in range(RUNS):
        (root / "NEWS").write_text(f"Release {run} is out.\n")
        git(root, "add", "NEWS")
        git(root, "commit", "-m", f"Announce release {run}")
        times.append(seconds_of(ingest))
    median = statistics.median(times)
    print(f"{branches:,} branches: {first:.2f} s at first, {median:.2f} s for a new commit")
    return median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--branches", type=int, nargs="+", default=[30, 300, 3000])
    counts = parser.parse_args().branches
    with tempfile.TemporaryDirectory() as scratch:
        times = [measure(Path(scratch, f"with-{count}"), count) for count in counts]
    print(f"{times[-1] / times[0]:.1f} times (target {TARGET_RATIO})")
    return times[-1] / times[0] > TARGET_RATIO


if __name__ == "__main__":
    sys.exit(main())
