"""How often `why --diff` brings the revert or fix that a change goes against, and how often it is
silent on an ordinary commit.

    python benchmarks/why_diff.py DATA WORK [--half 0|1] [--speed JOURNAL]

DATA holds a git bundle and `changes.jsonl`. WORK keeps the clone. Thresholds were chosen on half 0.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any
from unittest.mock import patch

from backstory import Journal

Case = dict[str, str]
WAYS = ("names", "comments", "formatting", "moved", "moved earlier")
TARGETS = {"exact": 0.95, "ordinary": 0.93, "rewritten": 0.85}
NAME = re.compile(r"\b[A-Za-z_]\w*")
ASSIGNED = re.compile(r"(?<![.>])\b([a-z_]\w*) :?=(?!=)")


def git(root: Path, *arguments: str, given: str = "") -> str:
    identity = ("-c", "user.name=Developer", "-c", "user.email=developer@example.com")
    command = ["git", "-C", str(root), *identity, *arguments]
    return subprocess.check_output(command, input=given.encode("latin-1")).decode("latin-1")


def clone(data: Path, work: Path) -> Path:
    """It has the objects but no branch or log, so a later commit is unknown to it."""
    root = work / "checkout"
    if not root.exists():
        root.mkdir(parents=True)
        git(root, "init", "-q", "-b", "main", "--object-format=sha1")
        git(root, "config", "core.logAllRefUpdates", "false")
        git(root, "config", "gc.auto", "0")
        git(root, "bundle", "unbundle", str(next(data.resolve().glob("*.bundle"))))
    return root


def apply(root: Path, case: Case, ways: tuple[str, ...] = ()) -> None:
    git(root, "reset", "-q", "--hard", case["base"])
    git(root, "clean", "-qfdx")
    only = [case["file"]] if "file" in case else []
    file = root / case.get("file", "")
    before = file.read_bytes().decode("latin-1") if ways and file.exists() else ""
    diff = git(root, "diff", "--binary", case["from"], case["to"], "--", *only)
    git(root, "apply", "--whitespace=nowarn", given=diff)
    if not (ways and file.exists()):
        return
    after = rewritten(before, file.read_bytes().decode("latin-1"), ways, file.suffix)
    if {"moved", "moved earlier"} & set(ways):
        if "moved earlier" in ways and before:
            file.write_bytes(before.encode("latin-1"))
            git(root, "mv", case["file"], f"moved{file.suffix}")
            git(root, "commit", "-qm", "Move a file")
        file.unlink(missing_ok=True)
        file = root / f"moved{file.suffix}"
    file.write_bytes(after.encode("latin-1"))


def rewritten(before: str, after: str, ways: tuple[str, ...], suffix: str) -> str:
    """The lines that the change writes, as someone else might have written them."""
    old, new = before.split("\n"), after.split("\n")
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    spans = [(start, end) for tag, _, _, start, end in blocks if tag != "equal"]
    written = "\n".join(line for start, end in spans for line in new[start:end])
    mark = "#" if suffix in (".py", ".rb", ".sh") else "//"
    for start, end in reversed(spans):
        text = "\n".join(new[start:end])
        if "comments" in ways:
            text = re.sub(rf"/\*(?s:.*?)\*/|(?<!\S){mark} .*", "", text)
            text = f"{mark} This should be simpler and quicker.\n{text}"
        if "formatting" in ways:
            text = re.sub(r",\n\s+", ",", text.replace(", ", ",\n\t\t").replace(" {", "\n{"))
            text = re.sub(r" ([=!<>]=|&&|\|\||=) ", r"\1", text).replace("(", "( ")
            text = text.replace("  ", "\t").replace(",", " ,\n\t")
        new[start:end] = text.split("\n")
    text = "\n".join(new)
    if "names" in ways:
        # Each name that the change brings in, and each variable that it sets, all through the file.
        names = {*NAME.findall(written)} - {*NAME.findall(before)} | {*ASSIGNED.findall(written)}
        fresh = {name: f"other{number}" for number, name in enumerate(sorted(names))}
        text = NAME.sub(lambda found: fresh.get(found[0], found[0]), text)
    return text


def trials(data: Path, half: int | None) -> Iterator[tuple[str, Case, tuple[str, ...]]]:
    """A rewritten change has other names, comments and formatting, and two in three are moved."""
    lines = (data / "changes.jsonl").read_text("utf-8").splitlines()
    for number, case in enumerate(map(json.loads, lines)):
        if half not in (None, number % 2):
            continue
        if case["kind"] == "ordinary":
            yield "ordinary", case, ()
        else:
            yield "exact", case, ()
            yield "rewritten", case, (*WAYS[:3], *[(), WAYS[3:4], WAYS[4:]][number // 2 % 3])


def is_right(root: Path, case: Case, entries: list[dict[str, Any]]) -> bool:
    if case["kind"] == "ordinary":
        return not entries
    words = set(git(root, "log", "-1", "--format=%B", case["expected"]).split())
    reasons = [one["reason"] for one in entries if one.get("sourceId") == case["expected"]]
    return any(len(words.intersection(reason.split())) >= 2 for reason in reasons)


def measure(data: Path, work: Path, half: int | None, step: int = 1) -> dict[str, tuple[int, int]]:
    """For each kind, how many were right and how many were tried."""
    root, right, tried = clone(data, work), Counter[str](), Counter[str]()
    with Journal(work / "journal.db", folder=root) as journal:
        for kind, case, ways in [*trials(data, half)][::step]:
            apply(root, case, ways)
            entries = journal.why(diff="HEAD", time_limit=120)["entries"]
            tried[kind] += 1
            if is_right(root, case, entries):
                right[kind] += 1
            else:
                print("wrong:", kind, case["from"][:10], case.get("file", ""), *ways, flush=True)
    return {kind: (right[kind], tried[kind]) for kind in TARGETS}


def speed(data: Path, work: Path, location: str) -> None:
    """Three lines are replaced in each of 20 files, drawn from those that changed most."""
    root, spent, run = clone(data, work), [0.0], subprocess.run
    git(root, "reset", "-q", "--hard", [*trials(data, None)][-1][1]["base"])
    git(root, "clean", "-qfdx")
    busiest = Counter(git(root, "log", "-1000", "--format=", "--name-only").split())
    files = [root / name for name, _ in busiest.most_common(60) if (root / name).is_file()]
    for file in random.Random(0).sample(files, 20):
        lines = file.read_bytes().split(b"\n")
        lines[len(lines) // 2 : len(lines) // 2 + 3] = [b"retry_count = next_delay(handle, 3);"]
        file.write_bytes(b"\n".join(lines))

    def timed(*arguments: Any, **options: Any) -> Any:
        started = time.perf_counter()
        try:
            return run(*arguments, **options)
        finally:
            spent[0] += time.perf_counter() - started

    times = []
    with Journal(location, folder=root) as journal, patch("subprocess.run", timed):
        for _ in range(6):
            spent[0], started = 0.0, time.perf_counter()
            journal.why(diff="HEAD", time_limit=120)
            times.append((time.perf_counter() - started, spent[0]))
    whole, in_git = map(statistics.median, zip(*times[1:], strict=True))
    print(f"20 files: {whole:.2f} s, {whole / in_git:.2f} times its git commands (target: 2)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--half", type=int, choices=(0, 1))
    parser.add_argument("--speed", metavar="JOURNAL")
    given = parser.parse_args()
    if given.speed:
        speed(given.data, given.work, given.speed)
        return
    for kind, (right, tried) in measure(given.data, given.work, given.half).items():
        print(f"{kind}: {right} of {tried}, {right / tried:.2f} (target: {TARGETS[kind]})")


if __name__ == "__main__":
    main()
