import json
import shutil

import pytest
from support.journals import add, exported, ids
from support.projects import KIT, clone, git, make_repository, point, visitor

from backstory import BackstoryError, Journal
from backstory.opening import open_store

ONE, TWO = "example.com/acme/one", "example.com/acme/two"


@pytest.fixture
def visit(location):
    return visitor(location)


def counts(journal):
    return {row["name"]: row["entries"] for row in journal.projects()["projects"]}


def test_projects_are_listed_by_names_that_arguments_accept(journal, visit, tmp_path, home):
    tide = make_repository(tmp_path / "tide")
    note = visit(tide, "A note")
    visit(one := make_repository(tmp_path / "one", KIT), "A note")
    point(one, "one")
    visit(one, "A note")
    add(journal, "Nowhere.")
    reply = journal.projects()
    assert counts(journal) == {ONE: 2, str(tide): 1}
    assert (reply["withoutProject"], "warning" in reply) == (1, False)
    assert reply["projects"][0]["aliases"] == ["example.com/acme/kit"]
    assert reply["projects"][0]["folders"] == [str(one)]
    assert visit(home, project="tide") == {note}


@pytest.mark.parametrize("back", ["undo_project_change", "split_project"])
def test_a_merge_holds_for_later_entries_and_can_be_taken_back(journal, visit, tmp_path, back):
    one, two = (
        make_repository(tmp_path / n, f"https://example.com/acme/{n}") for n in ("one", "two")
    )
    first, second = {visit(one, "A note")}, {visit(two, "A note")}
    first.add(add(journal, "A note from elsewhere", project=ONE))
    preview = journal.move_project("one", "two", dry_run=True)
    assert (preview["moves"], preview["merged"]) == ([{"from": ONE, "to": TWO, "entries": 2}], True)
    assert visit(two) == second
    moved = journal.move_project("one", "two", previewed=preview.pop("previewId"))
    assert moved == preview | {"dryRun": False, "change": 1}
    first.add(later := visit(one, "A later note"))
    assert journal.get(later)["entry"]["project"] == TWO
    assert visit(one) == visit(two) == visit(clone(one, "new", f"https://{ONE}")) == first | second
    assert "warning" not in journal.projects()
    getattr(journal, back)()
    assert (visit(one), visit(two)) == (first, second)


def test_merging_two_forks_keeps_each_commit_once(journal, location, tmp_path):
    one = make_repository(tmp_path / "one", f"https://{ONE}")
    two = clone(one, "two", f"https://{TWO}")
    git(one, "commit", "--allow-empty", "-m", "Only here")

    def read():
        for folder in (one, two):
            journal.ingest_git(folder, wait=False)
        return counts(journal)

    assert read() == {ONE: 2, TWO: 1}
    journal.move_project(ONE, TWO)
    assert read() == {TWO: 2}
    journal.undo_project_change()
    assert read() == {ONE: 2, TWO: 1}


def test_the_command_renames_and_says_what_is_wrong(cli):
    cli("add", "A note.", "--project", "old")
    assert (
        "Would move 1 entry from old to new"
        in cli("projects", "move", "old", "new", "--dry-run").output
    )
    assert json.loads(cli("projects", "move", "old", "new", "--json").output)["moved"] == 1
    assert "new" in cli("projects").output
    for arguments, said in [
        (["move", "missing", "new"], "no project 'missing'"),
        (["move", "new", "new"], "the same project"),
        (["move", "new", "all"], "does not name one project"),
    ]:
        result = cli("projects", *arguments)
        assert (result.exit_code, said in result.output) == (1, True)
    assert cli("projects", "undo").exit_code == 0
    assert json.loads(cli("projects", "--json").output)["projects"][0]["name"] == "old"
    assert cli("projects", "undo").exit_code == 1
    assert "Nothing is joined" in cli("projects", "split").output


def test_a_read_only_journal_previews_and_refuses(sqlite_journal, path):
    add(sqlite_journal, "A note.", project="old")
    with Journal(path, read_only=True) as journal:
        assert journal.move_project("old", "new", dry_run=True)["moved"] == 1
        with pytest.raises(BackstoryError, match="read-only"):
            journal.move_project("old", "new")


def as_format_1_left_it(location, checkouts, family=()):
    """It recorded only each checkout's name and root commit, and joined every name they had."""
    store = open_store(str(location))
    with store.writing():
        store.db.run("UPDATE memory_journal SET checkout = NULL")
        store.db.run("DELETE FROM backstory_checkouts")
        store.db.run_many(
            "INSERT INTO backstory_checkouts (git_folder, project, root_commit) VALUES (?, ?, ?)",
            [
                (str(folder / ".git"), name, git(folder, "rev-list", "--max-parents=0", "HEAD"))
                for folder, name in checkouts.items()
            ],
        )
        store.db.run_many(
            "INSERT INTO backstory_aliases (name, family) VALUES (?, ?)",
            [(name, min(family)) for name in family],
        )
    store.close()


@pytest.fixture
def joined(journal, location, visit, tmp_path):
    """Two clients' clones of a kit, and the notes of each. One more note could be either's."""
    kit = make_repository(tmp_path / "kit", KIT)
    notes = {clone(kit, name, KIT): set() for name in ("one", "two")}
    doubtful = add(journal, "A note with no evidence", project=KIT)
    for folder, own in notes.items():
        (folder / f"{folder.name}.py").write_text("")
        own.add(add(journal, "A note on a file", project=KIT, files=[f"{folder.name}.py"]))
        git(folder, "commit", "--allow-empty", "-m", f"Bill {folder.name}")
        own.add(visit(folder, "A note at a commit"))
        journal.ingest_git(folder, wait=False)
    for folder, own in notes.items():
        point(folder, folder.name)
        own.add(add(journal, "A later note", project=f"example.com/acme/{folder.name}"))
    names = dict(zip(notes, (ONE, TWO), strict=True))
    as_format_1_left_it(location, names, ["example.com/acme/kit", ONE, TWO])
    return notes, doubtful


def test_a_wrong_join_of_format_1_is_found_and_split_by_evidence(joined, journal, visit):
    notes, doubtful = joined
    (check,) = (one for one in journal.doctor()["checks"] if one["name"] == "projects")
    assert f"{ONE} and {TWO} are joined" in check["detail"]
    assert "projects split" in check["suggestion"]
    before = exported(journal)
    assert journal.split_project(dry_run=True)["unsorted"] == [doubtful]
    assert exported(journal) == before
    journal.split_project()
    assert {folder: visit(folder) for folder in notes} == notes
    assert "warning" not in journal.projects()
    for folder in notes:
        journal.ingest_git(folder, wait=False)
        commits = journal.search(content_type="commit", project=str(folder))["entries"]
        assert sorted(one["content"] for one in commits) == [f"Bill {folder.name}", "Start kit"]
    journal.undo_project_change()
    assert all(visit(folder) == {doubtful}.union(*notes.values()) for folder in notes)


def test_joined_projects_share_nothing_until_they_are_split(joined, journal, location):
    one, two = joined[0]
    for folder in (one, two):
        add(journal, f"For {folder.name}", entry_type="pattern", project=str(folder))
    with Journal(location, folder=one) as there:
        reply = there.sync(confirm=True, wait=False)
        assert (reply["written"], "projects split" in reply["withheld"][0]["reason"]) == ([], True)
        there.split_project()
        assert [note["content"] for note in there.sync(wait=False)["written"]] == ["For one"]


def test_an_earlier_export_does_not_join_them_again(joined, journal, visit, tmp_path):
    journal.export(tmp_path / "before.jsonl")
    journal.split_project()
    journal.import_path(tmp_path / "before.jsonl", wait=False)
    assert {folder: visit(folder) for folder in joined[0]} == joined[0]


def test_copies_with_no_remote_that_format_1_joined_are_split(journal, location, visit, tmp_path):
    one = make_repository(tmp_path / "one")
    root, two = git(one, "rev-parse", "HEAD"), shutil.copytree(one, tmp_path / "two")
    notes = {}
    for folder in (one, two):
        (folder / folder.name).write_text("")
        notes[folder] = {add(journal, "A note", project=root, files=[folder.name])}
    as_format_1_left_it(location, {one: root, two: root})
    assert len(visit(one)) == len(visit(two)) == 2
    assert "look like several" in journal.projects()["warning"]
    journal.split_project()
    assert {folder: visit(folder) for folder in notes} == notes


def test_a_true_rename_of_format_1_is_left_alone(journal, location, visit, tmp_path):
    one = make_repository(tmp_path / "one", f"https://{ONE}")
    note = add(journal, "A note", project="example.com/acme/kit")
    as_format_1_left_it(location, {one: ONE}, ["example.com/acme/kit", ONE])
    assert "warning" not in journal.projects()
    assert not journal.split_project()["changed"]
    assert (visit(one), visit(clone(one, "two", KIT)), visit(one)) == ({note}, set(), {note})


def test_notes_that_a_deleted_clone_leaves_behind_are_pointed_out(journal, visit, tmp_path):
    one = make_repository(tmp_path / "one", KIT)
    note = visit(two := clone(one, "two", KIT), "A note")
    visit(one)
    shutil.rmtree(two)
    point(one, "one")
    assert visit(one) == set()
    assert "Entries stayed under example.com/acme/kit" in journal.projects()["warning"]
    journal.move_project("acme/kit", str(one))
    assert ids(journal.recent(project=ONE)) == [note]
    assert "warning" not in journal.projects()
