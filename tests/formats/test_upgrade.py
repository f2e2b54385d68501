"""From format 1 to today's, on both databases.

The PostgreSQL samples are what version 0.1 made of scripts/format_sample.py's entries, with one
exclusion and one token: a `pg_dump --inserts` of its schema, and the backup that it wrote.
That of format 2 is the same journal, as version 0.2 migrated it.
"""

import gzip
import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlencode
from uuid import uuid4

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from support.journals import add, exported, ids
from support.old_files import sql
from support.releases import source_of

from backstory import Journal, settings
from backstory.errors import PermissionDenied
from backstory.opening import open_store, scratch_schema
from backstory.store.postgres import migrations as postgres_migrations
from backstory.store.postgres.database import PostgresDatabase
from backstory.store.sqlite import migrations
from backstory.store.sqlite.database import SqliteDatabase

FOLDER = Path(__file__).parent
VECTORS = """SELECT entry_id, embedding, layout, bits
             FROM embeddings JOIN backstory_tokens USING (entry_id) ORDER BY 1"""
# Columns, indexes, constraints, triggers and functions.
POSTGRES_SCHEMA = """
    WITH own AS (SELECT oid FROM pg_class WHERE relnamespace = current_schema()::regnamespace)
    SELECT replace(line, current_schema(), '') FROM (
        SELECT concat_ws(' ', table_name, column_name, udt_name, collation_name, is_nullable,
                         column_default, is_identity)
        FROM information_schema.columns WHERE table_schema = current_schema()
        UNION SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid IN (TABLE own)
        UNION SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid IN (TABLE own)
        UNION SELECT pg_get_triggerdef(oid) FROM pg_trigger
        WHERE tgrelid IN (TABLE own) AND NOT tgisinternal
        UNION SELECT pg_get_functiondef(oid) FROM pg_proc
        WHERE pronamespace = current_schema()::regnamespace) described (line) ORDER BY 1"""


def unpacked(name):
    return gzip.decompress((FOLDER / name).read_bytes())


@pytest.fixture
def old_file(path):
    path.write_bytes(unpacked("format-1.db.gz"))
    return str(path)


@pytest.fixture
def old_server(postgres_schema):
    return loaded(postgres_schema, 1)


def loaded(postgres_schema, version):
    with psycopg.connect(postgres_schema, autocommit=True) as connection:
        # The lock under which a migration enables the extension, in another test perhaps.
        connection.execute("SELECT pg_advisory_lock(%s)", (int.from_bytes(b"Bkst"),))
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        (schema,) = connection.execute("SELECT current_schema()").fetchone()
        dump = unpacked(f"format-{version}-postgres.sql.gz").decode()
        # The second is a setting that servers before version 17 lack.
        for line in ("CREATE SCHEMA sample_journal;", "SET transaction_timeout = 0;"):
            dump = dump.replace(line, "")
        connection.execute(dump.replace("sample_journal", schema))
    return postgres_schema


@pytest.fixture(params=["old_file", "old_server"])
def old(request):
    return request.getfixturevalue(request.param)


def raw(location, statement):
    """Without migrating it."""
    is_url = settings.is_postgres_url(location)
    with closing(PostgresDatabase(location) if is_url else SqliteDatabase(Path(location))) as db:
        return db.rows(statement)


def format_of(location):
    is_url = settings.is_postgres_url(location)
    return raw(
        location, "SELECT format FROM backstory_journal" if is_url else "PRAGMA user_version"
    )


def assert_whole(journal, location):
    is_url = settings.is_postgres_url(location)
    then = unpacked("format-1-postgres.jsonl.gz") if is_url else None
    then = (then or (FOLDER / "format-1.jsonl").read_bytes()).decode().splitlines()
    now = [json.loads(line) for line in exported(journal).splitlines()]
    now = [row for row in now if row.get("record") != "exclusions"]
    for was, row in zip(map(json.loads, then), now, strict=True):
        assert row | was | {"backstory": row["backstory"]} == row
    found = journal.search("how currency amounts are represented", mode="semantic")
    assert (ids(found)[0], found.get("degraded", False)) == (2, False)
    assert ids(journal.search("reconcile_ledger")) == [3]


def test_it_migrates_whole_and_nothing_is_embedded_again(old):
    vectors = raw(old, VECTORS)
    with closing(open_store(old)) as store:
        assert (store.vectors.backlog(), store.words.is_behind()) == (0, False)
    assert (raw(old, VECTORS), format_of(old)) == (vectors, [(migrations.FORMAT_VERSION,)])
    with Journal(old) as journal:
        assert_whole(journal, old)
        assert journal.undo(2)["entry"]["content"] == "Store money as integer cents."
        assert add(journal, "Invoices are numbered by year.") == 11
        assert {check["status"] for check in journal.doctor()["checks"]} == {"ok"}


def test_a_servers_tokens_and_exclusions_are_kept(old_server):
    with Journal(old_server) as journal:
        assert journal.excluded_projects()["excluded"] == ["example.com/acme/payroll"]
        assert [one["revokedAt"] for one in journal.list_tokens()["tokens"]] == [None]


def test_a_file_opened_read_only_answers_and_stays_as_it_is(old_file):
    with Journal(old_file, read_only=True) as journal:
        assert_whole(journal, old_file)
        with pytest.raises(PermissionDenied):
            journal.add("More")
        assert journal.doctor()["success"]
    assert format_of(old_file) == [(1,)]


def test_a_server_opened_read_only_is_refused_and_stays_as_it_is(old_server):
    with pytest.raises(PermissionDenied, match=r"format 1.*without the read-only setting"):
        Journal(old_server, read_only=True)
    assert format_of(old_server) == [(1,)]


def test_a_role_that_does_not_own_it_is_told_who_must_migrate_and_writes_afterwards(old_server):
    role = f"backstory_test_{uuid4().hex}"
    login = conninfo_to_dict(old_server) | {"user": role, "password": role}
    theirs = f"postgresql://?{urlencode(login, quote_via=quote)}"
    ((schema, owner),) = raw(old_server, "SELECT current_schema(), current_user")
    raw(
        old_server,
        f"""CREATE ROLE {role} LOGIN PASSWORD '{role}'; GRANT USAGE ON SCHEMA {schema} TO {role};
            GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role}""",
    )
    try:
        with pytest.raises(PermissionDenied, match=f"the role {owner}, must open it once"):
            Journal(theirs)
        Journal(old_server).close()
        closed = f"""SELECT relname FROM pg_class WHERE relnamespace = '{schema}'::regnamespace
                     AND relkind = 'r' AND NOT has_table_privilege('{role}', oid, 'DELETE')"""
        assert raw(old_server, closed) == []
        with Journal(theirs) as journal:
            assert add(journal, "More") == 11
    finally:
        raw(old_server, f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_a_backup_of_that_time_is_listed_and_restored(old):
    with Journal(old) as journal:
        if settings.is_postgres_url(old):
            (folder := settings.data_folder() / "backups").mkdir(parents=True)
            backup = folder / "nightly.jsonl.gz"
            backup.write_bytes((FOLDER / "format-1-postgres.jsonl.gz").read_bytes())
        else:
            (backup := Path(old).with_name("backups") / "nightly.db").write_bytes(
                unpacked("format-1.db.gz")
            )
        journal.update(3, content="Changed since.")
        assert str(backup) in [one["path"] for one in journal.backups()["backups"]]
        journal.restore("nightly", confirm=True)
        journal.reindex()
        assert_whole(journal, old)


def test_a_failed_migration_leaves_format_1(old, monkeypatch):
    def fail(db):
        db.run("SELECT * FROM no_such_table")

    for module in (migrations, postgres_migrations):
        monkeypatch.setattr(module, "MIGRATIONS", (*module.MIGRATIONS, fail))
    with pytest.raises(Exception, match="no_such_table"):
        Journal(old)
    assert format_of(old) == [(1,)]
    monkeypatch.undo()
    with Journal(old) as journal:
        assert_whole(journal, old)


each_format = pytest.mark.parametrize("version", range(1, migrations.FORMAT_VERSION + 1))


@each_format
def test_a_format_is_still_made_as_it_was_released(path, version):
    path.write_bytes(unpacked(f"format-{version}.db.gz"))
    schema = "SELECT type, name, sql FROM sqlite_schema ORDER BY 1, 2"
    with closing(SqliteDatabase(None)) as db:
        for migration in migrations.MIGRATIONS[:version]:
            migration(db)
        assert db.rows(schema) == sql(path, schema)


@each_format
def test_on_a_server_too_and_it_opens_whole(postgres_schema, postgres_server, version):
    released = loaded(postgres_schema, version)
    with scratch_schema(postgres_server) as url, closing(PostgresDatabase(url)) as db:
        for migration in postgres_migrations.MIGRATIONS[:version]:
            migration(db)
        assert db.rows(POSTGRES_SCHEMA) == raw(released, POSTGRES_SCHEMA)
    with Journal(released) as journal:
        assert_whole(journal, released)


def test_doctor_puts_back_todays_triggers_and_indexes(cli, old_file):
    ours = """SELECT type, name, sql FROM sqlite_schema
              WHERE type IN ('trigger', 'index') AND name GLOB 'backstory_*' ORDER BY 2"""
    released = sql(old_file, ours)
    Journal(old_file).close()
    todays = sql(old_file, ours)
    assert todays != released
    sql(old_file, "".join(f"DROP {kind} {name};" for kind, name, _ in todays))
    assert (cli("doctor").exit_code, cli("doctor", "--fix").exit_code) == (1, 0)
    assert sql(old_file, ours) == todays


_RELEASED_SERVER = """
import json, sys
import backstory

with backstory.Journal(sys.argv[1]) as journal:
    for line in sys.stdin:
        try:
            reply = eval(line)
        except backstory.BackstoryError as error:
            reply = error.reply()
        print(json.dumps(reply), flush=True)
"""


@pytest.fixture(scope="module")
def released_source(tmp_path_factory):
    return source_of("0.1", tmp_path_factory.mktemp("released"))


def test_a_released_server_that_is_still_running_damages_nothing(old, released_source):
    with subprocess.Popen(
        [sys.executable, "-c", _RELEASED_SERVER, old],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(released_source)},
    ) as server:

        def ask(call):
            print(call, file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        assert ask("backstory.__file__").startswith(str(released_source))
        with Journal(old) as journal:
            # It may be refused. What it is told is stored must be whole.
            reply = ask("journal.add('Pelicans nest here.', tags=['birds'])")
            stored = [reply["entry"]["id"]] if reply["success"] else []
            assert ids(journal.search("pelicans", mode="fts")) == stored
            ask("journal.delete(4, permanent=True)")
            assert ids(journal.search("reconcile_ledger")) == [3]
            assert journal.doctor()["success"]
        assert "newer" in ask(f"backstory.Journal({old!r})")["error"]
