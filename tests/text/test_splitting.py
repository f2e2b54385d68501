import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.errors import InvalidInput
from backstory.text.literals import paths_in
from backstory.text.passages import passage_spans
from backstory.text.query import parse_query
from backstory.text.times import parse_moment, stamp
from backstory.text.words import words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("parseHTTPResponse", ["parsehttpresponse", "parse", "http", "response"]),
        ("max_retry_ms", ["max_retry_ms", "max", "retry", "ms"]),
        ("Größe, cafe\u0301", ["grosse", "cafe"]),
        ("修复bug", ["修复", "修", "复", "bug"]),
        ("3fa9c1d0e2", ["3fa9c1d0e2"]),
    ],
)
def test_index_words(text, words):
    assert words_of(text) == words


@given(st.text())
def test_index_words_hold_nothing_that_a_database_would_split_on(text):
    for word in words_of(text):
        assert word.split() == [word]
        assert all(not c.isascii() or c.isalnum() or c == "_" for c in word)


@pytest.mark.parametrize(
    ("query", "literals"),
    [
        ("why is (src/a.py) slow?", ["src/a.py"]),
        ("does retry() or `a b` fail, e.g. here?", ["retry()", "a b"]),
        ("the user's 'hot path' isn't ENOSPC's fault", ["hot path", "ENOSPC"]),
        ("a well-known use-after-free", []),
        ("BUILD FAILED AGAIN", []),
        ('a 5" disk', ["5"]),
    ],
)
def test_literals_are_told_from_prose(query, literals):
    assert parse_query(query).literals == literals


@given(st.text("ab .\n", max_size=300), st.integers(4, 60))
def test_passages_cover_the_text_exactly(text, longest):
    pieces = [text[start:end] for start, end in passage_spans(text, longest)]
    assert "".join(pieces) == text
    assert max(map(len, pieces)) <= longest


def test_paths_are_found_in_prose():
    text = "See ./src/a.py:12, (docs\\b.md), lib/x.c and https://example.com/c.js, i.e. setup.cfg."
    assert paths_in(text) == ["src/a.py", "docs/b.md", "lib/x.c", "setup.cfg"]
    assert paths_in("At 9 a.m. a.py broke, e.g. for B.Sc. students.") == ["a.py"]


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-10-14T16:45:00Z",
        "2025-10-14t16:45:00z",
        "2025-10-14 16:45",
        "2025-10-14T18:45:00+02:00",
        "2025/10/14 16:45:00 UTC",
        "14.10.2025 16:45",
        "10/14/2025 4:45 PM",
        "October 14th, 2025 16:45",
        "Tue, 14 Oct 2025 12:45:00 -0400",
        "Tue Oct 14 16:45:00 2025 +0000",
        1760460300,
        "1760460300000",
    ],
)
def test_spellings_of_one_moment(spelling):
    assert stamp(parse_moment(spelling)) == "2025-10-14T16:45:00.000Z"


@pytest.mark.parametrize("spelling", ["2026-13-45", "2025-02-30", "soon", "", "3/4/2025", 7, 1e30])
def test_what_is_no_clear_date_is_refused(spelling):
    with pytest.raises(InvalidInput, match="end_date"):
        parse_moment(spelling, "end_date")
