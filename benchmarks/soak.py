"""Makes 100,000 calls to one server over stdio, and fails if its memory keeps growing.

Writes mostly edit a fixed set of entries, so that a growing index is not taken for a leak. Growth
is measured from the end of the first third, by when the model is loaded and the caches are full.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import psutil

from backstory.limits import MB

ENTRIES = 200
SAMPLES = 12
ALLOWED_GROWTH_MB = 10
_WORDS = ("cache", "ledger", "retry", "queue", "deploy", "schema", "timeout", "walrus", "index")
_MODES = ("auto", "fts", "semantic", "hybrid", "blend")
_SHARES = {
    "test_simple": 65,
    "get_entry_by_id": 20,
    "get_recent_entries": 6,
    "list_tags": 3,
    "no_such_tool": 3,
    "search_entries": 2,
    "update_entry": 0.8,
    "create_entry": 0.2,
}


class Client:
    """Plain JSON lines, since the SDK's client would take as much time as the server."""

    def __init__(self, process: subprocess.Popen) -> None:
        self._process, self._id = process, 0
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
        self._ask("initialize", hello | {"clientInfo": {"name": "soak", "version": "1"}})
        self._send({"method": "notifications/initialized"})

    def call(self, tool: str, arguments: dict[str, Any]) -> None:
        result = self._ask("tools/call", {"name": tool, "arguments": arguments})
        if bool(result.get("isError")) != (tool == "no_such_tool"):
            raise SystemExit(f"{tool} answered {result}")

    def _ask(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        self._id += 1
        self._send({"id": self._id, "method": method, "params": params})
        return json.loads(self._process.stdout.readline())["result"]

    def _send(self, message: dict[str, Any]) -> None:
        self._process.stdin.write(f"{json.dumps({'jsonrpc': '2.0', **message})}\n".encode())
        self._process.stdin.flush()


def arguments_for(tool: str, chance: random.Random) -> dict[str, Any]:
    # Never the same text twice, so that a cache without a bound shows.
    text = f"{' '.join(chance.choices(_WORDS, k=4))} n{chance.getrandbits(32)}"
    entry_id = chance.randint(1, ENTRIES)
    return {
        "test_simple": {"message": text},
        "get_entry_by_id": {"entry_id": entry_id},
        "search_entries": {"query": text, "mode": chance.choice(_MODES)},
        "update_entry": {"entry_id": entry_id, "content": text},
        "create_entry": {"content": text, "tags": [chance.choice(_WORDS)]},
    }.get(tool, {})


def soak(process: subprocess.Popen, calls: int, chance: random.Random) -> list[float]:
    """Resident megabytes, after each equal share of the calls."""
    client, made, sizes = Client(process), Counter(), []
    for _ in range(ENTRIES):
        client.call("create_entry", arguments_for("create_entry", chance))
    for _ in range(SAMPLES):
        for tool in chance.choices([*_SHARES], [*_SHARES.values()], k=-(-calls // SAMPLES)):
            client.call(tool, arguments_for(tool, chance))
            made[tool] += 1
        sizes.append(psutil.Process(process.pid).memory_info().rss / MB)
        print(f"{made.total():>9,} calls  {sizes[-1]:7.1f} MB", flush=True)
    print(dict(made.most_common()))
    return sizes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options, started = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "backstory", "serve", "--tool-filter", "full"]
        with subprocess.Popen(
            [*command, "--db", Path(folder, "journal.db")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
        ) as process:
            sizes = soak(process, options.calls, random.Random(options.seed))
            cpu = sum(psutil.Process(process.pid).cpu_times()[:2])
    growth = sizes[-1] - sizes[SAMPLES // 3 - 1]
    print(f"Grew {growth:.1f} MB. {time.monotonic() - started:.0f} s, {cpu:.0f} s of server CPU.")
    return int(growth > ALLOWED_GROWTH_MB)


if __name__ == "__main__":
    sys.exit(main())
