"""The labelled sets that ranking is fitted and measured on, as embedded journals."""

import gzip
import json
import re
from pathlib import Path
from typing import NamedTuple

from backstory import Journal
from backstory.sources.recall_set import LabelledQuery, read_queries, read_recall_set

PROJECT = Path(__file__).parents[1]
_ABOUT_RAILS = re.compile(
    r"Active[A-Z]|Action[A-Z]|Active (Record|Support|Job|Storage|Model)|\bRails\b"
)
_RAILS_COMMITS = 2_500


class LabelledSet(NamedTuple):
    name: str
    journal: Journal
    queries: list[LabelledQuery]


def open_sets(data: Path, work: Path) -> list[LabelledSet]:
    """`data` holds `recall/` and `scale/`. Journals are kept in `work`, and built only once."""
    work.mkdir(parents=True, exist_ok=True)
    folders = {folder.name: folder for folder in sorted((data / "recall").iterdir())}
    folders["own"] = PROJECT / "tests" / "recall_set"
    sources = {name: read_recall_set(folder)[:2] for name, folder in folders.items()}
    rails_queries = list(read_queries(PROJECT / "benchmarks" / "data" / "rails-queries.jsonl"))
    sources["commits-rails"] = (_rails_corpus(data, work), rails_queries)
    return [
        LabelledSet(name, embedded(corpus, work / f"{name}.db"), _without_echoes(queries))
        for name, (corpus, queries) in sorted(sources.items())
    ]


def embedded(corpus: Path, path: Path) -> Journal:
    journal = Journal(path, folder=path.parent)
    journal.import_path(corpus)
    return journal


def _without_echoes(queries: list[LabelledQuery]) -> list[LabelledQuery]:
    return [query for query in queries if query.cohort != "query-echo"]


def _rails_corpus(data: Path, work: Path) -> Path:
    """The newest commits that name a part of Rails and have a body of 120 characters or more."""
    corpus = work / "commits-rails.jsonl"
    if not corpus.exists():
        with gzip.open(data / "scale" / "corpus.jsonl.gz", "rt", encoding="utf-8") as lines:
            messages = ((line, json.loads(line)["content"]) for line in lines)
            kept = [
                line
                for line, text in messages
                if _ABOUT_RAILS.search(text) and len(text.partition("\n")[2]) >= 120
            ]
        corpus.write_text("".join(kept[-_RAILS_COMMITS:]), encoding="utf-8")
    return corpus
