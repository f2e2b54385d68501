"""A search says how sure it is, what it has never heard of, and what has been overtaken."""

from datetime import UTC, datetime, timedelta

import pytest
from support.journals import add, fill, ids

from backstory.model import SURE

DOCKER = [
    "Prune old Docker images before the build.",
    "Prune dangling Docker volumes every week.",
    "The cleanup job prunes stopped containers.",
    "Prune merged branches after each release.",
]
SHOP = [
    "We moved sessions from Redis to signed cookies, because one node is enough.",
    "Retry the payment call three times, with backoff.",
    "Invoices are rendered to PDF every night.",
    "The login form rejects passwords with spaces.",
]


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def sure(reply):
    return [hit["id"] for hit in reply["entries"] if hit["confidence"] >= SURE]


@pytest.mark.parametrize(
    ("stored", "query", "unknown"),
    [
        (DOCKER, "how to prune roses", ["roses"]),
        (SHOP, "who is on call this week?", None),
        (SHOP, "who is on call?", None),
        ([*SHOP, *(f"Release {n} went out." for n in range(30))], "who is on call today?", None),
        (SHOP, "why did we move sessions to Kafka?", ["Kafka"]),
        (SHOP, "why are invoices rendered with wkhtmltopdf?", ["wkhtmltopdf"]),
    ],
)
def test_a_question_that_shares_only_some_words_gets_guesses(journal, stored, query, unknown):
    fill(journal, stored)
    reply = journal.search(query)
    assert sure(reply) == []
    assert reply.get("unknownTerms") == unknown
    assert reply["hint"].startswith(("No hit is sure", "Nothing fits well"))
    assert all(repr(word) in reply["hint"] for word in unknown or ())


@pytest.mark.parametrize(
    "query",
    [
        "why did we stop using Redis?",
        "where are sessions kept?",
        "what do we know about sessions?",
        "cookies",
        "signed cookies",
    ],
)
def test_an_answer_is_sure_and_the_other_hits_do_not_borrow_from_it(sqlite_journal, query):
    fill(sqlite_journal, SHOP)
    reply = sqlite_journal.search(query)
    assert sure(reply) == [1]
    assert "hint" not in reply


@pytest.mark.parametrize("mode", ["auto", "fts", "semantic", "hybrid", "blend"])
def test_a_word_of_another_project_is_unknown_here(journal, mode):
    add(journal, "Orders are queued in Kafka.", project="other")
    add(journal, "Orders are queued in a table.", project="shop")
    assert journal.search("Kafka orders", mode=mode, project="shop")["unknownTerms"] == ["Kafka"]
    assert "unknownTerms" not in journal.search("Kafka orders", mode=mode, project="all")


def test_a_repaired_typo_and_a_date_are_not_unknown(sqlite_journal):
    fill(sqlite_journal, SHOP)
    assert "unknownTerms" not in sqlite_journal.search("invoces rendered in March 2025")


def test_the_terminal_sets_guesses_apart(sqlite_journal, cli):
    fill(sqlite_journal, SHOP)
    assert " sure " in cli("search", "why did we stop using Redis?").stdout
    result = cli("search", "why did we move sessions to Kafka?")
    assert " guess " in result.stdout
    assert "'Kafka'" in result.stdout + result.stderr


@pytest.mark.parametrize("query", ["what was I working on yesterday?", "what happened yesterday"])
def test_a_question_about_a_day_gets_that_days_work(journal, query):
    old = {
        "content": "Keep working when nothing happened to the socket.",
        "timestamp": "2022-05-01",
    }
    fill(journal, [old, {"content": SHOP[2], "timestamp": days_ago(1)}])
    assert ids(journal.search(query)) == [2]


def test_a_day_on_which_nothing_was_done_gets_no_sure_hit(sqlite_journal):
    fill(sqlite_journal, [{"content": "Keep working offline.", "timestamp": "2022-05-01"}])
    assert sure(sqlite_journal.search("what was I working on yesterday?")) == []


def test_of_near_twins_the_newer_is_first_unless_the_older_is_asked_for(journal):
    twins = {"CI runs Node 18": days_ago(280), "CI now runs Node 22": days_ago(0)}
    fill(journal, [*({"content": c, "timestamp": t} for c, t in twins.items()), *SHOP])
    new, old, *others = journal.search("which Node version does CI run?")["entries"]
    assert (new["id"], old["id"], old["newer"]["id"]) == (2, 1, 2)
    assert not any("newer" in hit for hit in (new, *others))
    assert ids(journal.search("when did CI run Node 18?"))[0] == 1


@pytest.mark.parametrize("query", ["REDIS_URL", "where is REDIS_URL set?"])
def test_a_name_that_only_a_superseded_note_holds_leads_to_its_successor(journal, query):
    first = add(journal, "The cache is reached through REDIS_URL.")
    second = add(journal, "The cache is Memcached.", supersedes=first)
    last = add(journal, "Nothing is cached outside the process.", supersedes=second)
    reply = journal.search(query)
    assert ids(reply) == [last]
    assert reply["entries"][0]["replaced"]["id"] == first
    assert "superseded" in reply["hint"]
    assert ids(journal.search("REDIS_URL", mode="fts")) == []
