"""Refit the weights in search/weights.py that decide when a search says "nothing fits".

Each set is asked its own questions and stray ones on other subjects, whole and cut to 3, 30 and
300 entries. A logistic regression on the best hit then tells the two kinds apart. The questions
that the sets themselves list as having no answer are left out of the fit.
"""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fit_ranking import evidence_for
from labelled_sets import PROJECT, LabelledSet, open_sets, parser_of, weights_for

from backstory import Journal
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.model import Filter
from backstory.opening import open_in_memory
from backstory.search import ranking
from backstory.search.weights import ENGLISH, Weights
from backstory.sources.recall_set import LabelledQuery
from backstory.store.vectors import Encoded

_SMALL_JOURNALS = {3: 12, 30: 3, 300: 1}
_QUERIES_A_JOURNAL = 60
_HITS_JUDGED = 3
# By the ending of a set's name, such as "-zh".
_STRAYS_IN = {
    file.stem.removeprefix("stray-questions"): file.read_text(encoding="utf-8").splitlines()
    for file in PROJECT.glob("benchmarks/data/stray-questions*.txt")
}
STRAYS = _STRAYS_IN[""]


class Case(NamedTuple):
    group: str
    has_answer: bool
    is_held_out: bool
    # One value for each of the best few hits.
    evidence: dict[str, np.ndarray]


def case(
    embedded_store: EmbeddedStore, text: str, group: str, has_answer: bool, held_out: bool
) -> Case:
    _, evidence = evidence_for(embedded_store, text)
    best = np.argsort(evidence["behind"])[:_HITS_JUDGED]
    return Case(group, has_answer, held_out, {name: v[best] for name, v in evidence.items()})


def answerable(labelled: LabelledSet) -> list[LabelledQuery]:
    return [q for q in labelled.queries if q.relevant and q.cohort not in ("exact", "typo")]


def family(labelled: LabelledSet) -> str:
    return labelled.name.rstrip("-0123456789")


def cut_down(
    source: EmbeddedStore, answers: list[str], size: int, generator: random.Random
) -> EmbeddedStore:
    """A journal in memory with these entries, and others at random up to `size`."""
    store, small = source.store, source.with_store(open_in_memory())
    ids = [one.id for one in store.entries.with_source_ids(answers)]
    others = generator.sample(range(1, store.entries.count(Filter()) + 1), size)
    ids = sorted(list(dict.fromkeys([*ids, *others]))[:size])
    model, vectors, tokens = small.space().model, store.vectors.of(ids), store.vectors.tokens(ids)
    with small.store.writing():
        small.store.entries.insert(list(store.entries.get_many(ids).values()))
    with small.store.writing():
        small.store.vectors.save(model, {i: Encoded(vectors[i], *tokens[i]) for i in ids}, ids)
    return small


def cases_of(labelled: LabelledSet, foreign: list[str], generator: random.Random) -> Iterator[Case]:
    whole, own = labelled.journal._context.personal, answerable(labelled)
    held_out = labelled.name == "own"
    count = min(len(own), _QUERIES_A_JOURNAL * (1 if family(labelled) == "locomo" else 3))
    journals = [(f"{family(labelled)} whole", whole, generator.sample(own, count))]
    for size, repeats in _SMALL_JOURNALS.items():
        for _ in range(repeats * (1 if family(labelled) == "locomo" else 3)):
            if size < whole.store.entries.count(Filter()):
                asked = generator.sample(own, min(size // 2 + 1, 15))
                answers = [min(query.relevant) for query in asked]
                embedded_store = cut_down(whole, answers, size, generator)
                journals.append((f"{family(labelled)} {size}", embedded_store, asked))
    for group, embedded_store, asked in journals:
        yield from (case(embedded_store, query.text, group, True, held_out) for query in asked)
        strays = generator.sample(foreign, len(asked) // 2)
        # Naming someone who is in the journal must not make a stray question look answerable.
        if author := embedded_store.store.entries.newest(Filter(), 1)[0].author:
            strays[::2] = [f"What did {author} say about {text}?" for text in strays[::2]]
        yield from (case(embedded_store, text, group, False, held_out) for text in strays)
    for query in labelled.queries:
        if not query.relevant and query.kind != "literal":
            yield case(whole, query.text, f"{labelled.name} no-answer", False, True)


def cases_at_scale(path: Path, sets: list[LabelledSet], generator: random.Random) -> Iterator[Case]:
    with Journal(path, read_only=True) as journal:
        for text in STRAYS:
            yield case(journal._context.personal, text, "100,000", False, False)
        for one in sets:
            is_inside = one.name.startswith("commits")
            if one.name != "own":
                for query in generator.sample(answerable(one), 80 if is_inside else 5):
                    yield case(journal._context.personal, query.text, "100,000", is_inside, False)


def logistic_fit(cases: list[Case], names: list[str], stakes: np.ndarray) -> dict[str, float]:
    rows = np.array([[one.evidence[name][0] for name in names] for one in cases], float)
    wanted, weights = np.array([one.has_answer for one in cases]), np.zeros(len(names))
    for _ in range(30):
        chances = 1 / (1 + np.exp(-rows @ weights))
        curve = (rows.T * stakes * chances * (1 - chances)) @ rows + 0.02 * np.eye(len(names))
        weights -= np.linalg.solve(curve, rows.T @ (stakes * (chances - wanted)) + 0.02 * weights)
    return {name: round(float(weight), 2) for name, weight in zip(names, weights, strict=True)}


def stake_of(one: Case) -> int:
    """Silence hurts most in a new journal, and a confident stray hit in a grown one."""
    if one.evidence["journal_size"][0] < np.log(50):
        return 4 if one.has_answer else 1
    return 1 if one.has_answer else 2


def report(cases: list[Case], shipped: Weights) -> None:
    groups: dict[str, dict[bool, list[bool]]] = {}
    for one in cases:
        is_weak = not ranking.anything_fits(one.evidence, shipped)
        groups.setdefault(one.group, {}).setdefault(one.has_answer, []).append(is_weak)
    for group, kinds in groups.items():
        shares = (
            f"{'answerable' if kind else 'off-topic'} weak {np.mean(weak):.2f} of {len(weak)}"
            for kind, weak in kinds.items()
        )
        print(f"{group:>24}  {'   '.join(shares)}")


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--scale", type=Path, help="the embedded journal of the scale corpus")
    arguments = parser.parse_args()
    generator, sets = random.Random(1), open_sets(arguments.data, arguments.work, arguments.model)
    sets = [one for one in sets if not one.name.startswith(("chat", "notes"))]
    cases = list(cases_at_scale(arguments.scale, sets, generator)) if arguments.scale else []
    for one in sets:
        # Two projects' commits overlap too often for one's questions to be strays in the other.
        is_code = family(one) != "locomo"
        others = [other for other in sets if (family(other) == "locomo") == is_code]
        texts = [
            query.text for other in others if other.name != "own" for query in answerable(other)
        ]
        foreign = [*STRAYS, *STRAYS, *generator.sample(texts, min(len(texts), len(STRAYS) // 2))]
        # Strays in another language would teach the fit to tell languages apart.
        cases += cases_of(one, _STRAYS_IN.get(one.name[-3:], foreign), generator)
    print("With the shipped weights:")
    report(cases, weights_for(arguments.model))
    fitted = [one for one in cases if not one.is_held_out]
    stakes = np.array([stake_of(one) for one in fitted])
    print("fit", logistic_fit(fitted, list(ENGLISH.fit), stakes))
    large = [one for one in fitted if ranking.is_large(one.evidence)]
    print("subject", logistic_fit(large, list(ENGLISH.subject), np.ones(len(large))))


if __name__ == "__main__":
    main()
