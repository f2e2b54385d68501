"""How soon a new teammate's command hooks give a brief, and store all of a team's notes."""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from itertools import chain, islice, repeat
from pathlib import Path

from backstory import Journal

MOST_HOOKS = 60


def git(folder: Path, *arguments: object) -> None:
    identity = ("-c", "user.name=Author", "-c", "user.email=author@example.com")
    subprocess.run(["git", "-C", folder, *identity, *map(str, arguments)], check=True)


def share(corpus: Path, count: int, scratch: Path) -> Path:
    """A repository in which the first rows of the corpus are decisions."""
    root, rows = scratch / "origin", scratch / "rows.jsonl"
    git(scratch, "init", "-q", "-b", "main", root)
    git(root, "remote", "add", "origin", "https://example.com/acme/shop.git")
    with gzip.open(corpus, "rt", encoding="utf-8") as lines:
        notes = (
            {key: row[key] for key in ("content", "timestamp")} for row in map(json.loads, lines)
        )
        decisions = (note | {"entry_type": "project_decision"} for note in islice(notes, count))
        rows.write_text("\n".join(map(json.dumps, decisions)), "utf-8")
    with Journal(scratch / "author.db", folder=root) as journal:
        journal.import_path(rows, project=".", wait=False)
        assert len(journal.sync(confirm=True, wait=False)["written"]) == count
    git(root, "add", "-A")
    git(root, "commit", "-q", "-m", "Share the notes")
    return root


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a gzipped JSON Lines file")
    parser.add_argument("--notes", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        clone, db = scratch / "clone", scratch / "newcomer.db"
        git(scratch, "clone", "-q", share(options.corpus, options.notes, scratch), clone)
        print("| Hook | Seconds | Notes stored | Brief |\n|---|---|---|---|")
        briefs = []
        for event in chain(["SessionStart"], repeat("Stop", MOST_HOOKS)):
            payload = json.dumps({"session_id": "first", "cwd": str(clone), "source": "startup"})
            command = [sys.executable, "-m", "backstory", "--db", str(db), "hook", event]
            started = time.perf_counter()
            said = subprocess.run(
                command, input=payload, capture_output=True, text=True, check=True
            )
            seconds = time.perf_counter() - started
            with Journal(db, folder=clone) as journal:
                stored = journal.statistics()["totalEntries"]
            briefs.append("#" in said.stdout)
            print(f"| {event} | {seconds:.2f} | {stored:,} | {'yes' * briefs[-1]} |", flush=True)
            if stored == options.notes:
                break
    if not briefs[0] or stored < options.notes:
        sys.exit("Missed: a brief at the first session, and every note within the hooks tried.")


if __name__ == "__main__":
    main()
