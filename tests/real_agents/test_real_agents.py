"""Each maker's own program, after `install`, in a conversation with a scripted model."""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from support.checkouts import Checkout
from support.real_agents import REAL_AGENTS
from support.scripted_model import ScriptedModel, Step
from support.transcripts import Claude

from backstory import Journal
from backstory.install.wiring import launcher

PROJECT = "example.com/acme/shop"
# Only a hang takes this long.
TIMEOUT = 300
PROGRAMS = Path(__file__).with_name("node_modules") / ".bin"

DECISION = "Store money as integer cents, since floats lost pennies."
ANSWER = "Webhooks are processed twice because the provider retries after five seconds."
OBJECTION = "No, do not raise the webhook timeout: the provider retries whatever we answer."
SETTLED = "Then each webhook's event id is stored, and a second delivery is dropped."
FIX = "The refund now takes its currency from the original charge."
LESSON = "Do not round inside the loop: it undercharged large baskets."
FOUND = "Shipping is a flat rate of four euros."
ERROR = 'KeyError: "currency" is missing from the refund payload'

PROMPT, NARRATION = "why are our webhooks processed twice?", "Looking it up."
NOTE, CLOSING = "Deduplicate on the event id.", "We will deduplicate them."
TASK, REPORT = "Audit how invoices get rounded", "Invoices round half to even."
RESUMED, LAST = "are the tax tables loaded lazily?", "They load at the start."


@pytest.fixture(scope="session", autouse=True)
def _only_loopback():
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "there is a way out"
    # In a new network namespace, loopback starts down. This is SIOCSIFFLAGS with IFF_UP.
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))


class Trial:
    """Installs, holds a conversation, resumes it, reads what is left, and uninstalls."""

    def __init__(self, name, folder):
        self.name, self.home, self.log = name, folder / "home", folder / "output.log"
        self.journal = self.home / ".local/share/backstory/journal.db"
        self.shop = folder / "shop"
        self._make_history(folder)
        model = ScriptedModel(self._learn_lesson)
        self.heard = model.heard
        try:
            self._converse(REAL_AGENTS[name](self.shop, model.url), model)
        finally:
            model.shutdown()
            model.server_close()
        self.read_by_hooks = self.entries()
        self.passes = [self._backstory("ingest", "transcripts", "--no-wait") for _ in range(2)]
        self._backstory("uninstall")

    def entries(self):
        with Journal(self.journal, read_only=True) as journal:
            kinds = ("note", "message", "tool")
            found = (journal.search(content_type=kind, limit=100)["entries"] for kind in kinds)
            ids = sorted(entry["id"] for entries in found for entry in entries)
            entries = [journal.get(id)["entry"] for id in ids]
        seeded = (DECISION, FOUND, LESSON)
        return [e for e in entries if e.get("thread") != "earlier" and e["content"] not in seeded]

    def _make_history(self, folder):
        files = {"src/cart.py": "total = 1\n", "refund": f"#!/bin/sh\necho '{ERROR}' >&2\nexit 3\n"}
        Checkout(self.shop, files)
        (self.shop / "refund").chmod(0o755)
        talk = Claude("earlier", self.shop).user("Set the project up").assistant("It is set up.")
        talk.user("Why are webhooks processed twice?").assistant(ANSWER)
        talk.user(OBJECTION).assistant(SETTLED).user("Try a refund")
        talk.call("a", "Bash", {"command": "./refund"}).result("a", ERROR, is_error=True)
        talk.assistant(FIX).user("Tidy the imports").assistant("They are tidy.")
        with Journal(self.journal, folder=self.shop) as journal:
            journal.add(DECISION, entry_type="project_decision")
            journal.ingest_transcripts(talk.save(folder / "earlier.jsonl"))

    def _learn_lesson(self):
        """After the brief, which would otherwise hold these."""
        with Journal(self.journal, folder=self.shop) as journal:
            journal.add(FOUND)
            journal.add(LESSON, entry_type="mistake", files=["src/cart.py"])

    def _converse(self, agent, model):
        self.delegation = [step for step in [agent.delegate(TASK)] if step]
        self.preparation = agent.preparation()
        model.script[PROMPT] = [
            agent.touch("src/cart.py")._replace(text=NARRATION),
            agent.run("./refund"),
            *self.preparation,
            agent.own_tool("search_entries", {"query": '"flat rate"'}),
            agent.own_tool("create_entry", {"content": NOTE}),
            *self.delegation,
            *agent.wait(),
            Step(CLOSING),
        ]
        model.script |= {TASK: [agent.report(REPORT)], RESUMED: [Step(LAST)]}
        self.settings = {self.home / name: text for name, text in agent.settings().items()}
        for path, text in self.settings.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.changes = self._backstory("install", "--allow-reading", "--no-ingest")["changes"]
        self._run(agent.command(PROMPT, resume=False), agent.environment())
        self.is_resumed = agent.can_resume
        if self.is_resumed:
            self._run(agent.command(RESUMED, resume=True), agent.environment())

    def _backstory(self, *arguments):
        # The agent is given neither, so they reach the server and the hooks only through `install`.
        own = {"HF_HOME": os.environ["HF_HOME"], "BACKSTORY_HOOK_SECONDS": "60"}
        return json.loads(self._run([*launcher(), "--json", *arguments], own))

    def _run(self, command, variables):
        temporary = self.home.with_name("tmp")
        temporary.mkdir(exist_ok=True)
        path = f"{PROGRAMS}:{os.environ['PATH']}"
        bare = {"HOME": self.home, "TMPDIR": temporary, "PATH": path, "SHELL": "/bin/bash"}
        # To files, which a process that lingers cannot hold us up on.
        output = self.log.with_name("latest.log")
        with self.log.open("a") as log, output.open("w") as out:
            process = subprocess.Popen(
                command,
                cwd=self.shop,
                env=bare | {"LANG": "C.UTF-8"} | variables,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
                start_new_session=True,
            )
            with suppress(subprocess.TimeoutExpired):
                process.wait(TIMEOUT)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == 0, (command, output.read_text(), self.log.read_text())
        return output.read_text()


# The group keeps an agent's tests in one process, which holds its conversation once.
@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in REAL_AGENTS],
)
def trial(request, tmp_path_factory):
    optional = REAL_AGENTS[request.param].optional_program
    if optional and not (PROGRAMS / optional).exists():
        pytest.skip(f"{optional} is not installed in {PROGRAMS}")
    return Trial(request.param, tmp_path_factory.mktemp(request.param).resolve())


def step_of(trial, text):
    """The first request to the model that holds the text."""
    return next((at for at, heard in enumerate(trial.heard[PROMPT]) if text in heard), None)


def test_install_is_enough_for_a_search_to_be_answered(trial):
    assert {(change["agent"], change["state"]) for change in trial.changes} == {
        (trial.name, "added")
    }
    assert step_of(trial, FOUND) == 3 + len(trial.preparation)


@pytest.mark.parametrize(
    ("memory", "step"),
    [(DECISION, 0), (ANSWER, 0), (OBJECTION, 0), (LESSON, 1), (FIX, 2)],
    ids=[
        "at the start",
        "for the prompt",
        "in the prompt's digest",
        "for the file",
        "for the failure",
    ],
)
def test_a_memory_reaches_the_model_unasked_and_once(trial, memory, step):
    # `droid exec` has no event for a prompt, and Droid none for a failure.
    is_heard = trial.name != "droid" or memory in (DECISION, LESSON)
    # Cline waits three seconds at most, so on a busy machine a memory comes a step late.
    steps = (step, step + 1) if trial.name == "cline" else (step if is_heard else None,)
    assert step_of(trial, memory) in steps
    assert trial.heard[RESUMED if trial.is_resumed else PROMPT][-1].count(memory) <= 1


def test_a_subagent_is_told_the_standing_decisions(trial):
    if not trial.delegation:
        pytest.skip("It starts no subagent")
    # Gemini CLI has no event for a subagent's start.
    assert (DECISION in trial.heard[TASK][0]) is (trial.name != "gemini")


def test_a_tool_call_writes_to_the_right_project(trial):
    notes = [entry for entry in trial.entries() if entry["contentType"] == "note"]
    assert [(note["content"], note["project"]) for note in notes] == [(NOTE, PROJECT)]


def test_the_transcript_is_read_once_whole_and_without_echo(trial):
    turns = [entry for entry in trial.entries() if entry["contentType"] != "note"]
    assert {(e["project"], e["metadata"]["agent"]) for e in turns} == {(PROJECT, trial.name)}
    own = [entry for entry in turns if "parent_thread" not in entry["metadata"]]
    [thread] = {entry["thread"] for entry in own}
    spoken = [(entry["role"], entry["content"]) for entry in own if entry["role"] != "tool"]
    roles = ["user", "assistant", "assistant", "user", "assistant"]
    said = [*zip(roles, [PROMPT, NARRATION, CLOSING, RESUMED, LAST], strict=True)]
    assert spoken == (said if trial.is_resumed else said[:3])
    touched, failed, *others = (entry for entry in own if entry["role"] == "tool")
    assert (touched["files"], failed["metadata"]["failed"]) == (["src/cart.py"], True)
    assert ERROR in failed["content"]
    delegations = len(trial.delegation)
    assert len(others) == delegations + (trial.name == "codex")
    assert all(TASK in call["content"] for call in others[:delegations])
    reports = (entry for entry in turns if entry["metadata"].get("turn") == "report")
    reported = [(entry["content"], entry["metadata"]["parent_thread"]) for entry in reports]
    assert reported == [(REPORT, thread)] * delegations
    for echo in (DECISION, ANSWER, OBJECTION, FIX, LESSON, FOUND, NOTE, "ackstory"):
        assert [
            e["content"] for e in turns if echo in e["content"].replace(str(trial.shop), "")
        ] == []
    assert [reply["unknownRecords"] for reply in trial.passes] == [{}, {}]
    assert trial.passes[1]["created"] == trial.passes[1]["updated"] == 0


def test_hooks_read_the_conversation_by_themselves(trial):
    assert {PROMPT, CLOSING} <= {entry["content"] for entry in trial.read_by_hooks}


def test_uninstall_restores_the_settings(trial):
    for path in {Path(change["path"]) for change in trial.changes}:
        if path in trial.settings:
            assert path.read_text() == trial.settings[path]
        elif path.name == ".claude.json":
            # Claude Code keeps its own state there too.
            assert not json.loads(path.read_text()).get("mcpServers")
        else:
            assert not path.exists()
