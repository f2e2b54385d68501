import json
import subprocess

import pytest
from support.journals import add, ids

from backstory import BackstoryError, Journal
from backstory.checkout.repository import normalise_remote


def git(folder, *arguments):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    command = ["git", "-C", str(folder), *identity, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def repository(tmp_path):
    def make(name, remote=None, commit=True):
        git(tmp_path, "init", "-b", "main", name)
        if commit:
            git(tmp_path / name, "commit", "--allow-empty", "-m", f"Start {name}")
        if remote:
            git(tmp_path / name, "remote", "add", "origin", remote)
        return tmp_path / name

    return make


@pytest.fixture
def visit(location):
    def in_folder(folder, note=None, **search):
        with Journal(location, folder=folder) as journal:
            return (
                add(journal, note)
                if note
                else set(ids(journal.search("note", mode="fts", **search)))
            )

    return in_folder


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/Acme/Tide.git",
        "https://user:p@ss@example.com:8443/acme/tide/",
        "git@example.com:acme/tide.git",
        "ssh://git@example.com:22/acme/tide",
        "https://example.com/acme/tide?token=secret",
    ],
)
def test_every_spelling_of_a_remote_is_one_project(url):
    assert normalise_remote(url) == "example.com/acme/tide"


def test_a_repository_sees_its_own_entries_and_those_of_no_project(repository, visit, home):
    tide, surf = repository("tide", "git@example.com:acme/tide"), repository("surf")
    own, other, loose = visit(tide, "Tide note"), visit(surf, "Surf note"), visit(home, "A note")
    assert (
        visit(tide) == visit(home, project="tide") == visit(surf, project=str(tide)) == {own, loose}
    )
    assert visit(home) == visit(tide, project="all") == {own, other, loose}


def test_clones_and_worktrees_are_the_same_project(repository, visit, tmp_path):
    tide = repository("tide", "https://example.com/acme/tide")
    git(tmp_path, "clone", tide, "clone")
    git(tide, "worktree", "add", tmp_path / "tree")
    (tide / "src").mkdir()
    places = (tide / "src", tmp_path / "clone", tmp_path / "tree")
    notes = {visit(place, "A note") for place in places}
    visit(repository("surf"), "Another note")
    assert all(visit(place) == notes for place in places)


def test_first_commit_and_gaining_or_renaming_a_remote_split_nothing(repository, visit):
    tide = repository("tide", commit=False)
    notes = {visit(tide, "Empty note")}
    for step in (
        ["commit", "--allow-empty", "-m", "Start"],
        ["remote", "add", "origin", "https://example.com/acme/tide"],
        ["remote", "set-url", "origin", "https://example.com/acme/wave"],
    ):
        git(tide, *step)
        notes.add(visit(tide, "A note"))
    visit(repository("surf"), "Another note")
    assert visit(tide) == visit(repository("new", "git@example.com:acme/wave")) == notes


def test_forks_of_one_history_stay_apart(repository, visit, tmp_path):
    tide = repository("tide", "https://example.com/acme/tide")
    git(tmp_path, "clone", tide, "fork")
    git(tmp_path / "fork", "remote", "set-url", "origin", "https://example.com/other/tide")
    own, forked = visit(tide, "A note"), visit(tmp_path / "fork", "A note")
    assert (visit(tide), visit(tmp_path / "fork")) == ({own}, {forked})
    with pytest.raises(BackstoryError, match="could be any of"):
        visit(tmp_path, project="tide")


def test_current_tags_bring_in_other_projects(journal):
    own = add(journal, "Effects need cleanup.", project="one")
    tagged = add(journal, "Effects run twice.", project="two", tags=["react"])
    add(journal, "Effects are slow.", project="two")
    assert set(ids(journal.search("effects", project="one", current_tags=["react"]))) == {
        own,
        tagged,
    }


def test_auto_context_records_the_position_without_credentials(repository, path):
    tide = repository("tide", "https://user:hunter2@example.com/acme/tide.git")
    with Journal(path, folder=tide) as journal:
        entry = journal.add("A note.", files=[str(tide / "src" / "a.py")])["entry"]
        assert journal.add("Another.", auto_context=False)["entry"]["autoContext"] is None
    assert json.loads(entry["autoContext"]) == {
        "repository": "example.com/acme/tide",
        "branch": "main",
        "commit": git(tide, "rev-parse", "HEAD"),
    }
    assert entry["files"] == ["src/a.py"]
    assert b"hunter2" not in path.read_bytes()
