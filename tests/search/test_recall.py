"""Recall with the shipped weights must not fall more than 0.02 below these figures."""

import json

import pytest
from support.journals import fill, ids
from support.project import ROOT
from support.running import call, mcp_client, run_cli

from backstory import Journal
from backstory.search.evaluation import by_cohort, try_query
from backstory.sources.recall_set import read_recall_set

TOLERANCE = 0.02
OWN = {"paraphrase": 0.833, "exact": 1.0, "typo": 1.0, "query-echo": 1.0}
CURL = {
    ("paraphrase", "recall@5"): 0.875,
    ("paraphrase", "hit@1"): 0.70,
    ("release-note", "recall@5"): 0.833,
    ("exact", "recall@5"): 1.0,
    ("typo", "recall@5"): 0.958,
    ("absent/literal", "unanswered"): 1.0,
    ("absent/natural", "unanswered"): 0.9,
}
LOCOMO = {"recall@5": 0.778, "recall@10": 0.834}
# Conversations are gated in tests/hooks/test_gates.py, which embeds them anyway.
REAL = {
    "notes-*": {
        ("notes-*", "paraphrase", "recall@5"): 0.932,
        ("notes-*", "paraphrase", "sureAndRight"): 0.809,
        ("notes-*", "absent/near", "noSureHit"): 0.788,
    },
    "commits-*": {
        # Or 0.856: one query turns on how the processor rounds.
        ("commits-zh", "paraphrase", "recall@5"): 0.831,
        ("commits-ru", "paraphrase", "recall@5"): 0.446,
    },
}


def evaluate(*arguments):
    results = run_cli("eval", "--json", *arguments).reply["results"]
    return {(row["set"], row["cohort"]): row for row in results}


def test_recall_on_the_projects_own_set():
    results = evaluate(ROOT / "tests" / "recall_set")
    for cohort, recall in OWN.items():
        assert results["recall_set", cohort]["recall@5"] >= recall - TOLERANCE, cohort
    assert results["recall_set", "no-answer/literal"]["unanswered"] == 1
    assert results["recall_set", "no-answer/off-topic"]["unanswered"] >= 0.9 - TOLERANCE


def test_recall_on_conversations(shared):
    results = evaluate(*sorted((shared / "data" / "recall").glob("locomo-*")))
    for measure, figure in LOCOMO.items():
        assert results["locomo-*", "all"][measure] >= figure - TOLERANCE, measure


@pytest.mark.parametrize("sets", REAL)
def test_recall_and_confidence_on_real_projects(shared, sets):
    model = "multilingual" if sets == "commits-*" else "english"
    results = evaluate("--model", model, *sorted((shared / "data" / "real").glob(sets)))
    for (name, cohort, measure), figure in REAL[sets].items():
        assert results[name, cohort][measure] >= figure - TOLERANCE, (name, cohort, measure)


@pytest.mark.anyio
async def test_recall_on_commits(shared, path):
    """One test, since embedding the commits takes most of a minute."""
    curl = read_recall_set(shared / "data" / "recall" / "commits-curl")
    with Journal(path) as journal:
        journal.import_path(curl.corpus)

        def measured(**options):
            trials = [try_query(lambda q: journal.search(q, **options), q) for q in curl.queries]
            return by_cohort(trials)

        auto, strict, relaxed = (
            measured(),
            measured(mode="fts"),
            measured(mode="fts", match="relaxed"),
        )
    for (cohort, measure), figure in CURL.items():
        assert auto[cohort][measure] >= figure - TOLERANCE, (cohort, measure)
    assert strict["exact"]["recall@5"] >= 0.99
    assert relaxed["paraphrase"]["recall@5"] >= 0.52
    assert relaxed["exact"]["hit@1"] >= strict["exact"]["hit@1"]
    async with mcp_client("--db", path) as client:
        query = "password still visible in ps output when it's glued directly to the short flag"
        reply = await call(client, "search_entries", query=query)
    assert "654f8cb5f3" in [hit["sourceId"] for hit in reply["entries"]]


def test_small_searches_that_other_tools_get_wrong(shared, tmp_path):
    cases = map(json.loads, (shared / "cases.jsonl").read_text(encoding="utf-8").splitlines())
    for number, case in enumerate(cases):
        with Journal(tmp_path / f"{number}.db") as journal:
            fill(journal, case["store"])
            reply = journal.search(case["query"], **case.get("args", {}))
        found = [entry_id - 1 for entry_id in ids(reply)]
        if case["kind"] == "off topic" and [hit["match"] for hit in reply["entries"]] == ["weak"]:
            found = []
        assert (found[0] if found else None) == case["first"], case["kind"]
        assert not set(found) & set(case.get("never", ())), case["kind"]


def test_a_set_with_a_bad_line_says_where(tmp_path):
    (tmp_path / "corpus.jsonl").write_text('{"id": 1, "content": "A note."}\n')
    (tmp_path / "queries.jsonl").write_text('{"query": "note", "relevant": [1]}\n{"query": "x"}\n')
    result = run_cli("eval", tmp_path)
    assert result.exit_code == 1
    assert "queries.jsonl line 2" in result.stderr
