from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.text.periods import days_named, find_period

# A Wednesday.
TODAY = date(2026, 8, 19)


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [
        ("what broke yesterday?", "2026-08-18", "2026-08-18"),
        ("the outage last week", "2026-08-10", "2026-08-16"),
        ("work this month", "2026-08-01", "2026-08-19"),
        ("Last Year", "2025-01-01", "2025-12-31"),
        ("in the last 3 days", "2026-08-16", "2026-08-19"),
        ("two weeks ago", "2026-08-02", "2026-08-08"),
        ("the fix on Monday", "2026-08-17", "2026-08-17"),
        ("what did we decide in Q3?", "2026-07-01", "2026-09-30"),
        ("plans for Q4", "2025-10-01", "2025-12-31"),
        ("q1 2024 goals", "2024-01-01", "2024-03-31"),
        ("changes since March", "2026-03-01", None),
        ("before October 2024", None, "2024-10-31"),
        ("what happened on 7 May 2023", "2023-05-07", "2023-05-07"),
        ("on May 7th, 2023", "2023-05-07", "2023-05-07"),
        ("the deploy on 7 May", "2026-05-07", "2026-05-07"),
        ("the trip in May", "2026-05-01", "2026-05-31"),
        ("the last week of June, 2023", "2023-06-01", "2023-06-30"),
        ("incident of 2024-02-29", "2024-02-29", "2024-02-29"),
        ("what changed in 2022?", "2022-01-01", "2022-12-31"),
        ("between May and July 2024", "2024-05-01", "2024-07-31"),
        ("from November to February 2025", "2024-11-01", "2025-02-28"),
    ],
)
def test_a_period_is_read(query, first, last):
    period = find_period(query, TODAY)
    assert [day and day.isoformat() for day in period[2:]] == [first, last]


@pytest.mark.parametrize(
    "query",
    [
        "what is listening on port 2022",
        "it listens on 2020",
        "this may break the build",
        "step 3 may fail",
        "signing in may be slow",
        "times out after 2000 ms",
        "crashed after 2048 requests",
        "CVE-2024-1234 and v2023.1",
        "the long march to green tests",
        "31 February 2024x",
        "we said so",
    ],
)
def test_numbers_and_verbs_are_not_dates(query):
    assert find_period(query, TODAY) is None


def test_a_month_with_no_year_is_the_last_one_the_journal_has_seen():
    assert find_period("in June", TODAY, latest=date(2023, 10, 1)).first_day == date(2023, 6, 1)


WORDS = "in on since between and to may 31 0 999 feb 2024 1970 q3 last years ago the of İ - ,"


@given(st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join))
def test_any_text_gives_an_ordered_period_or_none(text):
    period = find_period(text, TODAY)
    if period:
        assert text[period.start : period.end].strip()
        assert (period.first_day or date.min) <= (period.last_day or date.max)


@pytest.mark.parametrize(
    ("phrase", "days"),
    [
        ("Monday", "2026-08-17 2026-08-17"),
        (" last  monday", "2026-08-17 2026-08-17"),
        ("today", "2026-08-19 2026-08-19"),
        ("last week", "2026-08-10 2026-08-16"),
        ("2 weeks ago", "2026-08-05 2026-08-05"),
        ("the past 3 days", "2026-08-16 2026-08-19"),
        ("May", "2026-05-01 2026-05-31"),
        ("in Q1 2024", "2024-01-01 2024-03-31"),
        ("monday or so", ""),
        ("30 February", ""),
        ("", ""),
    ],
)
def test_an_option_is_a_date_as_a_whole(phrase, days):
    assert " ".join(map(str, days_named(phrase, TODAY) or ())) == days
