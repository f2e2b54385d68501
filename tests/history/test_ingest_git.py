import os
import subprocess

import pytest
from support.journals import texts

from backstory.errors import NotFound
from backstory.sources import git as git_source


class Checkout:
    def __init__(self, folder, *clone):
        self.folder = folder
        self.commits = 0
        folder.mkdir()
        self.git(*(("clone", *clone, ".") if clone else ("init", "--initial-branch=main")))

    def git(self, *arguments, stdin=None):
        identity = ("-c", "user.name=Zoë Example", "-c", "user.email=author@example.com")
        return subprocess.run(
            ["git", *identity, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | {"GIT_AUTHOR_DATE": f"2026-03-02T10:00:{self.commits:02}+01:00"},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            check=True,
        ).stdout.strip()

    def commit(self, message, *files):
        self.commits += 1
        for name in files or [f"{self.commits}.txt"]:
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(message, "utf-8")
        self.git("add", ".")
        self.git("commit", "--allow-empty-message", "--file=-", stdin=message)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def repo(tmp_path):
    return Checkout(tmp_path / "shop")


def ingest(journal, checkout, **options):
    return journal.ingest_git(checkout.folder, wait=False, **options)


def commits(journal, project="all", **filters):
    return journal.search(
        content_type="commit", project=str(project), limit=99, full=True, **filters
    )


def test_a_commit_keeps_its_hash_time_author_and_files(journal, repo):
    for setting in ("log.showSignature=true", "format.pretty=oneline", "log.showRoot=false"):
        repo.git("config", *setting.split("="))
    commit = repo.commit("Round the total last\n\nIt lost a cent.", "src/café menu.py", "A")
    assert ingest(journal, repo)["created"] == 1
    [entry] = commits(journal, repo.folder)["entries"]
    assert entry["content"] == "Round the total last\n\nIt lost a cent."
    assert (entry["sourceId"], entry["author"]) == (commit, "Zoë Example")
    assert entry["timestamp"] == "2026-03-02T09:00:01.000Z"
    assert entry["files"] == ["A", "src/café menu.py"]
    assert entry["isPersonal"] is False


def test_only_new_commits_are_read_on_any_branch(journal, repo):
    repo.commit("first")
    ingest(journal, repo)
    repo.git("switch", "-c", "side")
    repo.commit("on the side")
    repo.git("switch", "main")
    repo.commit("second")
    repo.commit("")
    (repo.folder / "1.txt").write_text("unfinished")
    repo.git("stash")
    reply = ingest(journal, repo)
    assert (reply["created"], reply["skipped"], reply["success"]) == (2, 0, True)
    reply = ingest(journal, repo)
    assert (reply["created"], reply["skipped"]) == (0, 0)


def rebase_a_branch(journal, repo, between=lambda: None):
    repo.commit("first")
    repo.git("switch", "-c", "side")
    before = repo.commit("Add the tax")
    ingest(journal, repo)
    between()
    repo.git("switch", "main")
    repo.commit("second")
    repo.git("rebase", "main", "side")
    ingest(journal, repo)
    return before, repo.git("rev-parse", "HEAD")


def hashes(journal, query, **options):
    found = journal.search(query, mode="fts", **options)
    return {entry["sourceId"] for entry in found["entries"]}


def test_a_rebased_commit_supersedes_its_old_self_until_the_rebase_is_undone(journal, repo):
    before, after = rebase_a_branch(journal, repo)
    assert hashes(journal, "tax") == {after}
    assert hashes(journal, "tax", include_superseded=True) == {before, after}
    repo.git("reset", "--hard", before)
    ingest(journal, repo)
    assert hashes(journal, "tax") == {before}


def test_an_amended_message_supersedes_the_old_one(journal, repo):
    repo.commit("Add the txa")
    ingest(journal, repo)
    repo.git("commit", "--amend", "-m", "Add the tax")
    ingest(journal, repo)
    assert texts(commits(journal)) == ["Add the tax"]


@pytest.mark.parametrize("permanent", [False, True])
def test_a_deleted_commit_does_not_return_through_a_rebase(journal, repo, permanent):
    def delete():
        journal.delete(journal.search("tax", mode="fts")["entries"][0]["id"], permanent=permanent)

    rebase_a_branch(journal, repo, delete)
    assert sorted(texts(commits(journal))) == ["first", "second"]


def test_a_pruned_tip_does_not_stop_the_next_pass(journal, repo):
    repo.commit("first")
    repo.commit("abandoned")
    ingest(journal, repo)
    repo.git("reset", "--hard", "HEAD~")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "--prune=now")
    repo.commit("second")
    assert ingest(journal, repo)["created"] == 1


def test_clones_worktrees_and_a_new_remote_add_no_copies(cli, repo, tmp_path):
    def created(folder):
        return cli("ingest", "git", folder, "--no-wait", "--json").reply["created"]

    repo.commit("first")
    assert created(repo.folder) == 1
    repo.git("worktree", "add", tmp_path / "tree")
    assert created(tmp_path / "tree") == 0
    repo.git("remote", "add", "origin", "git@example.com:acme/shop.git")
    repo.commit("second")
    assert created(repo.folder) == 1
    assert created(Checkout(tmp_path / "clone", repo.folder).folder) == 0


def test_deepening_a_shallow_clone_brings_the_older_commits(cli, sqlite_journal, repo, tmp_path):
    repo.git("remote", "add", "origin", "git@example.com:acme/shop.git")
    for message in ("first", "second", "third"):
        repo.commit(message)
    shallow = Checkout(tmp_path / "shallow", "--depth=1", repo.folder.as_uri())
    cli("ingest", "git", shallow.folder, "--no-wait")
    assert not commits(sqlite_journal)["entries"][0].get("files")
    shallow.git("fetch", "--unshallow")
    cli("ingest", "git", shallow.folder, "--no-wait")
    assert sorted(texts(commits(sqlite_journal))) == ["first", "second", "third"]


def test_a_fork_has_the_history_it_shares(journal, repo, tmp_path):
    repo.git("remote", "add", "origin", "git@example.com:acme/shop.git")
    repo.commit("first")
    fork = Checkout(tmp_path / "fork", repo.folder)
    fork.git("remote", "set-url", "origin", "git@example.com:other/shop.git")
    for checkout in (repo, fork):
        ingest(journal, checkout)
        assert texts(commits(journal, checkout.folder)) == ["first"]


def test_a_time_limit_stops_at_a_checkpoint_and_later_passes_finish(journal, repo, monkeypatch):
    monkeypatch.setattr(git_source, "_BATCH", 2)
    for number in range(5):
        repo.commit(f"change {number}")
    replies = [ingest(journal, repo, time_limit=0) for _ in range(3)]
    assert [(r["created"], r["skipped"], r["more"]) for r in replies] == [
        (2, 0, True),
        (2, 0, True),
        (1, 0, False),
    ]


def test_secrets_in_messages_are_redacted_and_a_long_message_is_kept(journal, repo):
    repo.commit("Use postgres://app:" + "hunter2@db\n\n" + "padding words\n" * 5000 + "finale")
    assert ingest(journal, repo)["redacted"] == ["password"]
    assert hashes(journal, "finale")
    assert not hashes(journal, "hunter2")


def test_an_excluded_repository_is_not_read_in_any_clone(journal, repo, tmp_path):
    repo.commit("first")
    journal.exclude_project(str(repo.folder))
    reply = ingest(journal, Checkout(tmp_path / "clone", repo.folder))
    assert reply["created"] == 0
    assert "excluded" in reply["hint"]


def test_an_empty_repository_is_fine_and_a_plain_folder_is_not(journal, repo, home):
    assert ingest(journal, repo)["success"]
    with pytest.raises(NotFound, match="not in a git repository"):
        journal.ingest_git(home)


def test_the_command_reads_the_current_repository_and_embeds_it(cli, repo, monkeypatch):
    repo.commit("Stop charging the card twice when the payment times out")
    monkeypatch.chdir(repo.folder)
    assert cli("ingest", "git", "--json").reply["vectorsIndexed"] == 1
    assert cli("ingest", "git").stdout == "0 added.\n"
    assert "charging the card" in cli("search", "customers billed double").stdout


@pytest.mark.parametrize("kind", ["own history", "written directly"])
def test_a_branch_that_a_tool_keeps_is_not_the_projects_work(kind, journal, repo):
    repo.commit("Start")
    repo.git("checkout", "-q", "-b", "feature")
    repo.commit("Add the okapi")
    if kind == "own history":
        repo.git("checkout", "-q", "--orphan", "tool/v1")
        repo.commit("Checkpoint: okapi")
    else:
        made = repo.git("commit-tree", "-p", "main", "-m", "Checkpoint: okapi", "HEAD^{tree}")
        repo.git("update-ref", "refs/heads/tool/v1", made)
    repo.git("checkout", "-q", "main")
    ingest(journal, repo)
    assert texts(journal.search("okapi", mode="fts")) == ["Add the okapi"]
    # A person who checks it out is working there.
    repo.git("checkout", "-q", "tool/v1")
    assert ingest(journal, repo)["created"] == 1
