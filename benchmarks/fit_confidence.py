"""Refit the confidence weights in search/weights.py, and measure sets that were left out.

A logistic regression tells answerable questions from near ones, which are on a journal's subject
but have no answer in it. Each question is judged by the one of its best hits that looks best. Then
every set is searched as `backstory eval` does, with all weights fitted without that set.
"""

import itertools
from functools import partial
from unittest.mock import patch

import numpy as np
from fit_ranking import Example, columns, examples_of, fit_for, rounded
from labelled_sets import LabelledSet, open_sets, parser_of, weights_for

from backstory.search import ranking
from backstory.search.evaluation import Trial, by_cohort, calibration, try_query
from backstory.search.weights import ENGLISH, Weights

NAMES = [name for name in ENGLISH.answer if name not in ("constant", "behind")]
_HITS_JUDGED = 5
_SHRINKAGE = 1.0
# Taken off the log-odds, since a sure wrong answer costs more than a right one marked as a guess.
_CAUTION = 0.2
_FIGURES = ("queries", "recall@5", "hit@1", "unanswered", "noSureHit", "sureAndRight")


def best_hits(example: Example, count: int = _HITS_JUDGED) -> Example:
    rows = np.argsort(example.signals["behind"])[:count]
    signals = {name: values[rows] for name, values in example.signals.items()}
    return example._replace(signals=signals, is_right=example.is_right[rows])


def fit_answer(sets: dict[str, list[Example]]) -> dict[str, float]:
    """On the sets that have near questions, since each set is also easy or hard in its own way."""
    fitted = (found for name, found in sets.items() if name != "own")
    examples = [e for found in fitted if any(e.kind == "near" for e in found) for e in found]
    cases = [
        e
        for e in map(best_hits, examples)
        if e.kind == "near" or (e.kind == "paraphrase" and e.is_right.any())
    ]
    wanted, behind = np.array([e.relevant > 0 for e in cases]), ENGLISH.answer["behind"]
    tables = [np.column_stack([columns(e, NAMES), behind * e.signals["behind"]]) for e in cases]
    chosen = np.array([table[0] for table in tables], float)
    for _ in range(4):
        mean, spread = chosen[:, :-1].mean(axis=0), chosen[:, :-1].std(axis=0) + 1e-9
        rows = np.column_stack([(chosen[:, :-1] - mean) / spread, np.ones(len(cases))])
        weights = np.zeros(rows.shape[1])
        for _ in range(10):
            chances = 1 / (1 + np.exp(-rows @ weights - chosen[:, -1]))
            curve = (rows.T * chances * (1 - chances)) @ rows + _SHRINKAGE * np.eye(len(weights))
            weights -= np.linalg.solve(curve, rows.T @ (chances - wanted) + _SHRINKAGE * weights)
        plain = weights[:-1] / spread
        chosen = np.array([table[(table @ [*plain, 1]).argmax()] for table in tables], float)
    constant = weights[-1] - plain @ mean - _CAUTION
    return {"constant": constant, **dict(zip(NAMES, plain, strict=True))}


def fit_shares(examples: list[Example], shipped: Weights) -> dict[str, float]:
    """The pair under which the labels of the first ten hits are likeliest."""
    cases = [best_hits(e, 10) for e in examples if e.relevant]

    def likelihood(weights: dict[str, float]) -> float:
        with patch.dict(shipped.share, weights):
            given = np.concatenate([ranking.confidence_of(e.signals, shipped) for e in cases])
        right, given = np.concatenate([e.is_right for e in cases]), given.clip(0.01, 0.99)
        return float(np.log(np.where(right, given, 1 - given)).sum())

    grid = itertools.product((-8, -11, -15, -20), (-0.05, -0.1, -0.2, -0.3, -0.45))
    return max(({"behind": behind, "doubt": doubt} for behind, doubt in grid), key=likelihood)


def searched(labelled: LabelledSet) -> list[Trial]:
    search = partial(labelled.journal.search, project="all")
    return [try_query(search, query) for query in labelled.queries]


def left_out(
    labelled: LabelledSet, sets: dict[str, list[Example]], shipped: Weights
) -> list[Trial]:
    name = labelled.name
    others = {other: sets[other] for other in sets if other != name}
    ranked = shipped.turn if name.startswith("chat") else shipped.score
    with (
        patch.dict(ranked, fit_for(name, sets)),
        patch.dict(shipped.answer, fit_answer(others)),
    ):
        return searched(labelled)


def report(trials: dict[str, list[Trial]]) -> None:
    families: dict[str, list[Trial]] = {}
    for name, tried in trials.items():
        families.setdefault(f"{name.partition('-')[0]}-*", []).extend(tried)
    shown = {name: tried for name, tried in trials.items() if not name.startswith("locomo")}
    shown |= {
        name: families[name] for name in ("chat-*", "notes-*", "locomo-*") if name in families
    }
    print(f"{'':>36}", *(f"{figure:>12}" for figure in _FIGURES))
    for name, tried in shown.items():
        for cohort, figures in by_cohort(tried).items():
            cells = (f"{'-' if figures[f] is None else figures[f]:>12}" for f in _FIGURES)
            print(f"{name:>16} {cohort:<19}", *cells)
        levels = (f"{c['right']} of {c['hits']} from {c['confidence']}" for c in calibration(tried))
        print(f"{name:>16} right:", ", ".join(levels))


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--shipped", action="store_true", help="measure the weights as they are")
    arguments = parser.parse_args()
    opened = open_sets(arguments.data, arguments.work, arguments.model)
    shipped = weights_for(arguments.model)
    if arguments.shipped:
        report({one.name: searched(one) for one in opened})
        return
    sets = {one.name: examples_of(one) for one in opened}
    examples = [example for found in sets.values() for example in found]
    print("answer", rounded(fit_answer(sets)))
    print("share", fit_shares(examples, shipped))
    report({one.name: left_out(one, sets, shipped) for one in opened})


if __name__ == "__main__":
    main()
