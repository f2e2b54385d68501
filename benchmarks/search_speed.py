"""Search speed and memory on a large journal, through the official MCP client over stdio.

The baselines are timed in the same run: a sqlite-vec top-20 scan of as many float32 vectors as
there are entries, and importing the libraries that a search needs. Every query is timed on its
first use in a server, so nothing is answered from a warm cache.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import anyio
import apsw
import numpy as np
import psutil
import sqlite_vec
from mcp import Client, StdioServerParameters

from backstory import Journal
from backstory.sources.recall_set import read_recall_set

BACKSTORY = [sys.executable, "-m", "backstory"]
BARE_SERVER = """
from mcp.server import MCPServer
server = MCPServer("bare")
server.add_tool(lambda: "hello", name="hello")
server.run()
"""
IMPORTS = "import numpy, onnxruntime, tokenizers, apsw"
IDLE_SECONDS = 10
MB = 1_000_000


def show(label: str, milliseconds: list[float]) -> None:
    median, p95 = np.percentile(milliseconds, [50, 95])
    print(f"{label:<34} p50 {median:7.1f} ms   p95 {p95:7.1f} ms", flush=True)


def scanner(entries: int) -> Callable[[], float]:
    generator = np.random.default_rng(0)
    db = apsw.Connection(":memory:")
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    db.execute("CREATE VIRTUAL TABLE vectors USING vec0(embedding float[384])")
    vectors = ((generator.random(384, np.float32).tobytes(),) for _ in range(entries))
    with db:
        db.executemany("INSERT INTO vectors (embedding) VALUES (?)", vectors)

    def scan() -> float:
        query, started = generator.random(384, np.float32).tobytes(), time.perf_counter()
        list(db.execute("SELECT rowid FROM vectors WHERE embedding MATCH ? AND k = 20", (query,)))
        return 1_000 * (time.perf_counter() - started)

    return scan


def client_of(command: list[str], folder: Path) -> Client:
    parameters = StdioServerParameters(
        command=command[0], args=command[1:], env=dict(os.environ), cwd=folder
    )
    return Client(parameters)


@asynccontextmanager
async def warm_server(
    journal: Path, folder: Path, *options: str
) -> AsyncIterator[Callable[..., Awaitable[float]]]:
    async with client_of([*BACKSTORY, "serve", "--db", str(journal), *options], folder) as client:

        async def timed(tool: str, *, degraded: bool = False, **arguments: object) -> float:
            started = time.perf_counter()
            result = await client.call_tool(tool, arguments)
            if result.is_error or result.structured_content.get("degraded", False) != degraded:
                raise SystemExit(result.content[0].text)
            return 1_000 * (time.perf_counter() - started)

        for _ in range(3):
            await timed("search_entries", query="load the model and the vectors")
        yield timed


async def against_the_scan(journal: Path, folder: Path, queries: list[str], entries: int) -> None:
    scan = scanner(entries)
    async with warm_server(journal, folder) as timed:
        # By turns, since a shared machine's speed changes from one second to the next.
        scans, times = [], []
        for start in range(0, len(queries), 20):
            scans += [scan() for _ in range(4)]
            times += [await timed("search_entries", query=q) for q in queries[start : start + 20]]
    show("baseline: sqlite-vec scan", scans)
    show("search", times)
    baseline, (median, p95) = statistics.median(scans), np.percentile(times, [50, 95])
    print(f"{baseline / median:.1f} times as fast as the scan, p95 {p95 / baseline:.2f} scans")


async def other_calls(journal: Path, folder: Path, queries: list[str]) -> None:
    # A new range every time, from a month to ten years, so that no mask is ever cached.
    with closing(apsw.Connection(str(journal))) as db:
        newest = date.fromisoformat(
            db.execute("SELECT date(max(timestamp)) FROM memory_journal").get
        )
    ends = [newest - timedelta(days=n) for n in range(len(queries))]
    ranges = [
        {"start_date": str(end - timedelta(days=(30, 365, 3650)[n % 3])), "end_date": str(end)}
        for n, end in enumerate(ends)
    ]
    async with warm_server(journal, folder) as timed:
        asked = zip(queries, ranges, strict=True)
        show("search, filtered", [await timed("search_entries", query=q, **r) for q, r in asked])
        show("ten by date", [await timed("search_by_date_range", limit=10, **r) for r in ranges])
        show("ten by recency", [await timed("get_recent_entries", limit=10) for _ in ranges])
    async with warm_server(journal, folder) as timed:
        writes, reads = [], []
        for number, query in enumerate(queries):
            writes.append(await timed("create_entry", content=f"Benchmark note number {number}."))
            reads.append(await timed("search_entries", query=query))
        show("write", writes)
        show("first search after a write", reads)


async def with_a_backlog(journal: Path, folder: Path, queries: list[str]) -> None:
    notes = journal.with_name("notes.jsonl")
    texts = (" ".join(random.Random(n).choices(queries, k=200))[:8_000] for n in range(150))
    notes.write_text("".join(f"{json.dumps({'content': text})}\n" for text in texts))
    async with warm_server(journal, folder) as timed:
        with Journal(journal, folder=folder) as opened:
            opened.import_path(notes, wait=False)
        waiting = [await timed("search_entries", query=q, degraded=True) for q in queries[:5]]
    show("search, 150 long notes waiting", waiting)


async def five_agents(journal: Path, folder: Path, queries: list[str]) -> None:
    async with AsyncExitStack() as stack:
        for number in range(5):
            timed = await stack.enter_async_context(
                warm_server(journal, folder, "--profile", "agent")
            )
            await timed("create_entry", content=f"Agent {number} was here. " * 40)
            for query in queries[:40]:
                await timed("search_entries", query=query)
        servers = psutil.Process().children()
        before = sum(sum(server.cpu_times()[:2]) for server in servers)
        await anyio.sleep(IDLE_SECONDS)
        idle = sum(sum(server.cpu_times()[:2]) for server in servers) - before
        memory = [server.memory_full_info() for server in servers]
    print(f"one server: {max(one.rss for one in memory) / MB:.0f} MB resident")
    print(f"five: {sum(one.pss for one in memory) / MB:.0f} MB proportional (target 600)")
    print(f"an idle one: {idle / len(servers) / IDLE_SECONDS:.2%} of a core")


async def handshakes(journal: Path, folder: Path) -> None:
    commands = {
        "handshake": [*BACKSTORY, "serve", "--db", str(journal)],
        "handshake, bare SDK server": [sys.executable, "-c", BARE_SERVER],
    }
    times: dict[str, list[float]] = {label: [] for label in commands}
    for label in [*commands] * 5:
        started = time.perf_counter()
        async with client_of(commands[label], folder) as client:
            await client.list_tools()
            times[label].append(1_000 * (time.perf_counter() - started))
    for label, measured in times.items():
        show(label, measured)


def cold_searches(journal: Path, folder: Path, queries: list[str]) -> None:
    def timed(*command: str) -> float:
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, cwd=folder)
        return 1_000 * (time.perf_counter() - started)

    search = (*BACKSTORY, "--db", str(journal), "search")
    pairs = [(timed(sys.executable, "-c", IMPORTS), timed(*search, q)) for q in queries[:11]]
    imports, searches = zip(*pairs, strict=True)
    show("baseline: importing the libraries", imports)
    show("cold `backstory search`", searches)
    print(f"{statistics.median(searches) / statistics.median(imports):.1f} times (target 2.3)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("journal", type=Path, help="an embedded journal; a copy is measured")
    parser.add_argument("queries", type=Path, help="a recall set with a paraphrase cohort")
    parser.add_argument("--folder", type=Path, help="the checkout to search from")
    parser.add_argument("--only", nargs="+", metavar="PART", help="such as scan, cold or memory")
    options = parser.parse_args()
    labelled = read_recall_set(options.queries).queries
    queries = [query.text for query in labelled if query.cohort == "paraphrase"]
    with tempfile.TemporaryDirectory() as scratch:
        journal, folder = Path(shutil.copy(options.journal, scratch)), options.folder or scratch
        with closing(apsw.Connection(str(journal))) as db:
            entries = db.execute("SELECT count(*) FROM memory_journal").get
        print(f"{entries:,} entries, file {journal.stat().st_size / MB:.0f} MB")
        parts = {
            "scan": partial(anyio.run, against_the_scan, journal, folder, queries, entries),
            "cold": partial(cold_searches, journal, folder, queries),
            "handshake": partial(anyio.run, handshakes, journal, folder),
            "memory": partial(anyio.run, five_agents, journal, folder, queries),
            "calls": partial(anyio.run, other_calls, journal, folder, queries),
            "backlog": partial(anyio.run, with_a_backlog, journal, folder, queries),
        }
        for name in options.only or parts:
            parts[name]()


if __name__ == "__main__":
    main()
