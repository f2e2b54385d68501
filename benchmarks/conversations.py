"""The CPU time of a page of conversations, on a journal that `real_use.py` built."""

import argparse
import time
from pathlib import Path
from statistics import median

from backstory import Journal

PAGES = {
    "newest": {},
    "a later page": {"offset": 30},
    "all projects": {"project": "all"},
    "since Monday": {"start_date": "monday", "limit": 10},
    "on a branch": {"branch": "main"},
    "about a file": {"file": "README.md"},
    "by an identifier": {"query": "PendingCheckpointID"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that real_use.py filled")
    work = parser.parse_args().work
    with Journal(work / "journal.db", folder=work / "code" / "project-0") as journal:
        for name, arguments in PAGES.items():
            seconds = []
            for _ in range(7):
                start = time.process_time()
                rows = journal.conversations(**arguments)["count"]
                seconds.append(time.process_time() - start)
            print(f"{name}: {1000 * median(seconds):.0f} ms for {rows} rows")


if __name__ == "__main__":
    main()
