"""A hook's command, with real servers running beside it."""

import json
import os
import signal
import stat
import sys
import threading
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import anyio
import psutil
import pytest
from support.journals import add
from support.running import call, mcp_client, run_process
from support.transcripts import Claude

from backstory import Journal
from backstory.background import in_background
from backstory.hooks import channel, command
from backstory.hooks.served import ServedHooks

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(sys.platform == "win32", reason="needs signals and Unix sockets"),
]

DECISION = "Store money as integer cents, because floats lose pennies."
PROMPT = "why do we store money as integer cents?"


@pytest.fixture(autouse=True)
def _decided(notes):
    add(notes, DECISION, entry_type="project_decision", files=["src/pool.py"])


@pytest.fixture
def fire(path, shop):
    """What the command prints, and whether a server worked it out."""

    def run(*options, event="UserPromptSubmit", variables=(), cwd=None, **details):
        finished = run_process(
            *("hook", event, *(options or ("--db", path))),
            stdin=json.dumps({"cwd": str(shop.root), "prompt": PROMPT} | details),
            cwd=cwd,
            env=os.environ
            | {"PYTHONPROFILEIMPORTTIME": "1", command.SECONDS_VARIABLE: "30"}
            | dict(variables),
        )
        assert finished.returncode == 0
        run.imports = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
        return finished.stdout, "backstory.hooks.supervisor" not in run.imports

    return run


@asynccontextmanager
async def server_of(journal, *options, **variables):
    """Its client, its process, and where it listens."""
    before = psutil.Process().children()
    async with mcp_client("--profile", "agent", "--db", journal, *options, **variables) as client:
        await call(client, "search_entries", query="load the model")
        (process,) = set(psutil.Process().children()) - set(before)
        names = {one.laddr.rstrip("~") for one in process.net_connections("unix")}
        yield client, process, next(map(Path, names & {*channel.addresses()}), None)


async def test_the_server_says_what_the_command_would_have(fire, path, shop):
    read = {"tool_input": {"file_path": "src/pool.py"}}
    events = [
        {},
        {"hook_event_name": "UserPromptSubmit"},
        {"hook_event_name": "BeforeAgent", "event": "BeforeAgent", "timestamp": "now"},
        {"hook_event_name": "PostToolUse", "event": "PostToolUse", **read},
        {"event": "SubagentStart"},
        {"prompt": "yes"},
        {"hook_event_name": "UserPromptSubmit", "prompt": "yes"},
    ]
    alone = [fire(**event) for event in events]
    assert [DECISION in said for said, _ in alone] == [True] * 5 + [False] * 2
    assert not any(was_served for _, was_served in alone)
    async with server_of(path) as (_, process, address):
        assert [fire(**event) for event in events] == [(said, True) for said, _ in alone]
        assert not fire.imports & {"typing", "json", "socket", "pathlib", "threading", "re"}
        assert stat.S_IMODE(address.stat().st_mode) == 0o600
        assert stat.S_IMODE(address.parent.stat().st_mode) == 0o700
        assert process.net_connections("inet") == []
        # The same journal and folder, spelled otherwise.
        assert fire("--db", os.path.relpath(path, shop.root), cwd=shop.root) == (alone[0][0], True)
        assert fire("--json", variables={"BACKSTORY_DB": str(path)}) == (alone[0][0], True)
    assert not address.exists()


async def test_only_a_server_with_the_same_journal_and_settings_answers(fire, path, tmp_path):
    other, third = tmp_path / "other.db", tmp_path / "third.db"
    with Journal(other) as journal:
        add(journal, "Money is stored as integer cents in the warehouse too.")
    async with server_of(path), server_of(other):
        assert fire() == (fire("--db", path, "--no-redact")[0], True)
        said, was_served = fire("--db", other)
        assert ("warehouse" in said, DECISION in said, was_served) == (True, False, True)
        assert fire("--db", third) == ("", False)
        assert not fire("--db", path, "--no-redact", prompt="yes")[1]
        assert not fire("--db", path, "--team-db", other, prompt="yes")[1]
        assert not fire("--db", path, "--model", "multilingual", prompt="yes")[1]
        assert fire(variables={"BACKSTORY_HOOKS_OFF": "prompt"}) == ("", False)
        for name in ("BACKSTORY_OFF_THE_RECORD", "CODEX_HOME", "HOME", "XDG_DATA_HOME"):
            assert not fire(variables={name: str(tmp_path)}, prompt="yes")[1], name


async def test_two_servers_tell_a_session_once_and_a_killed_one_is_harmless(fire, path):
    async with server_of(path) as (_, first, address):
        async with server_of(path) as (_, _, second_address):
            assert DECISION in fire(session_id="one")[0]
            assert fire(session_id="one") == ("", True)
            first.kill()
            first.wait()
            said, was_served = fire(session_id="two")
            assert (DECISION in said, was_served) == (True, True)
        said, was_served = fire(session_id="three")
        assert (DECISION in said, was_served) == (True, False)
        assert not address.exists()
        assert not second_address.exists()


async def test_a_stopped_server_is_passed_over_and_does_nothing_later(fire, path, cli):
    async with server_of(path) as (client, process, _):
        process.send_signal(signal.SIGSTOP)
        try:
            said, was_served = fire(session_id="now")
        finally:
            process.send_signal(signal.SIGCONT)
        await call(client, "search_entries", query="money")
    assert (DECISION in said, was_served) == (True, False)
    activity = cli("hooks", "--json").reply["hooks"]
    assert (activity["spoke"], activity["silent"]) == (1, 0)


async def test_an_answer_that_comes_too_late_does_not_count_as_given(fire, path, notes, cli):
    """The server greets, and then hangs until the command has done the work itself."""
    released = threading.Event()

    def slow_journal(folder):
        released.wait()
        return notes

    options = {"db": str(path), "team_db": None, "model": None, "redact": None}
    with ServedHooks(str(path), slow_journal).answering_commands(options):
        try:
            said, was_served = fire(session_id="now", variables={command.SECONDS_VARIABLE: "12"})
        finally:
            released.set()
    assert (DECISION in said, was_served) == (True, False)
    assert cli("hooks", "--json").reply["hooks"]["spoke"] == 1


async def test_a_server_of_another_build_is_told_nothing(fire):
    listener, heard = channel.Listener(), []

    def greet():
        while True:
            with closing(listener.accept()) as peer, suppress(OSError, EOFError):
                peer.send_bytes(command.joined([f"{command.BUILD}1", "PATH"]))
                heard.append("greeted")
                heard.append(peer.recv_bytes())

    with closing(listener):
        in_background(greet, "greeting", daemon=True)
        said, was_served = fire()
    assert (DECISION in said, was_served, set(heard)) == (True, False, {"greeted"})


async def test_a_conversation_is_stored_through_another_agents_server(fire, path, shop, home):
    talk = Claude("theirs", shop.root).user("Why is the okapi report late?")
    transcript = talk.assistant("It waits for the tax tables.").save(home / "theirs.jsonl")
    async with server_of(path) as (client, _, _):
        assert fire(event="Stop", session_id="theirs", transcript_path=str(transcript))[1]
        assert (await call(client, "search_entries", query='"okapi"', project="all"))["count"]
        said, was_served = fire(session_id="theirs", prompt="This is off the record.")
        assert ("off the record" in said, was_served) == (True, True)
        assert not (await call(client, "search_entries", query='"okapi"', project="all"))["count"]
        # The server's own conversation is still on the record.
        assert (await call(client, "create_entry", content="Reports run on Sundays."))["success"]


async def test_a_long_event_and_one_that_pauses_at_a_brace_arrive_whole(fire, path, shop):
    async with server_of(path):
        said, was_served = fire(padding="x" * 3_000_000)
        assert (DECISION in said, was_served) == (True, True)
        sent = json.dumps({"first": {}, "cwd": str(shop.root), "prompt": PROMPT}).encode()
        start, brace, rest = sent.partition(b"}")
        words = [sys.executable, "-m", "backstory", "hook", "UserPromptSubmit", "--db", str(path)]
        variables = os.environ | {command.SECONDS_VARIABLE: "60"}
        async with await anyio.open_process(words, env=variables) as process:
            await process.stdin.send(start + brace)
            await anyio.sleep(0.5)
            await process.stdin.send(rest)
            assert DECISION.encode() in await process.stdout.receive()


@pytest.mark.parametrize("change", ["owner", "mode"])
async def test_a_folder_that_others_control_is_not_used(monkeypatch, change):
    listener, lstat = channel.Listener(), os.lstat
    try:
        assert listener.address in channel.addresses()
        mode, inode, device, links, owner, *rest = lstat(Path(listener.address).parent)
        mode, owner = (mode | 0o002, owner) if change == "mode" else (mode, owner + 1)
        with monkeypatch.context() as patch:
            changed = os.stat_result((mode, inode, device, links, owner, *rest))
            patch.setattr(os, "lstat", lambda _: changed)
            assert channel.addresses() == []
            with pytest.raises(PermissionError):
                channel.Listener()
    finally:
        listener.close()
