"""Recall and latency of a search function on labelled queries."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from backstory.model import SURE, Reply
from backstory.sources.recall_set import LabelledQuery

DEPTH = 10
_LEVELS = (0.5, SURE, 0.9)


class Trial(NamedTuple):
    query: LabelledQuery
    found: list[str | None]
    # Nothing came back, or only a hit marked `weak`.
    unanswered: bool
    milliseconds: float
    # Of each hit. Only `auto` gives any.
    confidences: list[float]


def try_query(search: Callable[[str], Reply], query: LabelledQuery) -> Trial:
    started = time.perf_counter()
    hits = search(query.text)["entries"]
    elapsed = 1_000 * (time.perf_counter() - started)
    found = [hit.get("sourceId") for hit in hits]
    confidences = [hit["confidence"] for hit in hits if "confidence" in hit]
    return Trial(query, found, all(hit["match"] == "weak" for hit in hits), elapsed, confidences)


def by_cohort(trials: Sequence[Trial]) -> dict[str, Reply]:
    """Queries with no answer are also counted by kind, since each kind fails in its own way."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.query.cohort, []).append(trial)
        if trial.query.kind and not trial.query.relevant:
            groups.setdefault(f"{trial.query.cohort}/{trial.query.kind}", []).append(trial)
    return {cohort: summarise(groups[cohort]) for cohort in sorted(groups)} | {
        "all": summarise(trials)
    }


def summarise(trials: Sequence[Trial]) -> Reply:
    """A measure that no query of the cohort bears on is None."""
    answerable = [trial for trial in trials if trial.query.relevant]
    no_answer = [trial for trial in trials if not trial.query.relevant]
    ranks = [_first_right(trial) for trial in answerable]
    times = sorted(trial.milliseconds for trial in trials)
    return {
        "queries": len(trials),
        "recall@5": _mean(_recall(trial, 5) for trial in answerable),
        "recall@10": _mean(_recall(trial, DEPTH) for trial in answerable),
        "hit@1": _mean(rank == 1 for rank in ranks),
        "mrr": _mean(1 / rank if rank else 0 for rank in ranks),
        "unanswered": _mean(trial.unanswered for trial in no_answer),
        "noSureHit": _mean(not _is_sure(trial) for trial in no_answer),
        "sureAndRight": _mean(_is_sure(trial) and _recall(trial, 5) > 0 for trial in answerable),
        "p50Ms": round(statistics.median(times), 1),
        "p95Ms": round(times[min(len(times) - 1, int(0.95 * len(times)))], 1),
    }


def calibration(trials: Sequence[Trial]) -> list[Reply]:
    """Of the hits at each level of confidence or above, how many were right."""
    hits = [
        (confidence, found in trial.query.relevant)
        for trial in trials
        for found, confidence in zip(trial.found, trial.confidences, strict=False)
    ]
    levels = {level: [right for given, right in hits if given >= level] for level in _LEVELS}
    return [
        {"confidence": level, "hits": len(rights), "right": _mean(rights)}
        for level, rights in levels.items()
    ]


def _is_sure(trial: Trial) -> bool:
    if not trial.confidences:
        return not trial.unanswered
    return max(trial.confidences) >= SURE


def _recall(trial: Trial, depth: int) -> float:
    return len(trial.query.relevant.intersection(trial.found[:depth])) / len(trial.query.relevant)


def _first_right(trial: Trial) -> int | None:
    ranks = (rank for rank, found in enumerate(trial.found, 1) if found in trial.query.relevant)
    return next(ranks, None)


def _mean(values: Iterable[float]) -> float | None:
    values = list(values)
    return round(statistics.fmean(values), 3) if values else None
