"""The parts of a draft that only imports bring: its number, links and history."""

from backstory import limits
from backstory.errors import InvalidInput
from backstory.model import VERSIONED_FIELDS, Draft, Version
from backstory.operations.cleaning import Cleaner
from backstory.parameters import PARAMETERS, storable
from backstory.text.times import parse_moment, stamp

# PostgreSQL's integer.
_HIGHEST_VERSION = 2**31 - 2


def clean_imported(cleaner: Cleaner, draft: Draft) -> None:
    if draft.history:
        draft.history = [_version(old) for old in draft.history]
        _check_distinct([old.version for old in draft.history], "versions", "number")
    cleaner.draft(draft)
    if draft.attachments:
        _check_distinct([one.name for one in draft.attachments], "attachments", "name")
    if draft.number is not None and not 0 < draft.number <= limits.LARGEST_INTEGER:
        draft.number = None
    draft.superseded_by = draft.superseded_by and storable(draft.superseded_by)
    if draft.links:
        draft.links = [
            link._replace(target=storable(link.target), created_at=_link_time(link.created_at))
            for link in draft.links
        ]


def _link_time(given: object) -> str | None:
    if given is None:
        return None
    moment = parse_moment(given, "The link's created_at")
    # SQLite's own spelling stays, so that memory-journal-mcp's links read back as they were.
    return str(given) if given == f"{moment:%Y-%m-%d %H:%M:%S}" else stamp(moment)


def _version(old: Version) -> Version:
    """Undo can make these values current, so they meet the rules of any other write."""
    if not 0 < old.version <= _HIGHEST_VERSION or "content" not in old.fields:
        raise InvalidInput("A version in the history is damaged.", "Export the journal again.")
    given = {name: old.fields[name] for name in VERSIONED_FIELDS if name in old.fields}
    checker = Cleaner(redacting=False)
    fields = {name: _kept(checker, name, value) for name, value in given.items()}
    moment = checker.field("updated_at", old.replaced_at)
    return Version(old.version, moment, PARAMETERS["name"].check(old.change), fields)


def _kept(checker: Cleaner, name: str, value: object) -> object:
    # A migrated entry may once have had a type that is unknown here.
    if name in PARAMETERS and PARAMETERS[name].choices and isinstance(value, str):
        return PARAMETERS["name"].check(value)
    checked = checker.field(name, value)
    return list(checked) if isinstance(checked, tuple) else checked


def _check_distinct(values: list[int] | list[str], parts: str, label: str) -> None:
    if len(set(values)) < len(values):
        raise InvalidInput(f"Two {parts} have the same {label}.", "Remove one of them.")
