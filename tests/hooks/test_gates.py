"""Recall for a task, the hooks and search on conversations must meet their gates on real data.

Each test embeds its sets once, which is most of its time, and then runs the benchmarks on them.
"""

import re
import subprocess
import sys

from support.project import ROOT

from backstory import Journal
from backstory.search.evaluation import by_cohort, calibration, try_query
from backstory.sources.recall_set import read_recall_set

CHATS = ("chat-entire", "chat-evaluator")
# With the shipped weights. A fall of more than 0.02 fails.
SEARCH = {
    ("paraphrase", "recall@5"): 0.734,
    ("paraphrase", "hit@1"): 0.70,
    ("paraphrase", "sureAndRight"): 0.853,
    ("error", "hit@1"): 0.943,
    ("absent/near", "noSureHit"): 0.853,
}
RIGHT_FROM = {0.75: 0.744, 0.9: 0.86}
CORRECTION_SHOWN, CORRECTION_MARKED, MOST_WRONGLY_MARKED = 0.88, 0.60, 0.10
TOLERANCE = 0.02


def benchmark(name, *arguments):
    """Those with targets exit with 1 if they miss one."""
    command = [sys.executable, ROOT / "benchmarks" / f"{name}.py", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=1500)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_decision_behind_a_bug_report_is_given(shared):
    assert "32/32" in benchmark("task_recall", shared / "data", "--set", "tasks")


def test_real_conversations(shared, tmp_path):
    real, sets = shared / "data" / "real", [f"--set={name}" for name in CHATS]
    benchmark("task_recall", shared / "data", *sets, "--work", tmp_path, "--every", 16)
    benchmark("hook_recall", real, "--work", tmp_path)
    printed = benchmark("corrections", real, "--work", tmp_path, "--shipped")
    shown, marked, wrongly = map(float, re.findall(r" (\d\.\d\d) ", printed))
    assert shown >= CORRECTION_SHOWN - TOLERANCE
    assert marked >= CORRECTION_MARKED - TOLERANCE
    assert wrongly <= MOST_WRONGLY_MARKED
    trials = []
    for name in CHATS:
        with Journal(tmp_path / f"{name}.db") as journal:
            trials += [try_query(journal.search, q) for q in read_recall_set(real / name).queries]
    results = by_cohort(trials)
    for (cohort, measure), figure in SEARCH.items():
        assert results[cohort][measure] >= figure - TOLERANCE, (cohort, measure)
    right = {level["confidence"]: level["right"] for level in calibration(trials)}
    assert all(right[level] >= share - TOLERANCE for level, share in RIGHT_FROM.items()), right
