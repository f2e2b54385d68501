"""Makes docs/images/web.png from this repository's commits and a few notes on its design.

Needs Chromium on PATH. The journal it builds is thrown away.
"""

import shutil
import sys
import tempfile
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

from backstory import Journal
from backstory.web.app import PageServer

ROOT = Path(__file__).parents[1]
IMAGE = ROOT / "docs" / "images" / "web.png"
QUERY = "can an entry be lost before it is embdeded?"
NOTES = [
    {
        "title": "An entry is durable before it is embedded",
        "content": "A write commits first, and keyword search finds it at once. Embedding catches "
        "up afterwards, newest first, so no entry is lost to a missing model or a killed process.",
        "entry_type": "project_decision",
        "tags": ["storage", "embedding"],
    },
    {
        "title": "Entries are the truth, and every index is derived",
        "content": "The keyword index and the vectors can both be rebuilt from `memory_journal`. "
        "If they are lost, each entry is simply indexed and embedded again.",
        "entry_type": "pattern",
        "tags": ["storage"],
    },
    {
        "title": "An entry edited while it is being embedded stays on the backlog",
        "content": "Vectors are saved only if the text is still what the model read. The check is "
        "in `embedding/backfill.py`, under the write lock.",
        "entry_type": "code_fact",
        "tags": ["embedding"],
    },
    {
        "title": "Vectors of two models are never compared",
        "content": "The journal records which model embedded it. With another one, search runs on "
        "keywords and says so until `backstory reindex` is run.",
        "entry_type": "project_decision",
        "tags": ["embedding", "search"],
    },
]


def photograph(url: str, chromium: str) -> None:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        page = browser.new_page(viewport={"width": 1120, "height": 720})
        page.goto(url)
        page.get_by_label("Search the journal").fill(QUERY)
        page.wait_for_selector(".hits")
        page.screenshot(path=IMAGE)


def main() -> None:
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, and put it on PATH.")
    with (
        tempfile.TemporaryDirectory() as folder,
        Journal(Path(folder, "journal.db"), folder=ROOT) as journal,
        PageServer(journal, 0) as server,
    ):
        journal.ingest_git()
        for note in NOTES:
            journal.add(**note, on_conflict="keep")
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            photograph(server.url, chromium)
        finally:
            server.stop()
            thread.join()
    print(f"{IMAGE}: {IMAGE.stat().st_size // 1024} kB")


if __name__ == "__main__":
    main()
