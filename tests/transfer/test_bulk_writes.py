import json
import sqlite3
from contextlib import closing
from uuid import RFC_4122, UUID

from backstory import Journal
from backstory.entries import importer
from backstory.text import words


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def stored(journal):
    return sorted(journal.export_entries()["entries"], key=lambda entry: entry["id"])


def test_a_purged_row_does_not_return_from_a_copy_of_its_file(journal, tmp_path):
    rows = [{"id": "a", "content": "named"}, {"content": "unnamed"}]
    journal.import_path(write(tmp_path / "rows.jsonl", rows), wait=False)
    for entry_id in (1, 2):
        journal.delete(entry_id, permanent=True)
    reply = journal.import_path(write(tmp_path / "copy.jsonl", rows), wait=False)
    assert (reply["created"], reply["skipped"]) == (0, 2)

    namesake = write(tmp_path / "other.jsonl", [{"id": "a", "content": "another row"}])
    assert journal.import_path(namesake, wait=False)["created"] == 1


def test_rows_of_one_batch_keep_their_own_values(journal, tmp_path):
    rows = [{"content": f"row {number}"} for number in range(2_100)]
    rows[-1] |= {"issue_number": 7, "files": ["a.py"], "is_personal": False}
    journal.import_path(write(tmp_path / "rows.jsonl", rows), wait=False)
    first, last = (journal.get(entry_id)["entry"] for entry_id in (1, len(rows)))
    assert (last["content"], last["issueNumber"], last["files"]) == ("row 2099", 7, ["a.py"])
    assert (first.get("issueNumber"), first["isPersonal"], last["isPersonal"]) == (
        None,
        True,
        False,
    )
    assert journal.search("2099", mode="fts")["entries"][0]["id"] == len(rows)


def test_new_uuids_are_distinct_and_well_formed(journal, tmp_path):
    rows = [{"content": f"row {number}"} for number in range(50)]
    journal.import_path(write(tmp_path / "rows.jsonl", rows), wait=False)
    given = {entry["uuid"] for entry in stored(journal)}
    assert len(given) == len(rows)
    assert {(UUID(one).version, UUID(one).variant) for one in given} == {(7, RFC_4122)}
    assert {str(UUID(one)) for one in given} == given


def test_a_secret_in_a_repeated_label_is_redacted_every_time(journal, tmp_path):
    rows = [{"content": f"row {number}", "thread": "ghp_" + "a1B2" * 9} for number in range(3)]
    reply = journal.import_path(write(tmp_path / "rows.jsonl", rows), wait=False)
    assert reply["redactedCount"] == len(rows)
    assert {entry["thread"] for entry in stored(journal)} == {"[REDACTED:github_token]"}


def test_words_are_the_same_when_the_cache_overflows(monkeypatch):
    monkeypatch.setattr(words, "_REMEMBERED_RUNS", 2)
    expected = ["zq_getxq", "zq", "getxq", "get", "xq", "zq"]
    assert words.words_of("zq_getXq, zq") == words.words_of("zq_getXq, zq") == expected


def test_a_large_embedded_import_leaves_a_packed_file(tmp_path, monkeypatch):
    source = write(tmp_path / "rows.jsonl", [{"content": f"row {n}"} for n in range(400)])

    def pages_after_import(path):
        with Journal(path) as journal:
            assert journal.import_path(source)["vectorsIndexed"] == 400
        with closing(sqlite3.connect(path)) as db:
            return db.execute("PRAGMA page_count").fetchone()[0]

    loose = pages_after_import(tmp_path / "loose.db")
    monkeypatch.setattr(importer, "_ENOUGH_TO_REPACK", 400)
    assert pages_after_import(tmp_path / "packed.db") < loose


def test_a_secret_in_repeated_metadata_is_redacted_every_time(journal, tmp_path):
    rows = [{"content": f"row {number}", "password": "hunter2-hunter2"} for number in range(3)]
    reply = journal.import_path(write(tmp_path / "rows.jsonl", rows), wait=False)
    assert reply["redactedCount"] == len(rows)
    assert "hunter2" not in json.dumps(stored(journal))
