import pytest
from support.journals import add, fill, ids, texts

from backstory import BackstoryError
from backstory.entries import records
from backstory.notes import edits

REDIS = "We chose Redis for the session cache."
DECISION = {"entry_type": "project_decision"}


@pytest.fixture
def clock(monkeypatch):
    def set_to(day):
        for module in (records, edits):
            monkeypatch.setattr(module, "now", lambda: f"{day}T12:00:00.000Z")

    return set_to


def test_a_repeated_fact_is_refused_with_the_two_ways_on(journal):
    first = add(journal, REDIS, **DECISION)
    with pytest.raises(BackstoryError) as refusal:
        journal.add("We picked Redis for the session cache.", **DECISION)
    reply = refusal.value.reply()
    assert (reply["code"], reply["conflictingEntry"]["id"]) == ("MEMORY_CONFLICT", first)
    assert f"supersedes={first}" in reply["suggestion"]
    assert journal.recent()["count"] == 1
    assert journal.add(REDIS, on_conflict="keep", **DECISION)["similar"][0]["id"] == first


def test_the_conflict_check_sees_every_fact(journal):
    add(journal, REDIS, **DECISION)
    rules = [f"Service {n} keeps its own logs for {n} days." for n in range(40)]
    fill(
        journal, [{"content": rule, "significance_type": "decision", **DECISION} for rule in rules]
    )
    with pytest.raises(BackstoryError, match="nearly the same"):
        journal.add(REDIS.lower(), entry_type="code_fact")


def test_other_types_projects_and_retired_facts_do_not_conflict(journal):
    first = add(journal, REDIS, project="one", **DECISION)
    add(journal, REDIS, project="one", entry_type="standup")
    add(journal, REDIS, project="two", **DECISION)
    journal.delete(first)
    add(journal, REDIS, project="one", **DECISION)
    assert journal.recent()["count"] == 3


@pytest.mark.parametrize(
    "facts",
    [
        ("数据库连接池已经耗尽了。", "缓存过期的问题已经修复。"),
        (
            "Очередь переполняется по ночам из-за отчётов.",
            "Сборка падает после обновления компилятора.",
        ),
    ],
)
def test_unrelated_facts_in_a_script_the_model_cannot_read_do_not_conflict(sqlite_journal, facts):
    for fact in facts:
        assert "similar" not in sqlite_journal.add(fact, **DECISION)
    with pytest.raises(BackstoryError, match="nearly the same"):
        sqlite_journal.add(facts[0][:-1], **DECISION)


def test_a_superseded_entry_leaves_results_but_stays_reachable(journal):
    old = add(journal, REDIS, **DECISION)
    new = add(journal, "The session cache now lives in memory.", supersedes=old, **DECISION)
    assert ids(journal.search("session cache")) == ids(journal.recent()) == [new]
    assert set(ids(journal.search("session cache", include_superseded=True))) == {old, new}
    assert journal.get(old)["entry"]["supersededBy"] == new
    assert journal.get(new)["entry"]["supersedes"] == old
    assert [entry["id"] for entry in journal.history(new)["supersedes"]] == [old]
    assert [entry["id"] for entry in journal.history(old)["supersededBy"]] == [new]


@pytest.mark.parametrize("permanent", [False, True])
def test_deleting_the_successor_lets_the_old_entry_stand(journal, permanent):
    old = add(journal, REDIS)
    new = add(journal, "No cache.", supersedes=old)
    journal.delete(new, permanent=permanent)
    assert ids(journal.recent()) == [old]
    if not permanent:
        journal.undelete(new)
        assert ids(journal.recent()) == [new]


@pytest.mark.parametrize("permanent", [False, True])
def test_deleting_the_middle_of_a_chain_revives_nothing(journal, permanent):
    middle = add(journal, "Second.", supersedes=add(journal, "First."))
    last = add(journal, "Third.", supersedes=middle)
    journal.delete(middle, permanent=permanent)
    assert ids(journal.recent()) == [last]


def test_supersession_cannot_run_in_a_circle(journal):
    old = add(journal, "First.")
    new = add(journal, "Second.", supersedes=old)
    for successor in (old, new):
        with pytest.raises(BackstoryError, match="circle"):
            journal.supersede(new, successor)
    journal.reinstate(old)
    assert ids(journal.recent()) == [new, old]


def test_undo_walks_back_one_change_at_a_time(journal):
    entry_id = add(journal, "One.", tags=["a"])
    journal.update(entry_id, content="Two.", tags=["b"])
    journal.update(entry_id, content="Three.")
    journal.delete(entry_id)
    assert [journal.undo(entry_id)["entry"]["content"] for _ in range(3)] == [
        "Three.",
        "Two.",
        "One.",
    ]
    assert journal.get(entry_id)["entry"]["tags"] == ["a"]
    with pytest.raises(BackstoryError, match="no earlier version"):
        journal.undo(entry_id)
    assert journal.undo(entry_id, version=3)["entry"]["content"] == "Three."
    changes = [version["change"] for version in journal.history(entry_id)["versions"]]
    assert changes == ["create", "edit", "edit", "delete", "undo", "undo", "undo", "revert"]


def test_an_edit_that_changes_nothing_makes_no_version(journal):
    entry_id = add(journal, "Same.", tags=["a"])
    journal.update(entry_id, content="Same.", tags=["a"])
    assert journal.history(entry_id)["count"] == 1


@pytest.mark.parametrize("mode", ["auto", "fts", "semantic"])
def test_as_of_searches_what_was_believed_then(journal, clock, mode):
    clock("2025-01-10")
    edited = add(journal, "The cache is Redis.")
    deleted = add(journal, "The cache holds sessions.")
    replaced = add(journal, "The cache expires hourly.")
    clock("2025-02-10")
    journal.update(edited, content="The cache is Memcached.")
    journal.delete(deleted)
    add(journal, "The cache expires daily.", supersedes=replaced)

    def believed(day):
        return sorted(texts(journal.search("cache", mode=mode, as_of=day)))

    assert believed("2025-01-09") == []
    assert believed("2025-02-09") == [
        "The cache expires hourly.",
        "The cache holds sessions.",
        "The cache is Redis.",
    ]
    assert believed("2025-02-10") == ["The cache expires daily.", "The cache is Memcached."]
    assert ids(journal.search("redis", mode="fts", as_of="2025-01-31")) == [edited]
