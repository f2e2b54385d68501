"""Importing claude-mem's database."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support.checkouts import Checkout
from support.transcripts import Claude

from backstory import Journal
from backstory.model import Filter

TIME, SHOP = "2025-06-15T15:06:40.000Z", "example.com/acme/shop"
TABLES = {
    "sdk_sessions": "content_session_id, memory_session_id, project",
    "observations": "memory_session_id, project, type, title, narrative, facts, concepts,"
    " files_read, created_at",
    "session_summaries": "memory_session_id, project, request, next_steps, created_at",
    "user_prompts": "content_session_id, prompt_text, created_at",
    "tool_uses": "content_session_id, cwd",
}


def database(path, *sessions):
    """Each session is an id, a project's name and a file that it read."""
    with closing(sqlite3.connect(path)) as db, db:

        def add(table, *values):
            db.execute(f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})", values)

        for table, columns in TABLES.items():
            db.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {columns})")
        for thread, name, file in sessions:
            lists = [json.dumps([one]) for one in ("Totals are ints", "money", str(file))]
            add("sdk_sessions", thread, f"m{thread}", name)
            add(
                "observations",
                f"m{thread}",
                name,
                "decision",
                "Cents",
                "Floats drift.",
                *lists,
                TIME,
            )
            add("session_summaries", f"m{thread}", name, "Fix rounding", "Migrate", TIME)
            add("user_prompts", thread, "Why cents?", TIME)
    return path


def stored(journal):
    return journal._context.personal.store.entries.after(0, Filter(), 1000)


@pytest.fixture
def shop(tmp_path):
    return Checkout(tmp_path.resolve() / "shop", {"cart.py": ""}).root


def test_all_of_it_comes_with_its_project_and_date_and_only_once(journal, shop, tmp_path):
    file = database(tmp_path / "claude-mem.db", ("s1", "shop", shop / "cart.py"))
    before = file.read_bytes()
    assert journal.import_path(file, wait=False)["created"] == 3
    decision, summary, prompt = entries = stored(journal)
    assert (decision.title, decision.content) == ("Cents", "Floats drift.\n\n- Totals are ints")
    assert (decision.entry_type, decision.tags) == ("project_decision", ("money",))
    assert decision.files == ("cart.py",)
    assert summary.content == "Request: Fix rounding\n\nNext steps: Migrate"
    assert summary.role == "assistant"
    assert (prompt.content, prompt.role, prompt.content_type) == ("Why cents?", "user", "message")
    assert {(one.project, one.timestamp, one.thread) for one in entries} == {(SHOP, TIME, "s1")}
    for again in (file, shutil.copy(file, tmp_path / "copy.db")):
        reply = journal.import_path(again, wait=False)
        assert (reply["created"], reply["updated"]) == (0, 0)
    assert file.read_bytes() == before


def test_a_name_that_fits_no_one_repository_is_given_to_none(location, shop, tmp_path):
    sessions = [("s1", "shop/fix-tax", "a.py"), ("s2", "blog", "a.py"), ("s3", "", "a.py")]
    file = database(tmp_path / "claude-mem.db", *sessions)
    with Journal(location, folder=shop) as journal:
        assert "claude-mem/blog" in journal.import_path(file, wait=False)["hint"]
        projects = {(one.thread, one.project) for one in stored(journal)}
        assert projects == {("s1", SHOP), ("s2", "claude-mem/blog"), ("s3", "claude-mem/unknown")}
        hits = journal.search("floats", mode="fts")["entries"]
        assert [hit["thread"] for hit in hits] == ["s1"]
        journal.move_project("claude-mem/blog", SHOP)
        reply = journal.import_path(file, wait=False)
        assert (reply["created"], reply["updated"]) == (0, 0)
        assert len(journal.search("floats", mode="fts")["entries"]) == 2


def test_a_recorded_folder_counts_for_more_than_its_name(location, shop, tmp_path):
    (other := tmp_path.resolve() / "client" / "shop").mkdir(parents=True)
    file = database(tmp_path / "claude-mem.db", ("s1", "shop", "a.py"))
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("INSERT INTO tool_uses VALUES (1, 's1', ?)", (str(other),))
    with Journal(location, folder=shop) as journal:
        journal.import_path(file, wait=False)
        assert {one.project for one in stored(journal)} == {str(other)}


def test_it_brings_no_second_prompt_and_nothing_that_is_kept_out(journal, shop, tmp_path):
    marked = Checkout(tmp_path.resolve() / "bank", {".nobackstory": ""}).root
    for thread, prompt in (("read", "Why cents?"), ("private", "This is off the record.")):
        talk = Claude(thread, shop).user(prompt).save(tmp_path / f"{thread}.jsonl")
        journal.ingest_transcripts(talk, wait=False)
    sessions = [
        ("read", "old", "a.py"),
        ("private", "shop", "a.py"),
        ("s", "bank", marked / "a.py"),
    ]
    journal.import_path(database(tmp_path / "claude-mem.db", *sessions), wait=False)
    found = [(one.thread, one.project, one.content_type) for one in stored(journal)]
    assert found == [("read", SHOP, kind) for kind in ("message", "note", "note")]
