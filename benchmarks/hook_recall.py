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
from backstory.conversations.turns import Turn
from backstory.hook_files import HookFiles
from backstory.hooks.command import SECONDS_VARIABLE
from backstory.hooks.served import ServedHooks
from backstory.journal.host import Host
from backstory.mcp.profile import AGENT_TOOLS
from backstory.model import Entry, Filter

SETS = ("chat-entire", "chat-evaluator", "notes-adr", "notes-frame")
TARGETS = {
    "ordinary prompts get nothing": 0.92,
    "replay: no earlier answer, nothing": None,
    "replay: an earlier answer, a right turn": 0.50,
    "paraphrases get a right turn": 0.67,
    "errors get a sighting or its fix": 0.80,
    "errors never seen get nothing": 0.95,
    "unanswered questions get nothing": None,
}
ORDINARY, REPLAY_SILENT, REPLAY_RIGHT, PARAPHRASES, ERRORS, UNSEEN, UNANSWERED = TARGETS
# An id that heads a quotation, and not one inside it or in a remark.
_QUOTED = re.compile(r"(?:^|^- |\| )(?:#|[A-Z][a-z ]+ \(?#)(\d+)", re.MULTILINE)

Row = dict[str, Any]


class Trial(NamedTuple):
    measure: str
    is_met: bool
    query: str
    said: str


class Agent:
    """Fires hooks at a copy of a journal, from the folder of its one project."""

    def __init__(self, journal: Journal, file: Path, folder: Path) -> None:
        self.file = file
        self.journal = Host(journal).working_in(folder, own_project=True)
        self._folder = folder
        self._hooks = ServedHooks(str(file), lambda _: self.journal)
        rows = run_sql(file, "SELECT id, source_id, thread, metadata FROM memory_journal")
        self._source_ids = {row[0]: row[1] for row in rows}
        self._threads = {
            number: json.loads(metadata or "{}").get("parent_thread", thread)
            for number, _, thread, metadata in rows
        }

    def prompt(self, text: str, session: str = "now") -> str:
        self._start_afresh(session)
        return self._fire("UserPromptSubmit", session, prompt=text)

    def fail(self, error: str) -> str:
        self._start_afresh("now")
        return self._fail("now", error)

    def work_on(self, prompt: str, files: list[str], session: str = "now") -> str:
        """What is said after the brief."""
        self._start_afresh(session)
        self._fire("SessionStart", session, source="startup")
        said = self._fire("UserPromptSubmit", session, prompt=prompt)
        return said + "".join(self._read(session, file) for file in files)

    def turns_of(self, session: str) -> list[Entry]:
        store = self.journal._context.personal.store
        return store.entries.newest(Filter(thread=session), 100_000)[::-1]

    def replay(self, session: str, turns: list[Entry]) -> str:
        """All that is said in a session: at its start, and at its prompts, failures and files."""
        self._start_afresh(session)
        said = [self._fire("SessionStart", session, source="startup")]
        # An answer comes back as a tool's result, so no prompt hook sees it.
        for turn in (one for one in turns if not Turn.of(one).is_answer):
            if turn.role == "user" or (turn is turns[0] and turn.role != "tool"):
                said.append(self._fire("UserPromptSubmit", session, prompt=turn.content))
            elif (turn.metadata or {}).get("failed"):
                said.append(self._fail(session, turn.content.partition("\n\n")[2]))
            elif turn.role == "tool":
                said += (self._read(session, file) for file in turn.files)
        return "".join(said)

    def search(self, query: str) -> Row:
        """An agent's default search."""
        tool = next(tool for tool in AGENT_TOOLS if tool.name == "search_entries")
        return tool.method(self.journal, query=query)

    def quoted(self, said: str) -> list[int]:
        return [int(number) for number in _QUOTED.findall(said)]

    def is_right(self, said: str, row: Row) -> bool:
        return any(self._source_ids[number] in row["relevant"] for number in self.quoted(said))

    def ids_of(self, source_ids: list[str]) -> set[int]:
        return {number for number, name in self._source_ids.items() if name in source_ids}

    def threads_named(self, said: str) -> set[str]:
        return {self._threads[number] for number in self.quoted(said)}

    def go_back_to(self, moment: str) -> None:
        run_sql(self.file, "DELETE FROM memory_journal WHERE timestamp >= ?", moment)

    def _start_afresh(self, session: str) -> None:
        """No query may hide a memory from the next."""
        HookFiles(str(self.file)).forget((), [session])

    def _read(self, session: str, file: str) -> str:
        call = {"tool_name": "Read", "tool_input": {"file_path": str(self._folder / file)}}
        return self._fire("PostToolUse", session, **call)

    def _fail(self, session: str, error: str) -> str:
        call = {"tool_name": "Bash", "tool_input": {"command": "make"}}
        return self._fire("PostToolUseFailure", session, **call, error=f"Exit code 1\n{error}")

    def _fire(self, event: str, session: str, **details: object) -> str:
        payload = {"hook_event_name": event, "session_id": session, "cwd": str(self._folder)}
        reply = json.loads(self._hooks.answer(payload | details))
        return str(reply.get("hookSpecificOutput", {}).get("additionalContext", ""))


def texts_in(value: object) -> Iterator[tuple[int, str]]:
    """The id and text of each entry in a reply, in the order that they are read."""
    if isinstance(value, dict):
        if "id" in value and "content" in value:
            yield value["id"], value["content"]
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from texts_in(part)


def run_sql(file: Path, sql: str, *parameters: str) -> list[Any]:
    with closing(apsw.Connection(str(file))) as connection:
        return connection.execute(sql, parameters).fetchall()


def rows_of(file: Path) -> list[Row]:
    lines = file.read_text("utf-8").splitlines() if file.exists() else []
    return [json.loads(line) for line in lines]


@contextmanager
def agent_on(folder: Path, work: Path) -> Iterator[Agent]:
    """The embedded journal is kept in `work`, and built only once."""
    kept, project = work / f"{folder.name}.db", work / folder.name
    if not kept.exists():
        project.mkdir(exist_ok=True)
        with Journal(kept, folder=work) as journal:
            if (folder / "transcripts").is_dir():
                journal.ingest_transcripts(folder / "transcripts", wait=False)
            else:
                journal.import_path(folder / "corpus.jsonl.gz", wait=False)
            # A set's sessions name many working folders of one repository.
            run_sql(kept, "UPDATE memory_journal SET project = ?", str(project))
            journal.reindex()
    with agent_at(kept, project) as agent:
        yield agent


@contextmanager
def agent_at(kept: Path, folder: Path) -> Iterator[Agent]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(shutil.copy(kept, scratch))
        with Journal(file, folder=folder) as journal:
            yield Agent(journal, file, folder)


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
        trials = measure(
            options.real, (options.work or Path(scratch)).resolve(), options.set or list(SETS)
        )
    for trial in (trial for tried in trials.values() for trial in tried):
        if options.misses and not trial.is_met:
            print(f"== {trial.measure}: {trial.query[:300]}\n{trial.said}")
    return 0 if report(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
