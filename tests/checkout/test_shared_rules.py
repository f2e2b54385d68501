"""Rules that several features apply: what a revert is, whose path it is, and what history is."""

import json

import pytest
from support.journals import add, fill, ids
from support.running import run_cli
from support.transcripts import Claude

from backstory import Journal
from backstory.checkout.git import revert_in

HASH = "0123456789abcdef0123456789abcdef01234567"
LINE = f"This reverts commit {HASH}."


@pytest.fixture
def touch(location, shop):
    def run(name):
        call = {"tool_name": "Read", "tool_input": {"file_path": str(shop.root / name)}}
        payload = json.dumps({"session_id": name, "cwd": str(shop.root), **call})
        return run_cli("--db", location, "hook", "PostToolUse", stdin=payload).stdout

    return run


def decide(journal, text, *files):
    return add(journal, text, entry_type="project_decision", on_conflict="keep", files=[*files])


@pytest.mark.parametrize(
    ("message", "is_revert", "taken_back"),
    [
        (f'Revert "Add a cache"\n\n{LINE}', True, 1),
        ('Revert "Add a cache" (#12)', True, 0),
        ("revert: add a cache", True, 0),
        ("Reverted the cache", True, 0),
        (f"Drop the cache\n\n* too slow\n* it leaks\n\n{LINE}", True, 1),
        (f"Partially revert the cache\n\n{LINE}", True, 0),
        ("Revertible migrations", False, 0),
        ("Revert-safe migrations", False, 0),
        ("Add undo\n\nUnlike git, this reverts commit by commit.", False, 0),
        (f'Add search (#7)\n\n* Add an index\n\n* Revert "Add an index"\n\n{LINE}', False, 1),
        (f"Add search (#7)\n\n* Add an index\n\n* Drop the index\n\n{LINE}", False, 1),
        (f'Squashed commit of the following:\n\n    Revert "Add"\n\n    {LINE}', False, 0),
    ],
)
def test_what_a_revert_is(message, is_revert, taken_back):
    assert revert_in(message) == (is_revert, [(HASH, False)] * taken_back)


def test_the_file_hook_gives_only_real_reverts(journal, shop, touch):
    squash = f'Add search (#7)\n\n* Revert "Add an index"\n\n{LINE}'
    for message in ("Revert the retries", "Revertible migrations", squash):
        shop.write({"Makefile": message}).commit(message)
    journal.ingest_git()
    told = touch("Makefile")
    assert [one in told for one in ("retries", "migrations", "search")] == [True, False, False]


@pytest.mark.parametrize("way", ["committed", "staged", "by hand"])
def test_a_decision_follows_its_file(notes, path, shop, way):
    number = decide(notes, "Never open more than ten connections", "src/db/pool.py")
    decide(notes, "Only queries belong in this folder", "src/db")
    if way == "by hand":
        (shop.root / "src/db/pool.py").rename(shop.root / "src/lending.py")
    else:
        shop.git("mv", "src/db/pool.py", "src/lending.py")
    if way == "committed":
        shop.commit()
    call = {"tool_name": "Read", "tool_input": {"file_path": str(shop.root / "src/lending.py")}}
    payload = json.dumps({"session_id": "s", "cwd": str(shop.root), **call})
    told = run_cli("--db", path, "hook", "PostToolUse", stdin=payload).stdout
    assert ("ten connections" in told, "Only queries" in told) == (True, False)
    assert number in [entry.get("id") for entry in notes.why("src/lending.py")["entries"]]


def test_a_note_on_a_reused_path_stays_with_the_new_file(journal, shop, touch):
    shop.git("mv", "src/db/pool.py", "src/lending.py")
    shop.commit(date="2025-02-01T12:00:00Z")
    shop.write({"src/db/pool.py": "threads = 4\n"}).commit()
    decide(journal, "Four threads are enough", "src/db/pool.py")
    assert (touch("src/lending.py"), "Four threads" in touch("src/db/pool.py")) == ("", True)


@pytest.mark.parametrize(
    ("given", "recorded"),
    [
        ("src/index.ts", "packages/api/src/index.ts"),
        ("src\\index.ts", "packages/api/src/index.ts"),
        ("src/unwritten.ts", "packages/api/src/unwritten.ts"),
        ("./unwritten.ts", "packages/api/unwritten.ts"),
        ("../../Makefile", "Makefile"),
        ("Makefile", "Makefile"),
        ("src/billing.py", "src/billing.py"),
        ("packages/api/src/index.ts", "packages/api/src/index.ts"),
        ("../../../outside.ts", "../../../outside.ts"),
    ],
)
def test_a_path_given_in_a_subfolder_is_recorded_from_the_root(path, shop, given, recorded):
    shop.write({"packages/api/src/index.ts": "export {}\n"})
    with Journal(path, folder=shop.root / "packages/api") as journal:
        entry = journal.add("Routes load lazily", files=[given])["entry"]
        edited = journal.update(add(journal, "Errors are JSON"), files=[given])["entry"]
        assert entry["files"] == edited["files"] == [recorded]
        assert ids(journal.search("routes", mode="fts", file=given)) == [entry["id"]]


def test_an_edit_in_a_subfolder_keeps_the_paths_that_were_there(notes, path, shop):
    number = decide(notes, "Builds use make", "Makefile")
    shop.write({"packages/api/Makefile": "all:\n", "packages/api/app.py": ""})
    with Journal(path, folder=shop.root / "packages/api") as journal:
        edited = journal.update(number, files=["Makefile", "app.py"])["entry"]
    assert edited["files"] == ["Makefile", "packages/api/app.py"]


def test_why_explains_a_line_that_is_all_private(notes, shop):
    commit = shop.write({"pom.xml": "<private>true</private>\n"}).commit("<private>Hide</private>")
    (entry,) = notes.why("pom.xml:1")["entries"]
    assert (entry["sourceId"], "Hide" in entry["content"]) == (commit, False)


def test_a_blockers_tag_may_be_spelled_in_any_way(journal):
    tags = ["#blocker", "BLOCKER", "#Blocked", "blockers"]
    fill(journal, [{"content": f"Tagged {tag}", "tags": [tag]} for tag in tags])
    listed = {item["content"] for item in journal.brief()["blockers"]}
    assert listed == {f"Tagged {tag}" for tag in tags[:3]}


def test_a_conversation_is_stale_after_a_removal_but_not_a_rename(notes, shop, tmp_path):
    talk = Claude(folder=shop.root).user("Where is lending?").assistant("Lent in src/db/pool.py.")
    talk.user("And tax?").assistant("Rounded in src/billing.py.")
    notes.ingest_transcripts(talk.save(tmp_path / "talk.jsonl"))
    shop.git("mv", "src/db/pool.py", "src/lending.py")
    shop.write({"src/billing.py": None}).commit()
    lent, rounded = (notes.search(word, mode="fts")["entries"][0] for word in ("Lent", "Rounded"))
    assert ("stale" in lent, lent["gone"]["renamedTo"]) == (False, "src/lending.py")
    assert rounded["stale"]["files"] == ["src/billing.py"]
