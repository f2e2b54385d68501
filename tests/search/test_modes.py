from datetime import UTC, datetime, timedelta

import pytest
from support.journals import add, fill, ids

from backstory import BackstoryError

MODES = ["auto", "fts", "semantic", "hybrid", "blend"]
NOTES = [
    "Loading the ML libraries lazily made the app start in two seconds.",
    "Invoices are rendered to PDF every night.",
    "The login form rejects passwords with spaces.",
]
FILTERS = [
    {"is_personal": False},
    {"entry_type": "bug_fix"},
    {"tags": ["rare"]},
    {"project_number": 3},
    {"issue_number": 4},
    {"pr_number": 5},
    {"pr_status": "open"},
    {"workflow_run_id": 6},
    {"content_type": "commit"},
    {"author": "Release-Bot"},
    {"thread": "incident"},
]


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def test_filters_apply_before_the_cut_in_every_mode(journal):
    wanted = {name: value for one in FILTERS for name, value in one.items()}
    text = "A longer remark, mostly on other things, that also mentions the connection pool"
    marked = [{"content": f"{text} {n}", "files": ["src/db/pool.py"], **wanted} for n in range(3)]
    fill(journal, [*marked, *(f"Connection pool {n}" for n in range(120))])
    for mode in MODES:
        for one in [*FILTERS, {"author": "release-bot"}, {"file": "src/db/pool.py"}]:
            found = journal.search("connection pool", mode=mode, limit=3, **one)
            assert sorted(ids(found)) == [1, 2, 3], (mode, one)


def test_the_file_filter_covers_recorded_and_mentioned_paths(journal):
    recorded = add(journal, "Touched it.", files=["src/auth/session.ts"], content_type="commit")
    mentioned = add(journal, "The race is in auth/session.ts, line 40.")
    other = add(journal, "See src/billing/session.ts.")
    assert set(ids(journal.search(file="./src/auth/session.ts"))) == {recorded, mentioned}
    assert set(ids(journal.search(file="session.ts"))) == {recorded, mentioned, other}
    assert ids(journal.search(file="src/billing/")) == [other]
    assert journal.search(file="src/auth/%")["count"] == 0


def test_semantic_similarity_is_a_true_cosine(journal):
    fill(journal, NOTES)
    assert journal.semantic_search(NOTES[1])["entries"][0]["similarity"] == pytest.approx(
        1, abs=0.01
    )
    reply = journal.semantic_search("making the application boot faster")
    assert ids(reply) == [1]
    assert 0.25 < reply["entries"][0]["similarity"] < 0.7


def test_semantic_search_says_why_it_found_nothing(journal):
    assert "index is empty" in journal.semantic_search("anything")["hint"]
    fill(journal, NOTES)
    asked = {"query": "boot time", "similarity_threshold": 0.9}
    assert "0.9" in journal.semantic_search(**asked)["hint"]
    assert "hint" not in journal.semantic_search(**asked, hint_on_empty=False)
    with pytest.raises(BackstoryError, match="entry_id"):
        journal.semantic_search()


def test_semantic_search_by_entry_leaves_that_entry_out(journal):
    fill(journal, [*NOTES, "The nightly job prints each invoice as a PDF."])
    reply = journal.semantic_search(entry_id=2)
    assert (reply["entryId"], ids(reply)) == (2, [4])


@pytest.mark.parametrize("mode", ["auto", "semantic"])
def test_the_last_line_of_a_long_entry_is_found_and_shown(journal, mode):
    ending = "The greenhouse heater blows its fuse on cold nights."
    fill(
        journal, [*NOTES, "We went over the budget and the hiring plan once more. " * 300 + ending]
    )
    query = "why does the glasshouse heating keep failing?"
    hit = journal.search(query, mode=mode, similarity_threshold=0.1)["entries"][0]
    assert (hit["id"], hit["truncated"]) == (4, True)
    assert ending in hit["content"]


def test_hybrid_adds_reciprocal_ranks(journal):
    fill(journal, NOTES)
    hit = journal.search("invoices rendered", mode="hybrid", explain=True)["entries"][0]
    assert hit["score"] == pytest.approx(2 / 61, abs=1e-4)
    assert set(hit["explain"]) == {"keyword", "similarity"}


def test_blend_weighs_its_four_signals_as_published(journal):
    text = "Tokens are refreshed in the background."
    add(journal, text, timestamp=days_ago(30), files=["src/auth/tokens.py"], project="tide")
    add(journal, text, timestamp=days_ago(30), files=["src/mail/tokens_view.py"], project="tide")
    asked = {"project": "tide", "current_file_path": "src/auth/tokens.py", "explain": True}
    near, far = journal.search(text, mode="blend", **asked)["entries"]
    expected = {"similarity": 0.40, "keyword": 0.30, "recency": 0.075, "affinity": 0.15}
    assert near["explain"] == pytest.approx(expected, abs=0.005)
    assert (near["id"], far["id"]) == (1, 2)
    assert near["score"] > far["score"]


def test_blend_is_lenient_with_few_candidates_and_strict_with_many(journal):
    fill(journal, NOTES)
    assert min(hit["score"] for hit in journal.search("invoices", mode="blend")["entries"]) < 0.4
    fill(journal, [f"Desk {n} needs a new chair." for n in range(6)])
    assert ids(journal.search("invoices", mode="blend")) == [2]


@pytest.mark.parametrize("mode", ["auto", "hybrid", "blend"])
def test_when_nothing_fits_the_best_entry_comes_alone_marked_weak(journal, mode):
    assert journal.search("how long should bread dough rest", mode=mode)["count"] == 0
    fill(journal, NOTES)
    reply = journal.search("how long should bread dough rest", mode=mode)
    assert [hit["match"] for hit in reply["entries"]] == ["weak"]
    assert "Nothing fits" in reply["hint"]


def test_other_orders_choose_among_all_matches(journal):
    old = [{"content": "Deploy deploy", "timestamp": days_ago(400 + n)} for n in range(80)]
    wordy = "A long account of a day on which, among many other things, there was a deploy"
    fill(journal, [*old, {"content": wordy, "timestamp": days_ago(95)}], wait=False)
    key = add(journal, wordy, timestamp=days_ago(900), significance_type="release")
    assert ids(journal.search("deploy", mode="fts", sort_by="timestamp", limit=1)) == [81]
    (hit,) = journal.search("deploy", mode="fts", sort_by="importance", limit=1)["entries"]
    assert (hit["id"], hit["importanceScore"]) == (key, 0.3)


def test_a_hit_leaves_out_nulls_and_says_where_it_is_from(journal):
    fill(journal, [{"id": "n-1", "content": NOTES[1]}])
    reply = journal.search("invoices")
    (hit,) = reply["entries"]
    assert None not in hit.values()
    assert (hit["sourceId"], hit["source"], hit["match"]) == ("n-1", "personal", "strict")
    assert (reply["count"], reply["searchMode"]) == (1, "auto")
    assert "degraded" not in reply
