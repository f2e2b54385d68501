"""Recall among 100,000 commits, and whether a project's recall depends on the journal's others."""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path

from labelled_sets import PROJECT
from real_use import SETS, checkout_of

from backstory import Journal
from backstory.search.evaluation import by_cohort, try_query
from backstory.sources.recall_set import read_queries, read_recall_set

OWN_DATA = PROJECT / "benchmarks" / "data"


def show(name: str, trials: list) -> None:
    for cohort, figures in by_cohort(trials).items():
        wanted = ("recall@5", "recall@10", "hit@1") if figures["hit@1"] else ("noSureHit",)
        print(f"{name:<26}{cohort:<16}", *(f"{one} {figures[one]}" for one in wanted))


def among_commits(data: Path, path: Path) -> None:
    equals = json.loads((OWN_DATA / "curl-equals.json").read_text("utf-8"))
    with tempfile.TemporaryDirectory() as scratch, Journal(shutil.copy(path, scratch)) as journal:

        def tried(queries) -> list:
            return [try_query(lambda text: journal.search(text, project="all"), q) for q in queries]

        show("curl", trials := tried(read_recall_set(data / "recall" / "commits-curl").queries))
        shares = [
            statistics.fmean(
                not {right, *equals.get(right, ())}.isdisjoint(trial.found[:5])
                for right in trial.query.relevant
            )
            for trial in trials
            if trial.query.cohort == "paraphrase"
        ]
        print(f"curl paraphrase, with commits that answer as well: {statistics.fmean(shares):.3f}")
        show("Rails", tried(read_queries(OWN_DATA / "rails-queries.jsonl")))
        # Those sets label only long commits, so this shows what favouring them costs short notes.
        terse = read_recall_set(OWN_DATA / "terse")
        journal.import_path(terse.corpus)
        show("one-line notes", tried(terse.queries))


def among_projects(data: Path, work: Path) -> None:
    for number, name in enumerate(SETS):
        queries, found = read_recall_set(data / "real" / name).queries, []
        with tempfile.TemporaryDirectory() as scratch:
            path = shutil.copy(work / "journal.db", scratch)
            for company in ("among 20", "alone"):
                with Journal(path, folder=checkout_of(work, number)) as journal:
                    trials = [try_query(journal.search, query) for query in queries]
                    store = journal._context.personal.store
                    with store.writing():
                        sql = "DELETE FROM memory_journal WHERE project NOT LIKE ?"
                        store.db.run(sql, (f"%/project-{number}",))
                show(f"{name}, {company}", trials)
                found.append([(trial.found, trial.confidences) for trial in trials])
        same = sum(one == other for one, other in zip(*found, strict=True))
        print(f"The same hits and confidences for {same} of {len(queries)} queries.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds recall/ and real/")
    parser.add_argument("--commits", type=Path, help="the embedded journal of scale/")
    parser.add_argument("--projects", type=Path, help="the folder that real_use.py filled")
    options = parser.parse_args()
    if options.commits:
        among_commits(options.data, options.commits)
    if options.projects:
        among_projects(options.data, options.projects.absolute())


if __name__ == "__main__":
    main()
