"""Whether a search shows the correction beside an outdated answer, and marks no right one.

It refits the `revision` weights in search/weights.py: a logistic regression tells the later turn
that corrects a hit from the others, and its threshold marks few of the right answers. Each set is
then searched, as an agent would, with the weights that the other set gave.
"""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from hook_recall import Agent, Row, agent_on, rows_of, texts_in
from hooks import use_scratch_home

from backstory.model import Filter
from backstory.search import engine
from backstory.search.later import HITS_CHECKED, Revisions
from backstory.search.outcome import Request
from backstory.search.weights import ENGLISH
from backstory.text.query import parse_query

SETS = ("chat-entire", "chat-evaluator")
SHOWN, MARKED, WRONGLY = MEASURES = (
    "the outdated answer comes with the correction",
    "the correction is first, or the outdated answer is marked",
    "right answers that are marked as revisited",
)
NAMES = [name for name in ENGLISH.revision if name != "constant"]
_SHRINKAGE = 3.0
# Of the right answers among the hits that are checked. Those further down are never marked.
_MARKED_BY_MISTAKE = 0.135


class Example(NamedTuple):
    is_outdated: bool
    # One row for each later turn, and whether that is the correction.
    evidence: np.ndarray
    corrects: np.ndarray


def questions_of(folder: Path) -> list[Row]:
    paraphrases = [r for r in rows_of(folder / "queries.jsonl") if r["cohort"] == "paraphrase"]
    return [*rows_of(folder / "corrected.jsonl"), *paraphrases]


def examples_of(agent: Agent, folder: Path) -> Iterator[Example]:
    for row in questions_of(folder):
        right = agent.ids_of(row["relevant"])
        outdated = agent.ids_of(row.get("outdated") or row.get("reversed", [])) - right
        with patch.dict(ENGLISH.revision, constant=-100):
            request = Request(query=parse_query(row["query"]))
            found = engine.find(agent.journal._context, request, Filter(without_tool_output=True))
        ranked = {one.candidate: one for one in found.pool}
        for hit in (hit for hit in found.hits[:HITS_CHECKED] if hit.candidate in ranked):
            own, revisions = ranked[hit.candidate], Revisions(found.question, found.pool)
            later = [(one, revisions.evidence(own, one)) for one in revisions.after(own)]
            if hit.entry.id in right | outdated:
                is_outdated = hit.entry.id in outdated
                evidence = np.array([[one[name] for name in NAMES] for _, one in later])
                corrects = [is_outdated and one.candidate.profile.id in right for one, _ in later]
                yield Example(is_outdated, evidence.reshape(-1, len(NAMES)), np.array(corrects))


def fit(examples: list[Example]) -> dict[str, float]:
    table = np.concatenate([example.evidence for example in examples])
    wanted = np.concatenate([example.corrects for example in examples])
    spread = table.std(axis=0)
    rows = np.column_stack([(table - table.mean(axis=0)) / spread, np.ones(len(table))])
    weights = np.zeros(rows.shape[1])
    for _ in range(10):
        chances = 1 / (1 + np.exp(-rows @ weights))
        curve = (rows.T * chances * (1 - chances)) @ rows + _SHRINKAGE * np.eye(len(weights))
        weights -= np.linalg.solve(curve, rows.T @ (chances - wanted) + _SHRINKAGE * weights)
    plain = weights[:-1] / spread
    odds = [(e.evidence @ plain).max(initial=-9) for e in examples if not e.is_outdated]
    threshold = np.quantile(odds, 1 - _MARKED_BY_MISTAKE)
    return {
        name: round(float(w), 2)
        for name, w in zip(["constant", *NAMES], [-threshold, *plain], strict=True)
    }


def marked_in(value: object) -> Iterator[int]:
    if isinstance(value, dict):
        yield from [value["id"]] if "revisitedBy" in value else []
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from marked_in(part)


def trials_of(agent: Agent, folder: Path) -> Iterator[tuple[str, bool]]:
    for row in questions_of(folder):
        reply, right = agent.search(row["query"]), agent.ids_of(row["relevant"])
        shown, marked = [number for number, _ in texts_in(reply)], set(marked_in(reply))
        if "outdated" not in row:
            yield from ((WRONGLY, number in marked) for number in shown if number in right)
        elif outdated := agent.ids_of(row["outdated"]).intersection(shown):
            yield SHOWN, not right.isdisjoint(shown)
            yield MARKED, reply["entries"][0]["id"] in right or not outdated.isdisjoint(marked)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path, help=f"the folder that holds {', '.join(SETS)}")
    parser.add_argument("--work", type=Path, help="where to keep embedded journals between runs")
    parser.add_argument("--shipped", action="store_true", help="measure the weights as they are")
    options = parser.parse_args()
    trials: dict[str, list[tuple[str, bool]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        use_scratch_home(Path(scratch))
        work, examples = (options.work or Path(scratch)).resolve(), {}
        for name in () if options.shipped else SETS:
            with agent_on(options.real / name, work) as agent:
                examples[name] = list(examples_of(agent, options.real / name))
        for name in SETS:
            others = [one for other, found in examples.items() if other != name for one in found]
            weights = fit(others) if others else {}
            with (
                agent_on(options.real / name, work) as agent,
                patch.dict(ENGLISH.revision, weights),
            ):
                trials[name] = list(trials_of(agent, options.real / name))
    if examples:
        print("revision", fit([one for found in examples.values() for one in found]))
    for measure in MEASURES:
        by_set = {key: [met for m, met in tried if m == measure] for key, tried in trials.items()}
        share = statistics.fmean(met for results in by_set.values() for met in results)
        parts = ", ".join(f"{key} {sum(r)}/{len(r)}" for key, r in by_set.items())
        print(f"{measure:<60}{share:.2f}  {parts}")


if __name__ == "__main__":
    main()
