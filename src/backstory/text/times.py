"""Times and dates as people and programs write them, turned into the stored form."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from backstory.errors import InvalidInput

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})(?!\d)")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})(?!\d)")
_WEEKDAY = re.compile(r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ")
_UTC_NAME = re.compile(r" ?(?:UTC|GMT)(?=$|[+-])")
_DAY_FORMATS = ("%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y")
_CLOCK_FORMATS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = (
    *(
        day + clock + zone
        for day in _DAY_FORMATS
        for clock in _CLOCK_FORMATS
        for zone in (("", "%z", " %z") if clock else ("",))
    ),
    "%b %d %H:%M:%S %Y %z",  # git's default
)
_LONGEST_SPELLING = 64
# As seconds these span 1973 to 5138, so a larger number counts milliseconds.
_EPOCH_SECONDS = range(10**8, 10**11)


def stamp(moment: datetime) -> str:
    """The stored form, which sorts as text in time order."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def now() -> str:
    return stamp(datetime.now(UTC))


def start_of_last_month() -> datetime:
    """31 days ago."""
    return datetime.now(UTC) - timedelta(days=31)


def day_of(stored: str) -> str:
    """The day to show a person. Filters go by UTC days, so it says UTC if theirs was another."""
    day = stored[:10]
    try:
        local = datetime.fromtimestamp(seconds_of(stored), UTC).astimezone().date().isoformat()
    except (ValueError, OverflowError, OSError):
        return day
    # A day that was given with no time is the same day everywhere.
    is_plain = local == day or stored[10:] in ("", "T00:00:00.000Z")
    return day if is_plain else f"{day} UTC"


def parse_moment(value: object, field: str = "timestamp") -> datetime:
    """Read a time in any unambiguous spelling. One with no offset is UTC."""
    try:
        moment = _parse(value, field)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(
            f"{field} {str(value)[:_LONGEST_SPELLING]!r} is not a real date.",
            "Write it as YYYY-MM-DD, or with a time as in 2026-03-14T09:30:00Z.",
        ) from None


def span_of(value: object, field: str) -> tuple[str, str]:
    """The start and exclusive end of a UTC day, of a millisecond, or of a phrase's local days."""
    try:
        start = parse_moment(value, field)
    except InvalidInput as error:
        if span := _span_of_phrase(str(value)):
            return span
        phrases = "A phrase such as yesterday, monday, last week or 3 days ago will do too."
        raise InvalidInput(error.message, f"{error.suggestion} {phrases}") from None
    has_time = isinstance(value, datetime) or ":" in str(value) or start.time() != start.min.time()
    length = timedelta(milliseconds=1) if has_time else timedelta(days=1)
    last = datetime.max.replace(tzinfo=UTC)
    return stamp(start), stamp(start + min(length, last - start))


def _span_of_phrase(phrase: str) -> tuple[str, str] | None:
    from backstory.text.periods import days_named

    with suppress(ValueError, OverflowError, OSError):
        if days := days_named(phrase):
            start, end = (datetime.combine(day, time.min) for day in days)
            return stamp(start), stamp(end + timedelta(days=1))
    return None


def seconds_of(stored: str) -> float:
    """Seconds since 1970; 0 for a time that another program wrote in an unreadable form."""
    try:
        is_ours = stored.endswith("Z")
        return (datetime.fromisoformat(stored) if is_ours else parse_moment(stored)).timestamp()
    except (InvalidInput, ValueError):
        return 0.0


def _parse(value: object, field: str) -> datetime:
    if isinstance(value, datetime):
        return value
    text = value.isoformat() if isinstance(value, date) else str(value).strip().upper()
    if len(text) > _LONGEST_SPELLING:
        raise ValueError(text)
    if text.replace(".", "", 1).isdecimal() and float(text) >= _EPOCH_SECONDS.start:
        number = float(text)
        return datetime.fromtimestamp(number if number < _EPOCH_SECONDS.stop else number / 1e3, UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _parse_spelled_out(text, field)


def _parse_spelled_out(text: str, field: str) -> datetime:
    text = " ".join(_WEEKDAY.sub("", text).replace(",", " ").split())
    text = re.sub(r"(?<=\d)(?:ST|ND|RD|TH)\b", "", _UTC_NAME.sub("", text))
    text = re.sub(r"(?<=\d)T(?=\d)", " ", text)
    if found := _YEAR_FIRST.match(text):
        text = "-".join(found.groups()) + text[found.end() :]
    elif found := _YEAR_LAST.match(text):
        first, second, year = map(int, found.groups())
        if first != second and max(first, second) <= 12:
            raise InvalidInput(
                f"{field} {found.group()!r} is ambiguous: day and month could be either way round.",
                "Write it as YYYY-MM-DD.",
            )
        text = f"{year:04}-{min(first, second)}-{max(first, second)}{text[found.end() :]}"
    for layout in _FORMATS:
        # strptime keeps only five compiled formats, so rule out the hopeless ones first.
        if layout.count(" ") == text.count(" "):
            try:
                return datetime.strptime(text, layout)  # noqa: DTZ007 (the caller assumes UTC)
            except ValueError:
                continue
    raise ValueError(text)
