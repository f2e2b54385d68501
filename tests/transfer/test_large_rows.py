"""Our own export always imports, and what could never be one is refused early."""

import sys
import tracemalloc
from pathlib import Path

import pytest
from support.journals import add

from backstory import Journal
from backstory.limits import ATTACHMENT_BYTES, MB
from backstory.sources.json_files import read_jsonl


def test_an_export_imports_however_well_it_compresses(sqlite_journal, tmp_path):
    entry_id = add(sqlite_journal, "A blank disk image.")
    for name in ("a.img", "b.img"):
        sqlite_journal.attach(entry_id, name, data=bytes(ATTACHMENT_BYTES))
    sqlite_journal.export(tmp_path / "all.jsonl.gz")
    with Journal(tmp_path / "other.db") as other:
        assert other.import_path(tmp_path / "all.jsonl.gz", wait=False)["errors"] == []
        assert [one["size"] for one in other.get(1)["attachments"]] == [ATTACHMENT_BYTES] * 2


def test_a_huge_value_in_a_row_like_ours_is_passed_over_without_being_held(tmp_path):
    with (tmp_path / "long.jsonl").open("w") as file:
        file.writelines(['{"backstory": 1, "content": "', *["x" * MB] * 60, '"}\n{"content": "a"}'])
    tracemalloc.start()
    problem, kept = read_jsonl(tmp_path / "long.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ("longer than" in problem.message, kept.content) == (True, "a")
    assert peak < 20 * MB


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such devices")
@pytest.mark.parametrize("device", ["/dev/zero", "/dev/urandom"])
def test_an_endless_file_is_given_up_on(sqlite_journal, device):
    reply = sqlite_journal.import_path(Path(device), wait=False)
    assert (reply["success"], reply["created"]) == (False, 0)
    assert "The rest of the file was not read" in reply["errors"][-1]["error"]


def test_a_projects_export_says_when_it_includes_conversations(cli, tmp_path):
    cli("add", "A note.", "--project", "shop")
    assert cli("export", "--project", "shop").stderr == ""
    cli("add", "A prompt.", "--project", "shop", "--content-type", "message")
    for output in ([], ["-o", tmp_path / "shop.jsonl"]):
        assert (
            "conversations with agents (1 of" in cli("export", "--project", "shop", *output).stderr
        )
    assert cli("export", "--project", "shop", "--content-type", "note").stderr == ""
