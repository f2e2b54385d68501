import subprocess
import time

import pytest
from support.checkouts import Checkout
from support.journals import add, fill, ids

from backstory import Journal
from backstory.checkout import branches
from backstory.journal.host import Host

CACHE = "".join(f"cache_{n} = Redis({n})\n" for n in range(6))


def marks(journal, commit):
    """Of a commit, given its hash, or of any entry, given its id."""
    if isinstance(commit, str):
        listed = journal.recent(99, content_type="commit", include_superseded=True)["entries"]
        (entry,) = (entry for entry in listed if entry["sourceId"] == commit)
    else:
        entry = journal.get(commit)["entry"]
    return {name: entry[name] for name in ("landing", "branch", "revertedBy") if name in entry}


def landings(journal, work):
    return {marks(journal, one).get("landing") for one in work}


def turn_on(journal, shop, branch, **fields):
    row = {"content": f"Tried it on {branch} {fields}", "content_type": "message", **fields}
    fill(journal, [row | {"metadata": {"branch": branch}}], project=str(shop.root), wait=False)
    return max(ids(journal.recent(99, content_type="message")))


def try_redis(journal, shop, *, ingest=True):
    """Leaves main checked out, and ahead. Returns a note, a turn and the commits that were read."""
    shop.git("switch", "-qc", "redis")
    work = [add(journal, "Sessions are cached in Redis.", entry_type="project_decision")]
    work.append(turn_on(journal, shop, "redis"))
    commits = [
        shop.write({"src/cache.py": CACHE + "ttl = 60\n"}).commit("Cache sessions in Redis"),
        shop.write({"src/cache.py": CACHE + "ttl = 90\n"}).commit("Keep sessions for longer"),
    ]
    if ingest:
        journal.ingest_git(wait=False)
        work += commits
        assert landings(journal, work) == {None}
    shop.git("switch", "-q", "main")
    shop.write({"Makefile": "test:\n"}).commit("Add a test target", date="2031-01-01T00:00:00Z")
    return work


def prune(shop):
    shop.git("reflog", "expire", "--expire=now", "--all")
    shop.git("gc", "-q", "--prune=now")


def test_work_is_unmerged_while_its_branch_lives_and_then_abandoned(journal, location, shop):
    work = try_redis(journal, shop)
    assert [marks(journal, one) for one in work] == 4 * [{"landing": "unmerged", "branch": "redis"}]
    assert "stale" not in journal.search("Redis", content_type="commit")["entries"][0]
    shop.git("branch", "-D", "redis")
    assert landings(journal, work) == {"abandoned"}
    prune(shop)
    with Journal(location, folder=shop.root) as later:
        assert marks(later, work[2]) == {"landing": "abandoned", "branch": "redis"}
        assert landings(later, work) == {"abandoned"}


@pytest.mark.parametrize(
    "steps",
    [
        ["merge --no-edit redis"],
        ["rebase main redis", "switch main", "merge redis"],
        ["cherry-pick main..redis"],
        ["merge --squash redis", "commit --no-edit"],
        ["merge --squash redis", "commit -m Reworded"],
    ],
    ids=" ".join,
)
def test_merged_work_loses_the_mark_for_good(notes, shop, steps):
    work = try_redis(notes, shop)
    assert landings(notes, work) == {"unmerged"}
    for step in steps:
        shop.git(*step.split())
    shop.write({"src/cache.py": "rewritten = True\n"}).commit("Start the cache again")
    assert landings(notes, work[2:3]) == landings(notes, work) == {None}
    shop.git("branch", "-D", "redis")
    assert landings(notes, work) == {None}
    prune(shop)
    assert landings(notes, work) == {None}


def test_what_a_branch_gains_after_its_squash_is_unmerged(notes, shop):
    work = try_redis(notes, shop)
    shop.git("merge", "--squash", "redis")
    shop.commit("Add a cache")
    shop.git("switch", "-q", "redis")
    more = shop.write({"src/evict.py": "policy = 'lru'\n"}).commit("Evict old sessions")
    shop.git("switch", "-q", "main")
    notes.ingest_git(wait=False)
    assert (landings(notes, work[2:]), landings(notes, [more])) == ({None}, {"unmerged"})


@pytest.mark.parametrize(
    "doubt", ["altered in review", "listed but moved", "tagged", "shallow", "pruned unseen"]
)
def test_work_is_not_called_abandoned_in_doubt(notes, shop, doubt):
    work = try_redis(notes, shop)
    if doubt == "altered in review":
        shop.write({"src/cache.py": CACHE.replace("(1)", "(7)") + "ttl = 5\n"}).commit("Cache")
    elif doubt == "listed but moved":
        listed = "Caching (#88)\n\n* Cache sessions in Redis\n\n* Keep sessions for longer"
        shop.write({"lib/store.py": "other = 1\n"}).commit(listed)
    elif doubt == "tagged":
        shop.git("tag", "-am", "A release", "v1", "redis")
    elif doubt == "shallow":
        (shop.root / ".git/shallow").write_text(shop.git("rev-parse", "main") + "\n")
    shop.git("branch", "-D", "redis")
    if doubt == "pruned unseen":
        prune(shop)
    assert landings(notes, work) == {None}


def test_work_squashed_into_another_branch_goes_the_way_of_that_branch(notes, shop):
    work = try_redis(notes, shop)
    shop.git("switch", "-qc", "develop")
    shop.git("merge", "--squash", "redis")
    shop.commit("Add a cache")
    shop.git("branch", "-D", "redis")
    assert landings(notes, work) == {None}
    shop.git("switch", "-q", "main")
    assert marks(notes, work[2]) == {"landing": "unmerged", "branch": "develop"}
    shop.git("merge", "develop")
    assert landings(notes, work) == {None}


def test_a_branch_that_came_and_went_unseen_is_known_from_the_reflog(notes, shop):
    work = try_redis(notes, shop, ingest=False)
    shop.git("branch", "-D", "redis")
    assert landings(notes, work) == {"abandoned"}


def test_commits_read_before_branches_were_followed_are_placed(notes, path, shop):
    work = try_redis(notes, shop)
    shop.git("branch", "-D", "redis")
    shop.git("reflog", "expire", "--expire=now", "--all")
    notes._context.personal.store.db.run("DELETE FROM backstory_checkpoints WHERE name = 'ledger'")
    with Journal(path, folder=shop.root) as upgraded:
        upgraded.ingest_git(wait=False)
        prune(shop)
        assert landings(upgraded, work[2:]) == {"abandoned"}


def test_a_branch_lives_on_in_a_remote_and_each_worktree_has_its_own_view(notes, path, shop):
    work = try_redis(notes, shop)
    shop.git("worktree", "add", "-q", str(other := shop.root.with_name("other")), "redis")
    with Journal(path, folder=other) as there:
        assert (landings(there, work), landings(notes, work)) == ({None}, {"unmerged"})
    shop.git("worktree", "remove", str(other))
    shop.git("update-ref", "refs/remotes/origin/redis", "redis")
    shop.git("branch", "-D", "redis")
    assert landings(notes, work) == {"unmerged"}


def test_a_clone_marks_a_branch_that_it_has_only_fetched(notes, path, shop):
    work = try_redis(notes, shop)
    shop.git("clone", "-q", ".", str(clone := shop.root.with_name("clone")))
    with Journal(path, folder=clone) as there:
        assert landings(there, work[2:]) == {"unmerged"}
        assert landings(there, work[:2]) == {"unmerged"}


def test_a_branch_name_that_is_used_again_keeps_its_work_apart(notes, shop):
    for month, merged in (("02", False), ("04", True), ("06", None)):
        shop.git("switch", "-qc", "fix")
        shop.write({f"{month}.py": f"month = {month!r}\n"}).commit(month, f"2025-{month}-01T12:00Z")
        shop.git("switch", "-q", "main")
        if merged:
            shop.git("merge", "fix")
        if merged is not None:
            shop.git("branch", "-D", "fix")
    times = [f"2025-{month}-01T{hour}:00Z" for month in ("02", "04", "06") for hour in (11, 13)]
    found = [marks(notes, turn_on(notes, shop, "fix", timestamp=at)).get("landing") for at in times]
    assert found == ["abandoned", "abandoned", None, None, "unmerged", "unmerged"]


def test_nothing_is_said_where_nothing_can_be_known(notes, path, shop, tmp_path):
    work = try_redis(notes, shop)
    shop.git("branch", "idea")
    unknown = [turn_on(notes, shop, name) for name in ("idea", "never-seen", "--all", "HEAD")]
    assert landings(notes, unknown) == {None}
    with Journal(path, folder=Checkout(tmp_path / "blog").root) as elsewhere:
        assert landings(elsewhere, work[:2]) == {None}
    shop.git("branch", "-m", "main", "no-usual-name")
    assert landings(notes, work) == {None}


def test_a_reverted_commit_links_to_its_revert_until_that_is_reverted(
    notes, shop, cli, monkeypatch
):
    commit = shop.write({"src/cache.py": CACHE}).commit("Cache sessions in Redis")
    shop.git("switch", "-qc", "undo")
    shop.git("revert", "--no-edit", "HEAD")
    revert = shop.git("rev-parse", "HEAD")
    notes.ingest_git(wait=False)
    assert landings(notes, [commit]) == {"reverted"}
    shop.git("switch", "-q", "main")
    assert landings(notes, [commit]) == {None}
    shop.git("merge", "undo")
    link = marks(notes, commit)["revertedBy"]
    assert link["sourceId"] == notes.get(link["id"])["entry"]["sourceId"] == revert
    monkeypatch.chdir(shop.root)
    assert f"reverted by {revert[:10]}" in cli("search", "Redis", "--mode", "fts").stdout
    shop.git("revert", "--no-edit", "HEAD")
    assert (landings(notes, [commit]), landings(notes, [revert])) == ({None}, {"reverted"})


@pytest.mark.parametrize("how", ["merge", "squash"])
def test_reverting_a_merge_reverts_the_work_in_it(notes, shop, how):
    work = try_redis(notes, shop)
    shop.git("merge", "--no-commit" if how == "merge" else "--squash", "redis")
    shop.commit("Add a cache")
    shop.git("revert", "--no-edit", *(["-m1"] if how == "merge" else []), "HEAD")
    assert landings(notes, work) == {"reverted"}


def test_reverts_are_found_in_a_history_of_many_pages_and_after_a_rebase(notes, shop, monkeypatch):
    monkeypatch.setattr(branches, "_PAGE", 2)
    early = shop.write({"a.py": "a = 1\n"}).commit("Add a")
    shop.git("revert", "--no-edit", "HEAD")
    shop.git("switch", "-qc", "side")
    shop.write({"b.py": "b = 1\n"}).commit("Add b", "2025-05-01T12:00:00Z")
    shop.git("revert", "--no-edit", "HEAD")
    shop.git("switch", "-q", "main")
    shop.write({"c.py": "c = 1\n"}).commit("Add c")
    shop.git("rebase", "-q", "main", "side")
    notes.ingest_git(wait=False)
    assert landings(notes, [early, shop.git("rev-parse", "HEAD^")]) == {"reverted"}


def test_a_discarded_value_ranks_under_the_merged_one_and_stays_findable(journal, shop):
    shop.write({"src/http.py": "TIMEOUT = 10\n"}).commit("Add a client")
    shop.git("switch", "-qc", "timeout")
    tried = shop.write({"src/http.py": "TIMEOUT = 120\n"}).commit("Set the request timeout to 120")
    journal.ingest_git()
    shop.git("switch", "-q", "main")
    shop.git("branch", "-D", "timeout")
    message = "Wait 30 seconds before a request times out\n\nThe gateway drops idle connections."
    merged = shop.write({"src/http.py": "TIMEOUT = 30\n"}).commit(message, "2031-01-01T00:00:00Z")
    journal.ingest_git()

    def found(query, **options):
        return [
            (h["sourceId"], h.get("landing")) for h in journal.search(query, **options)["entries"]
        ]

    question = "what is the request timeout set to?"
    assert found(question, mode="semantic")[0] == (tried, "abandoned")
    assert found(question)[:2] == [(merged, None), (tried, "abandoned")]
    assert found(question, limit=1) == [(merged, None)]
    assert found("did we try a timeout of 120?")[0] == (tried, "abandoned")


def test_the_brief_keeps_a_branchs_decisions_to_that_branch(notes, shop):
    try_redis(notes, shop)
    assert notes.brief()["decisions"] == []
    assert "Sessions are cached" not in notes.brief()["text"]
    assert "unmerged) Keep sessions for longer" in notes.brief()["text"]
    shop.git("switch", "-q", "redis")
    assert len(notes.brief()["decisions"]) == 1


def test_a_decision_that_only_a_branch_superseded_still_stands_elsewhere(notes, shop):
    decision = {"entry_type": "project_decision", "on_conflict": "keep"}
    kept = add(notes, "Sessions are kept in the database.", **decision)
    shop.git("switch", "-qc", "cache")
    first = add(notes, "Sessions are cached in Memcached.", supersedes=kept, **decision)
    tried = add(notes, "Sessions are cached in Redis.", supersedes=first, **decision)
    shop.write({"src/cache.py": CACHE}).commit("Cache sessions")

    def standing():
        return [one["id"] for one in notes.brief()["decisions"]]

    assert standing() == [tried]
    shop.git("switch", "-q", "main")
    assert standing() == [kept]
    assert f"its successor #{tried} has not landed" in notes.brief()["text"]
    assert notes.search("Redis", mode="fts")["entries"][0]["stillStands"] == [kept]
    shop.git("merge", "cache")
    assert standing() == [tried]


def test_while_no_branch_moves_marking_needs_no_command_and_no_time(notes, path, shop, monkeypatch):
    work = try_redis(notes, shop)
    time.sleep(0.05)
    assert landings(notes, work) == {"unmerged"}
    with Journal(path, folder=shop.root) as another:
        another.recent(tags=["none"])
        monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("ran a command"))
        assert landings(Host(another).marking_within(0), work) == {"unmerged"}


def test_a_new_commit_is_compared_only_with_branches_that_it_may_copy(
    sqlite_journal, shop, monkeypatch
):
    tips = []
    for n in range(6):
        shop.git("switch", "-qc", f"try-{n}", "main")
        shop.write({f"src/try{n}.py": f"limit = {n}\n", "NEWS": f"Idea {n}\n"}).commit(f"Try {n}")
        tips.append(shop.write({f"src/more{n}.py": f"more = {n}\n"}).commit(f"Go on with {n}"))
    shop.git("switch", "-q", "main")
    journal = Host(sqlite_journal).working_in(shop.root)
    journal.ingest_git(wait=False)
    compared, find_copies = [], branches.find_copies

    def counted(root, work, *others):
        compared.append(work[-1].hash)
        return find_copies(root, work, *others)

    monkeypatch.setattr(branches, "find_copies", counted)
    # By its lines, by its first commit's lines, and by its message alone.
    shop.git("merge", "--squash", "try-1")
    shop.commit("Adopt the second idea")
    shop.write({"src/try2.py": "limit = 2\n"}).commit("Take part of the third")
    shop.write({"NEWS": "Reworked\n"}).commit("Rework (#7)\n\n* Go on with 3")
    journal.ingest_git(wait=False)
    assert sorted(compared) == sorted(tips[1:4])
    marked = [marks(journal, tip).get("landing") for tip in tips]
    assert [marked[n] for n in (0, 1, 4, 5)] == ["unmerged", None, "unmerged", "unmerged"]
