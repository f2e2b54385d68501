"""Migrating a large journal, and forgetting from it. The target for forgetting is a minute.

Give it an embedded SQLite journal, of format 1 to time the migration too. It works on a copy.
With --postgres the entries are first loaded into a scratch server, from the programs on PATH.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from backstory import Journal
from backstory.opening import open_store

TARGET_SECONDS = 60


@contextmanager
def timed(label, times):
    wall, processor = time.perf_counter(), time.process_time()
    yield
    times[label] = time.perf_counter() - wall
    print(f"{label:<44}{times[label]:>7.1f} s{time.process_time() - processor:>7.1f} s of CPU")


def migrate(path, times):
    with timed("open, with any migration and its backup", times):
        store = open_store(str(path))
    with closing(store):
        entries, waiting = store.tallies.totals()[0], store.vectors.backlog()
    print(f"{entries:,} entries, {path.stat().st_size / 1e6:.0f} MB, {waiting} to embed again")


def forget(journal, word, times):
    everything = {"end_date": "9999-01-01"}
    cases = {
        "preview by text": {"containing": word, "dry_run": True},
        "forget by text": {"containing": word},
        "forget everything": everything,
    }
    for label, options in cases.items():
        with timed(label, times):
            reply = journal.forget(confirm=True, **options)
        print(f"  {reply['count']:,} entries; backups that hold them: {len(reply['backups'])}")
        if reply.get("scrubbed") is False:
            sys.exit(reply["warning"])
    if journal.forget(dry_run=True, **everything)["count"] or not journal.doctor()["success"]:
        sys.exit("The journal is not empty and sound.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("journal", type=Path)
    parser.add_argument("--word", default="kerberos", help="the text to forget first")
    parser.add_argument("--postgres", type=int, metavar="ENTRIES", help="how many to load")
    options, times = parser.parse_args(), {}
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ["XDG_DATA_HOME"] = folder
        location = Path(shutil.copyfile(options.journal, Path(folder, "journal.db")))
        migrate(location, times)
        if options.postgres:
            from postgres import SERVER_SETTINGS, copy_journal
            from scratch_postgres import scratch_postgres

            url = stack.enter_context(scratch_postgres(**SERVER_SETTINGS)).url
            copy_journal(location, url, options.postgres)
            location = url
        with Journal(location, folder=folder) as journal:
            forget(journal, options.word, times)
    return 0 if max(times.values()) < TARGET_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
