"""Recall on the commit and conversation sets, before and after this project's documents join them.

Fails if recall falls by more than 0.02 on any set.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from backstory import Journal
from backstory.search.evaluation import DEPTH, summarise, try_query
from backstory.sources.recall_set import RecallSet, read_recall_set

PROJECT = Path(__file__).parents[1]
MEASURES = ("recall@5", "recall@10")
ALLOWED = 0.02


def recall(journal: Journal, labelled: RecallSet) -> list[float]:
    search = partial(journal.search, limit=DEPTH, project="all")
    figures = summarise([try_query(search, query) for query in labelled.queries if query.relevant])
    return [figures[measure] for measure in MEASURES]


def compare(folder: Path, journals: Path | None) -> Iterator[tuple[str, float, float]]:
    labelled = read_recall_set(folder)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "journal.db")
        is_ready = journals is not None and (journals / f"{folder.name}.db").exists()
        if is_ready:
            shutil.copy(journals / f"{folder.name}.db", path)
        with Journal(path, folder=scratch) as journal:
            if not is_ready:
                journal.import_path(labelled.corpus)
                if labelled.transcripts:
                    journal.ingest_transcripts(labelled.transcripts)
            before = recall(journal, labelled)
            sections = journal.ingest_docs(PROJECT)["created"]
            print(f"{folder.name}: {sections} sections added")
            yield from zip(MEASURES, before, recall(journal, labelled), strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, help="folders of labelled sets")
    parser.add_argument("--journals", type=Path, help="a folder with SET.db already embedded")
    arguments = parser.parse_args()
    worst = 0.0
    for folder in arguments.sets:
        for measure, before, after in compare(folder, arguments.journals):
            print(f"  {measure:10} {before:.3f} -> {after:.3f} ({after - before:+.3f})", flush=True)
            worst = max(worst, round(before - after, 3))
    sys.exit(f"Recall fell by {worst:.3f}." if worst > ALLOWED else 0)


if __name__ == "__main__":
    main()
