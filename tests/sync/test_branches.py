"""A team's files are the truth for the checkout that holds them."""

import shutil

import pytest
from support.journals import exported, texts

MYSQL, MARIADB = "Use MySQL for the ledger.", "Use MariaDB for the ledger."
CENTS, TABS = "Store money as integer cents.", "Indent with tabs."


def seen_by(member):
    """What a list, a search and the brief each show."""
    brief = str(member.journal.brief())
    found = texts(member.journal.search("ledger cents", mode="fts", match="relaxed", limit=20))
    listed = member.standing()
    assert [text for text in sorted((MYSQL, MARIADB, CENTS)) if text in brief] == listed
    assert {*found} <= {*listed}
    return listed


def change_both(member, way):
    if way == "by hand":
        member.edit_file("MySQL", "MariaDB")
        member.file_of(CENTS).unlink()
        member.read()
    else:
        member.journal.update(1, content=MARIADB)
        member.journal.delete(2)
    if way != "unsynced":
        member.sync()
    member.write({"ledger.py": "DRIVER = 'mariadb'\n"}).commit()


@pytest.fixture
def main(one):
    one.decide(MYSQL), one.decide(CENTS)
    one.push()
    return one


@pytest.mark.parametrize(
    ("location", "way", "end"),
    [
        ("postgres", "command", "merge"),
        ("sqlite", "command", "remove"),
        ("sqlite", "by hand", "squash"),
        ("sqlite", "unsynced", "merge"),
        ("sqlite", "unsynced", "remove"),
    ],
    indirect=["location"],
)
def test_a_worktrees_changes_are_seen_only_there_until_they_land(join, location, way, end):
    main = join("one", location)
    main.decide(MYSQL), main.decide(CENTS)
    main.push()
    branch = main.worktree("-b", "maria")
    change_both(branch, way)
    for _ in range(2):
        assert (seen_by(branch), seen_by(main)) == ([MARIADB], [CENTS, MYSQL])
        assert (main.sync()["written"], main.git("status", "--porcelain")) == ([], "")
        branch.read()
    assert branch.journal.get(1)["entry"]["content"] == MARIADB

    if end != "remove":
        main.git(
            "merge", "-q", "--squash" if end == "squash" else "--no-ff", "--no-commit", "maria"
        )
        main.commit()
    main.git("worktree", "remove", str(branch.root))
    main.git("branch", "-q", "-D", "maria")
    main.read()
    assert seen_by(main) == ([CENTS, MYSQL] if end == "remove" else [MARIADB])
    assert main.journal.get(1)["entry"]["content"] == (MYSQL if end == "remove" else MARIADB)
    assert len(main.sync()["written"]) == ((way, end) == ("unsynced", "merge"))
    assert MARIADB in exported(main.journal)


def test_an_edit_made_before_branching_goes_with_the_branch_that_syncs_it(main):
    main.journal.update(1, content=MARIADB)
    main.switch("-b", "maria")
    main.push()
    main.git("checkout", "-q", "main")
    assert seen_by(main) == [CENTS, MYSQL]
    main.write({".backstory/tabs.md": TABS}).commit()
    main.switch("maria")
    main.git("rebase", "-q", "main")
    assert (main.sync()["written"], main.standing()) == ([], [TABS, CENTS, MARIADB])
    main.git("revert", "--no-edit", "HEAD")
    assert (main.sync()["written"], main.standing()) == ([], [TABS, CENTS, MYSQL])


def test_a_successor_that_a_branch_writes_retires_nothing_on_the_default_one(main):
    branch = main.worktree("-b", "maria")
    branch.journal.update(1, tags=["db"])
    main.decide(MARIADB, supersedes=1)
    branch.push()
    assert (MYSQL in main.standing(), branch.standing()) == (True, [CENTS, MARIADB])


def test_a_newcomer_who_starts_on_a_branch_or_a_bare_commit_keeps_the_default(main, join):
    main.switch("-b", "maria")
    change_both(main, "command")
    main.git("push", "-q", "origin", "maria")
    two = join("two")
    for start in ("origin/maria", "maria"):
        two.switch(start)
        assert two.standing() == [MARIADB]
        two.git("checkout", "-q", "main")
        assert two.standing() == [CENTS, MYSQL]


def test_a_worktree_does_not_undo_what_is_uncommitted_on_the_default_branch(main):
    other = main.worktree("-b", "other")
    main.journal.update(1, content=MARIADB)
    main.journal.delete(2)
    main.decide(TABS)
    main.sync()
    assert (other.sync()["written"], main.standing()) == ([], [TABS, MARIADB])
    main.git("stash", "-q", "-u")
    assert (main.sync()["written"], main.standing()) == ([], [TABS, CENTS, MYSQL])
    main.git("stash", "pop", "-q")
    assert (main.sync()["written"], main.standing()) == ([], [TABS, MARIADB])


@pytest.mark.parametrize("way", ["clean", "dropped stash", "removed worktree"])
def test_a_file_that_was_never_committed_is_written_again(main, way):
    main.decide(TABS)
    writer = main.worktree("-b", "other") if way == "removed worktree" else main
    writer.sync()
    if way == "removed worktree":
        shutil.rmtree(writer.root)
    elif way == "clean":
        main.git("clean", "-q", "-f", "-d")
    else:
        main.git("stash", "-q", "-u")
        main.git("stash", "drop", "-q")
    main.read()
    assert TABS in main.standing()
    assert [note["content"] for note in main.sync()["written"]] == [TABS]


def test_a_second_machine_that_has_not_pulled_undoes_nothing(main, join, tmp_path):
    laptop = join("laptop")

    def carry():
        for member in (main, laptop, main):
            member.journal.sync(tmp_path / "own", everything=True, confirm=True, wait=False)
            member.read()

    carry()
    main.journal.update(1, content=MARIADB)
    main.journal.delete(2)
    main.push()
    carry()
    assert (laptop.sync()["written"], laptop.standing()) == ([], [MARIADB])
    laptop.pull()
    carry()
    assert main.standing() == laptop.standing() == [MARIADB]
    assert main.journal.history(1)["count"] == 2


def test_erasing_a_note_erases_its_branches_copies(main):
    branch = main.worktree("-b", "maria")
    branch.journal.update(1, content=MARIADB)
    main.journal.delete(1, permanent=True)
    assert "ledger" not in exported(main.journal)


def test_a_restore_undoes_ones_own_changes_in_the_folder_and_no_teammates(main, two):
    main.decide(TABS)
    main.push()
    backup = main.journal.backup()["filename"]
    main.journal.update(1, content=MARIADB)
    main.journal.delete(3, permanent=True)
    main.push()
    two.pull()
    two.edit_file("cents", "pence")
    two.push()
    main.pull()
    main.journal.restore(backup, confirm=True, include_erased=True)
    main.read()
    main.push()
    two.pull()
    assert main.standing() == two.standing() == [TABS, CENTS.replace("cents", "pence"), MYSQL]
