import json
import os
import stat
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.journals import exported
from support.running import call, mcp_client

from backstory import Journal
from backstory.entries.erasure import load_export
from backstory.errors import BackstoryError, InvalidInput, StorageError

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions and links")
AWKWARD = [
    "plain",
    "---\ntitle: not front matter\n---\n",
    "a\n\n---\n\n## 2026-01-01\n\n**Type:** learning\n\n\\**Type:** x\n\n---",
    "../../etc/passwd --> CON:\x1b[2J",
    "\n  数据库 🚀\u2028line\x85\n\n",
]


def seed(journal, tmp_path, rows):
    (tmp_path / "seed.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert journal.import_path(tmp_path / "seed.jsonl", wait=False)["success"]


@pytest.fixture
def filled(journal, tmp_path):
    details = {"title": "T --> x", "tags": ["b, c", "a"], "metadata": {"k": [1]}, "pr_number": 4}
    seed(journal, tmp_path, [{"content": text, **details} for text in AWKWARD])
    journal.link(1, 2, "caused", description="why")
    journal.supersede(3, 4)
    return journal


@pytest.fixture
def other(tmp_path):
    with Journal(tmp_path / "other.db") as opened:
        yield opened


TEXT = st.text(min_size=1, max_size=12) | st.sampled_from(AWKWARD)
ID = st.integers(1, 4)
STEP = st.one_of(
    st.tuples(st.just("update"), st.fixed_dictionaries({"entry_id": ID, "content": TEXT})),
    st.tuples(
        st.just("update"),
        st.fixed_dictionaries(
            {"entry_id": ID},
            optional={
                "title": TEXT,
                "tags": st.lists(TEXT, max_size=3),
                "is_personal": st.booleans(),
                "metadata": st.dictionaries(TEXT, st.none() | st.integers() | TEXT, max_size=2),
            },
        ),
    ),
    st.tuples(
        st.just("delete"), st.fixed_dictionaries({"entry_id": ID, "permanent": st.booleans()})
    ),
    st.tuples(st.sampled_from(["undelete", "undo"]), st.fixed_dictionaries({"entry_id": ID})),
    st.tuples(st.just("supersede"), st.fixed_dictionaries({"entry_id": ID, "successor_id": ID})),
    st.tuples(
        st.just("link"),
        st.fixed_dictionaries({"from_entry_id": ID, "to_entry_id": ID, "description": TEXT}),
    ),
    st.tuples(
        st.just("attach"),
        st.fixed_dictionaries({"entry_id": ID, "file_path": TEXT, "data": st.binary(max_size=9)}),
    ),
    st.tuples(
        st.just("collect"), st.fixed_dictionaries({"collection": TEXT, "entry_ids": st.tuples(ID)})
    ),
)


def as_seen(journal):
    """What a user can ask about each entry, gathered without the exporter."""
    seen = []
    for number in range(1, 5):
        for ask in (journal.get, journal.history):
            try:
                reply = ask(number)
            except BackstoryError as error:
                reply = {"error": error.message}
            links = [link | {"id": 0} for link in reply.pop("relationships", [])]
            seen.append((reply, sorted(links, key=str)))
    return seen, journal.collections()


_trial = count()


@settings(max_examples=15)
@given(steps=st.lists(STEP, min_size=6, max_size=16))
def test_export_then_import_is_the_identity(tmp_path, steps):
    folder = tmp_path / str(next(_trial))
    no_model = {"model": "example/absent", "download": False}
    with (
        Journal(folder / "a.db", **no_model) as source,
        Journal(folder / "b.db", **no_model) as target,
    ):
        seed(source, folder, [{"id": n, "content": f"entry {n}"} for n in "ab"])
        source.add("entry c", entry_type="learning", project="app", timestamp="2020-02-02")
        source.add("entry d", files=["src/a.py"], author="Reviewer")
        for method, arguments in steps:
            try:
                getattr(source, method)(**arguments)
            except BackstoryError:
                continue
        source.export(folder / "all.jsonl.gz")
        assert target.import_path(folder / "all.jsonl.gz", wait=False)["success"]
        assert exported(target) == exported(source)
        assert as_seen(target) == as_seen(source)
        again = source.import_path(folder / "all.jsonl.gz", wait=False)
        assert (again["created"], again["updated"], again["relationshipsLinked"]) == (0, 0, 0)


def test_an_entry_stands_while_its_successor_is_deleted_after_a_move_too(filled, other, tmp_path):
    filled.delete(4)
    filled.export(tmp_path / "all")
    other.import_path(tmp_path / "all", wait=False)
    assert "supersededBy" not in other.get(3)["entry"]
    other.undelete(4)
    assert other.get(3)["entry"]["supersededBy"] == 4


def test_a_line_an_entry_until_there_are_purges_and_aliases_to_carry(filled, other, tmp_path):
    assert [json.loads(line)["id"] for line in exported(filled).splitlines()] == [1, 2, 3, 4, 5]
    filled.delete(5, permanent=True)
    store = filled._context.personal.store
    with store.writing():
        store.projects.join(["a", "b"])
        store.projects.join(["c", "d"])
    filled.export(tmp_path / "all")
    other.import_path(tmp_path / "all", wait=False)
    assert exported(other) == exported(filled)
    assert other.import_path(tmp_path / "seed.jsonl", wait=False)["created"] == 0
    assert sorted(other._context.personal.store.projects.aliases(["a"])) == ["a", "b"]


def test_an_open_journal_file_imports_as_its_export_would(sqlite_journal, path, other, tmp_path):
    seed(sqlite_journal, tmp_path, [{"content": "one"}])
    sqlite_journal.attach(1, "log.txt", data=b"trace")
    assert other.import_path(path, wait=False)["created"] == 1
    assert exported(other) == exported(sqlite_journal)


def test_a_large_attachment_moves_on_its_entrys_line(filled, other, tmp_path):
    filled.attach(1, "dump.bin", data=bytes(range(256)) * 12_000)
    filled.export(tmp_path / "all")
    assert other.import_path(tmp_path / "all", wait=False)["success"]
    assert other.attachment(1, "dump.bin") == filled.attachment(1, "dump.bin")


def test_a_restore_alters_nothing_and_refuses_damage(other, tmp_path):
    row = {"backstory": 1, "id": 7, "content": "ghp_" + "a1B2" * 9, "entryType": "daydream"}
    row["metadata"] = {"deep": json.loads("[" * 100 + "]" * 100)}
    (tmp_path / "backup").write_text(json.dumps(row))
    load_export(other._context.personal.store, tmp_path / "backup")
    assert json.loads(exported(other)).items() >= row.items()
    (tmp_path / "backup").write_text(json.dumps(row)[:-5])
    with pytest.raises(StorageError, match="line 1"):
        load_export(other._context.personal.store, tmp_path / "backup")


def test_an_export_is_of_one_moment(journal, location, tmp_path):
    seed(journal, tmp_path, [{"content": f"entry {n}"} for n in range(510)])
    before, pieces = exported(journal), []

    def meddle(piece):
        if not pieces:
            with Journal(location) as writer:
                writer.delete(510)
        pieces.append(piece)

    journal.export(meddle)
    assert "".join(pieces) == before != exported(journal)


@pytest.mark.parametrize(
    ("name", "format"), [("a.json", None), ("a.md", None), ("folder", "markdown")]
)
def test_json_and_markdown_carry_text_times_and_links(filled, other, tmp_path, name, format):
    for _ in range(2):
        assert filled.export(tmp_path / name, format=format)["success"]
    assert other.import_path(tmp_path / name, wait=False)["created"] == 5
    for number in range(1, 6):
        copy, original = other.get(number), filled.get(number)
        copy["entry"].pop("sourceId", None)
        assert copy == original
    assert filled.import_path(tmp_path / name, wait=False)["skipped"] == 5


def test_an_export_says_when_it_stops_short_and_the_command_never_does(cli, path, tmp_path):
    with Journal(path) as journal:
        seed(journal, tmp_path, [{"content": f"entry {n}"} for n in range(130)])
        for reply in (journal.export_entries(), journal.export_markdown(tmp_path / "md")):
            assert (reply["truncated"], reply["total"]) == (True, 130)
        assert journal.export_entries(limit=130)["truncated"] is False
    assert len(cli("export").stdout.splitlines()) == 130
    assert len(json.loads(cli("export", "--format", "json").stdout)["entries"]) == 130
    assert cli("export", "--json").reply["count"] == 130
    assert cli("export", "--json", "--format", "markdown").reply["content"].count("**Type") == 130


def test_a_reply_is_cut_at_five_megabytes(journal, tmp_path):
    seed(journal, tmp_path, [{"content": f"{n} " + "\x01" * 49_000} for n in range(20)])
    reply = journal.export_entries()
    assert (reply["count"], reply["truncated"]) == (17, True)


def test_filters_choose_the_entries_and_an_impossible_date_is_refused(journal, tmp_path):
    rows = [
        {"content": "a", "entry_type": "bug_fix", "timestamp": "2026-01-31T23:59:59Z"},
        {"content": "b", "tags": ["x"], "timestamp": "2026-02-01T00:00:00Z"},
        {"content": "c", "content_type": "commit", "timestamp": "2026-03-01"},
    ]
    seed(journal, tmp_path, rows)

    def chosen(**filters):
        return "".join(entry["content"] for entry in journal.export_entries(**filters)["entries"])

    assert (chosen(), chosen(content_type="all"), chosen(tags=["x"])) == ("ba", "cba", "b")
    assert chosen(end_date="2026-01-31") == chosen(entry_types=["bug_fix", "flag"]) == "a"
    with pytest.raises(InvalidInput, match="not a real date"):
        chosen(start_date="2026-13-45")


@posix
def test_exports_are_private(filled, tmp_path):
    filled.export(tmp_path / "all.jsonl")
    filled.export_markdown(tmp_path / "md")
    for file in (tmp_path / "all.jsonl", tmp_path / "md", *(tmp_path / "md").iterdir()):
        assert stat.S_IMODE(file.stat().st_mode) & 0o077 == 0


def test_an_interrupted_export_leaves_the_earlier_one(filled, home):
    filled.export(home / "all.jsonl")
    before = {file: file.read_bytes() for file in home.iterdir()}
    filled.delete(1)

    def interrupt(step, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        filled.export(home / "all.jsonl", progress=interrupt)
    assert {file: file.read_bytes() for file in home.iterdir()} == before


def test_an_export_replaces_no_other_file(cli, path, tmp_path):
    (tmp_path / "notes.md").write_text("mine")
    for target in (tmp_path / "notes.md", path, f"{path}-wal", tmp_path, tmp_path / "no/such"):
        result = cli("export", "-o", target)
        assert (result.exit_code, result.stdout) == (1, "")
    assert (tmp_path / "notes.md").read_text() == "mine"


@posix
def test_a_folder_export_stays_inside_and_spares_other_files(journal, tmp_path):
    seed(journal, tmp_path, [{"content": text} for text in ("mine", "link", "../../x", "🚀")])
    folder = tmp_path / "md"
    folder.mkdir()
    (folder / "1-mine.md").write_text("my own")
    (folder / "2-link.md").symlink_to(tmp_path / "outside")
    reply = journal.export_markdown(folder)
    assert (sorted(reply["files"]), reply["skipped"]) == (["3-x.md", "4-untitled.md"], 2)
    assert (folder / "1-mine.md").read_text() == "my own"
    assert not (tmp_path / "outside").exists()


def test_edits_on_either_side_of_a_markdown_folder_survive(journal, tmp_path):
    seed(journal, tmp_path, [{"content": "first"}, {"content": "second"}])
    folder = tmp_path / "md"
    journal.export_markdown(folder)
    file = folder / "1-first.md"
    file.write_text(file.read_text().replace("first", "edited there"))
    journal.update(2, content="edited here")
    assert journal.import_markdown(folder, dry_run=True)["updated"] == 1
    assert [error["file"] for error in journal.export_markdown(folder)["errors"]] == [file.name]
    journal.update(2, content="edited again")
    reply = journal.import_markdown(folder)
    assert (reply["created"], reply["updated"], reply["skipped"]) == (0, 1, 1)
    assert [journal.get(n)["entry"]["content"] for n in (1, 2)] == ["edited there", "edited again"]
    assert journal.export_markdown(folder)["skipped"] == 0
    assert sorted(file.name for file in folder.iterdir()) == ["1-first.md", "2-second.md"]


def test_markdown_with_a_taken_id_overwrites_nothing_and_keeps_its_time(journal, home):
    journal.add("unrelated")
    (home / "1-x.md").write_text("---\nmj_id: 1\ntimestamp: 2025-10-04 16:45:30\n---\n\nnew\n")
    (home / "bad.md").write_text("---\ndate: 2026-13-45\n---\ntext")
    reply = journal.import_markdown(home)
    assert (reply["created"], reply["vectorsIndexed"]) == (1, 1)
    assert [error["file"] for error in reply["errors"]] == ["bad.md"]
    assert journal.get(1)["entry"]["content"] == "unrelated"
    assert journal.get(2)["entry"]["timestamp"] == "2025-10-04T16:45:30.000Z"
    assert journal.import_markdown(home, limit=1)["truncated"]


def test_spaces_that_an_editor_leaves_at_line_ends_change_nothing(journal, tmp_path):
    seed(journal, tmp_path, [{"content": "first"}, {"content": "second"}])
    saved = exported(journal, format="markdown").replace("\n", " \r\n")
    (tmp_path / "all.md").write_bytes(saved.encode())
    assert journal.import_path(tmp_path / "all.md", wait=False)["skipped"] == 2


def test_touching_a_note_changes_nothing(journal, home):
    (home / "note.md").write_text("text")
    journal.import_path(home, wait=False)
    os.utime(home / "note.md", (1e9, 1e9))
    assert journal.import_path(home, wait=False)["skipped"] == 1


@pytest.mark.anyio
async def test_an_agent_exports_and_imports(path, tmp_path):
    folder = str(tmp_path / "md")
    async with mcp_client("--db", path, "--allowed-io-roots", tmp_path) as client:
        for content in ("cause", "effect"):
            await call(client, "create_entry", content=content)
        await call(client, "link_entries", from_entry_id=1, to_entry_id=2)
        listed = await call(client, "export_entries", format="json", limit=5)
        written = await call(client, "export_markdown", output_dir=folder)
        read = await call(client, "import_markdown", source_dir=folder, dry_run=True)
    assert listed["entries"][1]["relationships"][0]["toEntryId"] == 2
    assert (written["exported_count"], written["output_dir"]) == (2, folder)
    assert (read["created"], read["skipped"], read["dry_run"]) == (0, 2, True)
