import gzip
import json
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, urlencode
from uuid import uuid4

import pytest
from psycopg.conninfo import conninfo_to_dict
from support.journals import add, fill, ids, texts
from support.running import run_cli

from backstory import BackstoryError, Journal
from backstory.opening import open_store
from backstory.store.postgres.database import PostgresDatabase

SECRET = "hunter2"


@pytest.fixture
def journal(postgres_location):
    with Journal(postgres_location) as opened:
        yield opened


@pytest.fixture
def db(postgres_location):
    """Another program's connection to the same journal."""
    with closing(PostgresDatabase(postgres_location)) as opened:
        yield opened


def changed(url, **settings):
    return f"postgresql://?{urlencode(conninfo_to_dict(url) | settings, quote_via=quote)}"


def told(failure):
    return "".join(traceback.format_exception(failure.value)) + json.dumps(failure.value.reply())


@pytest.mark.parametrize(
    "rest",
    [
        f"me:x@{SECRET}@127.0.0.1/db",
        f"me:12/{SECRET}@127.0.0.1/db",
        f"me:{SECRET}/db",
        f"me:{SECRET}%zz@127.0.0.1/db",
        f"me:{SECRET}%ff@127.0.0.1/db",
        f"me:{SECRET}@[::1/db",
        f"127.0.0.1?password={SECRET}@x",
        f"127.0.0.1/db?password=x&{SECRET}",
        f"127.0.0.1/db&password={SECRET}",
        f"127.0.0.1/db?sslmode=require?password={SECRET}",
    ],
)
def test_a_malformed_url_is_refused_without_being_shown(rest):
    with pytest.raises(BackstoryError, match="malformed") as failure:
        PostgresDatabase("postgresql://" + rest)
    assert SECRET not in told(failure)


@pytest.mark.parametrize("form", ["me:{}@{}/db", "me@{1}/db?password={0}&sslpassword={0}"])
def test_a_wrong_password_is_named_but_not_shown(postgres_server, form):
    address = "{host}:{port}".format_map({"port": 5432} | conninfo_to_dict(postgres_server))
    with pytest.raises(BackstoryError, match=f"postgresql://me@{address}/db .*FATAL") as failure:
        Journal("POSTGRES://" + form.format(SECRET, address))
    assert SECRET not in told(failure)


def test_a_missing_driver_names_the_extra(postgres_server):
    code = "import sys; sys.modules['psycopg'] = None; from backstory.__main__ import main; main()"
    command = [sys.executable, "-c", code, "--db", postgres_server, "recent"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, ".[postgres]" in done.stderr) == (1, True)


def test_an_ordinary_role_works_once_pgvector_is_enabled(postgres_server):
    name = f"backstory_test_{uuid4().hex}"
    theirs = changed(postgres_server, user=name, password=SECRET, dbname=name)
    with closing(PostgresDatabase(postgres_server)) as admin:
        admin.run(f"CREATE ROLE {name} LOGIN PASSWORD '{SECRET}'")
        admin.run(f"CREATE DATABASE {name} OWNER {name}")
        try:
            with pytest.raises(BackstoryError, match="CREATE EXTENSION vector"):
                Journal(theirs)
            with closing(PostgresDatabase(changed(postgres_server, dbname=name))) as superuser:
                superuser.run("CREATE EXTENSION vector")
            with Journal(theirs) as journal:
                add(journal, "The ledger is append-only.")
                assert journal.search("ledger", mode="semantic")["count"] == 1
        finally:
            admin.run(f"DROP DATABASE {name} WITH (FORCE)")
            admin.run(f"DROP ROLE {name}")


def test_servers_that_start_at_once_migrate_once_and_lose_no_write(postgres_schema):
    def start_and_write(number):
        with Journal(postgres_schema) as journal:
            return [add(journal, f"Entry {number}.{turn}", tags=["same"]) for turn in range(3)]

    with ThreadPoolExecutor(6) as pool:
        written = [entry_id for some in pool.map(start_and_write, range(6)) for entry_id in some]
    assert sorted(written) == list(range(1, 19))


def test_what_is_not_this_format_is_refused_untouched(postgres_schema):
    with closing(PostgresDatabase(postgres_schema)) as db:
        with pytest.raises(BackstoryError, match="read-only"):
            Journal(postgres_schema, read_only=True)
        db.run("CREATE TABLE tags (label TEXT)")
        with pytest.raises(BackstoryError, match="not a journal"):
            Journal(postgres_schema)
        db.run("DROP TABLE tags")
        Journal(postgres_schema).close()
        db.run("UPDATE backstory_journal SET format = 99")
        with pytest.raises(BackstoryError, match="Upgrade Backstory"):
            Journal(postgres_schema)
        assert db.value("SELECT format FROM backstory_journal") == 99


def test_a_writer_waits_its_turn_while_readers_go_on(journal, db):
    add(journal, "Readable.")
    other = journal._context.personal.store.db
    with db.writing():
        assert texts(journal.search("readable")) == ["Readable."]
        with pytest.raises(BackstoryError, match="another program"), other.writing(0.05):
            pass


def test_a_transaction_that_swallowed_an_error_is_not_reported_as_saved(db):
    def write():
        with db.writing(), suppress(BackstoryError):
            db.run("SELECT 1 / 0")

    with pytest.raises(BackstoryError, match="nothing was saved"):
        write()


def test_marks_are_parameters_only_outside_quotes(db):
    sql = "SELECT '? IN ? 100%', 1 IN ?, 1 NOT IN ?, 'a' IN ?, sum(2::bigint)"
    assert json.dumps(db.rows(sql, ([], (), ["a", '"{,']))) == (
        '[["? IN ? 100%", false, true, true, 2]]'
    )


def test_rows_that_another_program_writes_are_found(journal, db):
    journal.delete(add(journal, "Gone for good."), permanent=True)
    db.run("INSERT INTO memory_journal (entry_type, content) VALUES ('other', 'A'), ('other', 'B')")
    db.run("UPDATE memory_journal SET content = 'The ledger is append-only.' WHERE id = 3")
    assert ids(journal.search("ledger", mode="fts")) == [3]
    assert ids(journal.search("ledger", mode="semantic"))[0] == 3


def test_more_words_than_a_tsvector_holds_and_long_paths_are_indexed(journal, db):
    path = "/".join(uuid4().hex[:12] for _ in range(36))
    entry_id = add(journal, "The log.", files=[path])
    words = [f"z{uuid4().hex * 2}"[:64] for _ in range(18_000)]
    db.run(
        "INSERT INTO backstory_attachments VALUES (?, 'log', NULL, '2025', 1, ?)",
        (entry_id, " ".join(words).encode()),
    )
    assert ids(journal.search(f"{words[0]} {words[-1]}", mode="fts", file=path)) == [entry_id]


def test_a_vector_index_out_of_step_is_noticed_and_repaired(postgres_schema):
    with Journal(postgres_schema) as journal, closing(open_store(postgres_schema)) as store:
        add(journal, "The ledger is append-only.")
        store.db.run("DELETE FROM backstory_passages")
        assert len(store.maintenance.index_faults()) == 1
        store.maintenance.repair_indexes()
        store.maintenance.compact()
        assert store.maintenance.index_faults() == store.maintenance.damage() == []
        assert journal.search("ledger", mode="semantic")["count"] == 1


def test_a_restore_keeps_ids_text_and_tokens(postgres_location, journal):
    journal.create_token("member")
    key = "ghp_" + "a1B2" * 9
    with Journal(postgres_location, redact=False) as unredacted:
        fill(unredacted, ["First.", "Second.", f"Third holds {key}"])
    journal.delete(1, permanent=True)
    journal.update(2, content="Second, edited.", tags=["b", "a"])
    embedded_store, backup = journal._context.personal, journal.backup()["filename"]
    before = journal.recent(), journal.history(2), embedded_store.store.metadata.epoch()
    journal.delete(add(journal, "Later.") - 1)
    assert journal.restore(backup, confirm=True)["newEntryCount"] == 2
    assert (journal.recent(), journal.history(2)) == before[:2]
    assert embedded_store.store.metadata.epoch() != before[2]
    assert key in journal.search("third", mode="hybrid")["entries"][0]["content"]
    assert (journal.list_tokens()["count"], add(journal, "Newest.")) == (1, 5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:-12],
        lambda data: b"",
        lambda data: gzip.compress(b'{"content": "Not ours."}\n'),
    ],
)
def test_a_spoiled_backup_changes_nothing(journal, spoil):
    add(journal, "Old.")
    backup = Path(journal.backup()["path"])
    add(journal, "New.")
    backup.write_bytes(spoil(backup.read_bytes()))
    with pytest.raises(BackstoryError):
        journal.restore(backup, confirm=True)
    assert texts(journal.recent()) == ["New.", "Old."]


def test_eval_leaves_the_servers_own_journal_alone(journal, postgres_location, tmp_path):
    add(journal, "The ledger was here first.")
    (tmp_path / "corpus.jsonl").write_text('{"id": "a", "content": "The ledger is append-only."}')
    query = {"id": "q", "query": "ledger", "relevant": ["a"], "cohort": "plain"}
    (tmp_path / "queries.jsonl").write_text(json.dumps(query))
    reply = run_cli("eval", tmp_path, "--postgres", postgres_location, "--json").reply
    assert reply["results"][0]["hit@1"] == 1
    assert texts(journal.recent()) == ["The ledger was here first."]


def test_a_journal_moves_to_postgres_and_back_unchanged(postgres_location, path, tmp_path):
    with Journal(path) as start:
        first = add(start, "Chose the ledger.", tags=["b", "a"], author="Écrivain")
        start.delete(add(start, "Gone for good."), permanent=True)
        start.update(add(start, "Replaced it.", supersedes=first), content="Replaced the ledger.")
    export, back = tmp_path / "all.jsonl.gz", tmp_path / "back.db"
    assert run_cli("--db", postgres_location, "import", path).exit_code == 0
    assert run_cli("--db", postgres_location, "export", "-o", export).exit_code == 0
    assert run_cli("--db", back, "import", export).exit_code == 0
    exports = [run_cli("--db", db, "export").stdout for db in (path, postgres_location, back)]
    assert "Replaced it." in exports[0]
    assert exports == exports[:1] * 3
