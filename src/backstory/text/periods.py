"""The range of days that a query or an option names, such as "last week" or "since March"."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from backstory.text.words import STOP_WORDS

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTS = ("a", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365}

_MONTH = (
    "(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19[7-9]|20\d)\d)"
_OF_YEAR = rf"(?:,? ?(?:of )?{_YEAR})?"
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)})"
_UNIT = f"(?P<unit>{'|'.join(_UNIT_DAYS)})"
_WEEKDAY = f"(?P<weekday>{'|'.join(_WEEKDAYS)})"
# The most exact come first. Most queries have no hint of a date, so they are compiled on use.
_FORMS = tuple(
    rf"(?<![\w./:#=]){form}(?![\w/%]|[.:-]\w)"
    for form in (
        rf"{_YEAR}(?P<mark>[-/])(?P<number>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"{_DAY} (?:of )?{_MONTH}{_OF_YEAR}",
        rf"{_MONTH} {_DAY}{_OF_YEAR}",
        rf"{_MONTH}{_OF_YEAR}",
        rf"q(?P<quarter>[1-4]){_OF_YEAR}",
        r"(?P<named>today|yesterday)",
        rf"(?:the )?(?:last|past) {_COUNT} {_UNIT}s?",
        rf"{_COUNT} {_UNIT}s? (?P<ago>ago)",
        rf"(?:the )?(?P<which>last|this|past) {_UNIT}(?! of)",
        _WEEKDAY,
        _YEAR,
    )
)
_HINT = re.compile(rf"\d|day|week|month|quarter|year|{'|'.join(_MONTHS)}")
_LEAD = re.compile(
    r"\b(?:(?P<word>in|on|during|since|after|before|until|from|between|last|this|of|around)"
    r" (?:the |early |late |mid[- ])?)$"
)
_OPTIONS_LEAD = re.compile(rf"^(?:(?:in|on|since|until) )?(?:last (?={_WEEKDAY}))?")
_LEADS_OF_A_YEAR = ("in", "during", "since", "after", "before", "until")
_BRIDGE = re.compile(r" (?:and|to|until|through) ")
_NEXT_WORD = re.compile(r" ([a-z]+)")


class Period(NamedTuple):
    # Its position in the query.
    start: int
    end: int
    # Both inclusive; None leaves that side open.
    first_day: date | None
    last_day: date | None


def find_period(text: str, today: date, latest: date | None = None) -> Period | None:
    """A month or quarter with no year is the most recent one that began by `latest`."""
    if not _HINT.search(text.lower()):
        return None
    lowered = "".join(" " if c.isspace() else c.lower()[0] for c in text)
    mentions = list(_mentions(lowered, today, min(latest or today, today)))
    if not mentions:
        return None
    lead, period = mentions[0]
    for (opening, first), (_, second) in ((a, b) for a in mentions[:6] for b in mentions[:6]):
        if opening in ("between", "from") and _BRIDGE.fullmatch(lowered, first.end, second.start):
            return _spanning(first, second)
    if lead in ("since", "after"):
        return period._replace(last_day=None)
    if lead in ("before", "until"):
        return period._replace(first_day=None)
    return period


def days_named(phrase: str, today: date | None = None) -> tuple[date, date] | None:
    """The first and last day of a text that is nothing but a date, as an option's value is."""
    today = today or datetime.now(UTC).astimezone().date()
    text = " ".join(phrase.lower().split())
    spellings = (text, _OPTIONS_LEAD.sub("", text))
    for found in filter(None, (re.fullmatch(form, one) for one in spellings for form in _FORMS)):
        with suppress(ValueError, OverflowError):
            first, last = _days(found.groupdict(), today, today)
            # In a query, "a week ago" is a guess with some days to each side. Here it is exact.
            middle = first + (last - first) / 2
            return (middle, middle) if found.groupdict().get("ago") else (first, last)
    return None


def _spanning(first: Period, second: Period) -> Period:
    start, end = first.first_day, second.last_day
    if start and end:
        # Only the second half of "between May and June 2024" says the year.
        year = end.year - ((start.month, start.day) > (end.month, end.day))
        if start > end:
            start = date(
                year, start.month, min(start.day, calendar.monthrange(year, start.month)[1])
            )
    return Period(first.start, second.end, start, end)


def _mentions(text: str, today: date, latest: date) -> Iterator[tuple[str | None, Period]]:
    taken: set[int] = set()
    has_range = "between" in text
    for form in map(re.compile, _FORMS):
        for found in form.finditer(text):
            before = max(0, found.start() - 20)
            leading = _LEAD.search(text, before, found.start())
            lead = leading["word"] if leading else None
            bridged = bool(re.search(f"{_BRIDGE.pattern}$", text[before : found.start()]))
            overlaps = not taken.isdisjoint(range(*found.span()))
            if overlaps or not _is_a_date(found, lead, bridged and has_range):
                continue
            taken.update(range(*found.span()))
            try:
                days = _days(found.groupdict(), today, latest)
            except (ValueError, OverflowError):
                continue
            yield lead, Period(leading.start() if leading else found.start(), found.end(), *days)


def _is_a_date(found: re.Match[str], lead: str | None, ends_a_range: bool) -> bool:
    """Bare numbers, months and weekdays have other uses, so they need a word that dates them."""
    parts = {name for name, value in found.groupdict().items() if value}
    following = _NEXT_WORD.match(found.string, found.end())
    next_word = following[1] if following else ""
    if parts == {"year"}:
        counts_things = next_word.endswith("s") and next_word not in STOP_WORDS
        return lead in _LEADS_OF_A_YEAR and not counts_things
    if "month" in parts and "year" not in parts and found["month"] == "may":
        is_verb = lead in (None, "this", "on", "of") and found.group().endswith("may")
        if is_verb and not ends_a_range and not ("day" in parts and lead == "on" and not next_word):
            return False
        if next_word in ("be", "have", "not"):
            return False
    if parts in ({"month"}, {"weekday"}):
        return lead is not None or ends_a_range
    return True


def _days(parts: dict[str, str | None], today: date, latest: date) -> tuple[date, date]:
    if named := parts.get("named"):
        day = today - timedelta(days=named == "yesterday")
        return day, day
    if weekday := parts.get("weekday"):
        day = today - timedelta(days=(today.weekday() - _WEEKDAYS.index(weekday) - 1) % 7 + 1)
        return day, day
    if unit := parts.get("unit"):
        return _relative(parts, unit, today)
    if quarter := parts.get("quarter"):
        month, months = 3 * int(quarter) - 2, 3
    elif name := parts.get("month"):
        month, months = _MONTHS.index(name[:3]) + 1, 1
    else:
        month, months = int(parts.get("number") or 1), 12
    number = int(parts.get("day") or 1)
    year = int(parts.get("year") or latest.year - ((month, number) > (latest.month, latest.day)))
    first = date(year, month, number)
    return (first, first) if parts.get("day") else (first, _month_end(first, months))


def _relative(parts: dict[str, str | None], unit: str, today: date) -> tuple[date, date]:
    count = parts.get("count") or "1"
    length = _UNIT_DAYS[unit] * (int(count) if count.isdecimal() else _COUNTS.index(count) or 1)
    if parts.get("ago"):
        middle, slack = today - timedelta(days=length), timedelta(days=_UNIT_DAYS[unit] // 2)
        return middle - slack, middle + slack
    if parts.get("which") == "this":
        return _start_of(unit, today), today
    if parts.get("which") == "last":
        last_day = _start_of(unit, today) - timedelta(days=1)
        return _start_of(unit, last_day), last_day
    return today - timedelta(days=length), today


def _start_of(unit: str, day: date) -> date:
    return {
        "day": day,
        "week": day - timedelta(days=day.weekday()),
        "month": day.replace(day=1),
        "quarter": date(day.year, day.month - (day.month - 1) % 3, 1),
        "year": date(day.year, 1, 1),
    }[unit]


def _month_end(first: date, months: int) -> date:
    month = first.month + months - 1
    return date(first.year, month, calendar.monthrange(first.year, month)[1])
