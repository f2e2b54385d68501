"""The layout of the activity chart, and of the picture of one entry's relationships."""

from calendar import monthrange
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date
from typing import NamedTuple

from backstory.model import Reply

_MOST_BARS = 110
_AXIS_LABELS = 6
# In percent. A period with one entry must not look like a period with none.
_LEAST_HEIGHT = 4
_ROW_HEIGHT = 58
_MOST_ROWS = 12
_MOST_BEYOND = 2


class Bar(NamedTuple):
    first: date
    last: date
    name: str
    entries: int
    height: int
    is_labelled: bool


class _Unit(NamedTuple):
    name: str
    # Periods are numbered in order: the number of a day's period, and a period's two ends.
    number: Callable[[date], int]
    span: Callable[[int], tuple[date, date]]
    layout: str


def _days(name: str, length: int) -> _Unit:
    def span(number: int) -> tuple[date, date]:
        last = min((number + 1) * length, date.max.toordinal())
        return date.fromordinal(number * length + 1), date.fromordinal(last)

    # Day 1 was a Monday.
    return _Unit(name, lambda day: (day.toordinal() - 1) // length, span, "{0.day} {0:%b %Y}")


def _months(name: str, length: int, layout: str) -> _Unit:
    def span(number: int) -> tuple[date, date]:
        year, month = divmod(number * length, 12)
        last_year, last_month = divmod((number + 1) * length - 1, 12)
        last = date(last_year, last_month + 1, monthrange(last_year, last_month + 1)[1])
        return date(max(year, 1), month + 1, 1), last

    return _Unit(name, lambda day: (day.year * 12 + day.month - 1) // length, span, layout)


_UNITS = (
    _days("day", 1),
    _days("week", 7),
    _months("month", 1, "{0:%b %Y}"),
    _months("quarter", 3, "{0:%b %Y}"),
    _months("year", 12, "{0.year}"),
    _months("century", 1200, "{0.year}"),
)


class Chart(NamedTuple):
    unit: str
    bars: list[Bar]


def chart_of(days: Mapping[str, int], start: str = "", end: str = "") -> Chart | None:
    """The bars run from `start` to `end` where those are given, and never reach past them."""
    counts = {day: count for text, count in days.items() if (day := _day(text))}
    if not counts:
        return None
    first, last = _day(start) or min(counts), _day(end) or max(counts)
    unit = next(one for one in _UNITS if one.number(last) - one.number(first) < _MOST_BARS)
    totals: Counter[int] = Counter()
    for day, count in counts.items():
        totals[unit.number(day)] += count
    numbers, tallest = range(unit.number(first), unit.number(last) + 1), max(totals.values())
    step = -(-len(numbers) // _AXIS_LABELS)
    bars = []
    for index, number in enumerate(numbers):
        since, until = unit.span(number)
        since, until = max(since, _day(start) or since), min(until, _day(end) or until)
        height = totals[number] and max(_LEAST_HEIGHT, round(100 * totals[number] / tallest))
        is_labelled = index % step == 0 and index + step * 0.7 <= len(numbers)
        bars.append(
            Bar(since, until, unit.layout.format(since), totals[number], height, is_labelled)
        )
    return Chart(unit.name, bars)


def _day(text: str | None) -> date | None:
    try:
        return date.fromisoformat(str(text))
    except ValueError:
        return None


class Relation(NamedTuple):
    entry: Reply
    kind: str
    is_outgoing: bool
    # None where one entry supersedes the other, which is not a link.
    link: Reply | None = None


class Row(NamedTuple):
    y: int
    relation: Relation
    # That entry's own relations, each with its y coordinate.
    beyond: list[tuple[int, Relation]]


class Picture(NamedTuple):
    height: int
    rows: list[Row]


def relations_of(entry_id: int, neighbourhood: Reply) -> list[Relation]:
    relations = []
    for link in neighbourhood["links"]:
        start, end = link["fromEntryId"], link["toEntryId"]
        if entry_id in (start, end):
            other = neighbourhood["entries"][end if start == entry_id else start]
            relations.append(Relation(other, link["relationshipType"], start == entry_id, link))
    return relations


def supersessions_of(entry_id: int, history: Reply) -> list[Relation]:
    later = [Relation(entry, "supersedes", False) for entry in history["supersededBy"][:1]]
    return later + [
        Relation(entry, "supersedes", True)
        for entry in history["supersedes"]
        if entry.get("supersededBy") == entry_id
    ]


def picture_of(entry_id: int, relations: list[Relation], neighbourhood: Reply) -> Picture:
    rows = []
    for index, relation in enumerate(relations[:_MOST_ROWS]):
        y = index * _ROW_HEIGHT + _ROW_HEIGHT // 2
        onward = relations_of(relation.entry["id"], neighbourhood)
        beyond = [one for one in onward if one.entry["id"] != entry_id][:_MOST_BEYOND]
        heights = (y,) if len(beyond) == 1 else (y - 13, y + 13)
        rows.append(Row(y, relation, list(zip(heights, beyond, strict=False))))
    return Picture(len(rows) * _ROW_HEIGHT, rows)
