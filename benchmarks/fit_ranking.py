"""Refit the weights in search/ranking.py, and measure what each signal is worth.

The weights maximise the likelihood of the right entries under a softmax over each query's pool:
first an entry's own signals on commit messages, then the conversation's on top of those. Every
set is also scored with weights fitted without it.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from labelled_sets import LabelledSet, open_sets

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.model import Filter
from backstory.search import ranking
from backstory.search.corpus import Corpus, Scope
from backstory.search.pool import Weighed, weigh
from backstory.search.question import Question
from backstory.text.query import parse_query

NAMES = list(ranking.WEIGHTS)
OWN = NAMES[: NAMES.index("author")]
CONTEXT = NAMES[NAMES.index("author") : NAMES.index("recency")]
_SHRINKAGE = 0.003


class Example(NamedTuple):
    cohort: str
    signals: dict[str, np.ndarray]
    is_right: np.ndarray
    relevant: int


def weighed(volume: EmbeddedStore, text: str) -> Weighed:
    corpus = Corpus([Scope(volume, Filter(), volume.space())])
    return weigh(corpus, Question(corpus, parse_query(text), volume.embedder()), 10)


def examples_of(labelled: LabelledSet) -> list[Example]:
    volume, examples = labelled.journal._context.personal, []
    for query in labelled.queries:
        if query.relevant and query.cohort not in ("exact", "typo"):
            pool, signals, _ = weighed(volume, query.text)
            right = {one.id for one in volume.store.entries.with_source_ids(list(query.relevant))}
            is_right = np.array([one.profile.id in right for one in pool], float)
            signals = {name: signals.get(name, 0 * is_right) for name in (*OWN, *CONTEXT)}
            examples.append(Example(query.cohort, signals, is_right, len(query.relevant)))
    return examples


def softmax_fit(pools: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Newton's method, with the weights scaled so that the first is 1."""
    pools = [(rows, right / right.sum()) for rows, right in pools if right.any()]
    rows, wanted = (np.concatenate(part) for part in zip(*pools, strict=True))
    sizes = np.array([len(right) for _, right in pools])
    starts, spread = np.cumsum(sizes) - sizes, rows.std(axis=0) + 1e-6
    rows, weights = rows / spread, np.zeros(rows.shape[1])
    for _ in range(40):
        logits = rows @ weights
        odds = np.exp(logits - np.repeat(np.maximum.reduceat(logits, starts), sizes))
        chances = odds / np.repeat(np.add.reduceat(odds, starts), sizes)
        weighted = rows * chances[:, None]
        means = np.add.reduceat(weighted, starts)
        slope = rows.T @ (chances - wanted) / len(pools) + _SHRINKAGE * weights
        curve = (weighted.T @ rows - means.T @ means) / len(pools)
        weights -= 0.25 * np.linalg.solve(curve + _SHRINKAGE * np.eye(len(weights)), slope)
    return weights / spread / (weights[0] / spread[0])


def scores(example: Example, weights: dict[str, float]) -> np.ndarray:
    return sum(weight * example.signals[name] for name, weight in weights.items())


def fit(sets: dict[str, list[Example]], without: str = "") -> dict[str, float]:
    commits, turns = (
        [example for name in sets if name.startswith(kind) for example in sets[name]]
        for kind in ("commits", "locomo")
    )
    own, context = ([name for name in names if name != without] for names in (OWN, CONTEXT))
    pools = [(np.column_stack([e.signals[name] for name in own]), e.is_right) for e in commits]
    weights = dict(zip(own, softmax_fit(pools), strict=True))
    pools = [
        (np.column_stack([scores(e, weights), *(e.signals[name] for name in context)]), e.is_right)
        for e in turns
    ]
    return weights | dict(zip(context, softmax_fit(pools)[1:], strict=True))


def recalls(examples: list[Example], weights: dict[str, float]) -> list[tuple[float, ...]]:
    """For each query: recall@5, recall@10, hit@1, and the share of its answers in the pool."""
    ranked = [(e.is_right[np.argsort(-scores(e, weights))], e.relevant) for e in examples]
    return [(r[:5].sum() / n, r[:10].sum() / n, r[0], r.sum() / n) for r, n in ranked]


def report(label: str, by_set: dict[str, list[tuple[float, ...]]]) -> None:
    groups: dict[str, list[tuple[float, ...]]] = {}
    for name, rows in by_set.items():
        groups.setdefault(name.rstrip("-0123456789"), []).extend(rows)
    cells = (f"{name} {np.mean(rows, axis=0).round(3)}" for name, rows in groups.items())
    print(f"{label:>24}  {'  '.join(cells)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds recall/ and scale/")
    parser.add_argument("work", type=Path, help="a folder to keep the embedded journals in")
    arguments = parser.parse_args()
    sets = {one.name: examples_of(one) for one in open_sets(arguments.data, arguments.work)}
    weights = fit(sets)
    print({name: round(float(weight), 3) for name, weight in weights.items()})
    print("recall@5, recall@10, hit@1, share in the pool")
    shipped = {name: ranking.WEIGHTS[name] for name in weights}
    report("shipped", {name: recalls(sets[name], shipped) for name in sets})
    report("refitted", {name: recalls(sets[name], weights) for name in sets})
    others = {name: {other: sets[other] for other in sets if other != name} for name in sets}
    report("fitted without the set", {n: recalls(sets[n], fit(others[n])) for n in sets})
    for signal in weights:
        rest = fit(sets, without=signal) if signal != OWN[0] else _without_token_match(sets)
        report(f"without {signal}", {name: recalls(sets[name], rest) for name in sets})


def _without_token_match(sets: dict[str, list[Example]]) -> dict[str, float]:
    """Several signals are made of token matches, and would smuggle them back in."""
    kept = ("cosine", "keyword", "literal", "length", "author", "date", "small_talk")
    blanked = {
        name: [
            e._replace(signals={k: v * (k in kept) for k, v in e.signals.items()}) for e in found
        ]
        for name, found in sets.items()
    }
    for example in (example for found in blanked.values() for example in found):
        example.signals[OWN[0]], example.signals["cosine"] = (
            example.signals["cosine"],
            0 * example.is_right,
        )
    weights = fit(blanked)
    return {name: weights[name] for name in kept} | {"cosine": 1.0}


if __name__ == "__main__":
    main()
