"""Checking, repairing and reindexing."""

import json
import shutil

import pytest
from support.journals import add, fill, ids
from support.old_files import CORRUPTIONS, old_file, old_search, sql

from backstory import Journal
from backstory.embedding.model_files import find_model
from backstory.errors import ModelUnavailable, NotFound
from backstory.settings import DEFAULT_MODEL

NOTES = ["Pelicans nest on the cliff", "C++ `--dry-run` src/a_b.py Größe 数据库 v1.2 🚀 ǅ ½ İ"]
FAULTS = {
    "words lost": "DELETE FROM backstory_words WHERE entry_id = 1",
    "index emptied": "INSERT INTO backstory_fts (backstory_fts) VALUES ('delete-all')",
    "index garbled": "UPDATE backstory_fts_data SET block = x'ffffffffffffffffffff'",
    "index unopenable": "DELETE FROM backstory_fts_config",
    "counts wrong": "UPDATE backstory_vocabulary SET entries = 9",
    "totals lost": "DELETE FROM backstory_totals",
    "vectors lost": "DELETE FROM embeddings",
    "vectors malformed": "UPDATE embeddings SET embedding = x'01'",
    "edited unnoticed": """UPDATE memory_journal SET content = 'Taxes' WHERE id = 1;
        DROP TRIGGER backstory_text_changed; DELETE FROM backstory_unindexed;
        UPDATE memory_journal SET content = 'Pelicans nest on a roof' WHERE id = 1""",
    "table index stale": """PRAGMA writable_schema = ON; UPDATE sqlite_schema
        SET sql = replace(sql, '(project)', '(content)') WHERE name = 'backstory_by_project'""",
}


def statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


@pytest.fixture
def other_model(tmp_path):
    """The same network with a field that ONNX ignores, which makes it another model."""
    files = find_model(DEFAULT_MODEL, None)
    folder = tmp_path / "other"
    folder.mkdir()
    shutil.copyfile(files.tokenizer, folder / "tokenizer.json")
    (folder / "model.onnx").write_bytes(files.network.read_bytes() + b"\x32\x01x")
    return folder


def test_a_sound_journal_passes_before_and_after_a_fix(journal):
    fill(journal, [*NOTES, {"content": "exit 1", "content_type": "tool"}, "Deleted", "!!!"])
    journal.attach(1, "log.txt", data=b"attached words")
    journal.delete(4)
    assert set(statuses(journal.doctor()).values()) == {"ok"}
    fixed = journal.doctor(fix=True)
    assert (set(statuses(fixed).values()), fixed["repaired"]) == ({"ok"}, [])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_index_is_reported_and_repaired(cli, path, fault):
    with Journal(path) as journal:
        fill(journal, NOTES)
    sql(path, FAULTS[fault])
    found = cli("doctor", "--json")
    assert (found.exit_code, statuses(found.reply)["indexes"]) == (1, "damaged")
    assert cli("doctor", "--fix").exit_code == 0
    assert set(statuses(cli("doctor", "--json").reply).values()) == {"ok"}
    for query, mode in (("pelicans", "fts"), ("sea birds", "semantic")):
        assert ids(cli("search", query, "--mode", mode, "--json").reply) == [1]


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_the_old_tools_index_is_checked_and_repaired_too(cli, path, corruption):
    Journal(old_file(path)).close()
    sql(path, CORRUPTIONS[corruption])
    assert cli("doctor").exit_code == 1
    assert cli("doctor", "--fix").exit_code == 0
    assert old_search(path, "walrus") == [3]


def test_stored_secrets_are_located_but_not_shown(location):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    with Journal(location, redact=False) as journal:
        for text in ("Clean", f"Use {secret}", f"Was {secret}", "With a file"):
            add(journal, text)
        journal.update(3, content="Edited away")
        journal.attach(4, "env.txt", data=secret.encode())
        report = journal.doctor()
    assert (report["success"], statuses(report)["secrets"]) == (True, "warning")
    assert [word for word in report["checks"][-1]["detail"].split() if word.isdigit()] == list(
        "234"
    )
    assert secret not in json.dumps(report)


def test_reindex_embeds_only_what_is_missing_unless_told_to_start_over(journal):
    fill(journal, NOTES, wait=False)
    assert journal.index_entry(1) == {"success": True, "entryId": 1}
    assert [journal.reindex()["embedded"] for _ in range(2)] == [1, 0]
    again = journal.reindex(start_over=True)
    assert (again["embedded"], again["entriesIndexed"], again["partial"]) == (2, 2, False)
    with pytest.raises(NotFound):
        journal.index_entry(3)


def test_a_large_backlog_is_reported_as_pending(journal):
    fill(journal, [f"Note {number}" for number in range(201)], wait=False)
    stats = journal.index_stats()
    assert (stats["itemCount"], stats["pending"], stats["dimensions"]) == (0, 201, 384)


def test_reindex_switches_model_but_never_to_one_that_is_missing(path, other_model, tmp_path):
    with Journal(path) as journal:
        fill(journal, NOTES)
    with Journal(path, model=tmp_path / "absent") as journal:
        with pytest.raises(ModelUnavailable):
            journal.reindex(start_over=True)
        stats = journal.index_stats()
        assert (stats["itemCount"], stats["available"]) == (2, False)
        assert journal.doctor()["success"]
    with Journal(path, model=other_model) as journal:
        assert statuses(journal.doctor())["model"] == "warning"
        assert not journal.index_stats()["isReady"]
        assert journal.reindex()["startedOver"]
    with Journal(path) as journal:
        assert journal.index_stats()["modelName"] == str(other_model.resolve())
        assert ids(journal.search("sea birds", mode="semantic")) == [1]


def test_doctor_shows_how_agents_are_wired(cli, home):
    (home / ".codex").mkdir()
    assert "not installed" in cli("doctor").stdout
