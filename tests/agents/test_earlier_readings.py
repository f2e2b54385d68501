"""What release 0.1 stored from a transcript is repaired by the next pass, and never doubled.

`read-by-0.1.jsonl` is that release's export, after it had read what `write_transcripts` writes.
"""

import json
import os
from pathlib import Path

import pytest
from support.transcripts import Claude, Codex, Gemini

from backstory import Journal
from backstory.agents.transcripts.turns import ORIGIN
from backstory.model import Checkpoint, Filter, origin_of

EXPORT = Path(__file__).with_name("read-by-0.1.jsonl")
FILLER = "Then the next file is changed in the same way.\n" * 25
PLAN = f"{FILLER}Invoices keep whole cents because auditors refuse fractions.\n{FILLER}".strip()
REPORT = f"{FILLER}The webhook is retried since the gateway times out.\n{FILLER}".strip()


def write_transcripts(folder):
    claude = Claude("claude").user("Plan the invoices", gitBranch="invoices")
    claude.tool("ExitPlanMode", {"plan": PLAN}, "User has approved your plan.")
    claude.tool("Task", {"prompt": "Why twice?"}, REPORT)
    claude.user("<task-notification></task-notification>\nFull transcript available at: /a")
    claude.call("make", "Bash", {"command": "make"}).result("make", "Exit code 2", is_error=True)
    helper = Claude("helper").user("Audit the rounding").assistant("Half to even.")
    helper.records = [one | {"sessionId": "claude", "agentId": "a1"} for one in helper.records]

    error = 'Traceback\nKeyError: "currency"'
    run = {"type": "CommandExecution", "command": ["make"], "aggregated_output": error}
    codex = Codex("codex").user("Refund it").script("...", {"output": error}, run)
    child = Codex("child", forked_from_id="codex", parent_thread_id="codex")
    child.records[0]["payload"]["subagent_history_start_ordinal"] = 4
    child.records += [one | {"timestamp": "2026-03-02T09:30:00Z"} for one in codex.records[:3]]
    child.assistant("Refunds need a currency.")
    child.records = [one | {"ordinal": at} for at, one in enumerate(child.records)]
    guardian = Codex("guardian", source={"subagent": {"other": "guardian"}}).user("Judge this")
    headless = Codex().user("Where is my header?")
    del headless.records[0]

    gemini = Gemini("gemini").user("Shipping?").user("<state_snapshot>a</state_snapshot>")
    gemini.assistant("Got it. Thanks for the additional context!").user("Shipping?")
    gemini.records.append({"$patch": {"removeIds": [gemini.records[1]["id"]]}})

    talks = {"claude": claude, "claude/subagents/agent-a1": helper, "child": child, "codex": codex}
    talks |= {"guardian": guardian, "headless": headless, "chats/gemini": gemini}
    files = [talk.save(folder / f"{name}.jsonl") for name, talk in talks.items()]
    for order, file in enumerate(files):
        os.utime(file, (order, order))
    return files


def store_of(journal):
    return journal._context.personal.store


def live(journal):
    entries = store_of(journal).entries.after(0, Filter(), 100)
    return {entry.source_id: entry for entry in entries}


@pytest.fixture
def folder(journal, tmp_path):
    """Transcripts that the journal holds as 0.1 left them: read to their ends."""
    journal.import_path(EXPORT, wait=False)
    with store_of(journal).writing():
        for file in write_transcripts(tmp_path / "transcripts"):
            state = {
                "agent": "codex",
                "session": {},
                "seen": [file.stat().st_size, file.stat().st_mtime_ns],
            }
            name = origin_of("file", str(file.resolve()))
            store_of(journal).sources.save_checkpoint(ORIGIN, Checkpoint(name, state))
    return tmp_path / "transcripts"


def test_a_repaired_journal_is_like_a_new_one_with_the_old_ids(journal, folder, tmp_path):
    def shapes(entries):
        names = ("thread", "timestamp", "role", "author", "content_type", "content", "metadata")
        return sorted(json.dumps([getattr(e, n) for n in names], sort_keys=True) for e in entries)

    before = live(journal)
    assert journal.ingest_transcripts(folder)["created"] == 0
    after = live(journal)
    assert {key: entry.id for key, entry in after.items()}.items() <= {
        key: entry.id for key, entry in before.items()
    }.items()
    assert len(before) - len(after) == 4
    with Journal(tmp_path / "new.db") as new:
        new.ingest_transcripts(folder, wait=False)
        assert shapes(after.values()) == shapes(live(new).values())
    for query, text in (("auditors refuse fractions", PLAN), ("gateway times out", REPORT)):
        hit = journal.search(query, mode="fts", content_type="message", full=True)["entries"][0]
        assert before[hit["sourceId"]].content_type == "tool"
        assert hit["content"] == text
    again = journal.ingest_transcripts(folder, wait=False)
    assert (again["transcripts"], "repaired" in again) == ({}, False)


def test_what_a_person_changed_or_deleted_stays_so(journal, folder):
    by_start = {entry.content[:4]: entry for entry in live(journal).values()}
    plan, notice, report = by_start["Exit"], by_start["Full"], by_start["Task"]
    journal.update(plan.id, content="The plan, less a secret")
    journal.update(notice.id, tags=["keep"])
    journal.delete(report.id, permanent=True)
    journal.ingest_transcripts(folder, wait=False)
    after = live(journal)
    assert after[plan.source_id].content == "The plan, less a secret"
    assert after[plan.source_id].metadata == {"agent": "claude-code", "branch": "invoices"}
    assert after[notice.source_id].tags == ("keep",)
    assert report.source_id not in after
