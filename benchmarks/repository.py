"""Speed of what reads a repository, on a generated one of 20,000 commits and 2,000 documents.

    python benchmarks/repository.py WORK_FOLDER [--commits N]

The repository and its journal stay in WORK_FOLDER, since embedding them takes a few minutes.
"""

import argparse
import random
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hooks import SUBJECTS, git, report, seconds_of
from real_use import data_block

from backstory import Journal
from backstory.status import status

TARGET_WHY_RATIO = 1.5
TARGET_LANDING_SHARE = 0.2
TARGET_IDLE_DOCS_SECONDS = 0.3
FUNCTIONS_PER_FILE = 20
BRANCHES = 60
START = 1_600_000_000
TRAITS = ("timeout", "limit", "batch size", "delay", "window", "quota")


class History:
    """A stream for `git fast-import`: small edits, one reformatting, one move, and branches."""

    def __init__(self, commits: int) -> None:
        self._commits, self._count = commits, 0
        self._chance = random.Random(1)
        self._values = [[1] * FUNCTIONS_PER_FILE for _ in range(commits // 20)]
        self._folder, self._is_wrapped = "lib", False

    def stream(self) -> Iterator[str]:
        documents = {
            f"docs/part{n % 40}/page{n}.md": _document(n) for n in range(self._commits // 10)
        }
        yield self._commit("main", "Start", self._every_file() | documents)
        for number in range(1, self._commits):
            if number == self._commits // 2:
                self._is_wrapped = True
                yield self._commit("main", "Reformat", self._every_file())
            elif number == 3 * self._commits // 4:
                self._folder = "src"
                yield self._commit("main", "Move the code", {}) + "R lib src\n"
            elif number >= self._commits - 2 * BRANCHES and number % 2:
                yield from self._branch(number // 2)
            else:
                yield self._commit("main", *self._edit())

    def _branch(self, number: int) -> Iterator[str]:
        """A third are squashed into main. `build` deletes half."""
        before = [list(values) for values in self._values]
        message, files = self._edit()
        yield f"reset refs/heads/try-{number}\nfrom refs/heads/main\n"
        yield self._commit(f"try-{number}", message, files)
        if number % 3:
            self._values = before
        else:
            yield self._commit("main", f"Tune (#{number})", files)

    def _edit(self) -> tuple[str, dict[str, str]]:
        chance = self._chance
        file, function = chance.randrange(len(self._values)), chance.randrange(FUNCTIONS_PER_FILE)
        value = self._values[file][function] = chance.randrange(2, 999)
        message = f"Set the {chance.choice(SUBJECTS)} {chance.choice(TRAITS)} to {value}"
        return f"{message}\n\nIn step_{file}_{function}.", dict([self._file(file)])

    def _every_file(self) -> dict[str, str]:
        return dict(map(self._file, range(len(self._values))))

    def _file(self, file: int) -> tuple[str, str]:
        call = (
            '(\n        job, "{}", limit={}\n    )' if self._is_wrapped else "(job, '{}', limit={})"
        )
        functions = (
            f"def step_{file}_{n}(job):\n    return run{call.format(f'task_{file}_{n}', value)}\n\n"
            for n, value in enumerate(self._values[file])
        )
        return f"{self._folder}/part{file % 40}/module{file}.py", "".join(functions)

    def _commit(self, branch: str, message: str, files: dict[str, str]) -> str:
        self._count += 1
        who = f"Developer <developer@example.com> {START + 3600 * self._count} +0000"
        changes = (f"M 644 inline {path}\n{data_block(text)}" for path, text in files.items())
        return (
            f"commit refs/heads/{branch}\ncommitter {who}\n{data_block(message)}{''.join(changes)}"
        )


def _document(number: int) -> str:
    subject, trait = SUBJECTS[number % len(SUBJECTS)], TRAITS[number % len(TRAITS)]
    return (
        f"# The {subject} service, part {number}\n\nIt serves region {number}.\n\n"
        f"## Its {trait}\n\nThe {trait} is applied by step_{number // 2}_3, for safety.\n"
    )


def build(root: Path, journal_path: Path, commits: int) -> None:
    root.mkdir(parents=True)
    git(root, "init", "--initial-branch=main")
    stream = "".join(History(commits).stream()).encode()
    subprocess.run(["git", "-C", root, "fast-import", "--quiet"], input=stream, check=True)
    git(root, "reset", "--hard")
    with Journal(journal_path, folder=root) as journal:
        journal.ingest_git()
        git(root, "branch", "-D", *(f"try-{commits // 2 - n}" for n in range(1, BRANCHES, 2)))
        journal.ingest_git()
        assert journal.ingest_docs()["created"] >= commits // 10


def replayed(commands: list[tuple[Any, Any]]) -> float:
    return sum(seconds_of(partial(subprocess.run, *given, **named)) for given, named in commands)


def measure_why(journal: Journal, files: int, search_seconds: float) -> bool:
    """Against the very git commands that it ran, run again with nothing around them."""
    chance, is_met = random.Random(2), True
    numbers = [chance.randrange(files) for _ in range(7)]
    paths = [f"src/part{number % 40}/module{number}.py" for number in numbers]
    kinds = {
        "a line": [f"{path}:{5 * chance.randrange(FUNCTIONS_PER_FILE) + 3}" for path in paths],
        "a symbol": [f"step_{number}_3" for number in numbers],
        "a file": paths[:3],
    }
    journal.why(kinds["a line"][0])
    for kind, targets in kinds.items():
        times, ratios = [], []
        for target in targets:
            with patch.object(subprocess, "run", wraps=subprocess.run) as run:
                times.append(seconds_of(partial(journal.why, target)))
            ratios.append(
                times[-1] / (replayed([*map(tuple, run.call_args_list)]) + search_seconds)
            )
            first = journal.why(target)["entries"][0]
            assert first["content"] == "Start", (target, first)
        report(f"why, {kind}", times)
        ratio = statistics.median(ratios)
        print(f"  {ratio:.2f} times its git commands and one search (target {TARGET_WHY_RATIO})")
        is_met &= ratio <= TARGET_WHY_RATIO
    replies = []
    late = seconds_of(lambda: replies.append(journal.why(paths[0], time_limit=0.5)))
    (reply,) = replies
    print(f"Given 0.5 s: {late:.2f} s, {reply['count']} entries, degraded={reply.get('degraded')}")
    return is_met


def measure_landing(journal: Journal, root: Path) -> tuple[bool, float]:
    """Returns the time of a search too. Half the queries are about work on a branch."""
    log = ["git", "-C", str(root), "log", "--format=%s", "--branches", "--not", "main"]
    queries = subprocess.check_output(log, text=True).splitlines()[:12]
    queries += [
        f"why is the {subject} {trait} so high?" for subject in SUBJECTS[:2] for trait in TRAITS
    ]

    def plain(query: str) -> float:
        with patch.object(status, "landings_of", lambda _, entries: [None] * len(entries)):
            return seconds_of(partial(journal.search, query))

    for query in queries * 3:
        plain(query)
    hits = [hit for query in queries for hit in journal.search(query)["entries"]]
    pairs = [(plain(query), seconds_of(partial(journal.search, query))) for query in queries * 5]
    without, marked = zip(*pairs, strict=True)
    report("search, no landing", without)
    report("search, with landing", marked)
    share = sum(marked) / sum(without) - 1
    count = sum("landing" in hit for hit in hits)
    print(f"  Landing adds {share:.0%} (target 20%), marking {count} of {len(hits)} hits.")
    return share <= TARGET_LANDING_SHARE and count > 0, statistics.median(marked)


def measure_idle_ingest(path: Path, root: Path) -> bool:
    """In a journal that was just opened, as a hook's is."""

    def ingest() -> None:
        with Journal(path, folder=root) as journal:
            reply = journal.ingest_docs()
        assert not any(reply[name] for name in ("created", "updated", "more")), reply

    times = [seconds_of(ingest) for _ in range(9)]
    return report("ingest docs, nothing new", times, TARGET_IDLE_DOCS_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--commits", type=int, default=20_000)
    options = parser.parse_args()
    folder = options.folder.absolute() / str(options.commits)
    root, path = folder / "repository", folder / "journal.db"
    if not root.exists():
        build(root, path, options.commits)
    with Journal(path, folder=root) as journal:
        is_landing_met, search_seconds = measure_landing(journal, root)
        met = [is_landing_met, measure_why(journal, options.commits // 20, search_seconds)]
    met.append(measure_idle_ingest(path, root))
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
