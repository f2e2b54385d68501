"""A search of one project must not depend on what the others hold."""

import json

import pytest
from support.journals import add, fill
from support.project import ROOT

from backstory.search import pool
from backstory.sources.recall_set import read_recall_set

OWN = read_recall_set(ROOT / "tests" / "recall_set")


def judged(reply):
    hits = [(hit["sourceId"], hit["match"], hit.get("confidence")) for hit in reply["entries"]]
    return hits, reply.get("corrections"), reply.get("unknownTerms")


def test_other_projects_change_neither_order_nor_confidence_nor_repairs(journal):
    rows = map(json.loads, OWN.corpus.read_text(encoding="utf-8").splitlines())
    fill(journal, [row | {"project": "hotel"} for row in rows])
    queries = [query.text for query in OWN.queries][::3]
    alone = [judged(journal.search(query, project="hotel")) for query in queries]
    assert any(corrections for _, corrections, _ in alone)
    assert any(unknown for *_, unknown in alone)

    # The other project holds every query, typos and all.
    fill(journal, [{"content": f"{q} ({n})", "project": "other"} for q in queries for n in "ab"])

    assert [judged(journal.search(query, project="hotel")) for query in queries] == alone


@pytest.mark.parametrize("project", ["shop", "all"])
def test_a_word_follows_its_entry_to_another_project(journal, project):
    add(journal, "Retry the payment once.", project="shop")
    add(journal, "The zeppelin import is slow.", project="hotel")
    store = journal._context.personal.store
    with store.writing():
        store.db.run("UPDATE memory_journal SET project = 'shop'")

    assert "unknownTerms" not in journal.search("zeppelin import", project=project)
    assert store.vocabulary.is_correct()


def test_other_projects_do_not_crowd_a_projects_entries_out_of_the_pool(journal):
    mine = [f"The importer for region {n} logs each file that it opens." for n in range(200)]
    mine.append("We dropped Redis because failover lost queued jobs.")
    fill(journal, [{"content": text, "id": text, "project": "shop"} for text in mine])
    queries = ["why did we drop Redis?", "what does the importer log for region 7?"]
    alone = [judged(journal.search(query, project="shop")) for query in queries]
    assert alone[0][0][0][0] == mine[-1]

    nearer = [f"{query} {n}" for query in queries for n in range(400)]
    fill(journal, [{"content": text, "project": "other"} for text in nearer])
    journal.search(queries[0], project="all")

    assert [judged(journal.search(query, project="shop")) for query in queries] == alone


def test_in_a_large_scope_an_entry_that_is_best_by_neither_measure_is_still_ranked(
    sqlite_journal, monkeypatch
):
    answer = "Attaching a huge PDF goes wrong, because the server ends the upload after a minute."
    by_keyword = [
        f"Large cakes fail at picnic {n}, say the documents of the chef." for n in range(12)
    ]
    by_meaning = [f"Why does the upload of a big PDF break? ({n})" for n in range(2)]
    fill(sqlite_journal, [*by_keyword, *by_meaning, answer])
    monkeypatch.setattr(pool, "FROM_KEYWORDS", 5)
    monkeypatch.setattr(pool, "FROM_VECTORS", 2)
    monkeypatch.setattr("backstory.search.stages.FEWEST_COMPARED", 1)
    pools, gather = [], pool.gather
    monkeypatch.setattr(pool, "gather", lambda *given: pools.append(gather(*given)) or pools[-1])
    for size in (10_000, 10):
        monkeypatch.setattr(pool, "_LARGE_SCOPE", size)
        sqlite_journal.search("why does the upload of large documents fail?", limit=1)
    assert [answer in [one.profile.content for one in found] for found in pools] == [False, True]
