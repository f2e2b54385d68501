from datetime import UTC, datetime, timedelta

import pytest
from support.journals import add, fill, ids, texts

FILLER = [
    "Invoices are rendered to PDF every night.",
    "The login form rejects passwords with spaces.",
    "Desks are booked a week ahead.",
]


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def conversation(thread, *turns):
    return [
        {"content": text, "thread": thread, "author": author, "timestamp": "2025-01-01"}
        for author, text in turns
    ]


def test_an_answer_is_found_through_its_question(journal):
    talk = conversation(
        "a",
        ("reviewer", "Which message broker did you settle on for the notification service?"),
        ("maintainer", "NATS in the end, because it is a single small binary to operate."),
    )
    fill(journal, [*talk, {"content": "NATS is a single small binary to operate."}, *FILLER])
    query = "message broker for the notification service"
    assert set(ids(journal.search(query))[:2]) == {1, 2}
    # The question lends its words even when the filter keeps it out of the hits.
    assert 1 not in ids(journal.search(query, author="maintainer"))


def test_threads_of_the_same_name_in_other_files_are_not_neighbours(journal):
    fill(journal, conversation("a", ("one", "Which broker did you choose?")))
    fill(journal, conversation("a", ("two", "Lunch is at noon.")))
    assert journal.get(1, context=2)["context"] == {"before": [], "after": []}


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("what did Mallory say about the cache?", 2),
        ("what did trent say about the cache?", 1),
        ("cache, according to mallory example", 2),
    ],
)
def test_a_named_author_is_favoured(journal, query, first):
    authors = ("Trent", "Mallory Example")
    fill(journal, [{"content": "The cache is too small.", "author": name} for name in authors])
    assert ids(journal.search(query))[0] == first


@pytest.mark.parametrize("fields", [{"author": "Max Example"}, {"author": "max", "role": "max"}])
def test_a_word_that_is_also_a_name_or_role_is_not_an_author(sqlite_journal, fields):
    fill(sqlite_journal, [{"content": "Retries stop after five tries.", **fields}])
    (hit,) = sqlite_journal.search("the max number of retries", explain=True)["entries"]
    assert "author" not in hit["explain"]


def test_a_date_in_the_query_boosts_and_is_shown(journal):
    months = ("2023-02-10", "2023-05-07", "2023-09-01")
    fill(journal, [{"content": "The deploy failed.", "timestamp": month} for month in months])
    reply = journal.search("why did the deploy fail on 7 May 2023?")
    assert (ids(reply)[0], reply["count"]) == (2, 3)
    assert reply["dateBoost"] == {
        "text": "on 7 May 2023",
        "startDate": "2023-05-07",
        "endDate": "2023-05-07",
    }
    assert "dateBoost" not in journal.search("the deploy may fail on port 2023")


def test_a_date_reaches_past_a_crowd_of_equal_entries(journal):
    crowd = [{"content": f"Deploy {n} failed.", "timestamp": "2024-01-01"} for n in range(150)]
    fill(
        journal,
        [
            {
                "content": "The deploy of the search service failed at its health check.",
                "timestamp": "2022-03-03",
            },
            *crowd,
        ],
    )
    assert ids(journal.search("deploy failed in March 2022"))[0] == 1


@pytest.mark.parametrize(
    ("favoured", "asked"),
    [
        ({"timestamp": days_ago(2)}, {}),
        ({"significance_type": "decision"}, {}),
        ({"files": ["src/api/limits.py"]}, {"current_file_path": "src/api/routes.py"}),
        ({"tags": ["api"]}, {"current_tags": ["api"]}),
    ],
)
def test_tie_breakers_decide_between_equals_only(journal, favoured, asked):
    equal = {"content": "Requests are limited to ten a second.", "timestamp": days_ago(700)}
    right = {"content": "Old logs are purged after ninety days.", "timestamp": days_ago(2000)}
    rival = {"content": "Logs are written as JSON.", "timestamp": days_ago(700), **favoured}
    fill(journal, [equal, equal | favoured, equal, right, rival])
    assert ids(journal.search("what is the rate limit", **asked))[0] == 2
    assert ids(journal.search("how long do we keep logs", **asked))[0] == 4


def test_a_misremembered_literal_boosts_and_never_filters(journal):
    fill(journal, ["parse_config_file crashes on an empty file.", "parse_config is fine.", *FILLER])
    assert ids(journal.search("why does read_config_file crash on empty input"))[0] == 1
    assert ids(journal.search("is parse_config ok"))[0] == 2


@pytest.mark.parametrize("content_type", ["note", "tool"])
def test_an_entry_that_holds_a_pasted_error_ranks_first(journal, content_type):
    error = "could not open the lock file: permission denied"
    log = (
        "step finished without trouble\n" * 80
        + "E: Could not open\nthe lock file: Permission denied"
    )
    close = [f"Permission denied, could not open lock file {n}" for n in range(45)]
    fill(journal, [{"content": log, "content_type": content_type}, *close])
    assert ids(journal.search(error))[0] == 1


def test_tool_output_never_crowds_prose_out(journal):
    noise = [{"content": f"migration lock timeout {n}", "content_type": "tool"} for n in range(30)]
    fill(journal, [*noise, "We raised the timeout because the migration held a lock for minutes."])
    reply = journal.search("timeout on the migration lock", limit=5)
    assert (ids(reply)[0], reply["count"]) == (31, 5)
    assert journal.semantic_search("migration lock timeout")["count"] == 1


def test_a_typo_is_repaired_and_named(journal):
    fill(journal, ["Terraform keeps its state in a bucket.", *FILLER])
    reply = journal.search("terrafrom state")
    assert (reply["entries"][0]["match"], ids(reply)[0]) == ("typo", 1)
    assert reply["corrections"] == {"terrafrom": "terraform"}


def test_explain_adds_up_to_the_score(journal):
    fill(journal, FILLER)
    hit = journal.search("when are bills generated", explain=True)["entries"][0]
    assert sum(hit["explain"].values()) == pytest.approx(hit["score"], abs=0.002)
    assert {"token_match", "cosine", "recency"} <= set(hit["explain"])


def test_a_fair_answer_in_a_tiny_journal_is_not_weak(journal):
    fill(journal, ["Background jobs are queued in Redis.", *FILLER[:2]])
    hit = journal.search("what do we use for the task queue?")["entries"][0]
    assert (hit["id"], hit["match"] == "weak") == (1, False)


def test_a_script_the_model_cannot_read_is_ranked_by_keywords(journal):
    fill(journal, ["数据库连接池已经耗尽。", "缓存过期的问题已经修复。"])
    assert texts(journal.search("缓存为什么过期")) == ["缓存过期的问题已经修复。"]
    assert [hit["match"] for hit in journal.search("玫瑰怎么剪枝")["entries"]] == ["weak"]


def test_an_entry_not_yet_embedded_still_ranks_by_its_words(journal):
    add(journal, FILLER[0])
    fill(journal, ["Webhooks are retried.", *(f"Note {n}" for n in range(250))], wait=False)
    reply = journal.search("are webhooks ever retried")
    assert (ids(reply)[0], reply["degraded"]) == (2, True)
    assert reply["entries"][0]["match"] != "weak"


@pytest.mark.parametrize(("stored", "typed"), [("webhooks", "webhok"), ("webhook", "webhoks")])
def test_a_typo_finds_the_word_in_its_other_number(sqlite_journal, stored, typed):
    fill(sqlite_journal, [f"We sign the {stored}.", *FILLER])
    assert sqlite_journal.search(typed)["corrections"] == {typed: stored}


def test_a_note_is_not_pushed_aside_by_the_chatter_around_a_matching_turn(journal):
    talk = conversation(
        "a",
        ("one", "Good morning, the build is green again and the release notes are drafted."),
        ("two", "We dropped Redis yesterday."),
        ("one", "The design review has moved to Thursday, in the small room upstairs."),
    )
    fill(journal, [*talk, "Redis is gone: one node is enough, so the cache lives in memory."])
    assert set(ids(journal.search("why did we drop Redis?"))[:2]) == {2, 4}


def test_a_query_that_is_only_a_date_finds_those_days(sqlite_journal):
    times = (days_ago(1), days_ago(1), days_ago(400))
    fill(
        sqlite_journal, [{"content": c, "timestamp": t} for c, t in zip(FILLER, times, strict=True)]
    )
    reply = sqlite_journal.search("what did we do yesterday?")
    assert set(ids(reply)[:2]) == {1, 2}
    assert "hint" not in reply


def test_a_long_shot_does_not_lead_a_list_sorted_by_date(sqlite_journal):
    old = {"content": "Background jobs are queued in Redis.", "timestamp": days_ago(400)}
    fill(sqlite_journal, [old, *FILLER])
    assert ids(sqlite_journal.search("what runs the task queue?", sort_by="timestamp")) == [1]


def test_every_entry_that_holds_the_query_verbatim_is_treated_alike(sqlite_journal):
    rows = [{"content": f"Disk full on host {n}", "timestamp": days_ago(900)} for n in range(25)]
    fill(sqlite_journal, rows)
    hits = sqlite_journal.search("disk full", limit=25, explain=True)["entries"]
    assert [hit["explain"]["verbatim"] for hit in hits] == [2] * 25
