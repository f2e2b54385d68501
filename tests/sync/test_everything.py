"""Carrying a whole journal through a folder. test_convergence.py does so in every order."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.checkouts import Checkout
from support.journals import add, exported, fill, texts
from support.running import run_cli

from backstory import BackstoryError, Journal
from backstory.hooks import command
from backstory.journal.host import Host
from backstory.sync.segments import SEGMENT_BYTES

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "folder"


@pytest.fixture
def laptop(tmp_path):
    with Journal(tmp_path / "laptop.db") as opened:
        yield opened


@pytest.fixture
def sync(folder):
    def each(*journals):
        return [j.sync(folder, everything=True, confirm=True, wait=False) for j in journals][-1]

    return each


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("journal-*")}


def rows(journal):
    own = ("id", "supersessionChangedAt")
    found = map(json.loads, exported(journal).splitlines())
    return [{key: value for key, value in row.items() if key not in own} for row in found]


def test_all_of_a_journal_arrives_and_then_nothing_changes(journal, laptop, sync, folder):
    laptop.import_path(FORMATS / "format-1.jsonl", wait=False)
    laptop.exclude_project("acme/secret")
    assert sync(laptop, journal)["sent"] == 0
    assert rows(journal) == rows(laptop)
    before = contents(folder)
    assert (sync(laptop)["written"], sync(journal)["written"]) == ([], [])
    assert contents(folder) == before
    journal.include_project("acme/secret")
    sync(journal, laptop)
    assert laptop.excluded_projects()["excluded"] == []


def test_the_first_write_is_shown_and_asked_for(laptop, sqlite_journal, folder, sync):
    add(laptop, "A prompt.", content_type="message", project="shop")
    refusal = laptop.sync(folder, everything=True)
    assert (refusal["needsConsent"], refusal["contentTypes"]) == (True, {"message": 1})
    assert not folder.exists()
    sync(laptop)
    add(laptop, "A note.")
    assert laptop.sync(everything=True, wait=False)["sent"] == 1
    assert sqlite_journal.sync(folder, everything=True, wait=False)["created"] == 2
    assert sqlite_journal.sync(folder, everything=True)["needsConsent"]
    assert laptop.sync(stop=True)["stopped"] == str(folder)
    assert laptop.sync(folder, everything=True)["needsConsent"]


def test_the_two_kinds_of_folder_are_not_mixed(one, folder, sync):
    add(one.journal, "A private worry.")
    one.journal.sync(folder.with_name("shared"), confirm=True)
    for teams in (".backstory", ".backstory/mine", folder.with_name("shared")):
        with pytest.raises(BackstoryError, match="team's notes"):
            one.journal.sync(teams, everything=True, confirm=True)
    sync(one.journal)
    with pytest.raises(BackstoryError, match="--everything"):
        one.journal.sync(folder, confirm=True)


def test_secrets_are_redacted_on_the_way_out_and_kept_at_home(tmp_path, laptop, sync, folder):
    with Journal(tmp_path / "raw.db", redact=False) as raw:
        entry_id = add(raw, f"First {TOKEN}", tags=[TOKEN], metadata={"key": TOKEN})
        raw.update(entry_id, content=f"Second {TOKEN}")
        raw.attach(entry_id, "env.txt", data=TOKEN.encode())
        raw.link(entry_id, add(raw, "Other."), description=TOKEN)
        before = exported(raw)
        assert sync(raw)["redacted"]
        sync(laptop, raw)
        assert exported(raw) == before
    assert TOKEN not in exported(laptop) + repr(contents(folder))
    assert "REDACTED" in laptop.attachment(1, "env.txt")["text"]


def test_the_same_commits_read_on_both_machines_are_kept_once(join, sync):
    one, two = join("one"), join("two")
    for member in (one, two):
        member.journal.ingest_git(wait=False)
    one.journal.link(add(one.journal, "Why we began."), 1)
    sync(one.journal, two.journal, one.journal)
    assert two.journal.recent(content_type="commit")["count"] == 1
    assert two.journal.get(1)["relationships"][0]["fromEntryId"] == 2
    two.journal.delete(1, permanent=True)
    sync(two.journal, one.journal)
    assert one.journal.recent(content_type="commit")["count"] == 0


def test_different_files_at_one_path_stay_apart(laptop, sqlite_journal, sync, tmp_path):
    for journal, text in ((laptop, "Mine."), (sqlite_journal, "Other.")):
        (tmp_path / "rows.jsonl").write_text(json.dumps({"id": "1", "content": text}))
        journal.import_path(tmp_path / "rows.jsonl", wait=False)
    sync(laptop, sqlite_journal, laptop)
    assert sorted(texts(laptop.recent())) == ["Mine.", "Other."]
    laptop.delete(1, permanent=True)
    sync(laptop, sqlite_journal)
    assert texts(sqlite_journal.recent()) == ["Other."]


def test_an_edit_does_not_cost_a_supersession_made_elsewhere(laptop, journal, sync):
    add(laptop, "Old.")
    sync(laptop, journal)
    laptop.update(1, content="Old, corrected.")
    add(journal, "New.", supersedes=1)
    assert sync(laptop, journal, laptop)["clashes"] == 0
    for one in (laptop, journal):
        assert (texts(one.recent()), one.get(1)["entry"]["content"]) == (
            ["New."],
            "Old, corrected.",
        )


def test_of_two_entries_that_supersede_each_other_one_stands(laptop, sqlite_journal, sync):
    fill(laptop, ["A", "B"], wait=False)
    sync(laptop, sqlite_journal)
    laptop.supersede(1, 2)
    sqlite_journal.supersede(2, 1)
    sync(laptop, sqlite_journal, laptop)
    assert texts(laptop.recent()) == texts(sqlite_journal.recent()) in (["A"], ["B"])


def test_the_command_lists_a_clash_and_settles_it(laptop, sqlite_journal, sync, cli):
    add(laptop, "First.")
    sync(laptop, sqlite_journal)
    laptop.update(1, content="On the laptop.")
    sqlite_journal.update(1, content="At the desk.")
    assert sync(laptop, sqlite_journal, laptop)["clashes"] == 1
    assert texts(laptop.recent()) == texts(sqlite_journal.recent())
    assert all(text in cli("clashes").stdout for text in ("On the laptop.", "At the desk."))
    (other,) = cli("clashes", "--json").reply["clashes"][0]["others"]
    cli("clashes", 1, "--keep", other["version"])
    assert sync(sqlite_journal, laptop)["clashes"] == 0
    assert texts(laptop.recent()) == [other["content"]]


def test_a_change_by_another_program_travels(laptop, sqlite_journal, path, sync):
    add(sqlite_journal, "First.")
    sync(sqlite_journal, laptop)
    with closing(sqlite3.connect(path)) as shell, shell:
        shell.execute("UPDATE memory_journal SET content = 'Changed.'")
        shell.execute("INSERT INTO memory_journal (entry_type, content) VALUES ('odd', 'Added.')")
    sync(sqlite_journal, laptop)
    assert sorted(texts(laptop.recent())) == ["Added.", "Changed."]


def test_what_is_erased_leaves_the_folder_and_the_other_journal(laptop, journal, sync, folder):
    add(laptop, "Zanzibar is the client.")
    laptop.update(add(laptop, "The password is Quixote."), content="Ask for the password.")
    laptop.attach(2, "a.txt", data=b"Xylophone")
    sync(laptop, journal)
    late = contents(folder)
    laptop.delete(1, permanent=True)
    laptop.forget(entry_id=2, version=1, confirm=True)
    laptop.detach(2, "a.txt")
    assert "Git's history" in sync(laptop)["warning"]
    assert sync(journal)["erased"] == 1
    for name, data in late.items():
        (folder / name.replace(".jsonl", " (conflicted copy).jsonl")).write_bytes(data)
        (folder / name.replace(".jsonl", " 2.jsonl")).write_bytes(data[: data.index(b"client")])
    sync(journal, laptop)
    everywhere = exported(journal) + exported(laptop) + repr(contents(folder))
    assert not any(word in everywhere for word in ("Zanzibar", "Quixote", "WHlsb3Bob25l"))
    assert texts(journal.recent()) == ["Ask for the password."]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda line: line[:-40], "cut short"),
        (lambda line: line.replace(b"Second", b"Secund"), "damaged"),
        (lambda line: b"\xff\xfe" + line, "damaged"),
        (lambda line: line.replace(b'"format": 1', b'"format": 2'), "newer version"),
        (lambda line: b"<<<<<<< HEAD\n", "conflict markers"),
    ],
)
def test_a_bad_file_is_named_and_what_it_held_is_written_again(
    laptop, sqlite_journal, sync, folder, damage, cause
):
    fill(laptop, ["First.", "Second."], wait=False)
    sync(laptop)
    ((name, data),) = contents(folder).items()
    first, second = data.splitlines(keepends=True)
    (folder / name).write_bytes(damaged := first + damage(second))
    (problem,) = sync(sqlite_journal)["errors"]
    assert (problem["file"], cause in problem["error"]) == (name, True)
    assert texts(sqlite_journal.recent()) == ["First."]
    assert sqlite_journal.doctor()["checks"][-2]["status"] == "warning"
    sync(laptop, sqlite_journal)
    assert (sqlite_journal.recent()["count"], contents(folder)[name]) == (2, damaged)


def test_an_emptied_folder_deletes_nothing_and_is_filled_again(
    laptop, sqlite_journal, sync, folder
):
    add(laptop, "First.")
    sync(laptop)
    shutil.rmtree(folder)
    with pytest.raises(BackstoryError, match="does not exist"):
        Host(laptop).sync_remembered(wait=False, time_limit=60)
    (check,) = (check for check in laptop.doctor()["checks"] if check["name"] == "sync")
    assert (check["status"], "Last in step" in check["detail"]) == ("warning", True)
    sync(laptop, sqlite_journal)
    assert texts(sqlite_journal.recent()) == ["First."]


def test_what_is_restored_stays_restored(journal, laptop, sync):
    journal.update(add(journal, "First."), content="Second.")
    add(journal, "Deleted by mistake."), add(journal, "Erased by mistake."), add(journal, "Kept.")
    sync(journal, laptop)
    backup = journal.backup()["filename"]
    journal.update(1, content="A bad edit.")
    journal.delete(2)
    journal.delete(3, permanent=True)
    sync(journal, laptop)
    laptop.update(4, content="Kept, and edited elsewhere.")
    journal.restore(backup, confirm=True, include_erased=True)
    assert sync(journal, laptop, journal, laptop)["clashes"] == 0
    standing = [
        "Deleted by mistake.",
        "Erased by mistake.",
        "Kept, and edited elsewhere.",
        "Second.",
    ]
    assert sorted(texts(journal.recent())) == sorted(texts(laptop.recent())) == standing
    assert "A bad edit." in exported(laptop)


def test_fields_that_do_not_collide_merge_and_a_tag_leaves_a_clash_open(laptop, journal, sync):
    def states():
        sync(laptop, journal, laptop, journal)
        found = [(one.get(1)["entry"], one.clashes()["count"]) for one in (laptop, journal)]
        (state,) = {(entry["content"], *entry["tags"], count) for entry, count in found}
        return state

    add(laptop, "Frist.")
    states()
    laptop.update(1, content="First.")
    journal.update(1, tags=["a"])
    assert states() == ("First.", "a", 0)
    laptop.update(1, content="On the laptop.", tags=["a", "b"])
    journal.update(1, content="At the desk.")
    shown = states()[0]
    journal.update(1, tags=["a", "b", "c"])
    assert states() == (shown, "a", "b", "c", 1)
    for keep_other in (False, True):
        (other,) = journal.clashes()["clashes"][0]["others"]
        journal.settle_clash(1, version=other["version"] if keep_other else None)
        assert states() == (other["content"] if keep_other else shown, "a", "b", "c", 0)
        journal.undo(1)
        assert states() == (shown, "a", "b", "c", 1)


def test_one_more_note_rewrites_one_small_file(laptop, sync, folder):
    fill(laptop, [f"Note {number} " * 400 for number in range(200)], wait=False)
    sync(laptop)
    before = contents(folder)
    add(laptop, "One more.")
    sync(laptop)
    (changed,) = (data for name, data in contents(folder).items() if before.get(name) != data)
    assert len(changed) <= SEGMENT_BYTES < sum(map(len, before.values())) / 2


def test_a_private_repository_merges_by_itself(tmp_path, laptop, sqlite_journal):
    first = Checkout(tmp_path / "first")

    def sync_and_commit(journal, checkout):
        assert journal.sync(checkout.root, everything=True, confirm=True, wait=False)["success"]
        checkout.git("add", "-A")
        checkout.git("commit", "-q", "--allow-empty", "-m", "Sync")

    fill(laptop, ["Kept.", "Zanzibar."], wait=False)
    sync_and_commit(laptop, first)
    first.git("clone", "-q", ".", tmp_path / "second")
    second = Checkout.__new__(Checkout)
    second.root = tmp_path / "second"
    sync_and_commit(sqlite_journal, second)
    # One takes the last line out of the very file that the other adds to.
    sqlite_journal.delete(2, permanent=True)
    add(laptop, "Added.")
    sync_and_commit(laptop, first)
    for journal, checkout, other in ((sqlite_journal, second, first), (laptop, first, second)):
        sync_and_commit(journal, checkout)
        checkout.git("pull", "-q", "--no-rebase", "--no-edit", other.root, "main")
        sync_and_commit(journal, checkout)
        assert sorted(texts(journal.recent())) == ["Added.", "Kept."]
        assert "Zanzibar" not in repr(contents(checkout.root))


def test_hooks_read_the_teams_notes_and_keep_the_folder_in_step(
    one, laptop, sync, tmp_path, monkeypatch
):
    sync(one.journal)
    add(laptop, "From the laptop.", entry_type="code_fact")
    sync(laptop)
    one.write({".backstory/cents.md": "Store money as integer cents."})
    monkeypatch.setattr(command, "SECONDS", 60)
    run_cli("--db", tmp_path / "one.db", "hook", "Stop", stdin=json.dumps({"cwd": str(one.root)}))
    sync(laptop)
    both = ["From the laptop.", "Store money as integer cents."]
    assert sorted(texts(laptop.recent())) == one.standing() == both
