"""Hooks as Claude Code runs them. Timeouts here only tell ending from hanging."""

import json
import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest
from support.checkouts import Checkout
from support.journals import add
from support.running import COMMAND, run_process
from support.transcripts import Claude

from backstory.hooks.command import DEADLINE_VARIABLE, SECONDS_VARIABLE, is_hook_command

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
HANGING = 120


def eventually(attempt):
    """On a busy machine a hook gives up, as it should, so each try gets twice the time."""
    environments = (os.environ | {SECONDS_VARIABLE: str(2**n)} for n in range(1, 7))
    return next(filter(None, map(attempt, environments)), b"")


@posix_only
def test_from_install_to_recalling_an_earlier_conversation(home):
    shop = Checkout(home / "my shop", {"json.py": "raise SystemExit(9)\n"})
    talk = Claude("earlier", shop.root).user("Why do the payment webhooks get processed twice?")
    talk.assistant("The provider retries after five seconds, so we now store each event id.")
    talk.user("Make the footer links grey").assistant("The footer links are grey now.")
    talk.save(home / ".claude/projects/shop/earlier.jsonl")
    assert run_process("install", "--db", "my journal.db", "--no-ingest").returncode == 0
    assert run_process("ingest", "transcripts", "--db", "my journal.db").returncode == 0
    hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]
    only_git = os.environ | {"PATH": os.path.split(shutil.which("git"))[0]}

    def fire(event, **details):
        finished = subprocess.run(
            hooks["SessionStart"][0]["hooks"][0]["command"].replace("SessionStart", event),
            input=json.dumps({"cwd": str(shop.root), **details}),
            shell=True,
            cwd=shop.root,
            # More than the usual two seconds, so that silence cannot mean a busy machine.
            env=only_git | {DEADLINE_VARIABLE: str(time.time() + 60)},
            capture_output=True,
            encoding="utf-8",
        )
        assert (finished.returncode, finished.stderr) == (0, "")
        return finished.stdout

    def ask(prompt):
        return fire("UserPromptSubmit", session_id="now", prompt=prompt)

    assert "webhooks" in fire("SessionStart", session_id="now")
    assert ask("Suggest a recipe for lentil soup") == ""
    context = ask("We process some payment webhooks two times. Why?")
    assert "we now store each event id" in context
    assert "footer" not in context


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [
        ("hook", ""),
        ("hook Nonsense", "{}"),
        ("--bogus 3 hook Stop", "{}"),
        ("--db x.db hook Stop --team-db", "{}"),
        ("--db . hook SessionStart", "{}"),
        ("hook UserPromptSubmit", "not JSON"),
    ],
)
def test_it_exits_0_and_explains_only_on_stderr(arguments, stdin):
    finished = run_process(*arguments.split(), stdin=stdin)
    assert (finished.returncode, finished.stdout) == (0, "")
    assert finished.stderr
    assert "Traceback" not in finished.stderr


@pytest.mark.parametrize(
    ("arguments", "is_hook"),
    [
        ("--json --db=x -z hook Stop", True),
        ("--db hook Stop", True),
        ("--version hook", True),
        ("search hook", False),
        ("--json search hook Stop", False),
        ("--db hook search hook", False),
        ("hook --help", False),
    ],
)
def test_only_the_hook_command_has_its_failures_hidden(arguments, is_hook):
    assert is_hook_command(arguments.split()) is is_hook


@pytest.mark.parametrize(
    "details",
    [
        {"hook_event_name": "UserPromptSubmit", "prompt": "yes, go on"},
        {"hook_event_name": "PostToolUse", "tool_input": {"command": "ls"}},
    ],
)
def test_with_nothing_to_look_up_it_loads_neither_journal_nor_commands(
    sqlite_journal, path, details
):
    finished = run_process(
        *("hook", details["hook_event_name"], "--db", path),
        stdin=json.dumps(details),
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1", SECONDS_VARIABLE: "60"},
    )
    assert finished.stdout == "{}\n"
    assert "backstory.hooks.hooks" in finished.stderr
    assert not any(name in finished.stderr for name in ("click", "apsw", "numpy"))


def test_a_worker_that_is_stopped_is_counted(sqlite_journal, path, cli):
    # No process starts this quickly.
    hurried = os.environ | {SECONDS_VARIABLE: "0.001"}
    finished = run_process("hook", "SessionStart", "--db", path, stdin="{}", env=hurried)
    assert (finished.returncode, finished.stdout, "stopped" in finished.stderr) == (0, "", True)
    assert cli("hooks", "--json").reply["hooks"]["timedOut"] == 1


def test_it_ends_though_stdin_never_does():
    with subprocess.Popen([*COMMAND, "hook", "Stop"], stdin=subprocess.PIPE) as process:
        assert process.wait(HANGING) == 0


def test_it_gives_the_brief_and_ends_though_the_journal_is_locked(sqlite_journal, path, home):
    add(sqlite_journal, "Store money as integers", entry_type="project_decision")
    Claude().user("Unread so far").save(home / ".claude/projects/shop/session-1.jsonl")

    def start(environment):
        command = [*COMMAND, "--db", path, "hook", "SessionStart"]
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as process:
            process.stdin.write(b"{}")
            process.stdin.flush()
            assert process.wait(HANGING) == 0
            return process.stdout.read()

    with sqlite_journal._context.personal.store.db.writing():
        assert b"Store money as integers" in eventually(start)


@posix_only
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_git_that_hangs_does_not_outlive_it(home, path, is_killed):
    git = home / "bin/git"
    git.parent.mkdir()
    git.write_text(f"#!/bin/sh\necho $$ > '{home}/pid'\nexec sleep 600\n")
    git.chmod(0o700)
    first = {"PATH": f"{git.parent}{os.pathsep}{os.environ['PATH']}"}

    def hang(environment):
        command = [*COMMAND, "--db", path, "hook", "Stop"]
        pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=environment | first, **pipes) as process:
            while is_killed and process.poll() is None:
                if (home / "pid").exists():
                    process.kill()
            # stderr closes when the worker ends.
            process.communicate(timeout=HANGING)
            assert is_killed or process.returncode == 0
        return (home / "pid").exists()

    assert eventually(hang)
    pid = int((home / "pid").read_text())
    left = [p for p in psutil.process_iter(["status"]) if p.pid == pid]
    assert all(p.info["status"] == psutil.STATUS_ZOMBIE for p in left)
