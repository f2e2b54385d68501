"""Opening memory-journal-mcp's files, and sharing them with it afterwards."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.journals import add, ids
from support.old_files import CORRUPTIONS, START_UP, VARIANTS, old_file, old_search, sql

from backstory import Journal
from backstory.errors import NotFound, PermissionDenied, StorageError


def dump(path):
    return sql(path, "SELECT sql FROM sqlite_schema ORDER BY name; SELECT * FROM memory_journal")


def found(journal, word):
    return ids(journal.search(word, mode="fts"))


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_kind_of_file_is_backed_up_and_keeps_its_entries(path, variant):
    before = dump(old_file(path, variant))
    with Journal(path) as journal:
        entry = journal.get(3)
        assert entry["entry"]["timestamp"] == "2025-10-04T16:45:30.000Z"
        assert entry["entry"]["tags"] == ["import", "bug"]
        assert found(journal, "walrus") == ids(journal.between("2025-10-04", "2025-10-04")) == [3]
        if variant != "first":
            assert [link["fromEntryId"] for link in entry["relationships"]] == [7]
            assert found(journal, "llamas") == []
            journal.undelete(8)
        assert found(journal, "llamas") == [8]
        assert add(journal, "Something new", tags=["import"]) == 9
        assert journal.doctor()["success"]
    Journal(path).close()
    (backup,) = (path.parent / "backups").iterdir()
    assert dump(backup) == before
    assert os.name == "nt" or stat.S_IMODE(backup.stat().st_mode) == 0o600


def test_a_migration_that_fails_changes_nothing(path):
    old_file(path, then="CREATE TABLE backstory_changes (in_the_way)")
    before = dump(path)
    with pytest.raises(StorageError):
        Journal(path)
    assert dump(path) == before


def test_no_backup_means_no_migration(path):
    before = dump(old_file(path))
    (path.parent / "backups").touch()
    with pytest.raises(StorageError, match="Cannot write the backup"):
        Journal(path)
    assert dump(path) == before


def test_servers_that_start_together_migrate_once(path):
    old_file(path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Journal(path).close(), range(4)))
    assert len(list((path.parent / "backups").iterdir())) == 1


@pytest.mark.parametrize(
    ("variant", "index"), [("version_7", "fts_content"), ("documented", "memory_journal_fts")]
)
def test_its_keyword_index_follows_our_writes(path, variant, index):
    with Journal(old_file(path, variant)) as journal:
        new = add(journal, "Pelicans nest here")
        assert old_search(path, "pelicans", index) == [new]
        journal.update(new, content="Herons nest here")
        assert (old_search(path, "pelicans", index), old_search(path, "herons", index)) == (
            [],
            [new],
        )
        journal.delete(new)
        assert old_search(path, "herons", index) == []
        journal.undelete(new)
        assert old_search(path, "herons", index) == [new]
        journal.delete(new)
        journal.delete(new, permanent=True)
        assert (old_search(path, "herons", index), old_search(path, "walrus", index)) == ([], [3])


def test_what_it_writes_afterwards_is_picked_up(path):
    with Journal(old_file(path)) as journal:
        add(journal, "Ours")
        sql(
            path,
            f"""{START_UP}
            INSERT INTO memory_journal (entry_type, content) VALUES ('other', 'Otters hold hands');
            UPDATE memory_journal SET content = 'Now about badgers' WHERE id = 9;
            DELETE FROM memory_journal WHERE id = 3""",
        )
        for word, expected in (("otters", [10]), ("badgers", [9]), ("walrus", [])):
            assert found(journal, word) == old_search(path, word) == expected
        assert journal.doctor()["success"]


@pytest.mark.parametrize("reopened", [False, True])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_its_triggers_never_fail_our_writes(path, corruption, reopened):
    journal = Journal(path)
    first = add(journal, "Written before it came")
    sql(path, START_UP)
    for write in (
        lambda opened: opened.add("Pelicans nest here"),
        lambda opened: opened.update(first, content="Edited"),
        lambda opened: opened.delete(first),
        lambda opened: opened.delete(first, permanent=True),
    ):
        sql(path, CORRUPTIONS[corruption])
        if reopened:
            journal.close()
            journal = Journal(path)
        assert write(journal)["success"]
    with journal:
        assert found(journal, "pelicans") == old_search(path, "pelicans") == [2]


def test_a_failed_write_leaves_later_ones_indexed(path):
    Journal(old_file(path)).close()
    with Journal(path) as journal:
        with pytest.raises(NotFound):
            journal.update(404, content="Nothing")
        new = add(journal, "Pelicans nest here")
        assert found(journal, "pelicans") == old_search(path, "pelicans") == [new]


def test_other_triggers_still_run(path):
    audit = """CREATE TABLE audit (seen); CREATE TRIGGER audited AFTER INSERT ON memory_journal
               BEGIN INSERT INTO audit VALUES (new.id); END"""
    with Journal(old_file(path, then=audit)) as journal:
        assert [(add(journal, "Watched"),)] == sql(path, "SELECT * FROM audit")


@pytest.mark.parametrize("variant", ["documented", "later"])
def test_a_permanent_delete_leaves_no_trace_in_its_tables(path, variant):
    with Journal(old_file(path, variant)) as journal:
        journal.delete(3, permanent=True)
        for file in path.parent.glob(f"{path.name}*"):
            assert b"walru" not in file.read_bytes()
    if variant == "later":
        kept = sql(
            path, "SELECT content FROM entry_revisions; SELECT data FROM analytics_snapshots"
        )
        assert kept == [("Brokers",), ("not JSON",)]


def test_later_columns_are_kept_and_filled_by_their_defaults(path):
    with Journal(
        old_file(path, "later", "UPDATE memory_journal SET is_archived = id = 7")
    ) as journal:
        journal.update(7, content="Edited")
        add(journal, "New")
    rows = sql(path, "SELECT id, is_archived, workspace_id FROM memory_journal WHERE id IN (7, 9)")
    assert rows == [(7, 1, "default"), (9, 0, "default")]


@pytest.mark.parametrize(
    ("column", "value", "is_shared"),
    [
        ("author TEXT", "a reviewer", True),
        ("Title TEXT", "A heading", True),
        ("version INTEGER NOT NULL DEFAULT 1", 4, True),
        ("metadata TEXT", '{"a": 1}', True),
        ("metadata TEXT", "free text", False),
        ("updated_at TEXT NOT NULL DEFAULT ''", "2025-10-08T00:00:00.000Z", False),
        ("content_type TEXT DEFAULT 'text/plain'", "text/markdown", False),
        ("uuid TEXT", "00000000-0000-4000-8000-000000000000", False),
        ("project TEXT", "theirs", False),
        ("superseded_at TEXT", "never", False),
        ("version TEXT", "v2", False),
    ],
)
def test_a_column_named_like_ours_loses_nothing_and_hides_nothing(path, column, value, is_shared):
    name = column.split()[0].lower()
    old_file(path, then=f"ALTER TABLE memory_journal ADD COLUMN {column}")
    sql(path, f"UPDATE memory_journal SET {name} = ?", (value,))
    with Journal(path) as journal:
        add(journal, "New")
        journal.update(7, content="Edited")
        assert ids(journal.recent(project="another")) == [9, 7, 3]
    kept = name if is_shared else f"{name}_before_backstory"
    assert sql(path, f"SELECT {kept} FROM memory_journal WHERE id = 3") == [(value,)]


def test_a_column_that_we_could_never_fill_is_refused_untouched(path):
    sql(path, "CREATE TABLE memory_journal (id, entry_type, content, timestamp, tenant NOT NULL)")
    before = path.read_bytes()
    with pytest.raises(StorageError, match=r"tenant.*backstory import"):
        Journal(path)
    assert path.read_bytes() == before


def test_read_only_serves_an_old_file_without_migrating_it(path):
    before = old_file(path).read_bytes()
    with Journal(path, read_only=True) as journal:
        reply = journal.search("message bus comparison")
        assert (ids(reply)[0], reply.get("degraded")) == (7, None)
        for write in (
            lambda: journal.add("New"),
            lambda: journal.update(3, content="Edited"),
            lambda: journal.link(3, 7),
            lambda: journal.collect("set", [3]),
            lambda: journal.delete(3, permanent=True),
            lambda: journal.restore("any.db", confirm=True),
            lambda: journal.prune_backups(),
        ):
            with pytest.raises(PermissionDenied):
                write()
    assert path.read_bytes() == before
    assert not (path.parent / "backups").exists()
