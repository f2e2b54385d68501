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
from backstory.journal.host import Host
from backstory.upkeep.access import grant_of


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


def names(reply):
    return sorted(one["filename"] for one in reply["backups"])


def test_two_journals_in_one_folder_each_have_their_own_backups(path, cli):
    team = ("--team-db", path.with_name("team.db"))
    with Journal(path, team_db=team[1]) as journal:
        add(journal, "Shared", share_with_team=True)
        add(journal, "Mine alone")
        made = {
            source: [journal.backup(name, source=source)["filename"] for name in (None, "nightly")]
            for source in ("team", "personal")
        }
        for source, own in made.items():
            assert names(journal.backups(source=source)) == sorted(own)
        assert journal.prune_backups(1)["deleted"] == made["personal"][:1]
        assert journal.backups(source="team")["total"] == 2
        assert journal.restore("nightly", confirm=True)["newEntryCount"] == 2
    for given in (made["team"][0], path.parent / "backups" / made["team"][1]):
        refused = cli(*team, "restore", given, "--yes")
        assert (refused.exit_code, "another journal" in refused.stderr) == (1, True)
    assert cli("stats", "--json").reply["totalEntries"] == 2
    reply = cli("restore", made["team"][0], "--yes", "--other-journal", "--json").reply
    assert (reply["newEntryCount"], "team.db" in reply["warning"]) == (1, True)


def test_backups_that_do_not_say_whose_they_are_stay_listed_and_are_never_pruned_in_doubt(path):
    with Journal(path) as journal, Journal(path.with_name("team.db")) as team:
        for owner, name in ((journal, "mine"), (team, "theirs"), (team, None)):
            add(owner, f"Before {name}")
            sql(
                owner.backup(name)["path"],
                "DELETE FROM backstory_metadata WHERE name = 'backup_of'",
            )
    old_file(path.parent / "backups" / "backup_2025-10-04.db")
    with Journal(path) as journal:
        listed = {one["filename"]: one.get("journal") for one in journal.backups()["backups"]}
        assert listed == {"mine.db": None, "backup_2025-10-04.db": "unknown"}
        assert journal.restore("mine", confirm=True)["newEntryCount"] == 1
        assert "whose" in journal.restore("backup_2025-10-04", confirm=True)["warning"]
        assert "backup_2025-10-04.db" in journal.prune_backups(1)["hint"]
    kept = {file.name for file in path.parent.glob("backups/*.db")}
    assert kept > {"theirs.db", "backup_2025-10-04.db"}
    assert sorted(name.split("-")[0] for name in kept if "-20" in name) == ["journal", "team"]


def test_backups_follow_a_folder_that_moves_and_outlive_a_journal_that_is_renamed(tmp_path):
    with Journal(tmp_path / "here" / "journal.db") as journal:
        add(journal, "Kept")
        journal.backup("first")
    moved = (tmp_path / "here").rename(tmp_path / "there")
    with Journal(moved / "journal.db") as journal:
        assert "journal" not in journal.backups()["backups"][0]
    with Journal((moved / "journal.db").rename(moved / "renamed.db")) as journal:
        journal.backup()
        assert journal.prune_backups(1)["deleted"] == []
        assert "journal.db" in journal.restore("first", confirm=True)["warning"]


def test_two_journals_on_a_server_each_have_their_own_backups(postgres_location, postgres_schema):
    with Journal(postgres_location) as one, Journal(postgres_schema) as other:
        add(one, "Mine")
        theirs = Path(other.backup("nightly")["path"])
        one.backup("nightly")
        one.backup()
        assert (one.prune_backups(1)["deletedCount"], theirs.exists()) == (1, True)
        assert "another journal" in one.restore(theirs, confirm=True)["warning"]


@pytest.mark.parametrize("loss", ["emptied", "garbled", "removed", "made anew"])
def test_after_a_loss_no_token_works_again_and_no_id_is_used_again(cli, path, loss):
    token = cli("token", "create", "member", "--json").reply["token"]
    cli("add", "Backed up")
    cli("backup", "--name", "early")
    cli("token", "revoke", "member")
    given = []
    for _ in range(2):
        given.append(cli("add", "Lost", "--json").reply["entry"]["id"])
        path.write_bytes(b"\xff" * 5000 * (loss == "garbled"))
        if loss in ("removed", "made anew"):
            path.unlink()
        if loss == "made anew":
            assert 'restore "early.db"' in cli("doctor").stdout
        assert "revoked" in cli("restore", "early", "--json").reply["warning"]
        with Journal(path) as journal:
            assert (grant_of(Host(journal).store, token), journal.list_tokens()["count"]) == (
                None,
                1,
            )
        for safety in path.parent.glob("backups/*before-restore*"):
            safety.unlink()
    assert given[0] < given[1] < cli("add", "New", "--json").reply["entry"]["id"]


def test_a_token_that_is_known_to_be_live_stays_so(journal):
    early = journal.create_token("one")["token"]
    journal.backup("between")
    late = journal.create_token("another")["token"]
    journal.restore("between", confirm=True)
    assert all(grant_of(Host(journal).store, token) for token in (early, late))


def test_an_emptied_file_is_not_taken_for_a_new_journal(cli, path):
    cli("add", "Worth keeping")
    for name in ("older", "newest"):
        cli("backup", "--name", name)
    os.utime(path.parent / "backups" / "older.db", (1e9, 1e9))
    path.write_bytes(b"")
    for command in (("search", "worth"), ("add", "more"), ("backup",), ("doctor",)):
        result = cli(*command)
        assert (result.exit_code, 'restore "newest.db"' in result.output) == (1, True)
    assert path.read_bytes() == b""
    # Beside another journal's backups, an empty file is only that.
    path.with_name("other.db").touch()
    Journal(path.with_name("other.db")).close()


def test_looking_at_backups_does_not_cost_an_open_journal_its_locks(sqlite_journal, path):
    add(sqlite_journal, "A note")
    sqlite_journal.backup()
    old_file(path.parent / "backups" / "unsigned.db")
    assert sqlite_journal.backups()["total"] == 2
    assert run_process("--db", path, "recent").returncode == 0
    assert Path(f"{path}-wal").exists()
