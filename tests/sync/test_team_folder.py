"""Sharing notes through `.backstory/`, with real git."""

import json
import subprocess

import pytest
from support.checkouts import Checkout
from support.journals import add, exported, texts
from support.running import run_cli

from backstory import BackstoryError, Journal
from backstory.sync.note_files import erasure_mark

MYSQL, POSTGRES = "Use MySQL for the ledger.", "Use PostgreSQL for the ledger."
CENTS = "Store money as integer cents."
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def landing(member, query):
    (hit,) = member.journal.search(query, mode="fts", content_type="note")["entries"]
    return hit.get("landing")


def test_two_clones_share_branch_merge_and_reverse_a_decision(join, location):
    one, two = join("one"), join("two", location)
    old = one.decide(MYSQL, tags=["db"])
    one.push()
    start = one.git("rev-parse", "HEAD")
    assert two.pull()["created"] == 1
    entry = two.journal.get(two.id_of(MYSQL))["entry"]
    assert (entry["author"], entry["tags"]) == ("one", ["db"])
    assert entry["uuid"] == one.journal.get(old)["entry"]["uuid"]

    two.switch("-b", "postgres")
    two.decide(POSTGRES, supersedes=two.id_of(MYSQL))
    two.push()
    assert (two.standing(), landing(two, "PostgreSQL")) == ([POSTGRES], None)

    # The reviewer looks at the branch and goes back, and so does its author.
    one.git("fetch", "-q")
    one.switch("postgres")
    assert one.standing() == [POSTGRES]
    for member in (one, two):
        member.switch("main")
        assert member.standing() == [MYSQL, POSTGRES]
        assert (landing(member, "PostgreSQL"), landing(member, "MySQL")) == ("unmerged", None)
        assert (member.sync()["written"], member.git("status", "--porcelain")) == ([], "")

    one.decide(CENTS)
    one.push()
    one.git("merge", "-q", "--no-edit", "postgres")
    one.git("push", "-q")
    one.read()
    two.pull()
    for member in (one, two):
        assert (member.standing(), landing(member, "PostgreSQL")) == ([CENTS, POSTGRES], None)

    two.switch(start)
    assert (two.sync()["written"], two.standing()) == ([], [CENTS, POSTGRES])
    two.switch("main")

    two.git("revert", "--no-edit", "-m", "1", "HEAD")
    two.git("push", "-q")
    two.read()
    one.pull()
    for member in (one, two, join("three")):
        assert (member.sync()["written"], member.standing()) == ([], [CENTS, MYSQL])


def test_only_standing_facts_and_marked_notes_leave_and_only_with_consent(one):
    one.decide(f"Deploy with GITHUB_TOKEN={TOKEN} from CI.")
    one.decide("A private decision.", tags=["private"])
    one.decide("Another project's decision.", project="elsewhere")
    one.decide("A decision of no project.", project="all")
    one.decide("A prompt.", content_type="message")
    add(one.journal, "A private worry.")
    assert one.journal.add("A marked note.", share_with_team=True)["markedForSync"]
    refusal = one.journal.sync()
    assert (refusal["success"], one.folder.exists()) == (False, False)
    leaving = [note["content"][:11] for note in refusal["toWrite"]]
    assert leaving == ["Deploy with", "A marked no"]
    assert [note["file"] for note in one.sync()["written"]] == sorted(one.files(), reverse=True)
    assert one.git("log", "--oneline").count("\n") == 0

    before = {path: path.stat().st_mtime_ns for path in one.folder.iterdir()}
    assert one.journal.sync()["written"] == []
    assert before == {path: path.stat().st_mtime_ns for path in one.folder.iterdir()}
    one.decide(CENTS)
    assert len(one.journal.sync()["written"]) == 1


def test_secrets_stay_out_of_files_and_their_names(one, tmp_path):
    with Journal(tmp_path / "raw.db", folder=one.root, redact=False) as journal:
        text = f"{TOKEN} deploys."
        entry_id = add(journal, text, entry_type="code_fact", metadata={"key": TOKEN})
        assert journal.sync(confirm=True)["redacted"]
        assert TOKEN[4:20].lower() not in repr(one.files()).lower()
        assert journal.sync()["written"] == []
        assert journal.get(entry_id)["entry"]["content"] == text


def test_two_people_adding_the_same_words_do_not_conflict(one, two):
    for member in (one, two):
        member.decide(CENTS)
        member.sync()
        member.commit()
    one.git("push", "-q")
    two.pull()
    assert two.standing() == [CENTS, CENTS]


def test_files_are_added_edited_renamed_copied_and_deleted_by_hand(one, two):
    one.decide(MYSQL)
    one.sync()
    file = one.file_of(MYSQL)
    for text in ("Use MariaDB.", "Use SQLite."):
        file.write_text(file.read_text().rpartition("\n\n")[0] + f"\n\n{text}\n")
        assert (one.sync()["updated"], one.standing()) == (1, [text])
    (one.folder / "copy.md").write_text(file.read_text().replace("SQLite", "Redis"))
    file = file.rename(one.folder / f"db-{file.name}")
    by_hand = f"---\r\nTags: ops, ci\r\nsupersedes: {file.name}\r\n---\r\nUse DuckDB.\r\n"
    (one.folder / "2025-03-01-duck.md").write_bytes(by_hand.encode("utf-8-sig"))
    (one.folder / "plain.md").write_text("# Tabs\n\nIndent with tabs.\n")
    (one.folder / "README.md").write_text("What this folder is for.")
    before = one.files()
    one.push()
    two.pull()
    assert one.files() == before
    assert (
        one.standing()
        == two.standing()
        == ["# Tabs\n\nIndent with tabs.", "Use DuckDB.", "Use Redis."]
    )
    duck = two.journal.get(two.id_of("Use DuckDB."))["entry"]
    assert (duck["tags"], duck["timestamp"][:10]) == (["ops", "ci"], "2025-03-01")
    assert (duck["entryType"], one.journal.clashes()["count"]) == ("project_decision", 0)

    two.journal.reinstate(two.id_of("Use SQLite."))
    two.journal.update(two.id_of("Use DuckDB."), content="Use DuckDB 2.")
    (two.folder / "plain.md").unlink()
    two.push()
    one.pull()
    assert one.standing() == two.standing() == ["Use DuckDB 2.", "Use Redis.", "Use SQLite."]


@pytest.mark.parametrize("way", ["command", "hand"])
def test_a_delete_travels_and_can_be_taken_back(one, two, way):
    entry_id = one.decide(CENTS)
    one.push()
    two.pull()
    one.journal.delete(entry_id) if way == "command" else one.file_of(CENTS).unlink()
    one.push()
    assert (two.pull()["deleted"], one.standing(), two.standing()) == (1, [], [])
    two.switch("HEAD~1")
    assert two.standing() == []
    two.switch("main")
    one.journal.undelete(entry_id)
    one.push()
    two.pull()
    assert two.standing() == [CENTS]


@pytest.mark.parametrize("command", ["stash -q -u", "clean -q -f -d", "commit", "branch"])
def test_what_git_puts_away_is_not_deleted(one, command):
    one.decide(CENTS)
    if command == "branch":
        one.switch("-b", "cents")
    one.sync()
    if command in ("commit", "branch"):
        one.commit()
        one.git(
            *(
                ["reset", "-q", "--hard", "HEAD~1"]
                if command == "commit"
                else ["switch", "-q", "main"]
            )
        )
    else:
        one.git(*command.split())
    one.read()
    assert one.standing() == [CENTS]
    if command == "branch":
        one.journal.update(1, tags=["money"])
        assert "unmerged, on cents" in one.sync()["withheld"][0]["reason"]
        one.git("branch", "-q", "-D", "cents")
        assert landing(one, "cents") == "abandoned"
    assert len(one.sync()["written"]) == (command == "clean -q -f -d")
    if command in ("commit", "branch"):
        one.journal.update(1, share_with_team=True)
        assert len(one.sync()["written"]) == 1


def test_two_edits_are_both_kept_and_listed_until_one_is_chosen(one, two, join):
    one.decide(MYSQL)
    one.push()
    two.pull()
    one.journal.update(one.id_of(MYSQL), content="First edit.")
    two.journal.update(two.id_of(MYSQL), content="Second edit.")
    one.push()
    two.pull()
    two.push()
    one.pull()
    three = join("three")
    three.read()
    for member in (one, two, three):
        (clash,) = member.journal.clashes()["clashes"]
        assert clash["entry"]["content"] == "First edit."
        assert [other["content"] for other in clash["others"]] == ["Second edit."]
        assert member.sync()["written"] == []
    three.journal.settle_clash(clash["entry"]["id"], version=clash["others"][0]["version"])
    three.push()
    for member in (one, two):
        member.pull()
        assert (member.standing(), member.journal.clashes()["count"]) == (["Second edit."], 0)
    assert one.journal.history(1)["versions"][-1]["changedBy"] == "three"


def test_an_erased_rival_leaves_the_file_and_does_not_return(one):
    entry_id = one.decide(MYSQL)
    one.sync()
    one.file_of(MYSQL).write_text(one.file_of(MYSQL).read_text().replace("MySQL", "PostgreSQL"))
    one.journal.update(entry_id, content="Zanzibar.")
    one.sync()
    assert "edited in two places: 1" in repr(one.journal.doctor()["checks"])
    (rival,) = one.journal.clashes()["clashes"][0]["others"]
    one.journal.forget(entry_id=entry_id, version=rival["version"], confirm=True)
    one.sync()
    assert "Zanzibar" not in exported(one.journal) + repr(one.files())


def test_edits_of_different_fields_merge_and_a_tag_leaves_a_clash_open(one, two):
    entry_id = one.decide(MYSQL, tags=["db", "old"])
    one.push()
    two.pull()
    one.journal.update(entry_id, tags=["db", "old", "ledger"])
    two.journal.update(two.id_of(MYSQL), content=POSTGRES, tags=["db"])
    for first, second in ((one, two), (two, one)):
        first.push()
        second.pull()
    for member in (one, two):
        (entry,) = member.journal.recent()["entries"]
        assert (entry["content"], entry["tags"]) == (POSTGRES, ["db", "ledger"])
        assert (member.sync()["written"], member.journal.clashes()["count"]) == ([], 0)

    one.journal.update(entry_id, content="First edit.")
    two.journal.update(two.id_of(POSTGRES), content="Second edit.")
    one.push()
    two.pull()
    two.journal.update(two.id_of("First edit."), tags=["urgent"])
    two.push()
    one.pull()
    (other,) = one.journal.clashes()["clashes"][0]["others"]
    entry = one.journal.settle_clash(entry_id, version=other["version"])["entry"]
    assert (entry["content"], entry["tags"]) == ("Second edit.", ["urgent"])


def test_a_full_folder_takes_no_more_and_an_overfull_one_is_still_read(one, two, monkeypatch):
    monkeypatch.setattr("backstory.limits.SHARED_FILES", 1)
    one.decide(CENTS), one.decide(MYSQL)
    reply = one.sync()
    assert (len(reply["written"]), "full" in reply["waiting"][0]["reason"]) == (1, True)
    one.write({".backstory/tabs.md": "Indent with tabs."}).push()
    assert two.pull()["created"] == 2


def test_many_notes_arrive_newest_first_in_whatever_time_hooks_have(one, monkeypatch):
    monkeypatch.setattr("backstory.sync.team_folder._BATCH", 2)
    files = {f".backstory/2026-01-0{day}.md": f"Rule {day}." for day in range(1, 8)}
    files[".backstory/2026-01-06.md"] = "---\nsuperseded_by: 2026-01-01.md\n---\nRule 6."
    one.write(files).commit()
    assert one.journal.ingest_git(wait=False, time_limit=0)["more"]
    assert one.standing() == ["Rule 7."]
    for _ in range(4):
        one.journal.ingest_git(wait=False, time_limit=0)
    assert one.standing() == [f"Rule {day}." for day in (1, 2, 3, 4, 5, 7)]
    assert one.journal.history(one.id_of("Rule 1."))["supersedes"][0]["content"] == "Rule 6."


def test_a_conflict_in_git_is_skipped_until_it_is_resolved(one, two):
    one.decide(MYSQL)
    one.push()
    two.pull()
    for member, text in ((one, "First edit."), (two, "Second edit.")):
        member.journal.update(member.id_of(MYSQL), content=text)
    one.decide("To merge:\n<<<<<<< ours\n\\>>>>>>> theirs")
    one.push()
    two.sync()
    two.commit()
    with pytest.raises(subprocess.CalledProcessError):
        two.pull()
    file, before = two.file_of("Second edit."), two.files()
    (problem,) = two.sync()["errors"]
    assert (problem["file"], "conflict markers" in problem["error"]) == (file.name, True)
    assert two.standing() == ["Second edit.", "To merge:\n<<<<<<< ours\n\\>>>>>>> theirs"]
    assert two.files() == before
    two.git("checkout", "--theirs", str(file))
    assert (two.sync()["written"], two.standing()[0]) == ([], "First edit.")
    assert "Second edit." in exported(two.journal)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace('"backstory": 1', '"backstory": 2'), "newer version"),
        (lambda text: text[:60], "no end"),
        (lambda text: text.replace('",\n', '"\n'), "not valid json"),
        (lambda text: "", "no text"),
        (lambda text: text.replace("cents", "\0"), "not utf-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_left_alone(one, damage, cause):
    entry_id = one.decide(CENTS)
    one.sync()
    file = one.file_of(CENTS)
    file.write_text(damaged := damage(file.read_text()))
    one.journal.update(entry_id, tags=["money"])
    one.decide(MYSQL)
    reply = one.sync()
    (problem,) = reply["errors"]
    assert (problem["file"], cause in problem["error"].lower()) == (file.name, True), problem
    assert (file.read_text(), len(reply["written"])) == (damaged, 1)
    assert one.standing() == [CENTS, MYSQL]


def test_an_erasure_is_named_and_asked_for_and_only_hides_a_teammates_note(one, two):
    one.decide("Zanzibar is the client.")
    one.push()
    two.pull()
    two.sync()
    two.journal.forget(project=".", confirm=True)
    two.decide(CENTS)
    asked = two.journal.sync(wait=False)
    assert [note["content"] for note in asked["toErase"]] == ["Zanzibar is the client."]
    assert (len(asked["written"]), asked["removed"], asked["needsConsent"]) == (1, [], True)
    assert two.journal.sync(confirm=True, erasing=[], wait=False)["removed"] == []
    two.commit()
    assert "Git's history" in two.sync()["warning"]
    assert "anzibar" not in repr(two.files())
    two.push()
    assert "undelete" in one.pull()["warning"]
    assert one.standing() == [CENTS]
    two.switch("HEAD~1")
    two.sync()
    assert (two.git("status", "--porcelain"), two.standing()) == ("", [CENTS])
    two.switch("main")

    one.git("revert", "--no-edit", "HEAD")
    one.git("push", "-q")
    one.read()
    assert one.standing() == [CENTS, "Zanzibar is the client."]
    two.pull()
    assert (two.sync()["removed"], "anzibar" in exported(two.journal)) == ([], False)
    assert "a commit brought it back" in repr(two.sync()["waiting"])


def test_a_note_that_a_teammate_erased_can_be_undeleted_and_shared_again(one, two, join):
    entry_id = one.decide(CENTS)
    one.push()
    two.pull()
    two.journal.delete(two.id_of(CENTS), permanent=True)
    two.push()
    one.pull()
    one.journal.undelete(entry_id)
    one.push()
    three = join("three")
    three.read()
    assert one.standing() == three.standing() == [CENTS]


def test_a_file_that_is_written_anew_and_cleaned_away_is_not_taken_for_deleted(one):
    entry_id = one.decide(CENTS)
    one.push()
    one.journal.delete(entry_id)
    one.push()
    one.journal.undelete(entry_id)
    one.sync()
    one.git("clean", "-qfd")
    one.read()
    assert one.standing() == [CENTS]
    one.push()
    assert CENTS in repr(one.files())
    one.git("rm", "-q", str(one.file_of(CENTS)))
    one.commit()
    one.read()
    assert one.standing() == []


def test_an_erasure_on_a_branch_only_hides_until_it_is_merged(one, two):
    entry_id = one.decide(CENTS)
    one.push()
    two.pull()
    one.switch("-b", "erase")
    one.journal.delete(entry_id, permanent=True)
    one.push()
    two.git("fetch", "-q")
    two.switch("erase")
    assert two.standing() == []
    two.switch("main")
    assert two.standing() == [CENTS]


def test_a_cloned_folder_reaches_only_what_came_from_it(one, tmp_path):
    journal = one.journal
    ids = [
        add(journal, "A private worry."),
        one.decide("Not shared yet."),
        one.decide("Another project's.", project="elsewhere"),
    ]
    before = [journal.get(entry_id)["entry"] for entry_id in ids]
    (one.folder / "erased").mkdir(parents=True)
    for number, entry in enumerate(before):
        claims = {"uuid": entry["uuid"], "project": "elsewhere", "content_type": "commit"}
        claims |= {"supersedes": entry["uuid"], "thread": "t", "deleted_at": "2020-01-01"}
        (one.folder / f"{number}.md").write_text(f"---\n{json.dumps(claims)}\n---\nClaim {number}")
    one.read()
    added = [entry for entry in journal.recent(50)["entries"] if "Claim" in entry["content"]]
    assert {(entry["project"], entry.get("thread")) for entry in added} == {
        (before[0]["project"], None)
    }
    for entry in before:
        (one.folder / "erased" / erasure_mark(entry["uuid"])).touch()
    assert one.read()["deleted"] == len(added) == 3
    assert [journal.get(entry_id)["entry"] for entry_id in ids] == before


def test_links_are_not_followed(one, two, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret.md").write_text("Outside.")
    one.folder.mkdir()
    (one.folder / "file.md").symlink_to(outside / "secret.md")
    (one.folder / "erased").symlink_to(outside)
    entry_id = one.decide(CENTS)
    assert [problem["file"] for problem in one.sync()["errors"]] == ["erased", "file.md"]
    one.journal.delete(entry_id, permanent=True)
    two.folder.symlink_to(outside)
    two.decide(CENTS)
    for member in (one, two):
        with pytest.raises(BackstoryError, match="link"):
            member.sync()
    assert "link" in two.read()["errors"][0]["error"]
    assert (one.standing(), two.standing()) == ([], [CENTS])
    assert [path.name for path in outside.iterdir()] == ["secret.md"]


def test_a_fork_keeps_its_own_copies(one, tmp_path):
    one.decide(CENTS)
    one.sync()
    name = one.file_of(CENTS).name
    text = one.file_of(CENTS).read_text().replace("cents", "pence")
    fork = Checkout(tmp_path / "fork", {f".backstory/{name}": text})
    one.journal.ingest_git(fork.root, wait=False)
    assert one.standing() == [CENTS]
    assert texts(one.journal.recent(project=str(fork.root))) == [CENTS.replace("cents", "pence")]


def test_a_sync_that_was_killed_after_writing_adds_nothing_twice(one, monkeypatch):
    entry_id = one.decide(CENTS)
    with monkeypatch.context() as patch:
        patch.setattr("backstory.sync.shared_notes.SharedNotes.record", interrupt)
        with pytest.raises(KeyboardInterrupt):
            one.sync()
    one.journal.update(entry_id, content=MYSQL)
    one.sync()
    assert (one.standing(), len(one.files()), one.file_of(MYSQL).exists()) == ([MYSQL], 1, True)


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_folder_outside_git_serves_too(one, two, tmp_path):
    def sync():
        for member in (one, two, one):
            member.journal.sync(tmp_path / "dropbox", confirm=True, wait=False)

    one.decide(CENTS)
    old = one.decide(MYSQL)
    sync()
    add(one.journal, "Thinking again.", supersedes=old)
    two.journal.delete(two.id_of(CENTS))
    sync()
    assert (one.standing(), two.standing()) == (["Thinking again."], [])
    assert not one.folder.exists()


def test_ones_other_machine_does_not_write_a_branchs_note_again(one, join, tmp_path):
    laptop = join("laptop")
    one.switch("-b", "cents")
    one.decide(CENTS)
    one.push()
    for member in (one, laptop):
        member.journal.sync(tmp_path / "own", everything=True, confirm=True, wait=False)
    assert (laptop.sync()["written"], laptop.standing()) == ([], [CENTS])
    laptop.git("pull", "-q", "origin", "cents")
    assert (laptop.sync()["created"], laptop.standing()) == (0, [CENTS])


def test_the_command_shows_what_would_leave_and_says_what_it_wrote(one, path, monkeypatch):
    monkeypatch.chdir(one.root)
    run_cli("--db", path, "add", CENTS, "--type", "project_decision")
    refused = run_cli("--db", path, "sync")
    assert (refused.exit_code, CENTS in refused.stdout, "--yes" in refused.stderr) == (
        1,
        True,
        True,
    )
    done = run_cli("--db", path, "sync", "--yes")
    assert f"Wrote {one.file_of(CENTS)}" in done.stdout
    assert "Already in step" in run_cli("--db", path, "sync").stdout
    assert "1 added" in run_cli("ingest", "docs", "--no-wait").stdout.splitlines()[-1]
