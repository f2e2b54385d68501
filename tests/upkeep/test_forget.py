"""Erasing for good: what goes, that no trace stays, and that nothing returns."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.checkouts import Checkout
from support.children import needs_posix
from support.journals import add, contents_of, everything, exported, fill, forget, ids, texts
from support.old_files import old_file, other_program, sql
from support.running import COMMAND
from support.transcripts import AGENTS, Claude, Codex, write

from backstory import Journal
from backstory.errors import InvalidInput, NotFound, PermissionDenied
from backstory.opening import open_store

WORD = "zanzibar"


def traces(journal, word):
    """Where the database's files hold a word, in any case."""
    store = journal._context.personal.store
    if file := store.maintenance.file:
        files = file.parent.glob(f"{file.name}*")
        # In a child: closing the file here would drop this process's locks on it.
        holds = "import sys; print(*(f for f in sys.argv[2:] if sys.argv[1].encode() in "
        holds += "open(f, 'rb').read().lower()))"
        return subprocess.check_output([sys.executable, "-c", holds, word, *files]).split()
    store.db.run("CHECKPOINT")
    relations = store.db.rows(
        """WITH own AS (SELECT * FROM pg_class WHERE relnamespace = current_schema()::regnamespace)
           SELECT oid::regclass::text, pg_read_binary_file(pg_relation_filepath(oid))
           FROM pg_class WHERE pg_relation_filepath(oid) IS NOT NULL
           AND oid IN (SELECT oid FROM own UNION SELECT reltoastrelid FROM own)
           UNION ALL SELECT 'statistics', convert_to(s::text, 'UTF8') FROM pg_stats s
           WHERE schemaname = current_schema()"""
    )
    return [name for name, data in relations if word.encode() in data.lower()]


@pytest.fixture
def mixed(journal):
    rows = [
        ("a1", "shop", "t1", "2026-01-01T00:00:00Z"),
        ("a2", "shop", "t2", "2026-01-31T23:59:59Z"),
        ("b1", "bank", "t2", "2026-02-01T00:00:00Z"),
        ("c1", None, None, "2026-03-01T00:00:00Z"),
    ]
    keys = ("content", "project", "thread", "timestamp")
    fill(journal, [dict(zip(keys, row, strict=True)) for row in rows], wait=False)
    return journal


@pytest.mark.parametrize(
    ("filters", "left"),
    [
        ({"project": "shop"}, ["b1", "c1"]),
        ({"thread": "t2"}, ["a1", "c1"]),
        ({"end_date": "2026-01-31"}, ["b1", "c1"]),
        ({"start_date": "2026-02-01"}, ["a1", "a2"]),
        ({"containing": "1", "project": "shop"}, ["a2", "b1", "c1"]),
        ({"project": "bank", "thread": "t1"}, ["a1", "a2", "b1", "c1"]),
        ({"entry_id": 3}, ["a1", "a2", "c1"]),
        ({"containing": "%"}, ["a1", "a2", "b1", "c1"]),
    ],
    ids=str,
)
def test_it_erases_what_passes_all_the_filters_as_the_preview_said(mixed, filters, left):
    mixed.supersede(1, 2)
    mixed.delete(3)
    before = exported(mixed)
    preview = mixed.forget(dry_run=True, confirm=True, **filters)
    assert exported(mixed) == before
    assert preview["count"] == len(preview["entries"]) == 4 - len(left)
    assert forget(mixed, **filters)["count"] == 4 - len(left)
    assert everything(mixed) == left


def test_a_request_that_may_mean_more_than_it_says_is_refused(mixed, location):
    for filters in (
        {},
        {"project": "all"},
        {"project": "", "thread": "t1"},
        {"containing": " ", "project": "shop"},
        {"version": 1},
        {"entry_id": 1, "version": 1},
        {"thread": "t1", "exclude": True},
        {"start_date": "2026-03-01", "end_date": "2026-01-01"},
    ):
        with pytest.raises(InvalidInput):
            forget(mixed, **filters)
    with pytest.raises(InvalidInput, match="confirm"):
        mixed.forget(project="shop")
    with Journal(location, read_only=True) as reader:
        assert reader.forget(project="shop", dry_run=True)["count"] == 2
        with pytest.raises(PermissionDenied):
            forget(reader, project="shop")
    assert len(everything(mixed)) == 4


def test_text_is_found_wherever_and_however_it_is_written_and_leaves_no_trace(journal):
    places = [
        {"content": "The ZANZIBAR deal"},
        {"content": "The ｚａｎｚｉｂａｒ deal"},
        {"title": "Zanzibar"},
        {"id": "zanzibar-7"},
        {"tags": ["zanzibar-deal", "shared"]},
        {"files": ["docs/zanzibar.md"]},
        {"metadata": {"client": {"names": ["Zanzibar"]}}},
        {"metadata": {"zanzibar": 1}},
        {"author": "Zanzibar Ltd"},
        {"issue_url": "https://example.com/zanzibar/1"},
    ]
    fill(journal, [{"content": f"Note {n}", **place} for n, place in enumerate(places)])
    stays = add(journal, "Stays", tags=["shared"])
    attached, named, wide, linked, collected = (add(journal, f"Other {n}") for n in range(5))
    journal.attach(attached, "log.txt", data=b"about zanzibar")
    journal.attach(named, "zanzibar.bin", data=b"\0")
    journal.attach(wide, "wide.txt", data="about Zanzibar".encode("utf-16"))
    journal.link(linked, stays, "references", description="Because of Zanzibar")
    journal.collect("zanzibar", [collected])
    edited = add(journal, "Once about Zanzibar")
    journal.update(edited, content="Edited")
    journal._context.personal.store.db.tune()
    assert traces(journal, WORD)
    reply = forget(journal, containing="Zanzibar")
    assert (reply["attachments"], reply["scrubbed"]) == (3, True)
    assert reply["versionsAlone"] == [{"entryId": edited, "version": 1}]
    assert everything(journal) == ["Stays", "Edited"]
    assert traces(journal, WORD) == []
    assert [(tag["name"], tag["count"]) for tag in journal.tags()["tags"]] == [("shared", 1)]
    assert {check["status"] for check in journal.doctor()["checks"]} == {"ok"}


def test_text_in_a_projects_name_is_pointed_out_but_erases_nothing(sqlite_journal):
    add(sqlite_journal, "A note", project=f"example.com/{WORD}/shop")
    reply = forget(sqlite_journal, containing=WORD)
    assert (reply["count"], "--project" in reply["warning"]) == (0, True)


def test_a_phrase_is_found_across_a_line_end(sqlite_journal):
    fill(
        sqlite_journal, ["The Straße\r\n  deal", {"title": "straße", "content": "deal"}], wait=False
    )
    assert forget(sqlite_journal, containing="STRASSE deal")["count"] == 1


@pytest.mark.parametrize("kept", [0, 1_200])
def test_the_planners_statistics_keep_no_sample_of_it(journal, kept):
    rows = [{"content": f"row {n}", "id": f"{WORD}-{n}", "thread": WORD} for n in range(1_200)]
    rows += [{"content": f"other {n}", "id": f"o{n}", "thread": f"t{n}"} for n in range(kept)]
    fill(journal, [row | {"content_type": "tool"} for row in rows], wait=False)
    forget(journal, thread=WORD)
    assert traces(journal, WORD) == []


def test_a_permanent_delete_clears_those_samples_too(sqlite_journal, path):
    rows = [{"content": f"row {n}", "content_type": "tool"} for n in range(1_200)]
    fill(sqlite_journal, [*rows, {"content": "x", "id": WORD, "thread": WORD}], wait=False)
    assert sql(path, "SELECT 1 FROM sqlite_stat4 WHERE instr(sample, CAST(? AS BLOB))", (WORD,))
    sqlite_journal.delete(1_201, permanent=True)
    assert traces(sqlite_journal, WORD) == []


def test_what_an_erased_entry_superseded_passes_to_what_is_left(journal):
    chain = [add(journal, "First")]
    for text in (f"{WORD} one", f"{WORD} two", "Last"):
        chain.append(add(journal, text, supersedes=chain[-1]))
    alone = add(journal, "Alone")
    add(journal, f"{WORD} three", supersedes=alone)
    forget(journal, containing=WORD)
    assert texts(journal.recent()) == ["Alone", "Last"]
    assert journal.get(chain[0])["entry"]["supersededBy"] == chain[-1]


def test_a_running_server_stops_finding_it(journal, location):
    fill(journal, ["Pelicans nest here", "Otters hold hands"])
    with Journal(location) as server:
        assert ids(server.search("sea birds", mode="semantic"))[0] == 1
        assert forget(journal, containing="pelicans")["scrubbed"]
        assert 1 not in ids(server.search("sea birds pelicans"))


def test_a_project_leaves_no_trace_and_returns_by_no_road(location, tmp_path, home):
    client = Checkout(tmp_path / WORD, {"ledger.py": f"def {WORD}_total(): ...\n"})
    client.git("checkout", "-qb", f"{WORD}-rates")
    client.write({f"{WORD}.py": "x = 1\n"}).commit(f"Add the {WORD} rates")
    other = Checkout(tmp_path / "shop", {"cart.py": "x = 2\n"})
    chats = tmp_path / "chats"
    for number, agent in enumerate(AGENTS):
        talk = agent(f"{WORD}-{number}", client.root).user(f"About {WORD}").assistant("Noted.")
        talk.save(chats / str(number) / "chats" / "session-1.jsonl")
    Claude("other", other.root).user("About carts").save(chats / "other.jsonl")

    def read_all(journal):
        replies = [journal.ingest_git(one.root, wait=False) for one in (client, other)]
        return sum(r["created"] for r in (*replies, journal.ingest_transcripts(chats, wait=False)))

    with Journal(location, folder=client.root) as journal:
        journal.add(f"`{WORD}_total` in ledger.py rounds down")
        read_all(journal)
        journal.search("rates")
    with Journal(location) as journal:
        backup = journal.backup()["filename"]
        exports = [tmp_path / name for name in ("all.jsonl", "all.json", "all.md")]
        for export in exports:
            journal.export(export, project="all")
        reply = forget(journal, project=WORD)
        assert (reply["count"], "ingest exclude" in reply["hint"]) == (9, True)
        left = everything(journal)
        assert (len(left), traces(journal, WORD)) == (2, [])
        assert [file for file in home.rglob("*.jsonl") if WORD.encode() in file.read_bytes()] == []
        chats.rename(chats := tmp_path / "moved")
        assert read_all(journal) == 0
        assert [journal.import_path(one, wait=False)["created"] for one in exports] == [0, 0, 0]
        assert "stay out: 9" in journal.restore(backup, confirm=True)["warning"]
        assert everything(journal) == left


def test_an_exclusion_and_an_erasure_survive_a_restore_and_a_move(journal, tmp_path):
    client = Checkout(tmp_path / "client")
    journal.ingest_git(client.root, wait=False)
    backup, before = journal.backup()["filename"], tmp_path / "before.jsonl"
    journal.export(before)
    assert forget(journal, project="client", exclude=True)["excluded"] == [
        "example.com/acme/client"
    ]
    assert not journal.forget(project=client.root, dry_run=True)["canExclude"]
    client.write({"new.py": ""}).commit("Later work")
    journal.restore(backup, confirm=True)
    journal.export(tmp_path / "after.jsonl")
    with Journal(tmp_path / "moved.db") as moved:
        moved.import_path(tmp_path / "after.jsonl")
        for one in (journal, moved):
            assert one.ingest_git(client.root)["created"] == one.import_path(before)["created"] == 0
            assert everything(one) == []


def test_erasures_and_exclusions_outlast_the_journal_itself(cli, path):
    cli("add", f"About {WORD}", "--project", "client")
    cli("add", "Stays")
    cli("backup", "--name", "early")
    cli("forget", "--project", "client", "--exclude", "--yes")
    path.write_bytes(b"")
    assert cli("restore", "early").exit_code == 0
    with Journal(path) as journal:
        assert (everything(journal), traces(journal, WORD)) == (["Stays"], [])
        assert journal.excluded_projects()["excluded"] == ["client"]


def test_a_conversation_goes_with_its_subagents_and_the_turns_not_yet_read(journal, tmp_path):
    talk = Claude("secret-talk").user("First").assistant("Second")
    journal.ingest_transcripts(talk.save(file := tmp_path / "talk.jsonl"), wait=False)
    subagents = [("child", "secret-talk"), ("grandchild", "child"), ("stranger", "elsewhere")]
    rows = [{"content": t, "thread": t, "metadata": {"parent_thread": p}} for t, p in subagents]
    fill(journal, rows, wait=False)
    talk.user("Please forget all this").save(file)
    assert forget(journal, thread="secret-talk")["threads"] == 3
    assert traces(journal, "secret-talk") == []
    assert journal.ingest_transcripts(file, wait=False)["created"] == 0
    assert everything(journal) == ["stranger"]


def test_a_turn_stays_gone_when_its_headerless_transcript_is_renamed(journal, tmp_path):
    talk = Codex().user(f"About {WORD}").assistant("Noted.")
    file = write(tmp_path / "chats" / "one.jsonl", talk.records[1:])
    journal.ingest_transcripts(file, wait=False)
    forget(journal, containing=WORD)
    journal.ingest_transcripts(file.rename(file.with_name("two.jsonl")), wait=False)
    assert everything(journal) == ["Noted."]


def test_it_names_the_backups_that_hold_it_and_cleans_them_on_request(journal):
    add(journal, "Stays")
    innocent = journal.backup("innocent")["path"]
    add(journal, f"About {WORD}")
    holding, spoilt = journal.backup("holding")["path"], journal.backup("spoilt")["path"]
    Path(spoilt).write_bytes(Path(spoilt).read_bytes()[:100])
    order = [one["filename"] for one in journal.backups()["backups"]]
    untouched = Path(innocent).read_bytes()
    for reply in (journal.forget(containing=WORD, dry_run=True), forget(journal, containing=WORD)):
        assert (reply["backups"], reply["uncheckedBackups"]) == ([holding], [spoilt])
    assert WORD.encode() in contents_of(holding)
    reply = forget(journal, containing=WORD, clean_backups=True)
    assert (reply["backups"], reply["cleanedBackups"]) == ([], [holding])
    assert WORD.encode() not in contents_of(holding)
    assert Path(innocent).read_bytes() == untouched
    assert [one["filename"] for one in journal.backups()["backups"]] == order
    assert journal.restore("holding", confirm=True)["newEntryCount"] == 1


def test_a_projects_backups_are_cleaned_later_by_the_same_short_name(sqlite_journal):
    journal, client = sqlite_journal, "example.com/acme/client"
    add(journal, f"About {WORD}", project=client)
    moved = add(journal, "Filed there by mistake", project=client)
    backup = journal.backup()
    journal.update(moved, project="shop")
    assert forget(journal, project="client")["backups"] == [backup["path"]]
    assert forget(journal, project="client", clean_backups=True)["cleanedBackups"]
    assert WORD.encode() not in contents_of(backup["path"])
    journal.restore(backup["filename"], confirm=True)
    assert everything(journal) == ["Filed there by mistake"]


def test_the_preview_says_what_sync_would_erase_for_the_team(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(Checkout(tmp_path / "shop").root)
    cli("add", "For everyone", "--share")
    cli("add", "For me")
    assert "through the repository: 1." in cli("forget", "--project", ".", "--dry-run").stderr


def test_what_only_a_safety_backup_holds_does_not_return_from_it(journal):
    add(journal, "Stays")
    journal.backup("early")
    add(journal, f"About {WORD}")
    safety = journal.restore("early", confirm=True)["safetyBackup"]
    (cleaned,) = forget(journal, containing=WORD)["cleanedBackups"]
    assert (Path(cleaned).name, WORD.encode() in contents_of(cleaned)) == (safety, False)
    journal.restore(safety, confirm=True, include_erased=True)
    assert everything(journal) == ["Stays"]


def test_a_permanent_delete_holds_against_the_copy_from_before_a_migration(path):
    with Journal(old_file(path)) as journal:
        (backup,) = journal.backups()["backups"]
        assert "forget --entry-id 3 --clean-backups" in journal.delete(3, permanent=True)["warning"]
        assert b"walru" not in contents_of(backup["path"])
        journal.restore(backup["filename"], confirm=True)
        assert (len(everything(journal)), traces(journal, "walru")) == (2, [])


def test_a_secret_that_is_edited_out_is_announced_and_its_version_can_go(journal, tmp_path):
    secret = "Zq81xKp4vT"
    note = add(journal, f"The router takes {secret} at its door")
    journal.backup("current")
    journal.export(tmp_path / "current.jsonl")
    reply = journal.update(note, content="The router takes the usual at its door")
    assert f"forget --entry-id {note} --version 1" in reply["warning"]
    assert secret not in reply["warning"]
    assert "warning" not in journal.update(note, content="The router (fw 2.41.0) has a door")
    journal.backup("history")
    journal.export(tmp_path / "history.jsonl")
    assert len(forget(journal, entry_id=note, version=1)["backups"]) == 2
    assert [one["version"] for one in journal.history(note)["versions"]] == [2, 3]
    assert traces(journal, secret.lower()) == []
    journal.export(tmp_path / "after.jsonl")
    for name in ("current", "history"):
        journal.import_path(tmp_path / f"{name}.jsonl")
        assert secret not in exported(journal)
    journal.restore("history", confirm=True)
    assert (len(everything(journal)), secret in exported(journal)) == (1, False)
    journal.restore("current", confirm=True)
    with pytest.raises(NotFound):
        journal.get(note)


def test_it_says_that_the_team_has_copies_and_erases_those_when_told(path, tmp_path):
    with Journal(path, team_db=tmp_path / "team.db") as journal:
        add(journal, f"About {WORD}", share_with_team=True)
        assert "--source team" in forget(journal, containing=WORD)["warning"]
        assert forget(journal, containing=WORD, source="team")["count"] == 1
        assert ids(journal.search(WORD, mode="fts")) == []


def test_a_reader_that_holds_the_old_pages_is_reported_until_they_are_wiped(location):
    with Journal(location) as journal, closing(open_store(location)) as reader:
        add(journal, f"About {WORD}")
        with reader.db.reading(), pytest.MonkeyPatch.context() as patch:
            patch.setattr("backstory.store.postgres.maintenance._TIMEOUT_SECONDS", 0.1)
            reader.db.run("SELECT count(*) FROM backstory_space")
            reply = forget(journal, containing=WORD)
        assert (reply["scrubbed"], "Traces remain" in reply["warning"]) == (False, True)
        assert "erasures" in [check["name"] for check in journal.doctor()["checks"]]
        assert journal.forget(containing=WORD, dry_run=True)["unfinished"]
        assert forget(journal, containing=WORD)["scrubbed"]
        assert traces(journal, WORD) == []


_KILLED = """
import os, signal, sys
from backstory import Journal
from backstory.entries import erasure

def progress(step, done, total):
    if step == sys.argv[2]:
        os.kill(os.getpid(), signal.SIGKILL)

erasure._BATCH = 20
Journal(sys.argv[1]).forget(project="client", confirm=True, progress=progress)
"""


@needs_posix
@pytest.mark.parametrize(("step", "left"), [("Erasing", 30), ("Rewriting the files", 0)])
def test_after_a_kill_the_journal_is_sound_and_the_same_command_finishes(
    journal, location, step, left
):
    rows = [{"content": f"{WORD} {n}", "project": "example.com/acme/client"} for n in range(50)]
    fill(journal, [*rows, "Stays"], wait=False)
    killed = subprocess.run([sys.executable, "-c", _KILLED, location, step])
    assert killed.returncode == -signal.SIGKILL
    report = journal.doctor()
    assert report["success"]
    assert "erasures" in [check["name"] for check in report["checks"]]
    assert forget(journal, project="client")["count"] == left
    assert (everything(journal), traces(journal, WORD)) == (["Stays"], [])


def test_the_command_changes_nothing_without_consent(cli, path):
    cli("add", f"About {WORD} \x1b[2J")
    for options, status in (([], 1), (["--json"], 1), (["--dry-run", "--yes"], 0)):
        result = cli("forget", "--containing", WORD, *options, stdin="y\n")
        assert (result.exit_code, "About" in result.stdout) == (status, True)
        assert "\x1b" not in result.stdout
    assert cli("forget", "--yes").exit_code == 1
    assert sql(path, "SELECT count(*) FROM memory_journal") == [(1,)]
    assert "Erased 1 entry" in cli("forget", "--until", "2999-01-01", "--yes").stdout
    assert "Nothing" in cli("forget", "--containing", WORD).stdout


@needs_posix
@pytest.mark.parametrize("answers", ["n\n", "y\ny\ny\n"])
def test_at_a_terminal_it_asks_and_offers_to_exclude_and_to_clean(cli, path, answers):
    cli("add", f"About {WORD}", "--project", "client")
    backup = cli("backup", "--json").reply["path"]
    keyboard, terminal = os.openpty()
    os.write(keyboard, answers.encode())
    command = [*COMMAND, "--db", path, "forget", "--project", "client"]
    result = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=120)
    os.close(keyboard)
    os.close(terminal)
    assert "Would erase 1 entry" in result.stdout
    with Journal(path) as journal:
        outcome = [not everything(journal), bool(journal.excluded_projects()["excluded"])]
    assert {*outcome, WORD.encode() not in contents_of(backup)} == {answers != "n\n"}


def test_another_programs_tables_are_left_alone(path):
    theirs = """
        CREATE TABLE postings (ledger_entry_id INTEGER, entry_id INTEGER);
        CREATE TABLE audit (about INTEGER REFERENCES memory_journal(id) ON DELETE SET NULL);
        INSERT INTO postings VALUES (3, 3); INSERT INTO audit VALUES (3)"""
    with Journal(old_file(path, then=theirs)) as journal:
        journal.delete(3, permanent=True)
    with other_program(path) as connection:
        rows = connection.execute("SELECT * FROM postings; SELECT * FROM audit").fetchall()
    assert rows == [(3, 3), (None,)]
