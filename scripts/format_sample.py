"""Write a journal of today's format to tests/formats/: `python scripts/format_sample.py`.

Beside it goes its export, which is what every later version must find in it.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from backstory import Journal
from backstory.store.sqlite.migrations import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "tests" / "formats"
PROJECT = "example.com/acme/shop"

HISTORY = [
    {
        "id": "5f0c1e7a9b3d4c2e8f6a1b0d9c8e7f6a5b4c3d2e",
        "content_type": "commit",
        "content": "Retry refunds that fail with ECONNRESET",
        "author": "Developer",
        "files": ["src/refunds.py"],
    },
    *(
        {"id": f"turn-{n}", "thread": "chat", "role": role, "content_type": kind, "content": text}
        for n, (role, kind, text) in enumerate(
            [
                ("user", "message", "Why is checkout slow?"),
                ("tool", "tool", "$ pytest --durations=1\n4.20s call test_basket_total"),
                ("assistant", "message", "The basket loads each price with a query of its own."),
            ]
        )
    ),
]


def write_notes(journal: Journal) -> None:
    def add(content: str, **fields: object) -> int:
        return journal.add(content, project=PROJECT, **fields)["entry"]["id"]

    decision = {"entry_type": "project_decision", "tags": ["money", "schema"]}
    old = add("Store prices as floats.", **decision, timestamp="2026-01-05T09:00:00Z")
    new = add("Store money as integer cents.", **decision, supersedes=old)
    journal.update(new, content="Store money as integer cents, because floats lose pennies.")
    fix = add(
        "Totals were off by one cent.",
        title="Rounding in refunds",
        entry_type="bug_fix",
        significance_type="lesson_learned",
        is_personal=False,
        files=["src/refunds.py"],
        issue_number=12,
        metadata={"reported": ["support"]},
    )
    journal.link(new, fix, "resolved", description="No fractions are left to round.")
    journal.collect("audit", [new, fix])
    journal.attach(fix, "trace.txt", data=b"AssertionError in reconcile_ledger")
    journal.attach(fix, "bytes.bin", data=bytes(range(256)))
    journal.add("Café menus use 全角 digits.")
    journal.delete(add("The staging cluster restarts on Sundays."))
    journal.delete(add("Written by mistake."), permanent=True)


def write_history(journal: Journal, folder: Path) -> None:
    """Imported, since ingesting would record the paths of the machine that ran this."""
    rows = [row | {"timestamp": f"2026-02-01T10:0{n}:00Z"} for n, row in enumerate(HISTORY)]
    file = folder / "history.jsonl"
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    assert journal.import_path(file, project=PROJECT)["created"] == len(rows)


def main() -> None:
    sample = FOLDER / f"format-{FORMAT_VERSION}.db.gz"
    if sample.exists():
        sys.exit(f"{sample.name} exists. Delete it first, but only if that format is unreleased.")
    with tempfile.TemporaryDirectory() as scratch:
        folder, export = Path(scratch), []
        with Journal(folder / "journal.db", folder=folder) as journal:
            write_notes(journal)
            write_history(journal, folder)
            assert journal.index_stats()["pending"] == 0
            journal.export(export.append)
        data = (folder / "journal.db").read_bytes()
    assert not any(str(path).encode() in data for path in (folder, Path.home() / ".cache"))
    sample.write_bytes(gzip.compress(data, mtime=0))
    (FOLDER / f"format-{FORMAT_VERSION}.jsonl").write_bytes("".join(export).encode())


if __name__ == "__main__":
    main()
