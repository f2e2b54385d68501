import json
import os
import shutil
import sys

import pytest
from support.journals import add, ids
from support.projects import KIT, clone, git, make_repository, point, visitor

from backstory import BackstoryError, Journal
from backstory.checkout.refs import normalise_remote
from backstory.journal.host import Host


@pytest.fixture
def repository(tmp_path):
    return lambda name, remote=None, commit=True: make_repository(tmp_path / name, remote, commit)


@pytest.fixture
def visit(location):
    return visitor(location)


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


def test_an_open_journal_follows_git_init_and_a_new_remote(path, tmp_path):
    (folder := tmp_path / "tide").mkdir()
    with Journal(path, folder=folder) as journal:
        assert journal.add("Before git.")["entry"].get("project") is None
        git(folder, "init")
        assert journal.add("Before a commit.")["entry"]["project"] == str(folder)
        git(folder, "commit", "--allow-empty", "-m", "Start")
        assert journal.add("After it.")["entry"]["project"] == git(folder, "rev-parse", "HEAD")
        git(folder, "remote", "add", "origin", "https://example.com/acme/tide")
        assert journal.add("With a remote.")["entry"]["project"] == "example.com/acme/tide"
        assert journal.recent()["count"] == 4
        shutil.rmtree(folder / ".git")
        assert journal.add("Without git again.")["entry"].get("project") is None


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("commit", [True, False])
@pytest.mark.parametrize("name", [b"caf\xe9", b"two\nlines"])
def test_a_folder_may_have_any_name(repository, location, visit, tmp_path, name, commit):
    odd, alike = (repository(os.fsdecode(one), commit=commit) for one in (name, b"caf\xe8"))
    visit(alike, "Another note")
    (odd / "a.py").write_text("")
    with Journal(location, folder=odd) as journal:
        entry = journal.add("A note", files=[str(odd / "a.py")])["entry"]
        assert entry["files"] == ["a.py"]
        assert journal.ingest_git(wait=False)["created"] == commit
        json.dumps([journal.brief(), journal.projects()], ensure_ascii=False).encode()
        assert journal.exclude_project(".")["success"]
        assert "excluded" in journal.ingest_git(wait=False)["hint"]
    assert visit(odd) == {entry["id"]}
    if commit:
        git(odd, "worktree", "add", tmp_path / "tree")
        assert visit(tmp_path / "tree") == {entry["id"]}


@pytest.mark.parametrize("is_read_only", [False, True])
def test_clones_of_a_starter_kit_part_with_their_own_notes(
    repository, visit, location, tmp_path, is_read_only
):
    kit = repository("kit", KIT)
    one, two = clone(kit, "one", KIT), clone(kit, "two", KIT)
    first, second = visit(one, "First note"), visit(two, "Second note")
    point(one, "one"), point(two, "two")
    look = visitor(location, read_only=is_read_only)
    assert (look(one) - {first}, look(two) - {second}, look(kit)) == (set(), set(), set())
    assert (visit(one), visit(two), visit(kit)) == ({first}, {second}, set())


@pytest.mark.parametrize("is_read_only", [False, True])
def test_a_later_clone_of_the_kit_does_not_get_an_earlier_clients_notes(
    repository, visit, location, is_read_only
):
    kit = repository("kit", KIT)
    notes = {visit(one := clone(kit, "one", KIT), "Early note")}
    point(one, "one")
    notes.add(visit(one, "Later note"))
    assert visitor(location, read_only=is_read_only)(clone(kit, "two", KIT)) == set()
    assert visit(one) == notes


def test_each_client_keeps_the_kits_commits_and_only_its_own(repository, location):
    kit = repository("kit", KIT)

    def commits(folder):
        with Journal(location, folder=folder) as journal:
            journal.ingest_git(wait=False)
            found = journal.search(content_type="commit")["entries"]
        return sorted(entry["content"] for entry in found)

    clients = [clone(kit, name, KIT) for name in ("one", "two")]
    for client in clients:
        git(client, "commit", "--allow-empty", "-m", f"Bill {client.name}")
        commits(client)
    for client in clients:
        point(client, client.name)
    for client in clients:
        assert commits(client) == [f"Bill {client.name}", "Start kit"]
        git(client, "commit", "--amend", "--allow-empty", "-m", f"Charge {client.name}")
    assert [commits(client) for client in clients] == [
        ["Charge one", "Start kit"],
        ["Charge two", "Start kit"],
    ]


def test_a_rename_that_every_clone_follows_splits_nothing(repository, visit, journal, home):
    one = repository("one", "https://example.com/acme/tide")
    two = clone(one, "two", "https://example.com/acme/tide")
    notes = {visit(one, "A note"), visit(two, "A note")}
    notes.add(add(journal, "An imported note", project="example.com/acme/tide"))
    for folder in (one, two):
        point(folder, "wave")
        visit(folder)
    assert visit(one) == visit(two) == visit(home, project="acme/tide") == notes


@pytest.mark.parametrize(
    "steps",
    [
        ["commit --amend --allow-empty -m Again"],
        ["checkout --orphan pages", "commit --allow-empty -m Pages"],
        ["checkout --orphan pages"],
        ["commit --amend --allow-empty -m Again", "remote add origin https://example.com/a/b"],
    ],
    ids=["amend", "orphan", "unborn", "amend and remote"],
)
def test_a_new_first_commit_loses_no_notes(repository, visit, steps):
    note = visit(tide := repository("tide"), "A note")
    for step in steps:
        git(tide, *step.split())
    assert visit(tide) == {note}


def test_a_moved_folder_is_the_same_and_a_copy_or_a_successor_is_not(repository, visit, tmp_path):
    note = visit(tide := repository("tide"), "A note")
    assert visit(shutil.copytree(tide, tmp_path / "copy")) == set()
    moved = tide.rename(tmp_path / "moved")
    assert visit(repository("tide")) == set()
    assert visit(moved) == {note}


def test_a_checkout_reused_for_another_history_leaves_its_notes(repository, visit):
    tide, surf = repository("tide", "https://example.com/acme/tide"), repository("surf")
    note = visit(tide, "A note")
    git(tide, "fetch", surf, "main")
    git(tide, "reset", "--hard", "FETCH_HEAD")
    point(tide, "surf")
    assert (visit(tide), visit(tide, project="acme/tide")) == (set(), {note})


@pytest.mark.parametrize(
    "url",
    [
        "https://acme@dev.azure.com/acme/Tide/_git/tide",
        "git@ssh.dev.azure.com:v3/acme/tide/tide",
        "https://acme.visualstudio.com/DefaultCollection/tide/_git/tide",
        "acme@vs-ssh.visualstudio.com:v3/acme/tide/tide",
        "https://dev.azure.com/acme/_git/tide",
    ],
)
def test_azures_addresses_are_one_project(url):
    assert normalise_remote(url) == "dev.azure.com/acme/tide/_git/tide"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("gh:acme/tide", "github.com"),
        ("git@work:acme/tide.git", "github.com"),
        ("ssh://git@github.com-home/acme/tide", "github.com"),
        ("git@tunnel:acme/tide", "tunnel"),
        ("https://work/acme/tide", "work"),
    ],
)
def test_aliases_of_git_and_ssh_are_resolved(repository, path, home, url, host, line_end):
    (home / ".ssh").mkdir()
    settings = "\ufeffInclude more\nHost tunnel\n HostName localhost\nHOST other Work # ours\n"
    settings += '\tHostname="ssh.github.com"\n'
    (home / ".ssh" / "config").write_bytes(settings.replace("\n", line_end).encode())
    (home / ".ssh" / "more").write_text("Host github.com-*\n  HostName github.com\n")
    git(home, "config", "--global", "url.git@work:.insteadOf", "gh:")
    with Journal(path, folder=repository("tide", url)) as journal:
        assert journal.add("A note.")["entry"]["project"] == f"{host}/acme/tide"


def test_a_folder_without_git_can_be_its_own_project(journal, repository, visit, tmp_path):
    other = visit(tide := repository("tide"), "Tide note")
    (folder := tmp_path / "plain").mkdir()
    there = Host(journal).working_in(folder, own_project=True)
    own = add(there, "Plain note")
    assert (ids(there.recent()), visit(tide), visit(folder)) == ([own], {other}, {own, other})
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Start")
    assert visit(folder) == visit(clone(folder, "clone")) == {own}


def test_a_repository_that_git_will_not_read_says_why(repository, visit, path, monkeypatch):
    tide = repository("tide", "https://example.com/acme/tide")
    with Journal(path, folder=tide) as journal:
        # Git's own switch for testing, since only root could give the folder away.
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        reply = journal.add("A note.")
        assert "safe.directory" in reply["warning"]
        assert reply["entry"]["project"] == str(tide)
        monkeypatch.delenv("GIT_TEST_ASSUME_DIFFERENT_OWNER")
        assert "warning" not in journal.add("Another.")
        assert journal.recent()["count"] == 2
