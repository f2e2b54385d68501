"""Projects hold together however git is set up, and say so when git will not read them."""

import os
import shutil
import sys

import pytest
from support.projects import KIT, git, make_repository, visitor

from backstory import Journal
from backstory.checkout.git import LEAST_VERSION, read_git
from backstory.errors import InvalidInput
from backstory.journal.host import Host

LEAST = "git {}.{} or later".format(*LEAST_VERSION)


@pytest.fixture
def visit(path):
    return visitor(path)


@pytest.fixture(params=["empty", "linked"])
def template(request, tmp_path, monkeypatch):
    """With no `description`, or with a link to one, as managers of dotfiles leave it."""
    (folder := tmp_path / "template").mkdir()
    if request.param == "linked":
        (tmp_path / "description").write_text("Mine")
        (folder / "description").symlink_to(tmp_path / "description")
    monkeypatch.setenv("GIT_TEMPLATE_DIR", str(folder))


def test_a_moved_repository_keeps_its_notes_whatever_the_template(template, tmp_path, visit):
    note = visit(shop := make_repository(tmp_path / "shop"), "A note.")
    shutil.copytree(shop, tmp_path / "copy", symlinks=True)
    moved = shop.rename(tmp_path / "moved")
    git(moved, "config", "user.name", "Changed meanwhile")
    assert visit(tmp_path / "copy") == set()
    assert visit(moved) == {note}


def test_a_clone_with_no_birth_on_record_can_move_too(template, tmp_path, path, visit):
    """As release 0.2 recorded one that had no `description`."""
    note = visit(shop := make_repository(tmp_path / "shop"), "A note.")
    with Journal(path) as journal, (store := Host(journal).store).writing():
        records = store.projects.checkouts().items()
        store.projects.save_checkouts({key: one._replace(birth="") for key, one in records})
    assert visit(shop.rename(tmp_path / "moved")) == {note}


def test_a_later_repository_gets_no_notes_of_a_deleted_one(template, tmp_path, visit):
    visit(shop := make_repository(tmp_path / "shop"), "A note.")
    shutil.rmtree(shop)
    assert visit(make_repository(tmp_path / "other")) == set()
    assert visit(make_repository(shop)) == set()


def test_amending_the_first_commit_and_adding_a_remote_keeps_notes(tmp_path, visit):
    note = visit(shop := make_repository(tmp_path / "shop"), "A note.")
    git(shop, "commit", "--amend", "--allow-empty", "-m", "Begin")
    git(shop, "remote", "add", "origin", KIT)
    assert visit(shop) == {note}


def test_a_git_folder_kept_elsewhere_is_one_project_with_its_worktrees(tmp_path, visit):
    git(tmp_path, "init", "--separate-git-dir", tmp_path / "store", "shop")
    git(shop := tmp_path / "shop", "commit", "--allow-empty", "-m", "Start")
    note = visit(shop, "A note.")
    git(shop, "worktree", "add", tmp_path / "side")
    git(shop, "commit", "--amend", "--allow-empty", "-m", "Begin")
    git(shop, "remote", "add", "origin", KIT)
    assert visit(tmp_path / "side") == visit(shop) == {note}


def test_every_answer_says_when_git_refuses_the_repository(tmp_path, path, monkeypatch):
    with Journal(path, folder=(shop := make_repository(tmp_path / "shop", KIT))) as journal:
        journal.add("A note.")
    # Git's own switch for testing, since only root could give the folder away.
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("LANGUAGE", "de")
    with Journal(path, folder=shop) as journal:
        searches = (journal.search("note"), journal.semantic_search("note"))
        for reply in (*searches, journal.recent(), journal.brief(), journal.brief(task="A note")):
            assert "safe.directory" in reply["warning"]
        for ask in (journal.ingest_git, journal.ingest_docs, lambda: journal.why("a.py")):
            with pytest.raises(InvalidInput, match=r"dubious.*safe\.directory.*trust"):
                ask()
        assert "safe.directory" in git_check(journal)["detail"]


def git_check(journal):
    return next(check for check in journal.doctor()["checks"] if check["name"] == "git")


@pytest.mark.skipif(sys.platform == "win32", reason="the old git is a shell script")
def test_the_least_version_is_named_when_git_is_old_or_missing(tmp_path, path, monkeypatch):
    shop = make_repository(tmp_path / "shop")
    with pytest.raises(InvalidInput, match=LEAST):
        read_git(shop, "log", "--an-option-of-the-future")
    (programs := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", os.fspath(programs))
    with Journal(path, folder=shop) as journal:
        assert LEAST in journal.recent()["warning"]
        (programs / "git").write_text("#!/bin/sh\necho git version 2.9.5\n")
        (programs / "git").chmod(0o755)
        check = git_check(journal)
    assert "2.9.5 is older" in check["detail"]
    assert LEAST in check["suggestion"]
