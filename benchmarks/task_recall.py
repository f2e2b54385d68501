"""Whether the hooks give an agent the decision that its task depends on, and at what cost.

`tasks` holds bug reports whose right fix was decided in a conversation or a commit. `real` holds
real sessions, which are replayed in order of time against only what came before them. Each task
is sent as Claude Code sends it to the `hook` tool: a start, the prompt, and reads of its files.
"""

import argparse
import gzip
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from hook_recall import Agent, Row, agent_at, agent_on, rows_of, run_sql, texts_in
from hooks import use_scratch_home

from backstory import Journal
from backstory.hooks.command import SECONDS_VARIABLE

REAL_SETS = ("chat-entire", "chat-evaluator")
# The least and the most that each mean may be.
TARGETS = {
    "whole decision given, from a conversation": (0.88, None),
    "whole decision given, from a commit": (0.88, None),
    "amendment given, and first": (1.0, None),
    "no decision on record, under 800 characters": (0.88, None),
    "a task's hooks say at most 4,000 characters": (1.0, None),
    "one search shows the whole decision": (0.90, None),
    "would change the work: session named": (0.70, None),
    "would change the work: right turn quoted": (0.45, None),
    "useful background: session named": (None, None),
    "nothing needed: characters after the brief": (None, 1300),
    "a whole session: characters": (None, 4500),
}
TALK, COMMIT, AMENDED, QUIET, SMALL, SEARCH, NAMED, QUOTED, BACKGROUND, COST, SESSION = TARGETS
_SOURCES = {"conversation": TALK, "amended": TALK, "history": COMMIT}
_OTHER_COMMITS = 400
_START = datetime(2026, 1, 5, 9, tzinfo=UTC)
_DAYS_OF_DECOYS, _DECIDED_ON, _CHANGED_ON = 90, 20, 55


class Trial(NamedTuple):
    measure: str
    value: float
    task: str
    said: str


def git(root: Path, *arguments: str, day: float = 0) -> None:
    date = (_START + timedelta(days=day)).isoformat()
    identity = ("-c", "user.name=Developer", "-c", "user.email=developer@example.com")
    dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    subprocess.run(["git", *identity, *arguments], cwd=root, env=os.environ | dates, check=True)


def write_code(root: Path, tasks: list[Row], decoys: list[list[Row]], body: dict[str, str]) -> None:
    """Each file defines its tasks' symbols, and what the decoys that speak of the file name."""
    talks = [" ".join(turn["text"] for turn in decoy) for decoy in decoys]
    for file in {task["file"] for task in tasks}:
        about = " ".join(talk for talk in talks if Path(file).name in talk)
        others = re.findall(r"`([A-Za-z_]\w+)`", about) if file.startswith("boltons/") else []
        names = dict.fromkeys([*others, *(t["symbol"] for t in tasks if t["file"] == file)])
        shapes = {True: "{} = {}\n", False: "def {}(value):\n    return {}\n"}
        code = (shapes[name.isupper()].format(name, body.get(name, "0")) for name in names)
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text("\n\n".join(code), "utf-8")


def write_talk(folder: Path, root: Path, session: str, turns: list[Row], day: float) -> None:
    records = [
        {
            "type": turn["role"],
            "uuid": f"{session}-{number}",
            "sessionId": session,
            "cwd": str(root),
            "timestamp": (_START + timedelta(days=day, minutes=number)).isoformat(),
            "message": {"role": turn["role"], "content": turn["text"]},
        }
        for number, turn in enumerate(turns)
    ]
    folder.mkdir(exist_ok=True)
    (folder / f"{session}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))


def build(data: Path, work: Path, tasks: list[Row]) -> None:
    """A checkout and a journal for each source of decisions. All have the same other history."""
    root = work / "library"
    with gzip.open(data / "tasks" / "decoys.jsonl.gz", "rt", encoding="utf-8") as lines:
        decoys = [json.loads(line) for line in lines]
    with gzip.open(data / "recall/commits-curl/corpus.jsonl.gz", "rt", encoding="utf-8") as lines:
        others = [json.loads(line) | {"content_type": "commit"} for line in lines]
    (work / "others.jsonl").write_text("\n".join(map(json.dumps, others[-_OTHER_COMMITS:])))
    root.mkdir()
    git(root, "init", "-q", "-b", "main")
    git(root, "remote", "add", "origin", "https://example.com/acme/library.git")
    write_code(root, tasks, decoys, {})
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Import the code")
    for number, decoy in enumerate(decoys):
        day = number * _DAYS_OF_DECOYS / len(decoys)
        write_talk(work / "decoys", root, f"decoy-{number}", decoy, day)
    with Journal(work / "library.db", folder=root) as journal:
        journal.import_path(work / "others.jsonl", project="example.com/acme/library")
        journal.ingest_transcripts(work / "decoys")
    for source in _SOURCES:
        checkout, body = shutil.copytree(root, work / source), {}
        talks = work / f"{source}-transcripts"
        own = [task for task in tasks if task["source"] == source]
        for step, day in enumerate((_DECIDED_ON, _CHANGED_ON)):
            for number, task in enumerate(own):
                for talk in task.get("conversations", ())[step : step + 1]:
                    write_talk(talks, checkout, f"{task['id']}.{day}", talk, day + number)
                if message := task.get(("commit", "undone_by")[step]):
                    body[task["symbol"]] = str(day + number)
                    write_code(checkout, tasks, decoys, body)
                    git(checkout, "commit", "-qam", message, day=day + number)
        file = shutil.copy(work / "library.db", work / f"{source}.db")
        with Journal(file, folder=checkout) as journal:
            journal.ingest_git()
            if talks.exists():
                journal.ingest_transcripts(talks)


def sources_of(agent: Agent, task: Row) -> list[set[int]]:
    """The entries of the conversation or commit that decided a task, then of its amendment."""
    if "commit" in task:
        sql = "SELECT id FROM memory_journal WHERE content LIKE ? || '%'"
        return [{row[0] for row in run_sql(agent.file, sql, task["commit"].partition("\n")[0])}]
    sql = "SELECT id FROM memory_journal WHERE thread = ?"
    threads = [f"{task['id']}.{day}" for day in (_DECIDED_ON, _CHANGED_ON)]
    found = [{row[0] for row in run_sql(agent.file, sql, thread)} for thread in threads]
    return [ids for ids in found if ids]


def is_whole(task: Row, said: str, quoted: list[int], source: set[int]) -> bool:
    # An id or a date must not pass for a number that was decided.
    text = re.sub(r"#\d+|\d{4}-\d\d-\d\d", "", said)
    has_points = all(re.search(point, text, re.IGNORECASE) for point in task["points"])
    return has_points and not source.isdisjoint(quoted)


def decision_trials(data: Path, work: Path) -> Iterator[Trial]:
    tasks = rows_of(data / "tasks" / "tasks.jsonl")
    if not (work / "library").exists():
        build(data, work, tasks)
    for name, measure in _SOURCES.items():
        own, root = [task for task in tasks if task["source"] == name], work / name
        with agent_at(work / f"{name}.db", root) as agent:
            for task in own:
                said = agent.work_on(task["prompt"], [task["file"]])
                sources, quoted = sources_of(agent, task), agent.quoted(said)
                yield Trial(measure, is_whole(task, said, quoted, sources[-1]), task["id"], said)
                yield Trial(SMALL, len(said) <= 4000, task["id"], said)
                if len(sources) > 1:
                    ours = [n for n in quoted if n in sources[0] | sources[1]]
                    yield Trial(AMENDED, bool(ours) and ours[0] in sources[1], task["id"], said)
                reply = agent.search(task["prompt"])
                size, texts = len(json.dumps(reply, ensure_ascii=False)), dict(texts_in(reply))
                shown = "\n".join(texts.values())
                is_shown = size <= 4000 and is_whole(task, shown, [*texts], sources[-1])
                yield Trial(SEARCH, is_shown, task["id"], shown)
        for left_out in (own[::2], own[1::2]):
            with agent_at(work / f"{name}.db", root) as agent:
                for task in left_out:
                    ids = ", ".join(str(n) for source in sources_of(agent, task) for n in source)
                    run_sql(agent.file, f"DELETE FROM memory_journal WHERE id IN ({ids})")
                for task in left_out:
                    said = agent.work_on(task["prompt"], [task["file"]])
                    yield Trial(QUIET, len(said) < 800, task["id"], said)


def real_trials(folder: Path, work: Path, every: int) -> Iterator[Trial]:
    rows = sorted(rows_of(folder / "tasks.jsonl"), key=lambda row: row["timestamp"], reverse=True)
    with agent_on(folder, work) as agent:
        sessions = {row["session"]: agent.turns_of(row["session"]) for row in rows[::every]}
        # From the last task to the first, so that the journal only ever has to lose entries.
        for row in rows:
            agent.go_back_to(row["timestamp"])
            said = agent.work_on(row["prompt"], row["files"], row["session"])
            name = f"{folder.name}: {row['prompt'][:300]}\n({row['why']})"
            is_named = not agent.threads_named(said).isdisjoint(row["threads"])
            if row["strength"] == "none":
                yield Trial(COST, len(said), name, said)
            elif row["strength"] == "useful background":
                yield Trial(BACKGROUND, is_named, name, said)
            else:
                yield Trial(NAMED, is_named, name, said)
                yield Trial(QUOTED, agent.is_right(said, row), name, said)
            yield Trial(SMALL, len(said) <= 4000, name, said)
            if turns := sessions.get(row["session"]):
                whole = agent.replay(row["session"], turns)
                yield Trial(SESSION, len(whole), name, whole)


def measure(data: Path, work: Path, names: list[str], every: int = 1) -> dict[str, list[Trial]]:
    return {
        name: list(
            real_trials(data / "real" / name, work, every)
            if name in REAL_SETS
            else decision_trials(data, work)
        )
        for name in names
    }


def report(trials: dict[str, list[Trial]]) -> bool:
    is_met = True
    for name, (least, most) in TARGETS.items():
        by_set = {key: [t.value for t in ts if t.measure == name] for key, ts in trials.items()}
        if pooled := [value for values in by_set.values() for value in values]:
            mean = statistics.fmean(pooled)
            parts = ", ".join(
                f"{key} {statistics.fmean(v):,.0f}" if most else f"{key} {sum(v)}/{len(v)}"
                for key, v in by_set.items()
                if v
            )
            target = f"(target {least or most})" if least or most else ""
            print(f"{name:<46}{mean:>8.{0 if most else 2}f}  {target:14} {parts}")
            is_met &= (least or 0) <= mean <= (most or mean)
    return is_met


def main() -> int:
    sets = ["tasks", *REAL_SETS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tasks/, real/ and recall/")
    parser.add_argument("--set", action="append", choices=sets, help="by default, all")
    parser.add_argument("--work", type=Path, help="where to keep embedded journals between runs")
    parser.add_argument("--said", type=Path, help="write each trial to this file, as JSON Lines")
    parser.add_argument("--every", type=int, default=1, help="replay whole only every Nth session")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        use_scratch_home(Path(scratch))
        # Silence must never mean a busy machine.
        os.environ[SECONDS_VARIABLE] = "120"
        work = (options.work or Path(scratch)).resolve()
        trials = measure(options.data.resolve(), work, options.set or sets, options.every)
    if options.said:
        lines = (json.dumps(trial._asdict()) for tried in trials.values() for trial in tried)
        options.said.write_text("\n".join(lines), "utf-8")
    return 0 if report(trials) else 1


if __name__ == "__main__":
    sys.exit(main())
