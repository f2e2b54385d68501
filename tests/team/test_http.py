import http.client
import json
import os
import signal
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from mcp import Client
from support.journals import add, texts
from support.old_files import other_program
from support.running import call, run_cli
from support.serving import http_server

from backstory import Journal
from backstory.limits import MESSAGE_BYTES
from backstory.store.postgres.maintenance import scratch_schema


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def team(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with ExitStack() as stack:
        location = folder / "journal.db"
        if request.param == "postgres":
            url = request.getfixturevalue("postgres_server")
            location = stack.enter_context(scratch_schema(url))
        journal = stack.enter_context(Journal(location))
        levels = {"reader": "read-only", "writer": "read-write", "admin": "admin"}
        tokens = {who: journal.create_token(who, access=levels[who])["token"] for who in levels}
        server = stack.enter_context(http_server(location, ALLOWED_IO_ROOTS=str(folder)))
        yield SimpleNamespace(server=server, journal=journal, folder=folder, **tokens)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    location = tmp_path_factory.mktemp("own") / "journal.db"
    pages = "https://app.example.com,*.example.org"
    with http_server(location, "--stateless", "--enable-hsts", "--cors-origin", pages) as server:
        yield server


def test_a_write_is_shared_and_signed_by_the_token(team):
    reply = team.server.call(team.writer, "create_entry", content="Signed.", author="someone else")
    assert (reply["author"], reply["entry"]["isPersonal"]) == ("writer", False)
    (hit,) = team.server.call(team.reader, "search_entries", query='"Signed."')["entries"]
    assert (hit["source"], hit["author"]) == ("team", "writer")


def test_a_personal_write_is_refused_with_the_reason(team):
    reply = team.server.call(team.writer, "create_entry", content="Mine alone.", is_personal=True)
    assert (reply["code"], "whole team" in reply["error"]) == ("PERMISSION_DENIED", True)
    assert team.journal.search('"Mine alone."')["count"] == 0


def test_a_reader_is_neither_offered_nor_allowed_writes(team):
    offered = team.server.send("tools/list", token=team.reader).body["result"]["tools"]
    assert {tool["annotations"].get("readOnlyHint") for tool in offered} == {True}
    assert team.server.call(team.reader, "create_entry", content="x")["code"] == "PERMISSION_DENIED"


@pytest.mark.parametrize(
    "tool", ["backup_journal", "restore_backup", "export_markdown", "import_markdown"]
)
def test_backups_and_file_tools_need_an_admin(team, tool):
    assert "admin token" in team.server.call(team.writer, tool)["error"]
    assert "admin token" not in team.server.call(team.admin, tool).get("error", "")


def test_an_import_through_the_server_is_shared_and_signed(team):
    (notes := team.folder / "notes").mkdir()
    (notes / "one.md").write_text("---\nauthor: someone else\n---\nImported remark.\n")
    assert team.server.call(team.admin, "import_markdown", source_dir=str(notes))["created"] == 1
    (hit,) = team.journal.search('"Imported remark"')["entries"]
    assert (hit["author"], hit["isPersonal"]) == ("admin", False)


def test_a_token_works_from_its_creation_to_its_revocation(team):
    token = team.journal.create_token("visitor")["token"]
    assert team.server.send(token=token).status == 200
    team.journal.revoke_token("visitor")
    for refused in (token, None, "bkst_guess", "guess"):
        answer = team.server.send(token=refused)
        assert (answer.status, answer.headers["www-authenticate"]) == (401, "Bearer")


def test_health_needs_no_token(team):
    assert team.server.request("GET", "/health")[::2] == (200, {"status": "healthy"})


@pytest.mark.anyio
async def test_without_tokens_it_is_the_owners_own_journal(own):
    async with Client(own.url) as client:
        reply = await call(client, "create_entry", content="Kept to myself.")
    assert reply["entry"]["isPersonal"] is True


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1234"}, 200),
        ({"host": "other.example.com"}, 421),
        ({"host": "localhost.example.com"}, 421),
        ({"origin": "https://app.example.com"}, 200),
        ({"origin": "https://docs.example.org"}, 200),
        ({"origin": "https://app.example.com.example.net"}, 403),
        ({"origin": "https://notexample.org"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(own, headers, status):
    answer = own.send(**headers)
    assert answer.status == status
    allowed = headers.get("origin") if status == 200 else None
    assert answer.headers["access-control-allow-origin"] == allowed
    assert "max-age" in answer.headers["strict-transport-security"]


def test_a_body_past_the_limit_is_refused_unread(own):
    with closing(http.client.HTTPConnection("127.0.0.1", own.port, timeout=60)) as connection:
        connection.request("POST", "/mcp", headers={"Content-Length": MESSAGE_BYTES + 1})
        assert connection.getresponse().status == 413


def test_one_token_guards_a_personal_file_and_callers_are_limited_apart(path):
    with Journal(path) as journal:
        add(journal, "Still mine.")
    with http_server(path, "--trust-proxy", MCP_AUTH_TOKEN="s3", MCP_RATE_LIMIT_MAX="2") as server:
        assert [server.send().status for _ in range(3)] == [401, 401, 429]
        assert server.send(x_forwarded_for="192.0.2.1, 127.0.0.1").headers["retry-after"]
        assert server.send(x_forwarded_for="192.0.2.1").status == 401
        (entry,) = server.call("s3", "get_recent_entries")["entries"]
        assert (entry["content"], entry["isPersonal"]) == ("Still mine.", True)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_shutdown_answers_the_write_under_way(path):
    with http_server(path) as server, other_program(path) as rival:

        def shut_down():
            # Connections are read in order, so by this answer the write is waiting for its turn.
            server.send()
            server.process.send_signal(signal.SIGTERM)
            while server.is_listening():
                time.sleep(0.05)
            rival.execute("ROLLBACK")

        rival.execute("BEGIN IMMEDIATE")
        write = {"name": "create_entry", "arguments": {"content": "Just in time."}}
        answer = server.send("tools/call", write, meanwhile=shut_down)
        assert answer.body["result"]["structuredContent"]["success"]
        assert server.process.wait(60) == 0
    with Journal(path) as journal:
        assert texts(journal.recent()) == ["Just in time."]


def test_a_bad_set_up_is_refused_with_the_way_on(own, path):
    def refusal(*options):
        arguments = ("serve", "--transport", "http", "--port", own.port, "--db", path, "--json")
        return json.dumps(run_cli(*arguments, *options).reply)

    assert "another --port" in refusal()
    assert "token create" in refusal("--trust-proxy")
    assert "not an origin" in refusal("--cors-origin", "app.example.com")
