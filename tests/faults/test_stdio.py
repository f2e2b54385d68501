"""The server's end of the pipes, with a client that misbehaves."""

import gzip
import json
import os
import subprocess
import time
from contextlib import contextmanager

from support.journals import fill
from support.old_files import other_program
from support.project import ROOT
from support.running import COMMAND, run_process

from backstory import Journal, limits

_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}


@contextmanager
def server(path, **environment):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*COMMAND, "serve", "--db", path, "--tool-filter", "full"]
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            ask(process, method="initialize", params=_HELLO, id=0)
            send(process, method="notifications/initialized")
            yield process
        finally:
            process.kill()


def send(process, **message):
    line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False)
    process.stdin.write(f"{line}\n".encode())
    process.stdin.flush()


def ask(process, **message):
    send(process, **message)
    return json.loads(process.stdout.readline().decode())


def call(tool, **arguments):
    return {"method": "tools/call", "params": {"name": tool, "arguments": arguments}}


def test_messages_are_utf8_in_any_locale_and_one_that_is_too_long_is_refused_alone(path):
    text = "Größe 日本語 🦭"
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    with server(path, **locale, PYTHONIOENCODING="cp1252") as process:
        too_long = call("create_entry", content="x" * limits.MESSAGE_BYTES, id=9)
        for message in ({"id": 1, **too_long}, {**too_long, "id": "last"}):
            refusal = ask(process, **message)
            assert (refusal["id"], "16 MB" in refusal["error"]["message"]) == (message["id"], True)
        reply = ask(process, id=2, **call("create_entry", content=text, content_type="tool"))
        assert reply["result"]["structuredContent"]["entry"]["content"] == text
    with Journal(path) as journal:
        assert journal.get(1)["entry"]["content"] == text


def test_a_line_that_is_no_message_gets_an_error_and_the_server_goes_on(path):
    with server(path) as process:
        for line, code in [
            (b"hello", -32700),
            (b'{"id": 1,', -32700),
            (b"\xff", -32700),
            (b"[]", -32600),
        ]:
            process.stdin.write(b"\r\n" + line + b"\n")
            process.stdin.flush()
            refusal = json.loads(process.stdout.readline())
            assert (refusal["id"], refusal["error"]["code"]) == (None, code)
        assert ask(process, id=2, method="ping") == {"jsonrpc": "2.0", "id": 2, "result": {}}


def test_the_handshake_does_not_wait_for_a_migration(path):
    path.write_bytes(gzip.decompress((ROOT / "tests/formats/format-1.db.gz").read_bytes()))
    with other_program(path) as rival:
        rival.execute("PRAGMA journal_mode = wal").fetchall()
        # The migration cannot end while this lock is held.
        rival.execute("BEGIN IMMEDIATE")
        with server(path) as process:
            for kind in ("tools", "resources", "prompts"):
                assert ask(process, id=1, method=f"{kind}/list")["result"][kind]
            send(process, id=2, **call("get_recent_entries"))
            assert rival.execute("PRAGMA user_version").fetchall() == [(1,)]
            rival.execute("ROLLBACK")
            assert json.loads(process.stdout.readline())["result"]["structuredContent"]["count"]


def test_a_file_that_is_no_journal_ends_the_server(path):
    path.write_text("Shopping list\n" * 100)
    finished = run_process("serve", "--db", path)
    assert (finished.returncode, finished.stdout, str(path) in finished.stderr) == (1, "", True)


def test_the_server_leaves_with_its_client_in_the_middle_of_a_backfill(path):
    with Journal(path) as journal:
        fill(journal, [f"{n} {'walrus importer ' * 200}" for n in range(400)], wait=False)
    with server(path) as process:
        stats = call("get_vector_index_stats")
        while not ask(process, id=1, **stats)["result"]["structuredContent"]["itemCount"]:
            time.sleep(0.2)
        process.stdin.close()
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")
    with Journal(path) as journal:
        report = journal.doctor()
    assert (report["success"], "waiting to be embedded" in str(report)) == (True, True)


def test_the_server_leaves_with_its_client_although_a_call_is_stuck(path):
    with server(path) as process, other_program(path) as rival:
        rival.execute("BEGIN IMMEDIATE")
        send(process, id=1, **call("create_entry", content="waits for the lock"))
        assert ask(process, id=2, **call("get_recent_entries"))["id"] == 2
        process.stdin.close()
        assert process.wait(60) == 0
