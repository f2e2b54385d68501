"""Filling journals and reading replies."""

import gzip
import json
import tempfile
from pathlib import Path


def add(journal, content, **fields):
    return journal.add(content, **fields)["entry"]["id"]


def fill(journal, rows, **options):
    """Import rows, or bare texts, in one go."""
    rows = [row if isinstance(row, dict) else {"content": row} for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows.jsonl")
        file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
        reply = journal.import_path(file, **options)
    assert reply["success"], reply["errors"]


def talk(journal, thread, turns, day="2026-03-02", project=None, **metadata):
    """A conversation in which the person and the agent take turns."""
    rows = [
        {
            "content": text,
            "content_type": "message",
            "thread": thread,
            "role": ("user", "assistant")[number % 2],
            "timestamp": f"{day}T09:{number:02}:00Z",
            "metadata": metadata,
        }
        for number, text in enumerate(turns)
    ]
    fill(journal, rows, project=project)


def exported(journal, **options):
    pieces = []
    journal.export(pieces.append, **options)
    return "".join(pieces)


def ids(reply):
    return [entry["id"] for entry in reply["entries"]]


def texts(reply):
    return [entry["content"] for entry in reply["entries"]]


def everything(journal):
    rows = map(json.loads, exported(journal).splitlines())
    return [row["content"] for row in rows if "record" not in row]


def forget(journal, **options):
    return journal.forget(confirm=True, **options)


def contents_of(file):
    data = Path(file).read_bytes()
    return gzip.decompress(data) if str(file).endswith(".gz") else data
