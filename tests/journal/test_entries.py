import json

import pytest
from support.journals import add, fill, ids

from backstory import BackstoryError, Journal
from backstory.model import ENTRY_TYPES


def test_an_entry_reads_back_with_every_field(journal):
    written = journal.add(
        "Moved the ledger to PostgreSQL.",
        entry_type="project_decision",
        tags=["ledger", "database"],
        is_personal=False,
        significance_type="decision",
        project_number=7,
        project_owner="example",
        issue_number=12,
        issue_url="https://example.com/12",
        pr_number=13,
        pr_url="https://example.com/13",
        pr_status="merged",
        workflow_run_id=9_876_543_210,
        workflow_name="CI",
        workflow_status="completed",
        files=["src/ledger.py"],
        metadata={"cost": 3},
        timestamp="2025-03-04 10:00:00+02:00",
    )
    entry = journal.get(written["entry"]["id"])["entry"]
    assert entry == written["entry"]
    assert entry["tags"] == ["ledger", "database"]
    assert entry["timestamp"] == "2025-03-04T08:00:00.000Z"
    assert (entry["workflowRunId"], entry["isPersonal"]) == (9_876_543_210, False)
    assert written["indexStatus"] == "indexed"


def test_defaults_match_the_replaced_tool(journal):
    entry = journal.add("A thought.")["entry"]
    assert (entry["entryType"], entry["isPersonal"]) == ("personal_reflection", True)
    assert entry["significanceType"] is None
    assert entry["tags"] == []


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"content": ""}, "content"),
        ({"content": " \n "}, "content"),
        ({"content": "x" * 50_001}, "50,000"),
        ({"content": 5}, "content"),
        ({"content": "x", "tags": ["t" * 101]}, "100"),
        ({"content": "x", "tags": [str(n) for n in range(51)]}, "50"),
        ({"content": "x", "tags": "one"}, "list"),
        ({"content": "x", "entry_type": "diary"}, ENTRY_TYPES[3]),
        ({"content": "x", "significance_type": "huge"}, "milestone"),
        ({"content": "x", "timestamp": "2026-13-45"}, "timestamp"),
        ({"content": "x", "timestamp": "01/02/2026"}, "ambiguous"),
        ({"content": "x", "pr_number": 2**70}, "pr_number"),
        ({"content": "x", "pr_number": True}, "pr_number"),
        ({"content": "x", "content_type": "all"}, "content_type"),
        ({"content": "x", "tag": ["a"]}, "'tags'"),
        ({"content": "x", "supersedes": 99}, "99"),
    ],
)
def test_bad_input_is_named_and_nothing_is_stored(sqlite_journal, arguments, named):
    with pytest.raises(BackstoryError) as refusal:
        sqlite_journal.add(**arguments)
    assert named in refusal.value.message
    assert refusal.value.suggestion
    assert sqlite_journal.recent(content_type="all")["count"] == 0


def test_text_that_a_database_cannot_hold_is_replaced(journal):
    entry_id = add(journal, "nul \0 and half a pair \ud83d", tags=["a\0"])
    entry = journal.get(entry_id)["entry"]
    assert entry["content"] == "nul � and half a pair �"
    assert ids(journal.search("pair \0 \ud83d", mode="fts")) == [entry_id]


def test_text_stays_text_in_sql(journal):
    hostile = "'); DROP TABLE memory_journal; -- %s ? $1 \\"
    entry_id = add(journal, hostile, tags=[hostile], author=hostile, thread=hostile)
    found = journal.search("drop table", tags=[hostile], author=hostile, thread=hostile)
    assert ids(found) == [entry_id]
    assert journal.search("drop table", file=hostile)["count"] == 0


def test_an_update_changes_only_what_it_names_and_is_searchable(journal):
    entry_id = add(journal, "The queue runs on RabbitMQ.", tags=["queue"], pr_number=4)
    entry = journal.update(entry_id, content="The billing export is written nightly.")["entry"]
    assert (entry["tags"], entry["prNumber"], entry["version"]) == (["queue"], 4, 2)
    assert journal.search("rabbitmq", mode="fts")["count"] == 0
    assert ids(journal.semantic_search("when are invoices exported")) == [entry_id]


def test_empty_text_clears_a_field_but_never_the_content(journal):
    entry_id = add(journal, "Shipped.", significance_type="release", pr_number=4, tags=["a"])
    entry = journal.update(entry_id, significance_type="", pr_number="", tags=[])["entry"]
    assert (entry["significanceType"], entry["prNumber"], entry["tags"]) == (None, None, [])
    for nothing in ({"content": ""}, {}):
        with pytest.raises(BackstoryError):
            journal.update(entry_id, **nothing)


def test_an_edit_from_an_old_version_is_refused(journal):
    entry_id = add(journal, "First.")
    journal.update(entry_id, content="Second.", expected_version=1)
    with pytest.raises(BackstoryError) as refusal:
        journal.update(entry_id, content="Third.", expected_version=1)
    assert refusal.value.reply()["entry"]["content"] == "Second."
    assert refusal.value.code == "EDIT_CONFLICT"


def test_a_deleted_entry_is_hidden_until_undeleted(journal):
    entry_id = add(journal, "The cache warms at dawn.")
    journal.delete(entry_id)
    with pytest.raises(BackstoryError, match="deleted"):
        journal.get(entry_id)
    assert journal.search("cache")["count"] == journal.recent()["count"] == 0
    journal.undelete(entry_id)
    assert ids(journal.search("when is the cache filled")) == [entry_id]


def test_ids_are_never_used_again(journal):
    first = add(journal, "One.")
    journal.delete(first, permanent=True)
    assert add(journal, "Two.") > first


def test_a_permanent_delete_leaves_no_trace_in_the_files(sqlite_journal, path):
    journal = sqlite_journal
    fill(journal, [f"Routine note number {n} about deploys." for n in range(300)], wait=False)
    entry_id = add(journal, "The quokkaharbour password hint.", tags=["quokkatag"])
    journal.update(entry_id, content="Now about quokkalagoon instead, in quokka/file.py.")
    journal.attach(entry_id, "log.txt", data=b"quokkaattached")
    journal.delete(entry_id)
    reply = journal.delete(entry_id, permanent=True)
    assert "the backups that you made" in reply["warning"]
    for file in path.parent.glob("journal.db*"):
        assert b"quokka" not in file.read_bytes().lower(), file
    assert journal.search("deploys", mode="fts")["count"] == 10


def test_recent_lists_notes_unless_asked_for_more(journal):
    note = add(journal, "A note.", timestamp="2024-01-01", tags=["mine"])
    commit = add(journal, "A commit.", content_type="commit", tags=["history"])
    assert ids(journal.recent()) == [note]
    assert ids(journal.recent(content_type="all")) == [commit, note]
    assert journal.tags()["tags"] == [{"name": "mine", "count": 1}]


def test_a_date_range_covers_whole_utc_days(journal):
    times = ["2025-03-31T23:59:59Z", "2025-04-01", "2025-04-02T23:59:59.999Z", "2025-04-03"]
    fill(journal, [{"content": f"Deploy {n}", "timestamp": t} for n, t in enumerate(times)])
    days = {"start_date": "2025-04-01", "end_date": "2025-04-02"}
    assert ids(journal.between(**days)) == [3, 2]
    for mode in ("auto", "fts", "semantic", "hybrid", "blend"):
        assert sorted(ids(journal.search("deploy", mode=mode, **days))) == [2, 3], mode
    with pytest.raises(BackstoryError, match="after end_date"):
        journal.between("2025-04-02", "2025-04-01")


def test_importance_follows_the_published_formula(journal):
    hub = add(journal, "Hub.", significance_type="decision", timestamp="2020-01-01")
    others = [add(journal, f"Spoke {n}.", timestamp="2020-01-02") for n in range(2)]
    fresh = add(journal, "Fresh.")
    journal.link(others[0], hub, "caused")
    journal.link(hub, others[1])
    assert journal.get(hub)["importanceBreakdown"] == pytest.approx(
        {"significance": 0.3, "relationships": 0.14, "causal": 0.07, "recency": 0}
    )
    listed = journal.recent(3, sort_by="importance")
    assert ids(listed) == [hub, fresh, others[0]]
    assert [entry["importanceScore"] for entry in listed["entries"]] == [0.51, 0.15, 0.14]


def test_the_turns_around_an_entry_come_in_order(journal):
    turns = [{"content": f"Turn {n}", "thread": "t", "timestamp": "2025-01-01"} for n in range(6)]
    fill(journal, [*turns, {"content": "Elsewhere", "thread": "u", "timestamp": "2025-01-01"}])
    around = journal.get(5, context=2)["context"]
    assert [turn["content"] for turn in around["before"]] == ["Turn 2", "Turn 3"]
    assert [turn["content"] for turn in around["after"]] == ["Turn 5"]


def test_secrets_never_reach_the_journal(journal):
    token = "ghp_" + "a1B2" * 9
    reply = journal.add(f"Used {token}", title=f"Key {token}", metadata={"password": "hunter2-x9"})
    assert reply["redacted"]
    entry_id = reply["entry"]["id"]
    assert journal.update(entry_id, content=f"Still {token}")["redacted"]
    assert journal.attach(entry_id, "env.txt", data=token.encode())["redacted"]
    stored = json.dumps([journal.history(entry_id), journal.attachment(entry_id, "env.txt")])
    assert token not in stored
    assert "hunter2" not in stored


def test_redaction_can_be_turned_off(location):
    token = "ghp_" + "a1B2" * 9
    with Journal(location, redact=False) as journal:
        assert journal.add(token)["entry"]["content"] == token


def test_a_read_only_journal_searches_but_does_not_write(location):
    with Journal(location) as writer:
        entry_id = add(writer, "The job queue uses Redis.")
    with Journal(location, read_only=True) as reader:
        assert ids(reader.search("which queue do we use")) == [entry_id]
        with pytest.raises(BackstoryError) as refusal:
            reader.add("No.")
    assert refusal.value.code == "PERMISSION_DENIED"
