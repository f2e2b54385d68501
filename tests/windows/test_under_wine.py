"""The main job, done by the wheel on Windows' Python. The tests share one user and journal."""

import json
import os
import re
import shlex
from pathlib import Path

import mcp_types
import pytest
from support.checkouts import Checkout
from support.running import call
from support.transcripts import Claude
from support.wine import Windows

PROJECT = "example.com/acme/shop"
NOTE = "Store money as integer cents in src/money.py, because floats lose pennies. 日本円 too."
# Shares no word with the note, so only the model can find it.
QUESTION = "how should currency amounts be represented"
ERROR = "ZeroDivisionError: division by zero in split_refund"


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    windows = Windows(Path(os.environ["BACKSTORY_TEST_WINE"]))
    with windows.booted(), windows.relaying_git():
        windows.install(tmp_path_factory.mktemp("wheel"))
        yield windows


@pytest.fixture(scope="module")
def shop(windows):
    """A checkout with a decision on record."""
    shop = Checkout(windows.home / "My Code" / "shop", {"src/money.py": "CENTS = 100\n"})
    shop.write({"src/tax.py": "RATE = 7\n"}).commit("Round tax once, at the end")
    file = windows.spelled(shop.root / "src/money.py").upper()
    given = ("--entry-type", "project_decision", "--files", file)
    entry = windows.backstory("add", "-", *given, cwd=shop.root, stdin=NOTE.encode())["entry"]
    assert (entry["project"], entry["files"]) == (PROJECT, ["src/money.py"])
    return shop.root


def editors_spelling(windows, path):
    return "/c" + windows.spelled(path)[1:].replace("\\", "/")


def settings_of(windows):
    """Claude Code's, Cursor's, those of Claude Desktop from the Store, and Droid's."""
    packaged = "AppData/Local/Packages/Claude_1a2b/LocalCache/Roaming/Claude"
    names = (
        ".claude/settings.json",
        ".cursor/hooks.json",
        f"{packaged}/claude_desktop_config.json",
    )
    return [windows.home / name for name in (*names, ".factory/settings.json")]


@pytest.fixture(scope="module")
def installed(windows, shop):
    """What `install` wrote."""
    for file in settings_of(windows):
        file.parent.mkdir(parents=True)
    windows.backstory("install", "--no-ingest", cwd=shop)
    return [json.loads(file.read_bytes()) for file in settings_of(windows)]


@pytest.mark.anyio
async def test_a_clients_first_search_answers_in_the_folder_it_names(windows, shop, installed):
    async def roots(context):
        uri = "file://" + editors_spelling(windows, shop).replace(":", "%3A").replace(" ", "%20")
        return mcp_types.ListRootsResult(roots=[mcp_types.Root(uri=uri)])

    server = installed[2]["mcpServers"]["backstory"]
    command = [server["command"], *server["args"]]
    async with windows.client(command, list_roots_callback=roots) as client:
        found = await call(client, "search_entries", query=QUESTION)
        assert not found.get("degraded")
        assert found["entries"][0]["content"] == NOTE
        await call(client, "create_entry", content="The okapi report runs on Sundays.")
        assert (await call(client, "search_entries", query="okapi", project=PROJECT))["count"]


def test_ingest_makes_one_project_of_every_spelling(windows, shop):
    usual = windows.spelled(shop)
    mounted = "/mnt" + editors_spelling(windows, shop).replace(":", "")
    spellings = (usual.lower(), f"\\\\?\\{usual}", mounted, f"//wsl$/Ubuntu{mounted}", mounted[4:])
    for number, folder in enumerate(spellings):
        talk = Claude(f"session-{number}", folder).user(f"Look at refund {number}")
        talk.tool("Edit", {"file_path": rf"{usual.upper()}\src\tax.py"}, "Done")
        talk.assistant("The quokka is fixed.").save(windows.home / "talks" / f"{number}.jsonl")
    windows.backstory("ingest", "transcripts", r"~\talks")
    windows.backstory("ingest", "git", usual.lower())
    rows = [*map(json.loads, windows.run(windows.program, "export").splitlines())]
    rows = [row for row in rows if "content" in row]
    assert {row["project"] for row in rows} == {PROJECT}
    assert len({row["thread"] for row in rows if row.get("thread")}) == len(spellings)
    assert {name for row in rows for name in row.get("files", ())} == {"src/money.py", "src/tax.py"}
    reasons = windows.backstory("why", r"SRC\Tax.py:1", cwd=shop)["entries"]
    assert reasons[0]["content"] == "Round tax once, at the end"


def test_each_hook_answers_by_the_command_that_was_installed(windows, shop, installed):
    def hook(event, **fields):
        """As Cursor sends it through PowerShell. Wine has none, so its quoting is undone here."""
        command = installed[1]["hooks"][event][0]["command"]
        words = [word.replace("''", "'") for word in re.findall(r"'((?:[^']|'')*)'", command)]
        roots = [editors_spelling(windows, shop)]
        payload = {"hook_event_name": event, "workspace_roots": roots, "conversation_id": event}
        stdin = ("\ufeff" * 2 + json.dumps(payload | fields) + "\r\n").encode()
        return json.loads(windows.run(*words, stdin=stdin)).get("additional_context", "")

    talk = Claude("stop", windows.spelled(shop)).user("Run the refund tests")
    talk.call("1", "Bash", {"command": "pytest"}).result("1", ERROR, is_error=True)
    talk.assistant("An empty order has no lines, so I return early.").user("Thanks")
    transcript = editors_spelling(windows, talk.save(windows.home / "stop.jsonl"))
    assert hook("stop", transcript_path=transcript) == hook("preCompact") == ""
    failure = {"tool_name": "Shell", "tool_input": {"command": "pytest"}, "error_message": ERROR}
    assert "return early" in hook("postToolUseFailure", **failure)
    assert "日本円" in hook("sessionStart")
    assert "integer cents" in hook("beforeSubmitPrompt", prompt="why is money in integer cents?")
    read = {"file_path": windows.spelled(shop / "src/money.py").lower()}
    assert "integer cents" in hook("postToolUse", tool_name="Read", tool_input=read)
    # Claude Code's is for Git Bash.
    words = shlex.split(installed[0]["hooks"]["SessionStart"][0]["hooks"][0]["command"])
    payload = {"hook_event_name": "SubagentStart", "cwd": windows.spelled(shop), "session_id": "s"}
    words[words.index("SessionStart")] = "SubagentStart"
    assert "integer cents" in windows.run(*words, stdin=json.dumps(payload).encode())
    # Droid's is for cmd.
    script = windows.home / "hook.cmd"
    script.write_text("@" + installed[3]["hooks"]["SessionStart"][0]["hooks"][0]["command"])
    payload |= {"hook_event_name": "SessionStart", "session_id": "droid"}
    said = windows.run(
        "cmd", "/c", script.name, cwd=windows.home, stdin=json.dumps(payload).encode()
    )
    assert "integer cents" in said


@pytest.mark.anyio
async def test_a_command_hook_is_answered_by_the_server_over_a_pipe(windows, shop, installed):
    server = installed[2]["mcpServers"]["backstory"]
    payload = {"cwd": windows.spelled(shop), "prompt": "why is money in integer cents?"}
    script = """if True:
        import sys
        from backstory.hooks import command
        command.run(["hook", "UserPromptSubmit"])
        print("alone" if "backstory.hooks.supervisor" in sys.modules else "served")"""

    def hook():
        return windows.run(windows.python, "-c", script, stdin=json.dumps(payload).encode())

    async with windows.client([server["command"], *server["args"]]) as client:
        await call(client, "search_entries", query=QUESTION)
        *served, how = hook().splitlines()
    assert "integer cents" in "".join(served)
    assert how == "served"
    assert hook().splitlines() == [*served, "alone"]


def test_backup_forget_restore_and_sync(windows, shop):
    def run(*arguments):
        return windows.backstory(*arguments, cwd=shop)

    # Windows' shells leave patterns to the program, which must leave them too.
    assert run("add", "*")["entry"]["content"] == "*"
    backup = run("backup")["filename"]
    run("add", "The wombat came after the backup.")
    assert run("forget", "--containing", "*", "--yes")["success"]
    run("restore", backup, "--yes")
    notes = [entry["content"] for entry in run("recent", "--limit", 50)["entries"]]
    assert NOTE in notes
    assert not {"*", "The wombat came after the backup."} & set(notes)
    run("sync", "--everything", r"~\Sync", "--yes")
    run("--db", windows.home / "laptop.db", "sync", "--everything", r"~\Sync", "--yes")
    assert (
        run("--db", windows.home / "laptop.db", "search", "pennies")["entries"][0]["content"]
        == NOTE
    )
    assert {check["status"] for check in run("doctor")["checks"]} == {"ok"}


def test_a_file_is_replaced_once_its_reader_lets_go(windows):
    script = """if True:
        import pathlib, threading
        from backstory.replacing import replacing
        (file := pathlib.Path("held.txt")).write_text("old")
        with replacing(file) as partial:
            partial.write_text("new")
            threading.Timer(0.2, file.open().close).start()
        print(file.read_text(), end="")"""
    assert windows.run(windows.python, "-c", script, cwd=windows.home) == "new"


def test_a_second_install_changes_nothing_and_uninstall_leaves_nothing(windows, shop, installed):
    assert "backstory.EXE" in json.dumps(installed[1])
    windows.backstory("install", "--no-ingest", cwd=shop)
    assert [json.loads(file.read_bytes()) for file in settings_of(windows)] == installed
    windows.backstory("uninstall")
    assert [file for file in settings_of(windows) if file.exists()] == []
