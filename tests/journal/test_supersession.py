"""What stands and who changed it, in one journal and beside a team's."""

import json
import random

import pytest
from support.journals import add, exported, fill, ids, texts

from backstory import Journal
from backstory.store.entries import EntryTable

DECISION = {"entry_type": "project_decision", "on_conflict": "keep"}


def standing(journal):
    return sorted(texts(journal.recent(50)))


@pytest.fixture
def members(location, tmp_path):
    with (
        Journal(tmp_path / "one.db", team_db=location, author="member-one") as one,
        Journal(tmp_path / "two.db", team_db=location, author="member-two") as two,
    ):
        yield one, two


def test_a_team_copy_is_hidden_from_the_owner_who_superseded_it(members):
    one, two = members
    old = add(one, "Use MySQL.", share_with_team=True, timestamp="2025-01-01", **DECISION)
    reply = one.add("Use PostgreSQL.", supersedes=old, timestamp="2025-03-01", **DECISION)
    assert "still stands" in reply["warning"]
    for mode in ("auto", "fts", "semantic", "hybrid", "blend"):
        assert "Use MySQL." not in texts(one.search("use MySQL", mode=mode))
    assert texts(one.between("2025-01-01", "2025-12-31")) == ["Use PostgreSQL."]
    assert "MySQL" not in one.brief()["text"]
    assert texts(one.search("MySQL", mode="fts", as_of="2025-02-01")) == ["Use MySQL."]
    assert texts(one.search("MySQL", mode="fts", include_superseded=True)) == ["Use MySQL."]
    assert texts(two.search("MySQL", mode="fts")) == ["Use MySQL."]


def test_sharing_a_later_successor_retires_the_team_copy(members):
    one, two = members
    first = add(one, "Plan A.", share_with_team=True)
    second = add(one, "Plan B.")
    assert f"update entry {second} with share_with_team" in one.supersede(first, second)["warning"]
    add(one, "Plan C.", supersedes=second, share_with_team=True)
    assert texts(two.recent(source="team")) == ["Plan C."]


def test_deleting_a_shared_entry_says_that_the_team_still_has_it(members):
    one, _ = members
    assert "warning" not in one.delete(add(one, "Private."))
    copy = one.delete(add(one, "Plan A.", share_with_team=True))["standingTeamEntryId"]
    assert "warning" not in one.delete(copy, source="team")


def test_the_last_undeleted_entry_of_a_chain_stands(journal):
    chance = random.Random(1)
    chain = [add(journal, "A", content_type="tool")]
    for text in "BCDEF":
        chain.append(add(journal, text, supersedes=chain[-1], content_type="tool"))
    deleted = set()
    for step in range(60):
        entry_id = chance.choice(chain)
        if step % 20 == 19:
            journal.delete(entry_id, permanent=True)
            chain.remove(entry_id)
        else:
            (journal.undelete if entry_id in deleted else journal.delete)(entry_id)
            deleted ^= {entry_id}
        live = [one for one in chain if one not in deleted]
        assert ids(journal.recent(content_type="tool")) == live[-1:]


def test_an_import_takes_a_later_supersession_and_not_an_earlier_one(journal, tmp_path):
    def carry(text):
        (tmp_path / "export.jsonl").write_text(text)
        journal.import_path(tmp_path / "export.jsonl", wait=False)
        return standing(journal)

    with Journal(tmp_path / "other.db") as other:
        old, new = add(other, "Old."), add(other, "New.")
        assert carry(exported(other)) == ["New.", "Old."]
        other.supersede(old, new)
        superseded = exported(other)
        assert carry(superseded) == ["New."]
        other.reinstate(old)
        assert carry(exported(other)) == ["New.", "Old."]
        assert carry(superseded) == ["New.", "Old."]


@pytest.mark.parametrize("order", ["forwards", "backwards", "shuffled"])
def test_a_long_chain_is_imported_without_walking_it_for_each_row(
    sqlite_journal, monkeypatch, order
):
    steps, step = [], EntryTable.successor_id
    monkeypatch.setattr(EntryTable, "successor_id", lambda *given: steps.append(1) or step(*given))
    rows = [{"id": n, "content": f"Rule {n}", "superseded_by": n + 1} for n in range(1, 500)]
    rows.append({"id": 500, "content": "Rule 500"})
    if order != "forwards":
        rows.reverse() if order == "backwards" else random.Random(1).shuffle(rows)
    fill(sqlite_journal, rows, wait=False)
    assert standing(sqlite_journal) == ["Rule 500"]
    assert 500 - 1 <= len(steps) < 10 * 500


def test_each_version_names_who_wrote_it(members, tmp_path):
    one, two = members
    shared = one.add("First.", share_with_team=True, tags=["a"])["teamEntryId"]
    two.update(shared, source="team", content="Second.")
    assert one.get(shared, source="team")["entry"]["updatedBy"] == "member-two"
    one.merge_tags("a", "b", source="team")
    two.delete(shared, source="team")
    one.undelete(shared, source="team")
    two.undo(shared, source="team", version=1)
    writers = ["member-one", "member-two"] * 3
    assert [v["changedBy"] for v in one.history(shared, source="team")["versions"]] == writers

    one.update(1, content="Edited.")
    (tmp_path / "export.jsonl").write_text(exported(one))
    two.import_path(tmp_path / "export.jsonl", wait=False)
    assert json.loads(exported(two))["history"][0]["changedBy"] == "member-one"


@pytest.mark.parametrize("change", ["tags", "text"])
def test_the_past_is_searched_by_meaning_however_much_has_changed(sqlite_journal, change):
    journal, then = sqlite_journal, {"timestamp": "2025-01-01", "tags": ["old"]}
    rows = [{"content": f"Log {n}", **then} for n in range(205)]
    fill(journal, [{"content": "Money is stored as integer cents.", **then}, *rows])
    question = {"query": "how currency amounts are kept", "as_of": "2025-06-01"}
    before = journal.search(**question)
    journal.merge_tags("old", "new")
    for entry_id in range(1, 207) if change == "text" else ():
        journal.delete(entry_id)
    after = journal.search(**question)
    assert (ids(after)[0], after.get("degraded")) == (1, None)
    assert ids(after)[0] == ids(before)[0]
