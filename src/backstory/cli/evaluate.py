"""Measuring recall and latency on labelled sets."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import click

from backstory.cli.command import command, common, finish
from backstory.cli.terminal import progress_bars, say, table
from backstory.errors import InvalidInput, ModelUnavailable
from backstory.journal import Journal
from backstory.model import MODES, Progress, Reply
from backstory.opening import scratch_schema
from backstory.search.evaluation import DEPTH, Trial, by_cohort, calibration, try_query
from backstory.settings import is_postgres_url
from backstory.sources.recall_set import RecallSet, read_recall_set

_COLUMNS = ("recall@5", "recall@10", "hit@1", "mrr", "unanswered", "noSureHit", "sureAndRight")


@command("eval")
@click.argument("folders", metavar="SET_DIR...", nargs=-1, required=True, type=Path)
@click.option(
    "--mode",
    "modes",
    multiple=True,
    default=["auto"],
    type=click.Choice([*MODES, "all"], case_sensitive=False),
    help="A mode to measure; may be repeated. [default: auto]",
)
@click.option("--match", type=click.Choice(["strict", "relaxed"]), help="As for search.")
@click.option(
    "--postgres", metavar="URL", help="Measure on this server, in schemas dropped afterwards."
)
def evaluate(
    folders: tuple[Path, ...], modes: tuple[str, ...], match: str | None, postgres: str | None
) -> None:
    """Measure recall and latency on labelled sets.

    Each set is a folder with queries.jsonl, and corpus.jsonl or a transcripts folder, and gets a
    scratch journal. Sets named alike, such as chat-shop and chat-blog, are also reported together.
    """
    sets = {folder: read_recall_set(folder) for folder in folders}
    trials: dict[tuple[str, str], list[Trial]] = {}
    families: dict[tuple[str, str], list[list[Trial]]] = {}
    with progress_bars() as progress:
        for folder, recall_set in sets.items():
            name = folder.resolve().name
            with _scratch_journal(recall_set, postgres, progress) as journal:
                for mode in MODES if "all" in modes else modes:
                    tried = _try_all(journal, recall_set, mode, match, progress)
                    trials.setdefault((name, mode), []).extend(tried)
                    families.setdefault((re.sub(r"\d+$|(?<=-)[^-]+$", "*", name), mode), []).append(
                        tried
                    )
    for key, members in families.items():
        if len(members) > 1:
            trials[key] = [trial for member in members for trial in member]
    results = [
        {"set": name, "mode": mode, "cohort": cohort, **figures}
        for (name, mode), tried in trials.items()
        for cohort, figures in by_cohort(tried).items()
    ]
    levels = [
        {"set": name, "mode": mode, **level}
        for (name, mode), tried in trials.items()
        for level in calibration(tried)
        if level["hits"]
    ]
    finish({"success": True, "results": results, "calibration": levels}, _report)


@contextmanager
def _scratch_journal(
    recall_set: RecallSet, postgres: str | None, progress: Progress
) -> Iterator[Journal]:
    with (
        tempfile.TemporaryDirectory(prefix="backstory-eval-") as scratch,
        _scratch_location(scratch, postgres) as location,
        Journal(location, model=common("model"), folder=scratch) as journal,
    ):
        corpus = recall_set.corpus
        reply = journal.import_path(corpus, progress=progress) if corpus else {}
        if reply.get("errors"):
            place, message = reply["errors"][0].values()
            raise InvalidInput(f"{recall_set.corpus} {place}: {message}", "Correct the corpus.")
        if recall_set.transcripts:
            reply |= journal.ingest_transcripts(recall_set.transcripts, progress=progress)
        if reply.get("degraded"):
            raise ModelUnavailable("Figures without the model would mislead.", reply["hint"])
        yield journal


def _scratch_location(folder: str, postgres: str | None) -> AbstractContextManager[str]:
    if postgres is None:
        return nullcontext(str(Path(folder, "journal.db")))
    if not is_postgres_url(postgres):
        raise click.BadParameter("It must start with postgresql://.", param_hint="--postgres")
    return scratch_schema(postgres)


def _try_all(
    journal: Journal, recall_set: RecallSet, mode: str, match: str | None, progress: Progress
) -> list[Trial]:
    search = partial(journal.search, mode=mode, match=match, limit=DEPTH, project="all")
    # Loading the model and the vectors is not a query's latency.
    search("warm up the indexes")
    trials = []
    for query in recall_set.queries:
        trials.append(try_query(search, query))
        progress("Searching", len(trials), len(recall_set.queries))
    return trials


def _report(reply: Reply) -> None:
    rows: list[list[object]] = [["set", "mode", "cohort", "queries", *_COLUMNS, "p50 ms", "p95 ms"]]
    for row in reply["results"]:
        shares = ["-" if row[name] is None else f"{row[name]:.3f}" for name in _COLUMNS]
        labels = [row[name] for name in ("set", "mode", "cohort", "queries")]
        rows.append([*labels, *shares, row["p50Ms"], row["p95Ms"]])
    table(rows)
    if levels := reply["calibration"]:
        say()
        right: list[list[object]] = [
            [level["set"], level["confidence"], level["hits"], f"{level['right']:.3f}"]
            for level in levels
        ]
        table([["set", "confidence from", "hits", "right"], *right])
