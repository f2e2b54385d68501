"""How long `backstory install --yes` keeps a user with 1 GB of transcripts waiting.

Twenty projects have four spells of conversations each, made as in real_use.py, over a year.
The project that it is run in had the largest of the sets in its last month.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import apsw
import psutil
from hooks import BACKSTORY, use_scratch_home
from real_use import PROJECTS, checkout_of, make_checkout, write_sessions

from backstory import Journal, settings
from backstory.limits import MB
from backstory.sources.recall_set import read_recall_set

TARGET_SECONDS = 30


def generate(data: Path, home: Path, megabytes: int) -> None:
    today, written = datetime.now(UTC), 0
    for project in range(PROJECTS):
        make_checkout(data, home, project, today)
    for number in count():
        if written >= megabytes * MB:
            return
        end = today - timedelta(days=4 * number)
        written += write_sessions(data, home, number % PROJECTS, number or None, end)


def recall(data: Path, root: Path, path: Path | None = None) -> float:
    """Hit@5 of the paraphrases, by meaning alone."""
    queries = read_recall_set(data / "real" / "chat-entire").queries
    found = []
    with Journal(path, folder=root, read_only=True) as journal:
        for query in (query for query in queries if query.cohort == "paraphrase"):
            hits = journal.search(query.text, mode="semantic", limit=5)["entries"]
            found.append(any(hit.get("sourceId") in query.relevant for hit in hits))
    return sum(found) / len(found)


def waiting_of_last_month() -> int:
    with closing(apsw.Connection(settings.default_journal())) as db:
        return db.execute(
            """SELECT count(*) FROM backstory_unembedded JOIN memory_journal ON id = entry_id
               WHERE project LIKE '%/project-0' AND timestamp > date('now', '-30 days')"""
        ).get


def ingesting(home: Path) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if "ingest" in process.cmdline() and process.environ().get("HOME") == str(home):
                found.append(process)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds real/ and scale/")
    parser.add_argument("work", type=Path, help="a folder to keep the transcripts in")
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--watch", type=float, default=3600, help="seconds, for the rest")
    options = parser.parse_args()
    home = options.work.absolute()
    if not home.exists():
        generate(options.data, home, options.megabytes)
    use_scratch_home(home)
    del os.environ["CLAUDE_CONFIG_DIR"]
    for file in settings.data_folder().glob("journal.db*"):
        file.unlink()
    root, started = checkout_of(home, 0), time.monotonic()
    subprocess.run([*BACKSTORY, "install", "claude-code", "--yes"], cwd=root, check=True)
    seconds, waiting, rest = time.monotonic() - started, waiting_of_last_month(), ingesting(home)
    early = settings.data_folder() / "journal.db-early"
    with closing(apsw.Connection(settings.default_journal())) as db:
        db.execute("VACUUM INTO ?", (str(early),))
    try:
        print(f"install: {seconds:.1f} s, with {waiting} entries of the last month not embedded")
        print(f"the rest goes on at niceness {[process.nice() for process in rest]}")
        while waiting_of_last_month() and ingesting(home):
            time.sleep(0.5)
        print(f"the whole month: {time.monotonic() - started:.0f} s")
        print(f"right turn in the top five by meaning: {recall(options.data, root):.2f}")
        print(f"the same when install returned: {recall(options.data, root, early):.2f}")
        while psutil.wait_procs(rest, 30)[1] and time.monotonic() - started < options.watch:
            stats = subprocess.run([*BACKSTORY, "stats"], capture_output=True, text=True)
            print(f"{time.monotonic() - started:5.0f} s  {stats.stderr.strip()}", flush=True)
    finally:
        for process in ingesting(home):
            process.terminate()
    return 0 if seconds <= TARGET_SECONDS and not waiting else 1


if __name__ == "__main__":
    sys.exit(main())
