"""A full disk, a read-only folder, a file cut short, and files that must stay private."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from support.children import needs_posix, restricted
from support.journals import add, fill, texts
from support.old_files import old_file
from support.running import run_process

from backstory import Journal
from backstory.errors import InvalidInput
from backstory.opening import open_store

NOTE = "The walrus importer dropped rows"
NOBODY = 65534


@pytest.fixture
def stocked(path):
    with Journal(path) as journal:
        add(journal, NOTE)
    return path


@pytest.fixture
def open_folder():
    """Unlike pytest's folders, one that another user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def assert_intact(path, contents):
    with Journal(path) as journal:
        assert journal.doctor()["success"]
        assert sorted(texts(journal.recent(500))) == sorted(contents)


@needs_posix
def test_a_full_disk_refuses_writes_clearly_and_keeps_what_was_acknowledged(stocked, tmp_path):
    with Journal(stocked) as journal:
        backup = journal.backup()["filename"]
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(f'{{"content": "row {n} {"x" * 900}"}}\n' for n in range(900)))
    old = old_file(tmp_path / "old.db")
    notes = [f"note {n}" for n in range(12)]
    refused = [("import", rows), ("backup",), ("restore", backup), ("edit", 1, "x" * 40_000)]
    commands = [*(("add", note) for note in notes), *refused, ("search", "walrus")]
    *replies, migration = restricted(
        "resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000))",
        [*(("--db", stocked, *command) for command in commands), ("--db", old, "recent")],
    )
    *failures, found = replies[len(notes) :]
    for failure in (*failures, migration):
        assert (failure["status"], failure["code"]) == (1, "STORAGE_ERROR"), failure
        assert "disk" in failure["suggestion"]
    assert texts(found)[0] == NOTE
    kept = [note for note, reply in zip(notes, replies, strict=False) if reply["success"]]
    assert 0 < len(kept) < len(notes)
    assert_intact(stocked, [NOTE, *kept])
    assert not list(tmp_path.glob("backups/.*"))
    with Journal(old) as migrated:
        assert migrated.get(3)["entry"]["content"] == NOTE


@needs_posix
def test_an_export_to_a_full_disk_leaves_the_earlier_one(stocked, tmp_path):
    export = tmp_path / "out.jsonl"
    with Journal(stocked) as journal:
        journal.export(export)
        fill(journal, [f"{n} {'x' * 40_000}" for n in range(3)], wait=False)
    before = export.read_bytes()
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))"
    (reply,) = restricted(limit, [("--db", stocked, "export", "-o", export)])
    assert "Free some space" in reply["suggestion"]
    assert export.read_bytes() == before
    assert not list(tmp_path.glob(".*"))


@needs_posix
def test_a_journal_in_a_read_only_folder_is_read_and_says_why_it_takes_no_writes(
    stocked, open_folder
):
    current, old = shutil.copy(stocked, open_folder), old_file(open_folder / "old.db")
    before = {file: file.read_bytes() for file in open_folder.iterdir()}
    for file in before:
        file.chmod(0o444)
    open_folder.chmod(0o555)
    # Python and the model may be where only root can read them, so they are loaded first.
    drop_root = f"""if os.geteuid() == 0:
        from backstory.embedding import embedded_store, model_files
        import backstory.store.foreign
        files = model_files.find_model(embedded_store.DEFAULT_MODEL, None)
        embedded_store.find_model = lambda *_: files
        os.chdir("/"); os.setgid({NOBODY}); os.setuid({NOBODY})"""
    uses = [("search", "sea mammal import losing data"), ("add", "more"), ("backup",)]
    rehearsed = old_file(stocked.with_name("rehearsed.db"))
    creating = ("--db", open_folder / "new.db", "add", "more")
    replies = restricted(
        drop_root,
        [*(("--db", file, *use) for file in (current, old) for use in uses), creating],
        rehearsal=[("--db", rehearsed, *use) for use in uses],
    )
    for found, added, backed_up in (replies[:3], replies[3:6]):
        assert (texts(found)[0], found.get("degraded", False)) == (NOTE, False)
        assert "you may not write to it or to its folder" in added["error"]
        assert "Permission denied" in backed_up["error"]
    assert "Choose a folder you can write to" in replies[6]["suggestion"]
    assert {file: file.read_bytes() for file in open_folder.iterdir()} == before


@pytest.mark.parametrize("share", [0.0001, 0.01, 0.5, 0.97])
def test_a_file_cut_short_is_reported_and_left_alone_until_it_is_restored(stocked, cli, share):
    backup = cli("backup", "--json").reply["filename"]
    os.truncate(stocked, int(stocked.stat().st_size * share))
    remains = stocked.read_bytes()
    for command in (("search", "walrus"), ("add", "more"), ("doctor",)):
        result = cli(*command, "--json")
        assert (result.exit_code, result.reply["code"]) == (1, "STORAGE_ERROR")
        assert "damaged" in result.reply["error"]
    assert stocked.read_bytes() == remains
    assert cli("restore", backup, "--yes").exit_code == 0
    assert_intact(stocked, [NOTE])


def test_a_backup_clears_away_what_a_killed_one_left_long_ago(sqlite_journal, path):
    folder = Path(sqlite_journal.backup()["path"]).parent
    abandoned, in_progress = folder / ".backstory-a.partial", folder / ".backstory-b.partial"
    abandoned.touch()
    in_progress.touch()
    os.utime(abandoned, (0, 0))
    sqlite_journal.backup()
    assert list(folder.glob(".*")) == [in_progress]


@needs_posix
def test_every_file_that_holds_journal_text_is_its_owners_alone(tmp_path, home, cli, path):
    (home / "log.txt").write_text("attached text")
    earlier = os.umask(0)
    try:
        with Journal(path, team_db=tmp_path / "team" / "team.db") as journal:
            journal.attach(add(journal, NOTE, share_with_team=True), home / "log.txt")
            journal.restore(journal.backup()["filename"], confirm=True)
            for name in ("out.jsonl", "out.jsonl.gz", "out.json", "out.md"):
                journal.export(tmp_path / name)
            journal.export(tmp_path / "notes", format="markdown")
            assert cli("attachment", 1, "log.txt", "-o", tmp_path / "saved.txt").exit_code == 0
            modes = {f.name: f.stat().st_mode & 0o777 for f in tmp_path.rglob("*") if f.is_file()}
    finally:
        os.umask(earlier)
    assert {"journal.db-wal", "journal.db-shm", "team.db", "saved.txt", "out.md"} <= modes.keys()
    assert modes == dict.fromkeys(modes, 0o600)


def test_the_team_journal_is_not_imported_into_the_personal_one(path, tmp_path):
    with Journal(tmp_path / "team.db") as team:
        add(team, NOTE)
    with (
        Journal(path, team_db=tmp_path / "team.db") as journal,
        pytest.raises(InvalidInput, match="is the team journal"),
    ):
        journal.import_path(tmp_path / "team.db")


def test_naming_an_open_journal_as_a_file_does_not_cost_it_its_locks(sqlite_journal, tmp_path):
    """Without them, the next process to close it would delete the log that it goes on using."""
    other = tmp_path / "other.db"
    with Journal(other) as opened:
        add(opened, NOTE)
        assert sqlite_journal.import_path(other)["created"] == 1
        for misuse in (
            lambda: sqlite_journal.attach(1, other),
            lambda: sqlite_journal.export(other),
            lambda: sqlite_journal.restore(other, confirm=True),
        ):
            with pytest.raises(InvalidInput, match="a journal that is open"):
                misuse()
        assert run_process("--db", other, "recent").returncode == 0
        assert Path(f"{other}-wal").exists()
    assert sqlite_journal.import_path(other)["created"] == 0


@pytest.fixture
def on_a_full_disk(tmp_path):
    """Runs commands on a copy of a folder, in a small file system of their own that is full."""
    private = ["unshare", "--map-root-user", "--mount"]
    mounting = [*private, "mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path]
    if not shutil.which("unshare") or subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("a process may not mount a file system of its own here")

    def run(folder, disk, commands):
        disk.mkdir()
        filling = f"""
import shutil, subprocess, tempfile
subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", {str(disk)!r}])
shutil.copytree({str(folder)!r}, {str(disk)!r}, dirs_exist_ok=True)
tempfile.tempdir = {str(disk)!r}
with open({str(disk / "filler")!r}, "wb", buffering=0) as filler:
    filler.write(bytes(8 << 20))
assert shutil.disk_usage({str(disk)!r}).free == 0"""
        return restricted(filling, commands, launcher=private)

    return run


@pytest.mark.parametrize("kind", ["today's", "older"])
def test_a_disk_with_no_free_byte_is_read_and_can_be_cleared(on_a_full_disk, tmp_path, kind):
    folder, disk = tmp_path / "folder", tmp_path / "disk"
    with Journal(folder / "journal.db") as journal:
        fill(journal, ["One", "Two", NOTE])
        for _ in range(4):
            journal.backup()
    if kind == "older":
        (folder / "journal.db").unlink()
        old_file(folder / "journal.db")
    commands = [
        ("search", "sea mammal import losing data"),
        ("show", 3),
        ("export", "-o", tmp_path / "elsewhere.jsonl"),
        ("doctor",),
        ("add", "more"),
        ("backup", "prune", "--keep-count", 1),
        ("add", "more"),
    ]
    found, shown, export, doctor, refused, pruned, added = on_a_full_disk(
        folder, disk, [("--db", disk / "journal.db", *command) for command in commands]
    )
    assert texts(found)[0] == shown["entry"]["content"] == NOTE
    assert (export["count"], doctor["status"]) == (3, 0)
    assert "full" in refused["error"]
    assert (pruned["deletedCount"], added["success"]) == (3, True)


def test_a_commit_goes_past_the_drives_cache_on_macos(path):
    with closing(open_store(str(path))) as store:
        assert [store.db.value(f"PRAGMA {name}") for name in ("fullfsync", "synchronous")] == [1, 2]
