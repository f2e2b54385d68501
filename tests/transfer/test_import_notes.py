"""Notes, records and other tools' memories are imported as their authors meant them."""

import json

import pytest
from support.checkouts import Checkout
from support.documents import hit, hits, record
from support.project import ROOT


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "notes"


@pytest.fixture
def load(journal, folder):
    def load(files, **options):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink() if text is None else (folder / name).write_bytes(text.encode())
        reply = journal.import_path(folder, wait=False, **options)
        assert reply["success"], reply
        assert "warning" not in reply
        return reply["created"], reply["updated"]

    return load


def linked(journal, entry):
    links = journal.get(entry["id"])["relationships"]
    ends = (link["toEntryId"] for link in links if link["fromEntryId"] == entry["id"])
    return {journal.get(end)["entry"]["sourceId"] for end in ends}


RECORDS = {
    "0001-a.md": record(1, "Use MySQL", "Superseded by [2](0002-b.md)"),
    "0002-b.md": record(2, "Use PostgreSQL", "Accepted"),
    "0003-c.md": "---\nstatus: rejected\ndate: 2018-01-02\n---\n# Use MongoDB\n\nNo joins.",
    "0004-d.md": "---\nstatus: superseded\nsuperseded_by: ADR-0002\n---\n# Use Oracle\n\nCostly.",
}


def test_decision_records_keep_their_dates_statuses_and_succession(load, journal):
    assert load(RECORDS) == (4, 0)
    accepted, rejected = hit(journal, "postgresql"), hit(journal, "mongodb")
    assert (accepted["entryType"], accepted["timestamp"][:10]) == ("project_decision", "2017-07-12")
    assert (accepted["status"], rejected["status"]) == ("accepted", "rejected")
    for name in ("mysql", "oracle"):
        assert hit(journal, name, include_superseded=True)["supersededBy"] == accepted["id"]
    assert [one["id"] for one in journal.brief()["decisions"]] == [accepted["id"]]
    assert "#" not in journal.brief()["decisions"][0]["content"]
    assert load({}) == (0, 0)
    load({"0002-b.md": record(2, "Use PostgreSQL", "Superseded")})
    assert hits(journal, "postgresql") == []
    load({"0001-a.md": record(1, "Use MySQL", "Accepted")})
    assert hit(journal, "mysql")["status"] == "accepted"


def test_an_import_says_where_entries_went_and_a_project_moves_them(cli, tmp_path, monkeypatch):
    shop = Checkout(tmp_path / "shop", {f"docs/adr/{k}": v for k, v in RECORDS.items()})
    monkeypatch.chdir(shop.root)
    first = cli("import", "docs/adr", "--no-wait")
    assert "no project" in first.stderr
    assert "ingest docs" in first.stderr
    second = cli("import", "docs/adr", "--no-wait", "--project", ".")
    assert (second.stdout, second.stderr) == ("0 added, 4 updated.\n", "")
    assert "4 already known" in cli("import", "docs/adr", "--no-wait").stdout
    assert cli("show", 2, "--json").reply["entry"]["project"] == "example.com/acme/shop"
    cli("ingest", "docs", "--no-wait")
    assert len(cli("brief", "--json").reply["decisions"]) == 1
    assert "PostgreSQL" not in cli("brief", "--project", "elsewhere").stdout


def test_a_long_note_is_split_at_its_headings_and_loses_nothing(load, journal):
    def release(number):
        return f"## 1.{number} (2020-01-{number:02})\n\n### Fixed\n\n" + f"- Bug{number}.\n" * 400

    text = "# Changes\n\n" + "".join(map(release, range(20, 0, -1))) + "\n[x]: https://example.com"
    assert load({"CHANGELOG.md": text}) == (20, 0)
    entries = sorted(journal.recent(limit=50)["entries"], key=lambda entry: entry["id"])
    assert "\n".join(entry["content"] for entry in entries) == text
    found = hit(journal, "bug7")
    assert (found["title"], found["timestamp"][:10]) == (
        "Changes > 1.7 (2020-01-07) > Fixed",
        "2020-01-07",
    )
    assert load({"CHANGELOG.md": text.replace("## 1.20", release(21) + "## 1.20")}) == (1, 1)
    assert hit(journal, "bug7")["id"] == found["id"]
    assert load({"flat.md": "A line with no heading.\n" * 3_000})[0] > 1


def test_claude_codes_memory_files(load, journal):
    front = "name: Git: habits\ndescription: Asked on Monday: never force push\ntype: feedback"
    load({"feedback_git.md": f"---\n{front}\n---\n\nIt lost a commit once.\n"})
    found = hit(journal, "monday")
    assert (found["title"], found["metadata"]) == ("Git: habits", {"type": "feedback"})
    assert found["content"] == "Asked on Monday: never force push\n\nIt lost a commit once."


def test_every_note_of_a_vault_is_read_and_wikilinks_become_links(load, journal):
    notes = {
        ".obsidian/app.json": "{}",
        "People/Ada.md": "---\naliases: [Countess]\nauthor: [a, b]\nrole: engineer\n---\n",
        "Day.md": '---\ncreated: {{date}}\nproject: "[[Shop]]"\ntags: #day, #log\n---\nPlan',
        "Broken.md": "---\ntags: [one\n---\nUnclosed",
        "Shop.md": "",
        "Old/Shop.md": "---\ndate: 01/02/2026\nowner: [[Ada]]\n---\nClosed",
        "Hub.md": "Met [[countess|her]]: [[Shop#Plans]], ![[Old/Shop]], [[Nobody]], `[[Day]]`.",
    }
    assert load(notes) == (6, 0)
    assert linked(journal, hit(journal, "met")) == {"People/Ada.md", "Shop.md", "Old/Shop.md"}
    assert linked(journal, hit(journal, "closed")) == {"People/Ada.md"}
    assert hit(journal, "engineer")["title"] == "Ada"
    assert hit(journal, "closed")["metadata"]["properties"] == {"date": "01/02/2026"}
    template = hit(journal, "plan", tags=["log"])
    assert "project" not in template
    assert linked(journal, template) == {"Shop.md"}


TEXT = "Sessions are kept in memory because one node is enough for the traffic we expect."


def test_a_renamed_note_is_the_same_entry(load, journal):
    load({"a.md": TEXT, "other.md": "Unrelated."})
    before = hit(journal, "sessions")
    assert load({"a.md": None, "sub/Cache.md": TEXT}, dry_run=True)[0] == 0
    assert hit(journal, "sessions")["title"] == "a"
    assert load({})[0] == 0
    assert hit(journal, "sessions")["title"] == "Cache"
    assert load({"sub/Cache.md": None, "b.md": TEXT + " For now."}) == (0, 1)
    assert hit(journal, "sessions")["id"] == before["id"]
    assert load({"copy.md": TEXT + " For now.", "other.md": None, "new.md": "Fresh."}) == (2, 0)


@pytest.mark.parametrize("permanent", [False, True])
def test_a_new_name_does_not_bring_a_deleted_note_back(load, journal, permanent):
    load({"a.md": TEXT})
    journal.delete(hit(journal, "sessions")["id"], permanent=permanent)
    assert load({"a.md": None, "b.md": TEXT}) == (0, 0)


def test_the_official_memory_servers_file(journal, tmp_path):
    rows = [
        {"type": "entity", "name": "Ada", "entityType": "person", "observations": ["Likes tea"]},
        {"type": "entity", "name": "Acme", "entityType": "company", "observations": []},
        {"type": "relation", "from": "Ada", "to": "Acme", "relationType": "works_at"},
        {"type": "note"},
    ]
    file = tmp_path / "memory.json"
    file.write_text("\n".join(map(json.dumps, rows)))
    reply = journal.import_path(file, wait=False)
    assert (reply["created"], reply["errors"][0]["place"]) == (2, "line 4")
    found = hit(journal, "tea")
    assert (found["content"], found["tags"]) == ("- Likes tea\n- Ada works at Acme", ["person"])
    assert linked(journal, found) == {"Acme"}
    rows[0]["observations"].append("Moved to Oslo")
    file.write_text("\n".join(map(json.dumps, rows[:3])))
    assert journal.import_path(file, wait=False)["updated"] == 1


@pytest.mark.parametrize("indent", [None, 2])
def test_mcp_memory_services_export(sqlite_journal, tmp_path, indent):
    memory = {"content": "Chose SQLite.", "content_hash": "ab12", "tags": '["ops","ci"]'}
    memory |= {"created_at": 1700000000.25, "updated_at": 1700000001.0, "memory_type": "decision"}
    memory |= {"metadata": {"host": "a"}, "embedding": [0.123456789012] * 2_000}
    export = {"export_metadata": {"stores": ["default"], "filter_tags": None}, "memories": [memory]}
    (tmp_path / "export.json").write_text(json.dumps(export, indent=indent))
    assert sqlite_journal.import_path(tmp_path / "export.json", wait=False)["success"]
    found = hit(sqlite_journal, "sqlite")
    assert (found["timestamp"], found["sourceId"]) == ("2023-11-14T22:13:20.250Z", "ab12")
    assert (found["entryType"], found["tags"]) == ("project_decision", ["ops", "ci"])
    assert found["metadata"] == {"memory_type": "decision", "host": "a"}


@pytest.mark.parametrize("name", ["claude-fixes", "codex-lookups", "gemini-lookups"])
def test_a_transcript_is_sent_to_ingest(cli, name):
    result = cli("import", ROOT / f"tests/recall_set/transcripts/{name}.jsonl")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "ingest transcripts" in result.stderr


def test_entries_that_name_a_session_are_no_transcript(cli, tmp_path):
    (tmp_path / "rows").write_text('{"type": "learning", "sessionId": "a", "content": "Kept."}\n')
    assert cli("import", tmp_path / "rows", "--no-wait").stdout == "1 added.\n"
