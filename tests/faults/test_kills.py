"""The quick run of benchmarks/kills.py, and proof that its audit can fail."""

import importlib
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.children import needs_posix
from support.old_files import sql

from backstory import Journal

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@needs_posix
def test_processes_killed_at_random_lose_nothing():
    command = [sys.executable, BENCHMARKS / "kills.py", "--rounds=2", "--kills=25", "--pause=0.03"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    tally = json.loads(run.stdout)
    assert tally["kills"] == 50
    assert tally["killed in migration from memory-journal-mcp's file"] > 0
    assert tally["killed in migration from format 1"] > 0
    assert tally["acknowledged writes"] > 0


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        ("DELETE FROM memory_journal", "Lost"),
        ("INSERT INTO memory_journal (entry_type, content) VALUES ('other', 'mark')", "entries"),
        ("DELETE FROM backstory_vocabulary", "doctor"),
    ],
)
def test_the_audit_notices_harm(path, monkeypatch, harm, fault):
    monkeypatch.syspath_prepend(BENCHMARKS)
    audit, step = (
        importlib.import_module("kill_audit").audit,
        importlib.import_module("kill_ledger").Step,
    )
    with Journal(path) as journal:
        journal.add("mark")
    steps = [step(0, "add", 1, 2, "acknowledged", {"mark": "mark", "id": 1, "version": 1})]
    assert not list(audit(path, steps, [], Counter()))
    sql(path, harm)
    assert any(fault in found for found in audit(path, steps, [], Counter()))


def test_the_audit_notices_a_write_that_sync_lost(path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    audit, step = (
        importlib.import_module("kill_audit").audit,
        importlib.import_module("kill_ledger").Step,
    )
    steps = [
        step(0, kind, 1, 2, "acknowledged", {"mark": "mark"}) for kind in ("add elsewhere", "sync")
    ]
    assert any("Lost" in found for found in audit(path, steps, [], Counter()))
    with Journal(path.with_name("other.db")) as other:
        other.add("mark", content_type="tool")
    assert not list(audit(path, steps, [], Counter()))
