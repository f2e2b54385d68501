"""Speed of the hooks, and the cost of staleness, on a copy of an existing large journal.

The copy gains notes about a generated repository, which then loses some of what they name.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import anyio
import apsw
from mcp import Client, StdioServerParameters
from mcp_types import CallToolRequest, CallToolRequestParams, CallToolResult

from backstory import Journal
from backstory.hooks.served import ServedHooks
from backstory.search import engine
from backstory.sources.recall_set import read_recall_set

TARGET_PROMPT_SECONDS = 1.0
TARGET_STARTS = 3
TARGET_IDLE_SECONDS = 0.005
TARGET_STALENESS_SHARE = 0.25
TARGET_REVIEW_SECONDS = 0.2
SUBJECTS = ("retry", "cache", "invoice", "session", "upload", "queue", "export", "login")
NOTES_PER_COMMIT = 8
COMMITS = 10
BACKSTORY = (sys.executable, "-m", "backstory")


def git(root: Path, *arguments: str) -> None:
    identity = ("-c", "user.name=Developer", "-c", "user.email=developer@example.com")
    subprocess.run(["git", "-C", root, *identity, *arguments], check=True, capture_output=True)


def module(number: int) -> str:
    return f"src/part{number % 40}/module{number}.py"


def make_repository(root: Path, files: int) -> None:
    for number in range(files):
        path = root / module(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        steps = (f"def step_{number}_{n}(value):\n    return value + {n}\n\n" for n in range(100))
        path.write_text("".join(steps))
    git(root, "init")
    git(root, "add", "-A")


def add_notes(journal: Journal, root: Path, files: int) -> None:
    """A quarter each stay true, or have their file edited, emptied or renamed."""
    numbers = random.Random(1).sample(range(files), COMMITS * NOTES_PER_COMMIT)
    for position, number in enumerate(numbers):
        if position % NOTES_PER_COMMIT == 0:
            git(root, "commit", "--allow-empty", "-m", f"Change {position}")
        subject = SUBJECTS[position % len(SUBJECTS)]
        journal.add(
            f"The {subject} timeout is applied by step_{number}_7 in {module(number)}, "
            f"after step_{number}_3 has checked the limit."
        )
    quarter = len(numbers) // 4
    random.Random(2).shuffle(numbers)
    for number in numbers[:quarter]:
        with (root / module(number)).open("a") as file:
            file.write("LIMIT = 2\n")
    for number in numbers[quarter : 2 * quarter]:
        (root / module(number)).write_text("")
    for number in numbers[2 * quarter : 3 * quarter]:
        git(root, "mv", module(number), module(number + files))


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def report(name: str, times: Iterable[float], target: float | None = None) -> bool:
    times = list(times)
    median = statistics.median(times)
    goal = f"  (target {target * 1000:.0f} ms)" if target else ""
    print(f"{name:<34}median {median * 1000:7.1f} ms  worst {max(times) * 1000:7.1f} ms{goal}")
    return not target or median <= target


def measure_staleness(journal: Journal, queries: list[str], runs: int) -> bool:
    def search(query: str) -> list[dict[str, object]]:
        return journal.search(query)["entries"]

    def plain(query: str) -> float:
        with patch.object(engine, "status_of", lambda context, entries, known: known):
            return seconds_of(partial(search, query))

    for query in queries:
        plain(query)
    report("search, staleness cold", (seconds_of(partial(search, query)) for query in queries))
    hits = [hit for query in queries * 3 for hit in search(query)][-10 * len(queries) :]
    marked = sum("stale" in hit or "changed" in hit for hit in hits)
    pairs = [(plain(query), seconds_of(partial(search, query))) for query in queries * runs]
    without, cached = zip(*pairs, strict=True)
    report("search, no staleness", without)
    report("search, staleness cached", cached)
    share = sum(cached) / sum(without) - 1
    print(f"Staleness adds {share:.0%} (target 25%), marking {marked} of {len(hits)} hits.")
    return bool(marked) and share <= TARGET_STALENESS_SHARE


def measure_review(journal: Journal, runs: int) -> bool:
    cold, is_complete = [], False
    while not is_complete:
        started = time.perf_counter()
        is_complete = "degraded" not in journal.stale()
        cold.append(time.perf_counter() - started)
    report(f"stale notes, first {len(cold)} calls", cold)
    report("brief", (seconds_of(journal.brief) for _ in range(runs)))
    warm = (seconds_of(journal.stale) for _ in range(runs))
    return report("stale notes, warm", warm, TARGET_REVIEW_SECONDS)


def measure_served(journal: Journal, db: Path, root: Path, prompts: list[str], runs: int) -> bool:
    """As the `hook` tool answers, without the transport, which a search pays for too."""
    hooks = ServedHooks(str(db), lambda _: journal)
    sessions = count()

    def times(event: str, *payloads: dict[str, object]) -> list[float]:
        common = {"hook_event_name": event, "cwd": str(root)}
        return [
            seconds_of(partial(hooks.answer, common | one | {"session_id": str(next(sessions))}))
            for one in payloads * runs
        ]

    searches = [seconds_of(partial(journal.search, prompt)) for prompt in prompts * runs]
    report("search", searches)
    search = statistics.median(searches)
    asked = times("UserPromptSubmit", *({"prompt": prompt} for prompt in prompts))
    errors = (f"TimeoutError: the {subject} worker did not answer in 30 s" for subject in SUBJECTS)
    failed = times("PostToolUseFailure", *({"error": error} for error in errors))
    idle = times("UserPromptSubmit", {"prompt": "yes, go on"})
    touched = times("PostToolUse", {"tool_input": {"file_path": str(root / "src/new.py")}})
    return all(
        [
            report("served prompt", asked, 3 * search),
            report("served failure", failed, 2 * search),
            report("served prompt, no subject", idle, TARGET_IDLE_SECONDS),
            report("served file, no notes", touched, search),
        ]
    )


def measure_hooks(db: Path, root: Path, prompts: list[str]) -> bool:
    outputs = []

    def fire(event: str, prompt: str = "") -> None:
        details = {"session_id": str(len(outputs)), "cwd": str(root), "prompt": prompt}
        command = [*BACKSTORY, "--db", db, "hook", event]
        sent = json.dumps(details).encode()
        outputs.append(subprocess.run(command, input=sent, stdout=subprocess.PIPE).stdout)

    for event in ("SessionStart", "Stop"):
        report(f"hook {event}", (seconds_of(partial(fire, event)) for _ in range(3)))
    ask = partial(fire, "UserPromptSubmit")
    version = partial(subprocess.run, [*BACKSTORY, "--version"], stdout=subprocess.DEVNULL)
    starts, idle = zip(
        *((seconds_of(version), seconds_of(partial(ask, "yes"))) for _ in range(9)), strict=True
    )
    report("--version", starts)
    is_free = report("hook UserPromptSubmit, 'yes'", idle, 2 * statistics.median(starts))
    times = [seconds_of(partial(ask, prompt)) for prompt in prompts]
    answered = sum(map(bool, outputs[-len(prompts) :]))
    is_quick = report("hook UserPromptSubmit", times, TARGET_PROMPT_SECONDS)
    print(f"{answered} of {len(prompts)} prompts were given memories.")
    return is_free and is_quick and answered > 0


async def measure_with_a_server(db: Path, root: Path, prompts: list[str], runs: int) -> bool:
    """The installed command, against the same event sent to the server's tool."""
    program = Path(sys.executable).with_name("backstory")
    serving = ["serve", "--profile", "agent", "--db", str(db)]
    server = StdioServerParameters(command=str(program), args=serving, env={**os.environ}, cwd=root)
    events = [("UserPromptSubmit", {"prompt": prompt}) for prompt in prompts]
    events += [("PostToolUse", {"tool_input": {"file_path": "src/part1.txt"}})] * len(prompts)
    times: dict[str, list[float]] = defaultdict(list)
    async with Client(server) as client:
        for number, (event, details) in enumerate(events * (runs + 1)):
            payload = {"hook_event_name": event, "cwd": str(root), **details}
            started = time.perf_counter()
            # Not `call_tool`, which would list the tools again to look for this one.
            own = payload | {"session_id": f"tool {number}"}
            call = CallToolRequestParams(name="hook", arguments=own)
            served = await client.session.send_request(CallToolRequest(params=call), CallToolResult)
            seconds = time.perf_counter() - started
            sent = json.dumps(payload | {"session_id": f"command {number}"}).encode()
            run = partial(subprocess.run, input=sent, capture_output=True, cwd=root)
            started = time.perf_counter()
            printed = run([program, "hook", event, "--db", db]).stdout
            whole = time.perf_counter() - started
            if number >= len(events):
                assert printed.decode().strip() == served.content[0].text
                times[f"{event}, as a tool"].append(seconds)
                times[f"{event}, relayed"].append(whole)
                times["beyond the served answer"].append(whole - seconds)
                times["bare Python"].append(seconds_of(partial(run, [sys.executable, "-c", ""])))
    for name, measured in sorted(times.items()):
        report(name, measured)
    medians = {name: statistics.median(measured) for name, measured in times.items()}
    starts = medians["beyond the served answer"] / medians["bare Python"]
    print(f"A command adds {starts:.1f} starts of Python (target {TARGET_STARTS}).")
    return starts <= TARGET_STARTS


def use_scratch_home(home: Path) -> None:
    """The hooks would otherwise read the transcripts of whoever runs this."""
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    homes = "HOME USERPROFILE LOCALAPPDATA XDG_DATA_HOME CLAUDE_CONFIG_DIR CODEX_HOME"
    os.environ.update(dict.fromkeys([*homes.split(), "GEMINI_CLI_HOME"], str(home)))
    os.environ.pop("TEAM_DB_PATH", None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("journal", type=Path, help="an embedded SQLite journal; it is not changed")
    parser.add_argument("--files", type=int, default=1000, help="in the generated repository")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--folder", type=Path, help="a checkout of the journal's to use instead")
    parser.add_argument("--queries", type=Path, help="with --folder, a recall set to ask from")
    options = parser.parse_args()
    queries = [f"where is the {subject} timeout applied?" for subject in SUBJECTS]
    with tempfile.TemporaryDirectory() as scratch:
        db, root = Path(scratch, "journal.db"), Path(scratch, "repository")
        with closing(apsw.Connection(str(options.journal), apsw.SQLITE_OPEN_READONLY)) as source:
            source.execute("VACUUM INTO ?", (str(db),))
        with closing(apsw.Connection(str(db))) as copy:
            copy.pragma("journal_mode", "wal")
            entries = copy.execute("SELECT count(*) FROM memory_journal").get
        print(f"{entries:,} entries, {options.files:,} files")
        use_scratch_home(Path(scratch))
        if options.folder:
            root, labelled = options.folder.absolute(), read_recall_set(options.queries).queries
            queries = [query.text for query in labelled[: len(queries)]]
        else:
            make_repository(root, options.files)
        with Journal(db, folder=root) as journal:
            met = []
            if not options.folder:
                add_notes(journal, root, options.files)
                met.append(measure_staleness(journal, queries, options.runs))
                met.append(measure_review(journal, options.runs))
            met.append(measure_served(journal, db, root, queries, options.runs))
        met.append(measure_hooks(db, root, queries))
        met.append(anyio.run(measure_with_a_server, db, root, queries, options.runs // 3))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
