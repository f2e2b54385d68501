import gzip
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstory import limits
from backstory.errors import InvalidInput, NotFound
from backstory.limits import MB
from backstory.model import Draft, DraftLink, Problem
from backstory.sources.detect import read_path

ROWS = [
    {"id": "a", "content": "Café opens at nine", "tags": ["food", "hours"], "issue_number": 12},
    {"content": "数据库 moved\u2028on", "entry_type": "bug_fix", "is_personal": False},
]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(data, name="entries.jsonl"):
        path = tmp_path / name
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return list(read_path(path))

    return read


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def placeless(drafts):
    for draft in drafts:
        draft.place, draft.origin, draft.paths = "", "", ()
    return drafts


def test_a_row_becomes_a_draft(read, tmp_path):
    first, second = read(CLEAN)
    assert first == Draft(
        content="Café opens at nine",
        tags=("food", "hours"),
        issue_number=12,
        source_id="a",
        origin=second.origin,
        place="line 1",
        paths=(str(tmp_path / "entries.jsonl"),),
    )
    assert (second.entry_type, second.is_personal, second.source_id[0]) == ("bug_fix", False, "~")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n \n\n"),
        CLEAN.replace("\n{", "\n\ufeff{"),
        CLEAN.rstrip(),
        CLEAN.replace("content", "Content").replace("entry_type", "ENTRY TYPE"),
        CLEAN.replace("entry_type", "entryType").replace("is_personal", "isPersonal"),
        CLEAN.replace("false", '"No"').replace("12", '"12"'),
        CLEAN.replace('["food", "hours"]', '"food, hours,"'),
        CLEAN.replace("}", ', "author": null, "thread": ""}'),
        gzip.compress(CLEAN.encode(), mtime=0),
        json.dumps(ROWS),
        "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
        json.dumps({"format": "json", "entries": ROWS, "count": 2, "_meta": {"tokens": 9}}),
        json.dumps({"Entries": ROWS}, indent=1),
        "".join(json.dumps(row, indent=2) + "\n" for row in ROWS),
    ],
    ids=lambda _: "",
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, saved):
    assert placeless(read(saved, "données 数据.txt")) == placeless(read(CLEAN))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"content": "cut', "Not valid JSON"),
        (b'[{"content": "x"}]', "Not a JSON object"),
        (b'{"text": "x"}', "content is missing"),
        (b'{"content": "caf\xe9"}', "not UTF-8"),
        (b'{"content": "x", "weight": NaN}', "NaN"),
        (b'{"content": "x", "Content": "y"}', "given twice"),
        (b'{"content": "x", "id": [1]}', "id must be"),
        (b'{"content": "x", "n": ' + b"9" * 5000 + b"}", "Not valid JSON"),
        (b'{"content": "x", "deep": ' + b"[" * 100 + b"]" * 100 + b"}", "nested"),
        (b'{"content": "x", "deep": ' + b"[" * 100_000, "nested"),
        (b'{"backstory": 2, "content": "x"}', "newer version"),
        (b'{"backstory": 1, "uuid": "u", "content": "x", "history": [1]}', "history"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_its_neighbours_are_kept(read, line, cause):
    bad, good, again = read(b"\n".join([line, b'{"content": "kept"}', b"", line]))
    assert (bad.place, good.content, again.place) == ("line 1", "kept", "line 4")
    assert cause in bad.message


def test_keys_without_a_field_go_to_metadata(read):
    row = {"content": "x", "Mood": "calm", "number": 7, "type": "idea", "links": ["a.html"]}
    (draft,) = read(lines(row | {"metadata": {"k": 1}}))
    assert draft.metadata == {
        "Mood": "calm",
        "number": 7,
        "type": "idea",
        "links": ["a.html"],
        "k": 1,
    }
    assert draft.number is None


def test_a_synonym_yields_to_the_fields_own_name(read):
    alone, both = read(
        lines(
            {"content": "x", "Date": "2026-03-14"},
            {"content": "x", "date": "2020-01-01", "timestamp": "2026-03-14"},
        )
    )
    assert (alone.timestamp, alone.metadata) == ("2026-03-14", None)
    assert (both.timestamp, both.metadata) == ("2026-03-14", {"date": "2020-01-01"})


def test_links_name_other_rows(read):
    (draft,) = read(lines({"content": "x", "relationships": [{"type": "caused", "target_id": 3}]}))
    assert draft.links == [DraftLink("3", "caused")]


def test_rows_without_ids_keep_their_identity_when_others_come_and_go(read):
    a, b = {"content": "a"}, {"content": "b"}
    before = [draft.source_id for draft in read(lines(a, b, b))]
    after = [draft.source_id for draft in read(lines(b, {"content": "new"}, b, a))]
    assert len(set(before)) == 3
    assert [after[3], after[0], after[2]] == before


def test_a_row_without_an_id_is_the_same_however_its_time_is_spelled(read):
    spellings = ["2026-03-14T09:30:00Z", "2026-03-14 15:00:00+05:30", "14 March 2026 09:30"]
    assert len({read(lines({"content": "x", "date": s}))[0].source_id for s in spellings}) == 1


def test_a_first_row_with_a_list_of_entries_hides_no_others(read):
    first, second = read(lines({"entries": [], "content": "a"}, {"content": "b"}))
    assert (first.content, second.content) == ("a", "b")


def test_different_rows_with_one_id_stay_apart(read):
    a, b, c = ({"id": 1, "content": text} for text in "abc")
    ids = [draft.source_id for draft in read(lines(a, b, c, a, b))]
    assert ids[0] == "1"
    assert len(set(ids[:3])) == 3
    assert ids[3:] == ids[:2]
    assert read(lines(a, c))[1].source_id == ids[2]


def test_utf16_is_named_as_the_cause(read):
    with pytest.raises(InvalidInput, match="UTF-16"):
        read(CLEAN.encode("utf-16"))


def test_a_missing_file_and_an_unknown_format_are_refused(read, tmp_path):
    with pytest.raises(NotFound):
        read_path(tmp_path / "absent.jsonl")
    with pytest.raises(InvalidInput, match="no format"):
        read("id,content\n1,hello\n", "entries.csv")


def test_a_gzip_file_cut_short_keeps_what_came_before(read):
    rows = lines(*({"id": n, "content": f"entry {n**3}"} for n in range(3000)))
    *kept, problem = read(gzip.compress(rows.encode())[:-500])
    assert len(kept) > 2000
    assert all(isinstance(draft, Draft) for draft in kept)
    assert "cut short" in problem.message


def test_a_document_cut_short_says_so(read):
    kept, problem = read(json.dumps({"entries": ROWS}, indent=1)[:-30])
    assert kept.source_id == "a"
    assert "cut short" in problem.message
    assert "cut short" in read(json.dumps(ROWS)[:-1])[-1].message


def test_a_bad_entry_in_a_document_is_named_by_its_line(read):
    _, problem, last = read(json.dumps([{"content": "a"}, 5, {"content": "b"}], indent=1))
    assert (problem.place, last.content) == ("entry 2 (line 5)", "b")


def test_a_document_longer_than_any_row_streams(read):
    rows = [{"id": n, "content": f'{n} "]}}\\' + "x" * 40_000} for n in range(150)]
    assert [draft.content for draft in read(json.dumps(rows))] == [row["content"] for row in rows]


def peak_memory_of(path):
    tracemalloc.start()
    try:
        return list(read_path(path)), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_overlong_line_is_passed_over_without_being_held(tmp_path):
    path = tmp_path / "long.jsonl"
    path.write_text(lines({"content": "x" * 40 * MB}, {"content": "kept"}))
    (problem, kept), peak = peak_memory_of(path)
    assert (problem.place, kept.place) == ("line 1", "line 2")
    assert "longer than" in problem.message
    assert peak < 10 * MB


def test_a_decompression_bomb_is_refused_before_its_first_row(tmp_path):
    path = tmp_path / "bomb.jsonl.gz"
    path.write_bytes(gzip.compress(b'{"content":"a"}\n' * MB) * 300)
    with pytest.raises(InvalidInput, match="expands"):
        read_path(path)


def test_a_row_of_countless_values_is_refused_unparsed(read):
    (problem,) = read('{"backstory": 1, "x": [' + "[]," * limits.ROW_VALUES + "[]]}")
    assert "values" in problem.message


KEYS = st.sampled_from(
    [
        "content",
        "id",
        "uuid",
        "tags",
        "links",
        "metadata",
        "entries",
        "type",
        "format",
        "backstory",
        "record",
        "state",
        "history",
        "attachments",
        "data",
        "target",
        "is_personal",
        "pr_number",
        "mj_id",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(row=st.dictionaries(KEYS, VALUES, max_size=5), indent=st.sampled_from([None, 1]))
def test_any_json_gives_drafts_or_problems(tmp_path_factory, row, indent):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps({"content": "x"} | row, indent=indent))
    (item,) = read_path(path)
    assert not isinstance(item, Problem) or item.message.endswith(".")
