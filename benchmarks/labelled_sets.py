"""The labelled sets that ranking is fitted and measured on, as embedded journals."""

import argparse
import gzip
import json
import re
from pathlib import Path
from typing import NamedTuple

from backstory import Journal
from backstory.search.weights import ENGLISH, MULTILINGUAL, Weights
from backstory.sources.recall_set import LabelledQuery, RecallSet, read_queries, read_recall_set

PROJECT = Path(__file__).parents[1]
_ABOUT_RAILS = re.compile(
    r"Active[A-Z]|Action[A-Z]|Active (Record|Support|Job|Storage|Model)|\bRails\b"
)
_RAILS_COMMITS = 2_500
_OTHER_LANGUAGES = ("commits-zh", "commits-ru")
# Two small sets are too few to fit on, with one left out in turn.
_FOR_ANY_MODEL = ("commits-curl", "notes-adr", "notes-frame", "terse")


class LabelledSet(NamedTuple):
    name: str
    journal: Journal
    queries: list[LabelledQuery]


def parser_of(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds recall/, real/ and scale/")
    parser.add_argument("work", type=Path, help="a folder to keep the embedded journals in")
    parser.add_argument("--model", choices=["multilingual"], help="in place of the English one")
    return parser


def weights_for(model: str | None) -> Weights:
    return MULTILINGUAL if model else ENGLISH


def open_sets(data: Path, work: Path, model: str | None = None) -> list[LabelledSet]:
    """`data` holds `recall/`, `real/` and `scale/`. Journals are built once, and kept in `work`."""
    work.mkdir(parents=True, exist_ok=True)
    folders = {
        folder.name: folder for kind in ("recall", "real") for folder in data.glob(f"{kind}/*")
    }
    folders["own"] = PROJECT / "tests" / "recall_set"
    folders["terse"] = PROJECT / "benchmarks" / "data" / "terse"
    sets = {name: read_recall_set(folder) for name, folder in folders.items()}
    rails_queries = list(read_queries(PROJECT / "benchmarks" / "data" / "rails-queries.jsonl"))
    sets["commits-rails"] = RecallSet(_rails_corpus(data, work), rails_queries, None)
    english = sorted(sets.keys() - _OTHER_LANGUAGES)
    wanted = [*_OTHER_LANGUAGES, *_FOR_ANY_MODEL] if model else english
    opened = []
    for name in wanted:
        corpus, queries, transcripts = sets[name]
        journal = embedded(corpus, work / f"{name}{f'-{model}' if model else ''}.db", model)
        if transcripts and name != "own":
            journal.ingest_transcripts(transcripts)
        near = [q for path in data.glob(f"*/{name}/near.jsonl") for q in read_queries(path)]
        opened.append(LabelledSet(name, journal, _without_echoes([*queries, *near])))
    return opened


def embedded(corpus: Path | None, path: Path, model: str | None = None) -> Journal:
    journal = Journal(path, folder=path.parent, model=model)
    if corpus:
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
