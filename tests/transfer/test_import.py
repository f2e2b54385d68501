import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from backstory import Journal
from backstory.errors import InvalidInput

UUID = "0b9f6f1e-5d0c-4c57-8a3e-2f6f3c1d9a10"


@pytest.fixture
def load(journal, tmp_path):
    def load(*rows, name="rows.jsonl", **options):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return journal.import_path(tmp_path / name, wait=False, **options)

    return load


def counts(reply):
    return tuple(reply[name] for name in ("created", "updated", "skipped", "failed"))


def texts(journal):
    return sorted(entry["content"] for entry in journal.export_entries()["entries"])


def test_bad_lines_are_named_good_ones_kept_and_the_status_is_1(cli, tmp_path):
    rows = [
        '{"id": "a", "content": "kept", "Entry_Type": "Bug Fix"}',
        "{oops",
        '{"content": "x", "timestamp": "2026-13-45"}',
        "",
        '{"content": "x", "entry_type": "rumour"}',
        json.dumps({"content": "x" * 50_001}),
        '{"content": "x", "date": "01/02/2026"}',
    ]
    (tmp_path / "rows").write_text("\n".join(rows))
    result = cli("import", tmp_path / "rows", "--no-wait")
    assert (result.exit_code, result.stdout) == (1, "1 added, 5 failed.\n")
    causes = {2: "JSON", 3: "not a real date", 5: "entry_type", 6: "50,000", 7: "ambiguous"}
    for line, (number, cause) in zip(result.stderr.splitlines(), causes.items(), strict=True):
        assert line.startswith(f"line {number}: ")
        assert cause in line
    entry = cli("show", 1, "--json").reply["entry"]
    assert (entry["sourceId"], entry["entryType"]) == ("a", "bug_fix")


def test_an_import_returns_with_everything_embedded(journal, tmp_path):
    (tmp_path / "rows").write_text('{"content": "Lazy loading cut the startup time"}')
    assert journal.import_path(tmp_path / "rows")["vectorsIndexed"] == 1
    assert journal.semantic_search("the app boots faster")["count"] == 1


@pytest.mark.parametrize("value", [[], {}, 0, False, [[]], {"a": 1}, 1e999, "\ud800\0", 2**70])
@pytest.mark.parametrize("own", [{}, {"backstory": 1}])
def test_a_wrong_value_in_any_field_costs_that_row_at_most(load, value, own):
    keys = "id uuid content title timestamp tags is_personal metadata pr_number author project"
    keys += " successor superseded_by relationships history attachments collections origin"
    rows = [own | {"content": f"row {key}", key: value} for key in keys.split()]
    link = {"target": "1", "relationshipType": "caused"}
    rows += [
        own | {"content": key, "relationships": [link | {key: value}]}
        for key in (*link, "description", "createdAt")
    ]
    reply = load(*rows, {"content": "good"})
    assert reply["created"] >= 1
    assert reply["created"] + reply["failed"] == len(rows) + 1


@pytest.mark.parametrize(
    "damage",
    [
        {
            "history": [
                {"version": 1, "replacedAt": "2026-01-01", "change": "e", "fields": {"a": 1}}
            ]
        },
        {"history": [{"version": 1, "replacedAt": "x", "change": "e", "fields": {"content": "a"}}]},
        {"attachments": [{"name": "a", "data": "AA=="}] * 2},
        {"attachments": [{"name": "a", "data": "not base64"}]},
    ],
)
def test_a_damaged_exported_row_is_refused(load, damage):
    assert counts(load({"backstory": 1, "content": "x", **damage}, {"content": "y"})) == (
        1,
        0,
        0,
        1,
    )


def test_importing_again_or_from_a_copy_adds_nothing(load):
    rows = [{"id": 1, "content": "a"}, {"id": 1, "content": "b"}, *[{"content": "c"}] * 2]
    assert counts(load(*rows)) == (4, 0, 0, 0)
    assert counts(load(*rows)) == (0, 0, 4, 0)
    assert counts(load(*rows, name="copy.jsonl")) == (0, 0, 4, 0)


def test_two_files_may_use_the_same_ids(load, journal):
    load({"id": 1, "content": "first file"})
    load({"id": 1, "content": "second file"}, name="other.jsonl")
    assert texts(journal) == ["first file", "second file"]


def test_a_changed_row_is_a_new_version_and_an_unchanged_one_undoes_no_edit(load, journal):
    load({"id": "a", "content": "one"})
    assert counts(load({"id": "a", "content": "one", "project": "app"})) == (0, 1, 0, 0)
    journal.update(1, content="edited here")
    assert counts(load({"id": "a", "content": "one", "project": "app"})) == (0, 0, 1, 0)
    entry = journal.get(1)["entry"]
    assert (entry["content"], entry["project"], entry["version"]) == ("edited here", "app", 3)


@pytest.mark.parametrize("permanent", [False, True])
def test_a_deleted_entry_does_not_return(load, journal, permanent):
    load({"id": "a", "content": "one"})
    journal.delete(1, permanent=permanent)
    assert counts(load({"id": "a", "content": "changed"})) == (0, 0, 1, 0)
    assert texts(journal) == []


def test_an_exported_entry_never_replaces_a_namesake_from_another_machine(load, journal):
    load({"id": "a", "content": "mine"})
    (mine,) = journal.export_entries()["entries"]
    theirs = mine | {"uuid": UUID, "content": "theirs", "sourceDigest": "other"}
    assert counts(load(theirs, name="theirs.jsonl")) == (1, 0, 0, 0)
    assert counts(load(theirs, name="theirs.jsonl")) == (0, 0, 1, 0)
    assert texts(journal) == ["mine", "theirs"]


def test_links_may_point_forwards_and_dangling_ones_are_counted(load, journal):
    links = [{"target": "b", "type": "Caused", "created_at": "31 Jan 2026"}, {"target": "nowhere"}]
    reply = load({"id": "a", "content": "a", "links": links}, {"id": "b", "content": "b"})
    (link,) = journal.get(1)["relationships"]
    assert (link["toEntryId"], link["relationshipType"]) == (2, "caused")
    assert link["createdAt"] == "2026-01-31T00:00:00.000Z"
    assert reply["warning"].endswith(": 1.")


def test_succession_makes_no_circle_and_is_not_forced_again(load, journal):
    rows = [{"id": a, "content": a, "superseded_by": b} for a, b in ("ab", "ba")]
    load(*rows)
    assert [journal.get(n)["entry"].get("supersededBy") for n in (1, 2)] == [2, None]
    journal.reinstate(1)
    load(*rows)
    assert "supersededBy" not in journal.get(1)["entry"]


def test_a_dry_run_counts_and_changes_nothing(load, journal):
    assert counts(load({"content": "a"}, {"content": ""}, dry_run=True)) == (1, 0, 0, 1)
    assert texts(journal) == []
    assert counts(load({"content": "a"})) == (1, 0, 0, 0)


def test_a_time_with_a_space_is_found_by_a_search_for_its_day(load, journal):
    load({"content": "late", "timestamp": "2025-10-04 16:45:30"})
    assert journal.between("2025-10-04", "2025-10-04")["count"] == 1
    assert journal.export_entries(start_date="2025-10-04", end_date="2025-10-04")["count"] == 1


def test_a_journal_is_not_imported_into_itself(sqlite_journal, path):
    with pytest.raises(InvalidInput, match="being imported into"):
        sqlite_journal.import_path(path)


def test_reading_a_memory_is_no_change_to_it(journal, tmp_path):
    with closing(sqlite3.connect(tmp_path / "memory.db", isolation_level=None)) as source:
        source.execute("CREATE TABLE memories (id, repo, content, created_at, hit_count)")
        source.execute("INSERT INTO memories VALUES (?, 'app', 'x', '2026-01-01', 0)", (UUID,))
        journal.import_path(tmp_path / "memory.db", wait=False)
        source.execute("UPDATE memories SET hit_count = 1")
        assert counts(journal.import_path(tmp_path / "memory.db", wait=False)) == (0, 0, 1, 0)


@pytest.fixture
def samples(shared, tmp_path):
    return shutil.copytree(
        shared / "data/journals", tmp_path / "samples", copy_function=shutil.copyfile
    )


def expected(samples, name):
    return json.loads((samples / f"{name}.expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ["memory-journal.db", "memory-journal.export.json"])
def test_memory_journals_files_read_back_as_it_answered(journal, samples, name):
    before = {file: file.read_bytes() for file in samples.iterdir()}
    assert journal.import_path(samples / name, wait=False)["success"]
    answers = expected(samples, "memory-journal")["get_entry_by_id"]
    for number, answer in answers.items():
        if answer["success"]:
            reply, entry = journal.get(int(number)), answer["entry"]
            assert sorted(reply["entry"]["tags"]) == sorted(entry.pop("tags"))
            assert reply["entry"].items() >= entry.items()
            if name.endswith(".db"):
                assert links_of(reply) == links_of(answer)
    assert len(texts(journal)) == 29
    assert {file: file.read_bytes() for file in samples.iterdir()} == before


def links_of(reply):
    return sorted((link | {"id": 0} for link in reply["relationships"]), key=str)


def test_its_export_adds_nothing_to_its_migrated_database(samples):
    with Journal(samples / "memory-journal.db") as journal:
        reply = journal.import_path(samples / "memory-journal.export.json", wait=False)
    assert counts(reply) == (0, 0, 29, 0)


def test_local_memorys_database_reads_back_as_it_answered(journal, samples):
    assert counts(journal.import_path(samples / "local-memory.db", wait=False)) == (12, 0, 0, 0)
    lines = []
    journal.export(lines.append)
    rows = {row["uuid"]: row for row in map(json.loads, lines)}
    for uuid, detail in expected(samples, "local-memory")["detail"].items():
        if memory := detail.get("memory"):
            row = rows[uuid]
            assert (row["title"], row["content"]) == (memory["title"], memory["content"])
            assert (row["timestamp"], row.get("tags", [])) == (memory["created_at"], memory["tags"])
            for name in ("scope", "importance", "code"):
                assert row["metadata"][name] == memory[name]
            if memory["supersedes"]:
                assert rows[memory["supersedes"]]["successor"] == uuid
    assert journal.recent(project="acme/tide", limit=50)["count"] == 9
