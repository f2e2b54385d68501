"""Refit the weights in search/weights.py, and measure what each signal is worth.

The weights maximise the likelihood of the right entries under a softmax over each query's pool:
an entry's own signals on commit messages, those of people's talk on top of them, and those of an
agent's turns on their own. Every set is also scored with weights fitted without it.
"""

from typing import NamedTuple

import numpy as np
from labelled_sets import LabelledSet, open_sets, parser_of

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.model import Filter
from backstory.search.confidence import evidence_of
from backstory.search.corpus import Corpus, Scope
from backstory.search.pool import weigh
from backstory.search.question import Question
from backstory.search.weights import ENGLISH
from backstory.text.query import parse_query

NAMES = list(ENGLISH.score)
OWN = NAMES[: NAMES.index("author")]
TALK = NAMES[NAMES.index("author") : NAMES.index("recency")]
TURN = [name for name, weight in ENGLISH.turn.items() if weight]
_SHRINKAGE = 0.003
# There are fewer labelled questions about agents' conversations, and more signals.
_TURN_SHRINKAGE = 0.01
# The weights that are set by hand, such as that of a pasted text, assume scores up to about this.
_MOST_SCORE = 1.4


class Example(NamedTuple):
    # The query's kind, or else its cohort.
    kind: str
    signals: dict[str, np.ndarray]
    is_right: np.ndarray
    relevant: int


def evidence_for(
    embedded_store: EmbeddedStore, text: str
) -> tuple[list[int], dict[str, np.ndarray]]:
    """The ids in a query's pool, and all that is measured of them."""
    corpus = Corpus(
        [Scope(embedded_store, Filter(without_tool_output=True), embedded_store.space())]
    )
    question = Question(corpus, parse_query(text), embedded_store.embedder())
    weighed = weigh(corpus, question, 10)
    return [one.profile.id for one in weighed.pool], evidence_of(corpus, question, weighed)


def examples_of(labelled: LabelledSet) -> list[Example]:
    """Strict searches and pasted errors are not ranked by these weights."""
    embedded_store, examples = labelled.journal._context.personal, []
    for query in labelled.queries:
        if query.cohort not in ("exact", "typo", "error") and query.kind != "literal":
            ids, signals = evidence_for(embedded_store, query.text)
            right = [
                one.id for one in embedded_store.store.entries.with_source_ids(list(query.relevant))
            ]
            is_right = np.isin(ids, right).astype(float)
            signals = dict.fromkeys((*TALK, *TURN), 0 * is_right) | signals
            kind = query.cohort if query.relevant else query.kind or query.cohort
            examples.append(Example(kind, signals, is_right, len(query.relevant)))
    return examples


def softmax_fit(
    pools: list[tuple[np.ndarray, np.ndarray]], shrinkage: float = _SHRINKAGE
) -> np.ndarray:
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
        slope = rows.T @ (chances - wanted) / len(pools) + shrinkage * weights
        curve = (weighted.T @ rows - means.T @ means) / len(pools)
        weights -= 0.25 * np.linalg.solve(curve + shrinkage * np.eye(len(weights)), slope)
    return weights / spread / (weights[0] / spread[0])


def scores(example: Example, weights: dict[str, float]) -> np.ndarray:
    return sum(weight * example.signals[name] for name, weight in weights.items())


def family(sets: dict[str, list[Example]], kind: str) -> list[Example]:
    return [e for name in sets if name.startswith(kind) for e in sets[name] if e.relevant]


def columns(example: Example, names: list[str]) -> np.ndarray:
    return np.column_stack([example.signals[name] for name in names])


def fit(sets: dict[str, list[Example]], without: str = "") -> dict[str, float]:
    own, talk = ([name for name in names if name != without] for names in (OWN, TALK))
    pools = [(columns(e, own), e.is_right) for e in family(sets, "commits")]
    weights = dict(zip(own, softmax_fit(pools), strict=True))
    most = sum(weights.get(name, 0) for name in ("token_match", "cosine", "keyword"))
    weights = {name: weight * min(1, _MOST_SCORE / most) for name, weight in weights.items()}
    pools = [
        (np.column_stack([scores(e, weights), columns(e, talk)]), e.is_right)
        for e in family(sets, "locomo")
    ]
    return weights | dict(zip(talk, softmax_fit(pools)[1:], strict=True)) if pools else weights


def fit_turns(sets: dict[str, list[Example]], without: str = "") -> dict[str, float]:
    names, examples = [name for name in TURN if name != without], family(sets, "chat")
    pools = [(columns(e, names), e.is_right) for e in examples]
    weights = dict(zip(names, softmax_fit(pools, _TURN_SHRINKAGE), strict=True))
    # Turns share a list with notes and commits, so their best scores are given that spread.
    alone = {name: ENGLISH.score[name] for name in OWN}
    ours, theirs = (
        np.array([np.sort(scores(e, one))[-5:] for e in examples]) for one in (weights, alone)
    )
    scale = theirs.std() / ours.std()
    return {name: scale * weight for name, weight in weights.items()}


def fit_for(name: str, sets: dict[str, list[Example]], without: str = "") -> dict[str, float]:
    """The weights that rank one set, fitted on all the others."""
    others = {other: sets[other] for other in sets if other != name}
    return (fit_turns if name.startswith("chat") else fit)(others, without)


def rounded(weights: dict[str, float]) -> dict[str, float]:
    return {name: round(float(weight), 3) for name, weight in weights.items()}


def recalls(examples: list[Example], weights: dict[str, float]) -> list[tuple[float, ...]]:
    """For each query: recall@5, hit@1, and the share of its answers in the pool."""
    asked = [e for e in examples if e.relevant and e.kind != "keywords"]
    ranked = [(e.is_right[np.argsort(-scores(e, weights))], e.relevant) for e in asked]
    return [(r[:5].sum() / n, r[0], r.sum() / n) for r, n in ranked]


def report(label: str, by_set: dict[str, list[tuple[float, ...]]]) -> None:
    groups: dict[str, list[tuple[float, ...]]] = {}
    for name, rows in by_set.items():
        group = name if name.startswith("commits") else name.partition("-")[0]
        groups.setdefault(group, []).extend(rows)
    cells = (f"{name} {np.mean(rows, axis=0).round(3)}" for name, rows in groups.items())
    print(f"{label:>24}  {'  '.join(cells)}")


def main() -> None:
    arguments = parser_of(__doc__).parse_args()
    opened = open_sets(arguments.data, arguments.work, arguments.model)
    sets = {one.name: examples_of(one) for one in opened}
    print("score", rounded(fit(sets)))
    if not arguments.model:
        print("turn", rounded(fit_turns(sets)))
    print("recall@5, hit@1 and share in the pool, each set with weights fitted without it")
    for signal in dict.fromkeys(["", *OWN[1:], *(() if arguments.model else (*TALK, *TURN[1:]))]):
        found = {name: recalls(sets[name], fit_for(name, sets, signal)) for name in sets}
        report(f"without {signal}" if signal else "all signals", found)


if __name__ == "__main__":
    main()
