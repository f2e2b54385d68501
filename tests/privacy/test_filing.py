"""Sessions whose folder does not say which repository they were about."""

import shutil

import pytest
from support.journals import add
from support.projects import git, make_repository, point
from support.transcripts import Claude, Codex

from backstory import Journal

SHOP, BANK = "example.com/acme/shop", "example.com/acme/bank"


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "code").mkdir()
    for name in ("bank", "shop"):
        folder = make_repository(tmp_path / "code" / name, f"https://example.com/acme/{name}")
        (folder / "src").mkdir()
        (folder / "src" / f"{name}.py").write_text("")
    return folder


@pytest.fixture
def read(journal, tmp_path):
    def projects_of(talk):
        journal.ingest_transcripts(talk.save(tmp_path / f"{talk.session}.jsonl"), wait=False)
        found = journal.search(thread=talk.session, content_type="all")["entries"]
        return sorted(found, key=lambda entry: entry["id"])

    return projects_of


def edit(talk, file):
    return talk.user("Fix it").tool("Edit", {"file_path": str(file)}, "Done").assistant("Fixed.")


@pytest.mark.parametrize(
    "evidence", ["journal", "git", "remote", "main", "branch", "commit", "name"]
)
def test_a_worktree_that_is_gone_is_filed_under_its_repository(shop, read, location, evidence):
    tree = shop.parent / ("shop-fix" if evidence == "name" else "tree")
    git(shop, "worktree", "add", "-b", "fix-cart", tree)
    talk = Claude(folder=tree / "src").user("Fix it", gitBranch="fix-cart" * (evidence == "branch"))
    if evidence == "journal":
        with Journal(location, folder=tree) as journal:
            add(journal, "Written here.")
    elif evidence == "remote":
        talk = Codex(folder=tree, git={"repository_url": f"https://u:hunter2@{SHOP}.git"}).user(
            "Fix"
        )
    elif evidence == "main":
        talk.add("worktree-state", worktreeSession={"originalCwd": str(shop)})
    elif evidence != "git":
        for record in talk.records:
            record["cwd"] = talk.folder = str(tree)
    if evidence == "commit":
        talk.tool("Bash", {"command": "git commit"}, f"[x {git(shop, 'rev-parse', '@')[:7]}] Fix")
    elif evidence == "name":
        edit(talk, tree / "src" / "shop.py")
    shutil.rmtree(tree)
    if evidence != "git":
        git(shop, "worktree", "prune")
    assert {entry["project"] for entry in read(talk)} == {SHOP}


def test_a_like_name_alone_is_no_evidence(shop, read):
    gone = shop.parent / "shop-admin"
    talk = edit(Claude(folder=gone), gone / "src" / "admin.py").user("More", gitBranch="main")
    assert {entry["project"] for entry in read(talk)} == {str(gone)}


def test_a_session_above_one_repository_is_filed_under_it_from_its_first_turn(shop, read):
    talk = Claude(folder=shop.parent).user("Hello").assistant("Hello.")
    assert {entry["project"] for entry in read(talk)} == {str(shop.parent)}
    entries = read(edit(talk, shop / "src" / "shop.py"))
    assert {entry["project"] for entry in entries} == {SHOP}
    assert entries[-1]["files"] == ["src/shop.py"]
    assert read(talk.user("Thanks"))[-1]["project"] == SHOP


def test_a_session_above_two_gives_each_only_its_own_exchanges(shop, read):
    talk = edit(Claude(folder=shop.parent), "shop/src/shop.py")
    edit(talk, "bank/src/bank.py").user("Which was harder?")
    assert [one["project"] for one in read(talk)] == [*[SHOP] * 3, *[BANK] * 3, str(shop.parent)]


def test_a_conversation_goes_with_its_clone_to_a_new_remote(shop, read, journal):
    other = shutil.copytree(shop, shop.parent / "other")
    journal.ingest_git(other, wait=False)
    read(talk := Claude(folder=shop).user("Hello"))
    point(shop, "client")
    journal.projects()
    assert read(talk)[0]["project"] == "example.com/acme/client"
