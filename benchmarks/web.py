"""How long each view of the web page takes to answer, over loopback, on an existing journal.

    python benchmarks/web.py [JOURNAL] [--repeats N]

Nothing is written, though a backlog would be embedded. With no journal, it opens conversations of
20 to 20,000 turns in a scratch one. Exits 1 if a view's median is over budget.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from backstory import Journal
from backstory.web.app import PageServer

BUDGET_MILLISECONDS = 200
# About the mix of real sessions: a prompt, remarks between tool calls, and a closing reply.
EXCHANGE = ("user", *("assistant", "tool", "tool") * 6, "assistant")
PROSE = "The **retry** in `pay/gateway.py` gave up too soon, so a charge failed in a deploy.\n" * 3
OUTPUT = "Bash: make test\n\n" + "tests/test_pay.py::test_a_charge_is_retried PASSED\n" * 25

View = tuple[str, list[str]]


def conversations(journal: Journal, folder: Path, repeats: int) -> list[View]:
    """Adds one of each length, and opens it at turns spread along it."""
    addresses, first = [], 1
    with (file := folder / "turns.jsonl").open("w") as rows:
        for length in (20, 200, 2_000, 20_000):
            for number in range(first, first + length):
                role = EXCHANGE[(number - first) % len(EXCHANGE)]
                kind, text = ("tool", OUTPUT) if role == "tool" else ("message", PROSE)
                moment = datetime.fromtimestamp(1.7e9 + number, UTC).isoformat()
                turn = {"content": f"{text}{number}", "content_type": kind, "role": role}
                print(json.dumps(turn | {"thread": f"t{length}", "timestamp": moment}), file=rows)
            ids = (first + length * place // repeats for place in range(repeats))
            addresses.append((f"{length:,} turns", [f"entries/{n}/conversation" for n in ids]))
            first += length
    journal.import_path(file, wait=False)
    return [*addresses, ("timeline", [""] * repeats)]


def views(journal: Journal, repeats: int) -> Iterator[View]:
    """Each view's addresses. Searches and entries differ each time, as they would in use."""
    entries = journal.recent(repeats, content_type="all")["entries"]
    newest, year = entries[0], entries[0]["timestamp"][:4]
    queries = [" ".join(entry["content"].split()[:6]) for entry in entries]
    fixed = {
        "timeline": {},
        "timeline, one year": {"from": f"{year}-01-01", "to": f"{year}-12-31"},
        "timeline, source": {"source": newest["contentType"]},
        "timeline, type and project": {"type": newest["entryType"], "project": "elsewhere"},
        "timeline, far page": {"older": max(1, newest["id"] // 2)},
    }
    for name, state in fixed.items():
        yield name, [f"?{urlencode(state)}"] * repeats
    yield "search", [f"?{urlencode({'q': query})}" for query in queries]
    yield "search, explained", [f"?{urlencode({'q': q[3:], 'why': 1})}" for q in queries]
    typed = [queries[0][:length] for length in range(1, repeats + 1)]
    yield "search, while typing", [f"?{urlencode({'q': start})}" for start in typed]
    yield "entry", [f"entries/{entry['id']}" for entry in entries]
    yield "edit", [f"entries/{entry['id']}/edit" for entry in entries]
    if turns := journal.recent(repeats, content_type="message")["entries"]:
        yield "conversation", [f"entries/{turn['id']}/conversation" for turn in turns]
    for name in ("new", "review", "projects", "status"):
        yield name, [name] * repeats


def measure(url: str, measured: Iterable[View]) -> bool:
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
    with browser.open(url) as welcome:
        base = welcome.url
    print(f"{'view':28}{'median ms':>10}{'slowest':>10}{'CPU':>10}")
    medians = []
    for name, addresses in measured:
        times, processor = [], time.process_time()
        for address in addresses:
            start = time.perf_counter()
            with browser.open(base + address) as response:
                response.read()
            times.append(1000 * (time.perf_counter() - start))
        used = 1000 * (time.process_time() - processor) / len(times)
        medians.append(statistics.median(times))
        print(f"{name:28}{medians[-1]:10.0f}{max(times):10.0f}{used:10.0f}")
    return max(medians) <= BUDGET_MILLISECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("journal", type=Path, nargs="?")
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    if options.journal and not options.journal.is_file():
        parser.error(f"{options.journal} is not a file")
    # As the command line does. It takes effect because numpy is not loaded until the first search.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with (
        tempfile.TemporaryDirectory() as folder,
        # With a model, the server would be busy embedding the scratch turns.
        Journal(options.journal)
        if options.journal
        else Journal(Path(folder, "journal.db"), model=folder, download=False) as journal,
        PageServer(journal, 0) as server,
    ):
        measured = (
            views(journal, options.repeats)
            if options.journal
            else conversations(journal, Path(folder), options.repeats)
        )
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            return 0 if measure(server.url, measured) else 1
        finally:
            server.stop()
            thread.join()


if __name__ == "__main__":
    sys.exit(main())
