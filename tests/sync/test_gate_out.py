"""What may not reach a team's folder or journal does not, and is taken out again."""

from pathlib import Path

import pytest
from support.journals import add, contents_of, exported, texts
from support.running import run_cli
from support.serving import http_server

from backstory import BackstoryError, Journal
from backstory.journal.host import Host

CENTS, OSPREY = "Store money as integer cents.", "Osprey is the codename."


@pytest.mark.parametrize("private_at", ["the edit", "the clash"])
def test_private_text_is_not_written_as_a_clash(one, two, private_at):
    entry_id = one.decide(CENTS)
    one.push()
    two.pull()
    one.journal.update(entry_id, content=f"{CENTS} {OSPREY}", tags=["#Private"])
    two.journal.update(two.id_of(CENTS), content="Store money as pence.")
    two.push()
    one.pull()
    assert one.standing() == [f"{CENTS} {OSPREY}"]
    if private_at == "the clash":
        one.journal.update(entry_id, content="Store money as whole cents.", tags=[])
    one.sync()
    assert "Osprey" not in repr(one.files())
    assert len(one.files()) == (private_at == "the clash")


def test_a_private_clash_that_an_earlier_release_wrote_is_taken_out(one):
    entry_id = one.decide(CENTS)
    one.sync()
    rival = f'"clashes": [{{"content": "{OSPREY}", "tags": ["private"]}}], "uuid"'
    one.edit_file('"uuid"', rival)
    one.sync()
    assert ("Osprey" in repr(one.files()), one.standing()) == (False, [CENTS])
    assert one.journal.get(entry_id)["entry"]["tags"] == []


@pytest.mark.parametrize("synced_on_branch", [False, True])
def test_work_waits_until_it_has_landed(one, synced_on_branch):
    old = one.decide(CENTS)
    one.push()
    one.switch("-b", "pence")
    one.write({"money.py": "PENCE = 1\n"}).commit()
    one.decide("Store money as pence.", supersedes=old)
    if synced_on_branch:
        # Its files are not committed, so they follow the switch.
        one.sync()
        one.git("checkout", "-q", "--", ".")
    one.switch("main")
    assert "unmerged" in one.sync()["withheld"][0]["reason"]
    assert (one.git("status", "--porcelain"), CENTS in one.standing()) == ("", True)
    one.git("merge", "-q", "pence")
    assert "Store money as pence." in [note["content"] for note in one.sync()["written"]]
    if not synced_on_branch:
        assert one.standing() == ["Store money as pence."]


@pytest.mark.parametrize("change", [{"tags": ["private"]}, {"project": "elsewhere"}])
@pytest.mark.parametrize("on_branch", [False, True])
def test_a_note_that_stops_qualifying_loses_its_file_and_is_not_read_back(one, change, on_branch):
    entry_id = one.decide(OSPREY)
    one.push()
    if on_branch:
        one.switch("-b", "work")
        one.journal.update(entry_id, title="A name")
    assert "removes its file" in one.journal.update(entry_id, **change)["warning"]
    assert (len(one.sync()["removed"]), one.files()) == (1, {})
    one.git("checkout", "-q", "--", ".")
    one.read()
    assert texts(one.journal.recent(project="all")) == [OSPREY]
    one.push()
    one.read()
    assert (one.files(), texts(one.journal.recent(project="all"))) == ({}, [OSPREY])
    one.journal.undo(entry_id)
    assert (len(one.sync()["written"]), one.standing()) == (1, [OSPREY])


def test_an_erased_word_leaves_the_files_name_and_the_journal(one, two):
    old = one.decide(CENTS)
    entry_id = one.decide(OSPREY)
    one.push()
    one.journal.supersede(old, entry_id)
    one.push()
    two.pull()
    one.journal.update(entry_id, content="It has a codename.")
    one.journal.forget(containing="Osprey", confirm=True)
    assert "osprey" not in exported(one.journal).lower()
    one.read()
    one.push()
    one.read()
    assert "osprey" not in repr(one.files()).lower()
    two.pull()
    assert one.standing() == two.standing() == ["It has a codename."]
    assert (one.sync()["written"], two.sync()["written"]) == ([], [])
    one.journal.close()
    assert b"osprey" not in (one.root.parent / "one.db").read_bytes().lower()


def test_an_erased_word_does_not_return_from_a_file_name_in_another_checkout(one):
    entry_id = one.decide(OSPREY)
    tree = one.worktree("-b", "work")
    tree.sync()
    tree.commit()
    one.journal.update(entry_id, content="It has a codename.")
    tree.sync()
    one.journal.forget(containing="Osprey", confirm=True)
    one.journal.update(entry_id, share_with_team=True)
    one.sync()
    tree.read()
    assert "osprey" not in exported(one.journal).lower()


def test_a_private_successor_is_not_named_even_if_its_file_was_cleaned_away(one):
    old = one.decide(CENTS)
    one.push()
    new = one.decide(OSPREY, supersedes=old)
    one.sync()
    one.git("clean", "-q", "-f")
    one.read()
    assert one.standing() == [OSPREY]
    one.journal.update(new, tags=["private"])
    one.sync()
    one.read()
    assert ("osprey" in repr(one.files()).lower(), one.standing()) == (False, [OSPREY])


def test_a_word_that_is_left_only_in_a_teammates_file_name_can_be_erased(one, two):
    one.decide(OSPREY)
    one.sync()
    one.edit_file(OSPREY, "It has a codename.")
    one.push()
    two.pull()
    two.journal.forget(containing="Osprey", confirm=True)
    two.sync()
    assert "osprey" not in (exported(two.journal) + repr(two.files())).lower()


@pytest.fixture
def member(one, location, tmp_path):
    with Journal(tmp_path / "own.db", folder=one.root, team_db=location, author="one") as opened:
        yield opened


def test_the_command_keeps_private_text_out_of_a_team_journal(journal, location, one, monkeypatch):
    monkeypatch.chdir(one.root)

    def run(*arguments):
        return run_cli("--team-db", location, *arguments).output

    assert "will not be shared" in run("add", OSPREY, "--tag", "private", "--share")
    assert "will not be shared" in run_cli("edit", 1, "--share").output
    run("add", CENTS, "--share")
    journal.update(1, content="Store money as pence.")
    assert "taken out" in run("edit", 2, "--tag", "private")
    assert texts(journal.recent(project="all", include_superseded=True)) == []
    assert "money" not in exported(journal)
    assert "pence" in run("history", 2)


def test_a_team_journal_loses_what_stops_qualifying_by_any_route(journal, member, one):
    def shared():
        return sorted(texts(journal.recent(project="all")))

    moved, merged = (add(member, text, tags=["x"], share_with_team=True) for text in "AB")
    member.update(moved, project="elsewhere", tags=[])
    assert shared() == ["B"]
    member.merge_tags("x", "private")
    assert shared() == []
    assert member.update(merged, tags=[], share_with_team=True)["sharedWithTeam"]

    one.switch("-b", "work")
    one.write({"work.py": "WORK = 1\n"}).commit()
    add(member, "C", share_with_team=True)
    waiting = add(member, "D")
    one.switch("main")
    assert "unmerged" in member.update(waiting, share_with_team=True)["teamError"]
    one.git("branch", "-q", "-D", "work")
    assert (member.sync(confirm=True, wait=False)["takenFromTeam"], shared()) == (1, ["B"])
    with pytest.raises(BackstoryError, match="private"):
        member.update(
            journal.recent(project="all")["entries"][0]["id"], tags=["private"], source="team"
        )


def test_a_hook_takes_out_what_was_made_private_away_from_the_team(journal, member, tmp_path):
    add(member, OSPREY, share_with_team=True)
    with Journal(tmp_path / "own.db") as alone:
        alone.update(1, tags=["Private"])
    member.ingest_transcripts(wait=False, time_limit=60)
    assert "Osprey" not in exported(journal)


def test_a_journal_with_private_entries_is_not_opened_to_a_team(journal):
    add(journal, OSPREY, tags=["private"])
    with pytest.raises(BackstoryError, match="tagged private"):
        journal.create_token("one", share_existing=True)


def test_a_shared_server_takes_nothing_private(journal, location, tmp_path):
    token = journal.create_token("one")["token"]
    rows = f'{{"content": "{OSPREY}", "tags": ["private"]}}\n{{"content": "Imported."}}\n'
    with http_server(location) as server:
        refused = server.call(token, "create_entry", content=OSPREY, tags=["private"])
        entry_id = server.call(token, "create_entry", content=CENTS)["entry"]["id"]
        edit = {"entry_id": entry_id, "content": OSPREY, "tags": ["private"]}
        assert refused["code"] == server.call(token, "update_entry", **edit)["code"]
    assert (refused["code"], "Osprey" in exported(journal)) == ("PERMISSION_DENIED", False)
    (tmp_path / "rows.jsonl").write_text(rows)
    Host(journal).opened_to_team().import_path(tmp_path / "rows.jsonl", wait=False)
    assert sorted(texts(journal.recent(project="all"))) == ["Imported.", CENTS]


@pytest.mark.parametrize("end", ["merge", "undo"])
@pytest.mark.parametrize("was_written", [False, True])
def test_a_branchs_edit_of_a_note_that_was_never_committed_waits(one, was_written, end):
    entry_id = one.decide(CENTS)
    if was_written:
        one.sync()
    tree = one.worktree("-b", "work")
    tree.write({"name.py": "NAME = 1\n"}).commit()
    tree.journal.update(entry_id, content=OSPREY)
    one.journal.update(entry_id, tags=["money"])
    reasons = [note["reason"] for note in one.sync()["withheld"]]
    assert reasons == ([] if was_written else ["An edit of it is unmerged, on work."])
    assert ("Osprey" in repr(one.files()), CENTS in repr(one.files())) == (False, was_written)
    if end == "merge":
        one.git("merge", "-q", "work")
        one.git("worktree", "remove", str(tree.root))
        one.git("branch", "-q", "-d", "work")
    else:
        one.journal.undo(entry_id, version=1)
    one.sync()
    assert one.file_of(OSPREY if end == "merge" else CENTS)


@pytest.mark.parametrize("is_filed", [False, True])
def test_a_branchs_edit_is_not_shared_on_request(journal, member, one, is_filed):
    entry_id = add(member, CENTS, share_with_team=True)
    one.switch("-b", "work")
    one.write({"name.py": "NAME = 1\n"}).commit()
    member.update(entry_id, content=OSPREY)
    if is_filed:
        member.sync(confirm=True, wait=False)
        one.commit()
    one.switch("main")
    one.git("branch", "-q", "-D", "work")
    assert "abandoned" in member.update(entry_id, share_with_team=True)["teamError"]
    member.sync(confirm=True, wait=False)
    assert ("Osprey" in exported(journal), one.files()) == (False, {})
    assert is_filed or texts(journal.recent(project="all")) == [CENTS]


@pytest.mark.parametrize("restored", ["earlier", "mine"])
def test_a_copy_that_is_taken_back_leaves_the_teams_automatic_backups(journal, member, restored):
    add(journal, CENTS)
    journal.backup("earlier")
    entry_id = add(member, OSPREY, share_with_team=True)
    kept = journal.backup("mine")
    safety = Path(kept["path"]).with_name(journal.restore(restored, confirm=True)["safetyBackup"])
    assert b"Osprey" in contents_of(safety)
    member.update(entry_id, tags=["private"])
    assert b"osprey" not in contents_of(safety).lower()
    assert journal.restore("mine", confirm=True)["erasedLeftOut"] == 1
    assert member.update(entry_id, tags=[], share_with_team=True)["sharedWithTeam"]
    journal.forget(containing="Osprey", confirm=True)
    assert "for good" in member.update(entry_id, share_with_team=True)["teamError"]


@pytest.mark.parametrize("where", ["detached", "uncommitted"])
def test_work_that_no_branch_holds_yet_waits_too(one, where):
    tree = one.worktree("--detach") if where == "detached" else one.worktree("-b", "work")
    tree.write({"name.py": "NAME = 1\n"})
    commit = where == "detached" and tree.commit()
    tree.decide(OSPREY)
    assert ("unmerged" in one.sync()["withheld"][0]["reason"], one.files()) == (True, {})
    one.git("merge", "-q", commit or tree.commit())
    one.sync()
    assert one.file_of(OSPREY)


def test_a_commit_of_notes_that_main_repeats_lands_nothing_else_of_its_branch(one):
    tree = one.worktree("-b", "work")
    tree.write({"name.py": "NAME = 1\n"}).commit()
    one.decide(CENTS)
    rules = "".join(f"Rule {number}.\n" for number in range(20))
    for checkout in (one, tree):
        checkout.write({".backstory/by-hand.md": rules}).commit(
            f"Add rules in {checkout.root.name}"
        )
    tree.decide(OSPREY)
    one.sync()
    assert (CENTS in repr(one.files()), "Osprey" in repr(one.files())) == (True, False)


@pytest.mark.parametrize("was_pushed", [False, True])
def test_a_branchs_edit_still_waits_once_earlier_text_is_erased(one, was_pushed):
    tree = one.worktree("-b", "pence")
    tree.write({"money.py": "PENCE = 1\n"}).commit("Count pence")
    entry_id = one.decide(OSPREY)
    if was_pushed:
        one.push()
        one.journal.update(entry_id, content=CENTS)
        one.journal.forget(containing="Osprey", confirm=True)
    tree.journal.update(entry_id, content="Store money as pence.")
    one.journal.forget(containing="Osprey", confirm=True)
    one.sync()
    assert not any(word in repr(one.files()).lower() for word in ("pence", "osprey"))
    assert (CENTS in repr(one.files()), tree.standing()) == (was_pushed, ["Store money as pence."])
