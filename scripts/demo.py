"""Read this repository's commits into a scratch journal and search them: `make demo`."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

SEARCHES = {
    "A question in other words than its answer's": "how do we avoid saving people's passwords",
    "An identifier, which must match as written": "Store.upkeep",
    "A typo": "decompresion bomb",
    "A question that this history cannot answer": "best flour for sourdough bread",
}
# Its file has moved since it was written.
SYMBOL = "normalise_remote"


def main() -> None:
    if not (ROOT / ".git").exists():
        sys.exit("The demo reads this repository's history. Run it in a clone made with git.")
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "journal.db")
        show(journal, "Read the commits. A first run downloads the model, 23 MB", "ingest", "git")
        for point, query in SEARCHES.items():
            show(journal, point, "search", query, "--limit", "1")
        show(
            journal,
            "Why a function is there, through moves and renames",
            "why",
            SYMBOL,
            "--limit",
            "2",
        )
    print("\nThe scratch journal is gone. README.md says how to start one of your own.")


def show(journal: Path, point: str, *arguments: str) -> None:
    typed = " ".join(f'"{word}"' if " " in word else shlex.quote(word) for word in arguments)
    print(f"\n# {point}\n$ backstory {typed}", flush=True)
    environment = os.environ | {"BACKSTORY_DB": str(journal), "TEAM_DB_PATH": ""}
    command = [sys.executable, "-m", "backstory", *arguments]
    if status := subprocess.run(command, cwd=ROOT, env=environment).returncode:
        sys.exit(status)


if __name__ == "__main__":
    main()
