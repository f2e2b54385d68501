"""How long each view of the web page takes to answer, over loopback, on an existing journal.

    python benchmarks/web.py JOURNAL [--repeats N]

Nothing is written, though a backlog would be embedded. Exits 1 if a view's median is over budget.
"""

import argparse
import os
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from backstory import Journal
from backstory.web.server import PageServer

BUDGET_MILLISECONDS = 200


def views(journal: Journal, repeats: int) -> Iterator[tuple[str, list[str]]]:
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
    for name in ("new", "review", "status"):
        yield name, [name] * repeats


def measure(journal: Journal, url: str, repeats: int) -> bool:
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
    with browser.open(url) as welcome:
        base = welcome.url
    print(f"{'view':28}{'median ms':>10}{'slowest':>10}{'CPU':>10}")
    medians = []
    for name, addresses in views(journal, repeats):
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
    parser.add_argument("journal", type=Path)
    parser.add_argument("--repeats", type=int, default=20)
    options = parser.parse_args()
    if not options.journal.is_file():
        parser.error(f"{options.journal} is not a file")
    # As the command line does. It takes effect because numpy is not loaded until the first search.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with Journal(options.journal) as journal, PageServer(journal, 0) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            return 0 if measure(journal, server.url, options.repeats) else 1
        finally:
            server.stop()
            thread.join()


if __name__ == "__main__":
    sys.exit(main())
