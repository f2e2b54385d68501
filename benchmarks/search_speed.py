"""Search speed, memory and recall on a large journal, through a real MCP client over stdio.

The baseline is timed in the same run: a sqlite-vec top-20 scan of as many float32 vectors.
Every query is timed on its first use in a server, so nothing is answered from a warm cache.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import date, timedelta
from pathlib import Path

import anyio
import apsw
import numpy as np
import psutil
import sqlite_vec
from mcp import Client, StdioServerParameters

from backstory import Journal
from backstory.search.evaluation import by_cohort, try_query
from backstory.sources.recall_set import LabelledQuery, read_recall_set

BACKSTORY = [sys.executable, "-m", "backstory"]
BARE_SERVER = """
from mcp.server import MCPServer
server = MCPServer("bare")
server.add_tool(lambda: "hello", name="hello")
server.run()
"""
MB = 1_000_000


def show(label: str, milliseconds: list[float]) -> None:
    median, p95 = np.percentile(milliseconds, [50, 95])
    print(f"{label:<34} p50 {median:7.1f} ms   p95 {p95:7.1f} ms", flush=True)


def baseline(entries: int) -> list[float]:
    generator = np.random.default_rng(0)
    db = apsw.Connection(":memory:")
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    db.execute("CREATE VIRTUAL TABLE vectors USING vec0(embedding float[384])")
    vectors = ((generator.random(384, np.float32).tobytes(),) for _ in range(entries))
    with db:
        db.executemany("INSERT INTO vectors (embedding) VALUES (?)", vectors)
    times = []
    for _ in range(20):
        query, started = generator.random(384, np.float32).tobytes(), time.perf_counter()
        list(db.execute("SELECT rowid FROM vectors WHERE embedding MATCH ? AND k = 20", (query,)))
        times.append(1_000 * (time.perf_counter() - started))
    db.close()
    return times


def client_of(command: list[str], folder: Path) -> Client:
    parameters = StdioServerParameters(
        command=command[0], args=command[1:], env=dict(os.environ), cwd=folder
    )
    return Client(parameters)


@asynccontextmanager
async def warm_server(journal: Path) -> AsyncIterator[Callable[..., Awaitable[float]]]:
    async with client_of([*BACKSTORY, "serve", "--db", str(journal)], journal.parent) as client:

        async def timed(tool: str, **arguments: object) -> float:
            started = time.perf_counter()
            result = await client.call_tool(tool, arguments)
            if result.is_error or result.structured_content.get("degraded"):
                raise SystemExit(result.content[0].text)
            return 1_000 * (time.perf_counter() - started)

        for _ in range(3):
            await timed("search_entries", query="load the model and the vectors")
        yield timed


async def searches(journal: Path, queries: list[str]) -> None:
    async with warm_server(journal) as timed:
        show("search", [await timed("search_entries", query=query) for query in queries])
        resident = max(child.memory_info().rss for child in psutil.Process().children())
    # A new range every time, from a month to ten years, so that no mask is ever cached.
    starts = [date(2008, 1, 1) + timedelta(days=53 * n) for n in range(len(queries))]
    ranges = [
        {"start_date": str(start), "end_date": str(start + timedelta(days=(30, 365, 3650)[n % 3]))}
        for n, start in enumerate(starts)
    ]
    async with warm_server(journal) as timed:
        asked = zip(queries, ranges, strict=True)
        show("search, filtered", [await timed("search_entries", query=q, **r) for q, r in asked])
        show("ten by date", [await timed("search_by_date_range", limit=10, **r) for r in ranges])
        show("ten by recency", [await timed("get_recent_entries", limit=10) for _ in ranges])
    async with warm_server(journal) as timed:
        writes, reads = [], []
        for number, query in enumerate(queries):
            writes.append(await timed("create_entry", content=f"Benchmark note number {number}."))
            reads.append(await timed("search_entries", query=query))
        show("write", writes)
        show("first search after a write", reads)
    print(f"server resident {resident / MB:.0f} MB")


async def handshakes(journal: Path) -> None:
    commands = {
        "handshake": [*BACKSTORY, "serve", "--db", str(journal)],
        "handshake, bare SDK server": [sys.executable, "-c", BARE_SERVER],
    }
    times: dict[str, list[float]] = {label: [] for label in commands}
    for label in [*commands] * 5:
        started = time.perf_counter()
        async with client_of(commands[label], journal.parent) as client:
            await client.list_tools()
            times[label].append(1_000 * (time.perf_counter() - started))
    for label, measured in times.items():
        show(label, measured)


def cold_searches(journal: Path, queries: list[str]) -> None:
    times = []
    for query in queries[:7]:
        started = time.perf_counter()
        command = [*BACKSTORY, "--db", str(journal), "search", query]
        subprocess.run(command, check=True, capture_output=True, cwd=journal.parent)
        times.append(1_000 * (time.perf_counter() - started))
    show("cold `backstory search`", times)


def recall(path: Path, queries: list[LabelledQuery]) -> None:
    with Journal(path, folder=path.parent) as journal:
        for cohort, figures in by_cohort([try_query(journal.search, q) for q in queries]).items():
            print(cohort, {name: value for name, value in figures.items() if value is not None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("journal", type=Path, help="an embedded journal; a copy is measured")
    parser.add_argument("queries", type=Path, help="a recall set with a paraphrase cohort")
    parser.add_argument("--recall", action="store_true", help="also measure the set's recall")
    arguments = parser.parse_args()
    labelled = read_recall_set(arguments.queries).queries
    queries = [query.text for query in labelled if query.cohort == "paraphrase"]
    with tempfile.TemporaryDirectory() as scratch:
        journal = Path(shutil.copy(arguments.journal, scratch))
        with Journal(journal, folder=scratch) as opened:
            entries = opened.index_stats()["itemCount"]
        print(f"{entries:,} entries, file {journal.stat().st_size / MB:.0f} MB")
        scan = baseline(entries)
        show("baseline: sqlite-vec scan", scan)
        print(
            f"to beat: p50 {statistics.median(scan) / 3:.1f}, p95 {statistics.median(scan) / 2:.1f}"
        )
        if arguments.recall:
            recall(journal, labelled)
        anyio.run(searches, journal, queries)
        anyio.run(handshakes, journal)
        cold_searches(journal, queries)


if __name__ == "__main__":
    main()
