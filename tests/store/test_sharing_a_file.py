import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.journals import add, fill, ids
from support.running import run_process

from backstory import BackstoryError, Journal


@pytest.fixture
def shell(sqlite_journal, path):
    """Plain SQL from another SQLite, with foreign keys off as in the sqlite3 shell."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        yield connection.execute


def test_another_process_is_seen_by_the_next_search(journal, location):
    add(journal, "Lunch is at noon.")
    assert journal.search("webhooks", tags=["net"])["count"] == 0
    run_process(
        "--db", location, "add", "Webhooks are retried five times.", "--tag", "net", check=True
    )
    assert ids(journal.search("how often do we resend callbacks", tags=["net"])) == [2]


def test_rows_written_in_plain_sql_are_picked_up(sqlite_journal, shell):
    journal = sqlite_journal
    add(journal, "Lunch is at noon.")
    journal.search("warm the vectors")
    shell(
        "INSERT INTO memory_journal (entry_type, content, timestamp) VALUES (?, ?, ?)",
        ("other", "The printer jams on humid days.", "2025-10-04 16:45:30"),
    )
    assert ids(journal.between("2025-10-04", "2025-10-04")) == [2]
    assert ids(journal.semantic_search("paper gets stuck")) == [2]
    assert journal.get(2)["entry"]["timestamp"] == "2025-10-04T16:45:30.000Z"
    shell("UPDATE memory_journal SET content = 'The lift is out of order.' WHERE id = 2")
    assert ids(journal.semantic_search("broken elevator")) == [2]
    assert journal.search("printer", mode="fts")["count"] == 0
    journal.link(1, 2)
    shell("DELETE FROM memory_journal WHERE id = 2")
    assert journal.search("lift", mode="fts")["count"] == 0
    assert shell("PRAGMA foreign_key_check").fetchall() == []


def test_a_row_put_in_under_an_old_id_is_picked_up(sqlite_journal, shell, path):
    fill(sqlite_journal, ["One", "Two", "Three"])
    shell("DELETE FROM memory_journal WHERE id = 2")
    with Journal(path) as journal:
        journal.search("warm the vectors")
        shell("REPLACE INTO memory_journal (id, entry_type, content) VALUES (2, 'other', 'Kiwi')")
        assert ids(journal.search("kiwi"))[0] == 2


def test_a_reader_far_behind_the_change_log_reloads(sqlite_journal, shell):
    entry_id = add(sqlite_journal, "A note.", entry_type="other")
    assert sqlite_journal.search("note", entry_type="learning")["count"] == 0
    shell("UPDATE memory_journal SET entry_type = 'learning'")
    shell(
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 22000)
           INSERT INTO backstory_changes (entry_id) SELECT 999 FROM n"""
    )
    assert ids(sqlite_journal.search("note", entry_type="learning")) == [entry_id]


def test_racing_writers_cannot_both_add_the_same_fact(location):
    def write(number):
        with Journal(location) as journal:
            try:
                return journal.add(f"We deploy on Tuesdays{'!' * number}", entry_type="pattern")[
                    "success"
                ]
            except BackstoryError as error:
                return error.code

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(write, range(4)))
    assert sorted(results, key=str) == ["MEMORY_CONFLICT"] * 3 + [True]


@pytest.mark.parametrize(
    ("setup", "named"),
    [("CREATE TABLE recipes (name)", "not a journal"), (None, "not a SQLite database")],
)
def test_a_file_that_is_not_a_journal_is_refused_untouched(path, setup, named):
    if setup:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(setup)
    else:
        path.write_text("Shopping list: eggs, flour, and a good deal more besides.\n" * 9)
    before = path.read_bytes()
    with pytest.raises(BackstoryError, match=named):
        Journal(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_newer_format_is_refused_untouched(path):
    Journal(path).close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(BackstoryError, match="Upgrade"):
        Journal(path)
    assert path.read_bytes() == before


def test_a_url_of_another_kind_is_not_taken_for_a_path(home):
    with pytest.raises(BackstoryError, match="postgresql://") as refusal:
        Journal("postgresql+psycopg://user:hunter2@localhost/team")
    assert "hunter2" not in str(refusal.value)
    assert not list(home.iterdir())
