"""How often `why` and plain `git blame` name the commit that first wrote a line of this project.

    python benchmarks/why_accuracy.py

Run it in a clone with the whole history. `data/README.md` says how the lines were labelled.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from backstory import Journal

PROJECT = Path(__file__).resolve().parents[1]
# Soon after most files were moved or merged.
AT_COMMIT = "Keep the journal's import out of a hook's start"
SEED, LINES, TARGET = 2026, 30, 27
REFORMATTED_LINES = 100


def git(root: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", root, *arguments], encoding="utf-8").strip()


def sample(root: Path, count: int) -> list[str]:
    """Of the package's lines that hold a word and are not imports."""
    files = [file for file in git(root, "ls-files", "src").split() if file.endswith(".py")]
    lines = [
        f"{file}:{number}"
        for file in files
        for number, line in enumerate((root / file).read_text("utf-8").split("\n"), 1)
        if re.search(r"\w", line) and not re.match(r"\s*(from \S+ )?import ", line)
    ]
    return random.Random(SEED).sample(lines, count)


def blamed(root: Path, target: str, *options: str) -> str:
    path, _, line = target.partition(":")
    listing = git(root, "blame", "--porcelain", *options, f"-L{line},{line}", "--", path)
    return re.findall(r"^summary (.*)", listing, re.MULTILINE)[0]


def reformat(root: Path) -> None:
    style = ("--line-length=60", "--config", "format.quote-style='single'")
    subprocess.run(
        [sys.executable, "-m", "ruff", "format", "-q", *style, "src"], cwd=root, check=True
    )
    identity = ("-c", "user.name=Developer", "-c", "user.email=developer@example.com")
    git(root, *identity, "commit", "--all", "--message=Reformat")


def main() -> None:
    labels = json.loads((PROJECT / "benchmarks/data/why-lines.json").read_text("utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "clone")
        git(PROJECT, "clone", "--quiet", "--no-checkout", ".", str(root))
        commit = git(root, "rev-list", "--fixed-strings", f"--grep={AT_COMMIT}", "HEAD").split()[-1]
        git(root, "checkout", "--quiet", commit)
        with Journal(Path(folder, "journal.db"), folder=root) as journal:
            ways = {
                "git blame": lambda line: blamed(root, line),
                "git blame -w -M -C": lambda line: blamed(root, line, "-w", "-M", "-C"),
                "why": lambda line: journal.why(line)["entries"][0]["content"].partition("\n")[0],
            }
            right = {
                name: sum(way(line) == labels[line] for line in sample(root, LINES))
                for name, way in ways.items()
            }
            print(f"Of {LINES} lines, named the commit that first wrote it: {right}")
            reformat(root)
            lines = sample(root, REFORMATTED_LINES)
            fooled = {name: [*map(way, lines)].count("Reformat") for name, way in ways.items()}
            print(f"Of {len(lines)} lines after reformatting, named that commit: {fooled}")
    sys.exit(0 if right["why"] >= TARGET else f"The target is {TARGET}.")


if __name__ == "__main__":
    main()
