import pytest
from support.journals import add, fill, texts

from backstory import BackstoryError, Journal

MODES = ["auto", "fts", "semantic", "hybrid", "blend"]


@pytest.fixture
def members(location, tmp_path):
    with (
        Journal(tmp_path / "one.db", team_db=location, author="member-one") as one,
        Journal(tmp_path / "two.db", team_db=location, author="member-two") as two,
    ):
        yield one, two


@pytest.mark.parametrize("mode", MODES)
def test_a_shared_entry_reaches_the_team_and_shows_once(members, mode):
    one, two = members
    reply = one.add("The deploy needs the staging key.", share_with_team=True)
    assert (reply["sharedWithTeam"], reply["author"]) == (True, "member-one")
    add(one, "My private worry about the deploy key.")
    (hit,) = two.search("deploy key", mode=mode)["entries"]
    assert (hit["source"], hit["author"]) == ("team", "member-one")
    assert [hit["source"] for hit in one.search("deploy key", mode=mode)["entries"]] == [
        "personal"
    ] * 2
    assert two.search("deploy key", mode=mode, include_team=False)["count"] == 0


def test_date_search_merges_both_journals(members):
    one, two = members
    add(one, "Shared.", share_with_team=True, timestamp="2025-05-02")
    add(two, "Own.", timestamp="2025-05-01")
    listed = two.between("2025-05-01", "2025-05-02")["entries"]
    assert [(e["content"], e["source"]) for e in listed] == [
        ("Shared.", "team"),
        ("Own.", "personal"),
    ]
    assert one.between("2025-05-01", "2025-05-02")["count"] == 1


@pytest.mark.parametrize("mode", ["auto", "fts"])
def test_scores_are_comparable_however_the_journals_differ_in_size(members, mode):
    one, two = members
    fill(two, [f"Routine entry {n} about the build." for n in range(60)])
    add(one, "Webhook retries back off.", share_with_team=True)
    add(two, "Webhook retries back off.")
    first, second = two.search("webhook retries", mode=mode)["entries"][:2]
    assert {first["source"], second["source"]} == {"personal", "team"}
    assert first["score"] == pytest.approx(second["score"], rel=0.02)


def test_source_picks_the_journal_an_id_belongs_to(members):
    one, two = members
    shared = one.add("Team text.", share_with_team=True)["teamEntryId"]
    assert add(two, "Own text.") == shared
    two.update(shared, source="team", tags=["seen"])
    assert two.get(shared)["entry"]["content"] == "Own text."
    assert two.get(shared, source="team")["entry"]["tags"] == ["seen"]
    with pytest.raises(BackstoryError, match="whole team"):
        two.update(shared, source="team", is_personal=True)


def test_an_edit_reaches_the_team_only_when_shared_again(members):
    one, two = members
    entry_id = add(one, "Plan A.", share_with_team=True)
    one.update(entry_id, content="Plan B.")
    assert texts(two.recent(source="team")) == ["Plan A."]
    one.update(entry_id, share_with_team=True)
    assert texts(two.recent(source="team")) == ["Plan B."]
    add(one, "Plan C.", supersedes=entry_id, share_with_team=True)
    assert texts(two.recent(source="team")) == ["Plan C."]


@pytest.mark.parametrize("broken", [False, True])
def test_a_failed_share_says_so_and_keeps_the_entry(path, tmp_path, broken):
    (tmp_path / "team.db").write_text("not a database, whatever its name says")
    with Journal(path, team_db=tmp_path / "team.db" if broken else None) as journal:
        reply = journal.add("Worth keeping.", share_with_team=True)
        assert reply["sharedWithTeam"] is False
        assert "kept" in reply["teamError"]
        found = journal.search("keeping")
        assert (texts(found), found.get("degraded", False)) == (["Worth keeping."], broken)


@pytest.mark.parametrize(
    ("change", "sources"), [(None, ["personal"]), ("delete", ["team"]), ("supersede", [])]
)
def test_search_lists_the_brief_and_hooks_choose_the_same_copy(members, change, sources):
    one, _ = members
    fields = {"entry_type": "project_decision", "files": ["src/pool.py"]}
    note = add(one, "The pool holds four connections.", share_with_team=True, **fields)
    if change == "delete":
        one.delete(note)
    elif change == "supersede":
        add(one, "Pooling is left to the proxy.", supersedes=note)
    shown = {
        "search": one.search("four connections", mode="fts")["entries"],
        "list": one.between("2000-01-01", "2999-01-01")["entries"],
        "brief": one.brief()["decisions"],
        "hook": [
            {"content": "four", **found} for found in one.brief(files=["src/pool.py"])["memories"]
        ],
    }
    copies = {
        reader: [entry["source"] for entry in entries if "four" in entry["content"]]
        for reader, entries in shown.items()
    }
    assert copies == dict.fromkeys(shown, sources)
