import json
import os

import pytest

from backstory.errors import InvalidInput
from backstory.model import DraftLink
from backstory.sources.detect import read_path

NOTE = """---
title: Cache choice
date: 2026-03-14
tags: [cache, no, 1.10]
type: project_decision
reviewed: true
---

Keep sessions in memory.

One node is enough.
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


@pytest.fixture
def read(folder):
    def read(files):
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(read_path(folder))

    return read


def test_front_matter_fills_the_fields(read):
    (draft,) = read({"cache.md": NOTE})
    assert draft.content == "Keep sessions in memory.\n\nOne node is enough."
    assert (draft.title, draft.timestamp) == ("Cache choice", "2026-03-14")
    assert (draft.entry_type, draft.source_id) == ("project_decision", "cache.md")
    assert draft.tags == ("cache", "no", "1.10")
    assert draft.metadata == {"reviewed": True}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + NOTE,
        NOTE.replace("\n", "\r\n"),
        "\n\n" + NOTE + "\n\n",
        NOTE.replace("---\n", "--- \n"),
        NOTE.replace("title", "Title").replace("tags", "TAGS"),
        NOTE.replace("[cache, no, 1.10]", "cache, no, 1.10"),
        NOTE.replace(" [cache, no, 1.10]", "\n  - cache\n  - no\n  - 1.10"),
    ],
    ids=lambda _: "",
)
def test_a_note_as_people_save_it_reads_like_the_clean_one(read, saved):
    assert read({"cache.md": saved}) == read({"cache.md": NOTE})


def test_a_plain_note_takes_its_title_and_time_from_what_there_is(read, folder):
    read({"2026-02-01 standup.md": "Talked.", "sub/Idée.MD": "# Big idea\n\nDo it."})
    os.utime(folder / "sub/Idée.MD", (1_700_000_000, 1_700_000_000))
    daily, idea = read({})
    assert (daily.title, daily.timestamp) == ("2026-02-01 standup", "2026-02-01")
    assert (idea.title, idea.timestamp) == ("Big idea", "2023-11-14T22:13:20.000Z")
    assert (idea.source_id, idea.content) == ("sub/Idée.MD", "# Big idea\n\nDo it.")


def test_hidden_empty_and_other_files_are_no_notes(read):
    files = {".trash/a.md": "x", "node_modules/a.md": "x", "a.txt": "x", "b.md": "\n", "c.md": "x"}
    assert [draft.source_id for draft in read(files)] == ["c.md"]


def test_a_folder_without_notes_is_refused(read):
    with pytest.raises(InvalidInput, match="no Markdown files"):
        read({"a.txt": "x"})


def test_horizontal_rules_are_not_front_matter(read):
    text = "---\nJust a thought\n---\nAnd another"
    assert read({"a.md": text})[0].content == text


LAUGHS = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join(['*' + inner] * 9)}]\n"
    for inner, name in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("---\nok: 1\ntitle: [a\n---\nx", "on line 4"),
        ('---\n{"tags": [}\n---\nx', "Not valid JSON"),
        (f"---\n{LAUGHS}---\nx", "aliases"),
        ("---\na: &a [*a]\n---\nx", "nested"),
        ("---\na: " + "[" * 2000 + "\n---\nx", "nested"),
        ("---\n" + "a: b\n" * 20_000 + "---\nx", "front matter"),
        ("x" * 3_000_000, "longer than"),
        ("café".encode("cp1252"), "not UTF-8"),
        ("note".encode("utf-16-le"), "not UTF-8"),
    ],
    ids=lambda value: value if len(value) < 20 and isinstance(value, str) else "",
)
def test_a_bad_note_is_named_and_the_others_are_kept(read, text, cause):
    problem, kept = read({"bad.md": text, "good.md": "kept"})
    assert (problem.place, kept.content) == ("bad.md", "kept")
    assert cause in problem.message


def test_yaml_tags_build_no_objects_and_small_aliases_work(read):
    (draft,) = read({"a.md": "---\na: &x !!python/name:os.getcwd v\nb: *x\n---\ntext"})
    assert draft.metadata == {"a": "v", "b": "v"}


@pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")
def test_links_never_lead_out_of_the_folder(read, folder, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/secret.md").write_text("secret")
    (folder / "leak.md").symlink_to(tmp_path / "private/secret.md")
    (folder / "door").symlink_to(tmp_path / "private")
    (folder / "loop.md").symlink_to("loop.md")
    (folder / "shortcut.md").symlink_to("note.md")
    os.mkfifo(folder / "pipe.md")
    leak, loop, note, pipe = read({"note.md": "kept"})
    assert "out of the folder" in leak.message
    assert (loop.place, note.content, pipe.place) == ("loop.md", "kept", "pipe.md")


def exported(number, other, layout):
    values = {
        "mj_id": number,
        "entry_type": "bug_fix",
        "timestamp": "2025-10-04T16:45:30.000Z",
        "significance": "milestone",
        "relationships": [{"type": "resolved", "target_id": other}],
        "source": "memory-journal-mcp",
    }
    return f"---\n{layout(values)}\n---\n\n  Entry {number}\n"


def as_yaml(values):
    return "\n".join(f"{key}: {value}".replace("'", "") for key, value in values.items())


@pytest.mark.parametrize("layout", [json.dumps, as_yaml])
def test_memory_journal_files_keep_times_numbers_and_one_of_each_link(read, layout):
    old, new = read({"10-b.md": exported(10, 9, layout), "9-a.md": exported(9, 10, layout)})
    assert (old.number, old.content, old.timestamp) == (9, "  Entry 9", "2025-10-04T16:45:30.000Z")
    assert (old.significance_type, old.title, old.metadata) == ("milestone", None, None)
    assert (old.links, new.links) == ([], [DraftLink("9", "resolved")])


DOCUMENT = (
    "## 2026-01-02T10:00:00.000Z\n\n**Type:** bug_fix\n\nFirst\n\n---\n\n## 2 more\n\ntext\n\n"
    "---\n\n## 2026-01-01T10:00:00.000Z\n\n**Type:** learning\n\nSecond\n\n---"
)


@pytest.mark.parametrize(
    "saved",
    [
        DOCUMENT,
        "\ufeff" + DOCUMENT.replace("\n", "\r\n") + "\r\n",
        json.dumps({"format": "markdown", "content": DOCUMENT, "count": 2}, indent=1),
    ],
    ids=["clean", "windows", "tool reply"],
)
def test_a_document_of_entries_is_split_into_them(tmp_path, saved):
    (tmp_path / "export").write_bytes(saved.encode())
    assert [
        (d.timestamp[:10], d.entry_type, d.content) for d in read_path(tmp_path / "export")
    ] == [
        ("2026-01-02", "bug_fix", "First\n\n---\n\n## 2 more\n\ntext"),
        ("2026-01-01", "learning", "Second"),
    ]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Fix for PR #456", "Fix for PR #456"),
        ("#1 of 3", "#1 of 3"),
        ("Plan: step one", "Plan: step one"),
        ("`make` is slow", "`make` is slow"),
        ("*Very* slow", "*Very* slow"),
        ("[WIP] Cache", "[WIP] Cache"),
        ('"Fast" is relative', '"Fast" is relative'),
        ('"Quoted: #1"', "Quoted: #1"),
        ("Cache  # a remark: this", "Cache"),
        ("|-\n  a: b #c", "a: b #c"),
    ],
)
def test_a_value_is_read_as_it_was_meant(read, typed, meant):
    assert read({"a.md": f"---\ntitle: {typed}\ntags: [a]\n---\nx"})[0].title == meant


def test_a_note_of_properties_alone_holds_them_as_text(read):
    (draft,) = read({"Ada.md": "---\ncity: Oslo\ntags: [a, b]\nphone:\n---\n"})
    assert (draft.title, draft.content) == ("Ada", "city: Oslo\ntags: a, b")


@pytest.mark.parametrize(
    ("line", "author", "metadata"),
    [
        ("author: [Ann, Bo]", "Ann, Bo", None),
        ("author:\n  - name: Ann\n    url: x", "Ann", None),
        ("project: [shop, till]", None, {"properties": {"project": ["shop", "till"]}}),
    ],
)
def test_a_list_where_a_field_takes_text_is_read(line, author, metadata, folder):
    (folder / "a.md").write_text(f"---\n{line}\n---\nKeep it.\n", "utf-8")
    [draft] = read_path(folder)
    assert (draft.content, draft.author, draft.metadata) == ("Keep it.", author, metadata)
