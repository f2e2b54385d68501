"""What the hooks say, and when they keep silent, on labelled sets of real conversations and notes.

Each query is sent as Claude Code sends it to the `hook` tool, in a session of its own. A turn
counts as given only if its text is quoted.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import apsw
from hooks import use_scratch_home

from backstory import Journal
from backstory.hook_files import HookFiles
from backstory.hooks.served import ServedHooks
from backstory.hooks.supervisor import SECONDS_VARIABLE
from backstory.journal.host import Host

SETS = ("chat-entire", "chat-evaluator", "notes-adr", "notes-frame")
TARGETS = {
    "ordinary prompts get nothing": 0.92,
    "replay: no earlier answer, nothing": 0.92,
    "replay: an earlier answer, a right turn": 0.40,
    "paraphrases get a right turn": 0.65,
    "errors get a sighting or its fix": 0.80,
    "errors never seen get nothing": 0.95,
    "unanswered questions get nothing": None,
}
ORDINARY, REPLAY_SILENT, REPLAY_RIGHT, PARAPHRASES, ERRORS, UNSEEN, UNANSWERED = TARGETS
_QUOTED = re.compile(r"^(?:#|- #|[A-Z][a-z ]+ \(#)(\d+)", re.MULTILINE)

Row = dict[str, Any]


class Trial(NamedTuple):
    measure: str
    is_met: bool
    query: str
    said: str


class Agent:
    """Fires hooks at a copy of a journal, in which every entry is of the one project."""

    def __init__(self, journal: Journal, file: Path) -> None:
        self.journal = journal
        self._file = file
        view = Host(journal).working_in(file.parent, own_project=True)
        self._hooks = ServedHooks(str(file), lambda _: view)
        self._source_ids = dict(run_sql(self._file, "SELECT id, source_id FROM memory_journal"))

    def prompt(self, text: str, session: str = "now") -> str:
        return self._fire("UserPromptSubmit", session, prompt=text)

    def fail(self, error: str) -> str:
        call = {"tool_name": "Bash", "tool_input": {"command": "make"}}
        return self._fire("PostToolUseFailure", "now", **call, error=f"Exit code 1\n{error}")

    def is_right(self, said: str, row: Row) -> bool:
        return any(self._source_ids[int(n)] in row["relevant"] for n in _QUOTED.findall(said))

    def go_back_to(self, moment: str) -> None:
        run_sql(self._file, "DELETE FROM memory_journal WHERE timestamp >= ?", moment)

    def _fire(self, event: str, session: str, **details: object) -> str:
        # No query may hide a memory from the next.
        HookFiles(str(self._file)).forget((), [session])
        payload = {"hook_event_name": event, "session_id": session, **details}
        reply = json.loads(self._hooks.answer(payload))
        return str(reply.get("hookSpecificOutput", {}).get("additionalContext", ""))


def run_sql(file: Path, sql: str, *parameters: str) -> list[Any]:
    with closing(apsw.Connection(str(file))) as connection:
        return connection.execute(sql, parameters).fetchall()


def rows_of(file: Path) -> list[Row]:
    lines = file.read_text("utf-8").splitlines() if file.exists() else []
    return [json.loads(line) for line in lines]


@contextmanager
def agent_on(folder: Path, work: Path) -> Iterator[Agent]:
    """The embedded journal is kept in `work`, and built only once."""
    kept = work / f"{folder.name}.db"
    with Journal(kept, folder=work) as journal:
        if (folder / "transcripts").is_dir():
            journal.ingest_transcripts(folder / "transcripts", wait=False)
        else:
            journal.import_path(folder / "corpus.jsonl.gz", wait=False)
        run_sql(kept, "UPDATE memory_journal SET project = NULL WHERE project IS NOT NULL")
        journal.reindex()
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(shutil.copy(kept, scratch))
        with Journal(file, folder=scratch) as journal:
            yield Agent(journal, file)


def trials_of(agent: Agent, folder: Path, others: list[Path]) -> Iterator[Trial]:
    def silent(measure: str, text: str, ask: Callable[[str], str]) -> Trial:
        said = ask(text)
        return Trial(measure, not said, text, said)

    def right(measure: str, row: Row, said: str) -> Trial:
        return Trial(measure, agent.is_right(said, row), row["query"], said)

    for row in rows_of(folder / "queries.jsonl"):
        if row["cohort"] == "paraphrase":
            yield right(PARAPHRASES, row, agent.prompt(row["query"]))
        elif row["cohort"] == "error":
            yield right(ERRORS, row, agent.fail(row["query"]))
        elif row["cohort"] == "absent":
            measure = ORDINARY if row.get("kind") == "prompt" else UNANSWERED
            yield silent(measure, row["query"], agent.prompt)
    for row in (row for other in others for row in rows_of(other / "queries.jsonl")):
        if row["cohort"] == "error":
            yield silent(UNSEEN, row["query"], agent.fail)
    # From the last prompt to the first, so that the journal only ever has to lose entries.
    for row in sorted(rows_of(folder / "replay.jsonl"), key=lambda row: row["before"])[::-1]:
        agent.go_back_to(row["before"])
        said = agent.prompt(row.get("prompt", row["query"]), row["thread"])
        if not row["relevant"]:
            yield Trial(REPLAY_SILENT, not said, row["query"], said)
        elif not row.get("needs_context"):
            yield right(REPLAY_RIGHT, row, said)


def measure(real: Path, work: Path, names: list[str]) -> dict[str, list[Trial]]:
    trials = {}
    for name in names:
        others = [real / other for other in SETS if other != name]
        with agent_on(real / name, work) as agent:
            trials[name] = list(trials_of(agent, real / name, others))
    return trials


def report(trials: dict[str, list[Trial]]) -> bool:
    is_met = True
    for name, target in TARGETS.items():
        by_set = {
            key: [t.is_met for t in tried if t.measure == name] for key, tried in trials.items()
        }
        if pooled := [met for results in by_set.values() for met in results]:
            share = sum(pooled) / len(pooled)
            parts = ", ".join(f"{key} {sum(r)}/{len(r)}" for key, r in by_set.items() if r)
            print(f"{name:<41}{share:.2f}  {f'(target {target:.2f})' if target else '':14} {parts}")
            is_met &= share >= (target or 0)
    sizes = sorted(len(trial.said) for tried in trials.values() for trial in tried if trial.said)
    print(f"Characters in an answer: median {sizes[len(sizes) // 2]:,}, most {sizes[-1]:,}")
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path, help=f"the folder that holds {', '.join(SETS)}")
    parser.add_argument("--set", action="append", choices=SETS, help="by default, all")
    parser.add_argument("--work", type=Path, help="where to keep embedded journals between runs")
    parser.add_argument("--misses", action="store_true", help="print each miss, and what was said")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        use_scratch_home(Path(scratch))
        # Silence must never mean a busy machine.
        os.environ[SECONDS_VARIABLE] = "120"
        trials = measure(options.real, options.work or Path(scratch), options.set or list(SETS))
    for trial in (trial for tried in trials.values() for trial in tried):
        if options.misses and not trial.is_met:
            print(f"== {trial.measure}: {trial.query[:300]}\n{trial.said}")
    return 0 if report(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
