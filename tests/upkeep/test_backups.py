"""Backing up and restoring."""

import os
import stat
import threading
from pathlib import Path

import pytest
from support.journals import add, fill, texts
from support.old_files import old_file, old_search, sql
from support.running import run_process

from backstory import Journal
from backstory.errors import InvalidInput, NotFound


def test_a_restore_goes_back_and_can_itself_be_undone(journal, location):
    add(journal, "Pelicans nest here", tags=["birds"])
    backup = journal.backup("first")
    assert os.name == "nt" or stat.S_IMODE(Path(backup["path"]).stat().st_mode) == 0o600
    journal.update(1, content="Herons nest here")
    add(journal, "Otters hold hands")
    with Journal(location) as server:
        assert texts(server.search("herons"))[0] == "Herons nest here"
        reply = journal.restore(backup["filename"], confirm=True)
        assert (reply["previousEntryCount"], reply["newEntryCount"]) == (2, 1)
        assert texts(server.search("sea birds", mode="semantic")) == ["Pelicans nest here"]
        assert texts(server.search("otters", mode="fts")) == []
        assert add(server, "Written afterwards") == 3
    assert journal.doctor()["success"]
    journal.restore(reply["safetyBackup"], confirm=True)
    assert texts(journal.recent()) == ["Otters hold hands", "Herons nest here"]


def test_pruning_keeps_the_newest(journal):
    assert journal.backups()["total"] == 0
    names = [journal.backup(name)["filename"] for name in ("c", "a", "b")]
    folder = Path(journal.backups()["backupsDirectory"])
    for age, name in enumerate(reversed(names)):
        os.utime(folder / name, (1e9 - age, 1e9 - age))
    (folder / "notes.txt").touch()
    assert journal.prune_backups(2)["deleted"] == names[:1]
    assert [one["filename"] for one in journal.backups()["backups"]] == names[:0:-1]
    assert (folder / "notes.txt").exists()
    with pytest.raises(InvalidInput):
        journal.prune_backups(0)


def test_a_name_is_only_a_name_and_is_never_reused(sqlite_journal, path):
    sqlite_journal.backup("taken")
    for name in ("../up", "a/b", "a\\b", ".hidden", "NUL", "c:d", "taken", "taken.db", "数" * 99):
        with pytest.raises(InvalidInput):
            sqlite_journal.backup(name)
    (path.parent / "backups/link.db").symlink_to(old_file(path.parent / "elsewhere.db"))
    for name in ("../elsewhere.db", str(path.parent / "elsewhere.db"), "link.db", "absent.db"):
        with pytest.raises((InvalidInput, NotFound)):
            sqlite_journal.restore(name, confirm=True)
    with pytest.raises(InvalidInput, match="confirm"):
        sqlite_journal.restore("taken.db", confirm=False)


@pytest.mark.parametrize("fault", ["empty", "text", "cut", "garbled", "foreign", "newer"])
def test_a_bad_backup_is_refused_and_the_journal_stays(sqlite_journal, fault):
    backup = Path(sqlite_journal.backup("bad")["path"])
    whole = backup.read_bytes()
    add(sqlite_journal, "Still here")
    spoilt = {"text": b"words " * 999, "cut": whole[:50_000], "newer": whole}
    spoilt["garbled"] = whole[:8192] + b"\xff" * 8192 + whole[16384:]
    backup.write_bytes(spoilt.get(fault, b""))
    if fault in ("foreign", "newer"):
        sql(backup, "CREATE TABLE other (a); PRAGMA user_version = 99")
    with pytest.raises(InvalidInput, match=r"bad\.db cannot be restored"):
        sqlite_journal.restore("bad.db", confirm=True)
    assert texts(sqlite_journal.recent()) == ["Still here"]
    assert sqlite_journal.backups()["total"] == 1


def test_a_backup_in_the_old_format_with_other_pages_is_restored(sqlite_journal, path, tmp_path):
    add(sqlite_journal, "Replaced")
    backup = old_file(tmp_path / "old.db")
    before = backup.read_bytes()
    assert sql(backup, "PRAGMA page_size") != sql(path, "PRAGMA page_size")
    assert sqlite_journal.restore(backup, confirm=True)["newEntryCount"] == 2
    new = add(sqlite_journal, "Another walrus")
    assert sqlite_journal.search("walrus", mode="fts")["count"] == 2
    assert old_search(path, "walrus") == [3, new]
    assert backup.read_bytes() == before


def test_a_revoked_token_stays_revoked(sqlite_journal, path):
    sql(path, "INSERT INTO backstory_access_tokens VALUES ('d', 'a reader', 'read', 'then', NULL)")
    sqlite_journal.backup("before")
    sql(path, "UPDATE backstory_access_tokens SET revoked_at = 'now'")
    sqlite_journal.restore("before", confirm=True)
    assert sql(path, "SELECT revoked_at FROM backstory_access_tokens") == [("now",)]


def test_no_write_is_lost_or_torn_while_backups_and_restores_run(sqlite_journal, path):
    stop, acknowledged = threading.Event(), []

    def write():
        with Journal(path) as writer:
            while not stop.is_set():
                text = f"Note {len(acknowledged)}"
                add(writer, text, tags=["a", "b"])
                acknowledged.append(text)

    add(sqlite_journal, "Loads the model", tags=["a", "b"])
    thread = threading.Thread(target=write)
    thread.start()
    try:
        while len(acknowledged) < 20 and thread.is_alive():
            sqlite_journal.restore(sqlite_journal.backup()["filename"], confirm=True)
    finally:
        stop.set()
        thread.join()
    kept = set()
    for file in (path, *(path.parent / "backups").glob("*.db")):
        rows = sql(file, "SELECT content FROM memory_journal")
        assert sql(file, "SELECT count(*) FROM entry_tags") == [(2 * len(rows),)]
        kept |= {text for (text,) in rows}
    assert len(acknowledged) >= 20
    assert kept >= set(acknowledged)
    assert sqlite_journal.doctor()["success"]


@pytest.mark.parametrize("damage", ["header", "schema", "entries", "cut"])
def test_doctor_and_restore_work_on_a_wrecked_file(cli, path, damage):
    with Journal(path) as journal:
        fill(journal, [f"Note {number}" for number in range(50)], wait=False)
    assert cli("backup", "--name", "good").exit_code == 0
    data = bytearray(path.read_bytes())
    if damage == "cut":
        del data[len(data) // 2 :]
    else:
        start = {"header": 0, "schema": 100, "entries": 8192}[damage]
        data[start : start + 4000] = b"\xff" * 4000
    path.write_bytes(data)
    for result in (cli("doctor"), cli("doctor", "--fix")):
        assert result.exit_code == 1
        assert 'backstory restore "good.db"' in result.stdout
    assert "good.db" in cli("backup", "list").stdout
    reply = cli("restore", "good.db", "--json").reply
    assert (path.parent / "backups" / reply["safetyBackup"]).read_bytes() == data
    assert cli("stats", "--json").reply["totalEntries"] == 50
    assert cli("doctor").exit_code == 0
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]


def test_restore_brings_back_a_lost_file_but_spares_another_programs(cli, path):
    cli("add", "Worth keeping")
    backup = cli("backup", "--json").reply["path"]
    path.unlink()
    assert cli("backup").exit_code == 1
    assert cli("restore", backup).exit_code == 0
    assert texts(cli("recent", "--json").reply) == ["Worth keeping"]
    path.unlink()
    sql(path, "CREATE TABLE other (a)")
    before = path.read_bytes()
    assert cli("restore", backup).exit_code == 1
    assert path.read_bytes() == before


def test_an_open_server_carries_on_after_a_damaged_file_is_restored(sqlite_journal, path):
    add(sqlite_journal, "Pelicans nest here")
    sqlite_journal.backup("good")
    sql(path, "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = 'x' WHERE name = 'tags'")
    assert run_process("--db", path, "restore", "good.db").returncode == 0
    add(sqlite_journal, "Pelicans left")
    with Journal(path) as another:
        assert another.search("pelicans", mode="fts")["count"] == 2
        assert another.doctor()["success"]


def test_the_backup_command_lists_and_prunes(cli):
    cli("add", "A note")
    names = [cli("backup", "--json").reply["filename"] for _ in range(3)]
    assert cli("backup", "--keep-count", 1).exit_code == 2
    assert cli("backup", "prune", "--keep-count", 1).exit_code == 0
    assert [name in cli("backup", "list").stdout for name in names] == [False, False, True]
