"""Branches, worktrees and clones see one set of documents, and do not churn it."""

import pytest
from support.documents import edit, hit, hits, ingest, stored

CACHE = "docs/cache.md"
NOTHING = (0, 0, 0)


@pytest.fixture
def trial(journal, shop):
    """On a branch that rewrites one section, removes another and adds a page."""
    ingest(journal)
    shop.git("checkout", "-q", "-b", "trial")
    edit(edit(shop, CACHE, "ninety", "forty"), "README.md", "Run make install as", "")
    edit(shop, "README.md", " an ordinary user.", "").write({"queue.md": "Orders wait."}).commit()
    assert ingest(journal) == (2, 0, 0)


def everything(journal):
    return {(entry["id"], entry["version"]) for entry in stored(journal)}


@pytest.mark.usefixtures("trial")
def test_switching_changes_nothing(journal, shop):
    before = everything(journal)
    for place in (["main"], ["trial"], ["--detach"], ["-b", "stacked"], ["main"]):
        shop.git("checkout", "-q", *place)
        assert ingest(journal) == NOTHING
    assert everything(journal) == before
    assert hit(journal, "forty")["metadata"]["branch"] == "trial"


@pytest.mark.usefixtures("trial")
def test_a_hit_says_when_this_checkout_reads_otherwise(journal, shop):
    def stale(words):
        return hit(journal, words).get("stale", {}).get("reason")

    assert (stale("forty"), stale("nightly"), stale("orders")) == (None, None, None)
    assert stale("ninety") == f"{CACHE} reads otherwise in this checkout."
    assert "changed" not in hit(journal, "nightly")
    shop.git("checkout", "-q", "main")
    assert (stale("ninety"), hit(journal, "orders")["landing"]) == (None, "unmerged")
    shop.write({CACHE: None})
    assert stale("ninety") == f"{CACHE} is not in this checkout."


@pytest.mark.usefixtures("trial")
@pytest.mark.parametrize("how", ["--no-ff", "--squash"])
def test_a_merge_makes_the_branchs_changes_the_projects(journal, shop, how):
    edited, added = hit(journal, "ninety")["id"], hit(journal, "orders")["id"]
    shop.git("checkout", "-q", "main")
    shop.git("merge", "-q", how, "--no-commit", "trial")
    shop.commit()
    ingest(journal)
    assert (hit(journal, "forty")["id"], hit(journal, "orders")["id"]) == (edited, added)
    assert hits(journal, "ninety") == hits(journal, "ordinary") == []
    assert not any("branch" in entry["metadata"] for entry in stored(journal))
    shop.git("checkout", "-q", "trial")
    assert ingest(journal) == NOTHING


@pytest.mark.usefixtures("trial")
def test_a_deleted_branch_takes_its_sections_along(journal, shop):
    shop.git("checkout", "-q", "main")
    shop.git("branch", "-q", "-D", "trial")
    assert ingest(journal) == (0, 0, 2)
    assert hits(journal, "forty") == []


@pytest.mark.usefixtures("trial")
def test_edits_and_a_new_name_on_a_branch_keep_its_entries(journal, shop):
    before = hit(journal, "forty")["id"]
    edit(shop, CACHE, "forty", "fifty")
    assert ingest(journal) == (0, 1, 0)
    shop.git("branch", "-m", "attempt")
    ingest(journal)
    after = hit(journal, "fifty")
    assert (after["id"], after["metadata"]["branch"]) == (before, "attempt")


def test_a_first_pass_on_a_branch_reads_the_default_one_too(sqlite_journal, shop):
    shop.git("checkout", "-q", "-b", "trial")
    edit(shop, CACHE, "ninety", "forty").commit()
    assert ingest(sqlite_journal) == (6, 0, 0)
    shop.git("checkout", "-q", "main")
    assert ingest(sqlite_journal) == NOTHING


def test_two_worktrees_with_edits_of_their_own(sqlite_journal, shop, tmp_path):
    second = tmp_path / "second"
    shop.git("worktree", "add", "-q", "-b", "trial", str(second))
    edit(shop, CACHE, "ninety", "forty")
    (second / "README.md").write_text("# Shop\n\nShop sells tyres.\n")
    assert ingest(sqlite_journal, second) == (6, 0, 0)
    assert [ingest(sqlite_journal, one) for one in (shop.root, second) * 2] == [NOTHING] * 4


def test_a_clone_that_is_behind_undoes_nothing(sqlite_journal, shop, tmp_path):
    clone = tmp_path / "clone"
    shop.git("clone", "-q", ".", str(clone))
    edit(shop, CACHE, "ninety", "forty").commit()
    ingest(sqlite_journal)
    assert ingest(sqlite_journal, clone) == NOTHING
    shop.git("-C", str(clone), "fetch", "-q")
    edit(shop, CACHE, "forty", "fifty").commit()
    shop.git("-C", str(clone), "pull", "-q")
    assert ingest(sqlite_journal, clone) == (0, 1, 0)
    assert ingest(sqlite_journal) == NOTHING


def test_a_branch_from_the_remote_is_not_credited_with_its_changes(sqlite_journal, shop):
    ingest(sqlite_journal)
    shop.git("checkout", "-q", "-b", "trial")
    shop.git(
        "update-ref", "refs/remotes/origin/main", edit(shop, CACHE, "ninety", "forty").commit()
    )
    assert ingest(sqlite_journal) == (0, 1, 0)
    for branch in ("main", "trial"):
        shop.git("checkout", "-q", branch)
        assert ingest(sqlite_journal) == NOTHING


def test_a_default_branch_of_another_name_is_remembered(sqlite_journal, shop):
    shop.git("branch", "-m", "stable")
    ingest(sqlite_journal)
    shop.git("checkout", "-q", "-b", "trial")
    edit(shop, CACHE, "ninety", "forty").commit()
    assert ingest(sqlite_journal) == (1, 0, 0)
