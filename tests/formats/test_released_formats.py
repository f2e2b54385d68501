"""A journal of every released format opens whole. scripts/format_sample.py wrote the samples."""

import gzip
import json
from pathlib import Path

import pytest
from support.journals import add, exported, ids

from backstory import Journal
from backstory.store.sqlite.migrations import FORMAT_VERSION

FOLDER = Path(__file__).parent

pytestmark = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


@pytest.fixture
def sample(path, version):
    path.write_bytes(gzip.decompress((FOLDER / f"format-{version}.db.gz").read_bytes()))
    with Journal(path) as journal:
        yield journal


def assert_holds_the_export(journal, version):
    """Later versions may add fields to a row, and raise the export's own version."""
    then = (FOLDER / f"format-{version}.jsonl").read_text("utf-8")
    for was, now in zip(then.splitlines(), exported(journal).splitlines(), strict=True):
        old, new = json.loads(was), json.loads(now)
        assert new | old | {"backstory": new["backstory"]} == new


def test_everything_written_is_still_there(sample, version):
    assert_holds_the_export(sample, version)
    assert sample.doctor()["success"]


def test_an_export_of_that_time_still_imports(sqlite_journal, version):
    assert sqlite_journal.import_path(FOLDER / f"format-{version}.jsonl", wait=False)["success"]
    assert_holds_the_export(sqlite_journal, version)


def test_its_indexes_still_answer(sample):
    assert sample.index_stats()["pending"] == 0
    by_meaning = sample.search("how currency amounts are represented", mode="semantic")
    assert ids(by_meaning)[0] == 2
    assert not by_meaning.get("degraded")
    assert ids(sample.search("reconcile_ledger")) == [3]
    assert ids(sample.search("全角", mode="fts")) == [4]
    assert ids(sample.search("floats", mode="fts")) == [2]
    assert ids(sample.search("floats", mode="fts", as_of="2026-01-31")) == [1]
    assert sorted(ids(sample.search(collection="audit"))) == [2, 3]
    (commit,) = sample.search("ECONNRESET", content_type="commit")["entries"]
    assert commit["files"] == ["src/refunds.py"]
    (question,) = ids(sample.search("checkout slow", mode="fts"))
    turns = sample.get(question, context=2)["context"]["after"]
    assert [turn["role"] for turn in turns] == ["tool", "assistant"]


def test_it_can_still_be_changed(sample):
    assert sample.undo(2)["entry"]["content"] == "Store money as integer cents."
    sample.undelete(5)
    assert ids(sample.search("staging", mode="fts")) == [5]
    new = add(sample, "Invoices are numbered by year.")
    assert ids(sample.search("invoices", mode="fts")) == [new]
    assert sample.doctor()["success"]
