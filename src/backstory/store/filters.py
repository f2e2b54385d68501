"""The one place where a filter becomes SQL. In clauses, `e` is `memory_journal`."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple
from unicodedata import normalize

from backstory.model import OUTPUT_TYPES, TRANSCRIPT_ORIGINS, Filter

_EQUAL_FIELDS = ("project_number", "issue_number", "pr_status", "workflow_run_id")
_TAGGED = """e.id IN (SELECT et.entry_id FROM entry_tags et JOIN tags t ON t.id = et.tag_id
                      WHERE t.name IN ?)"""
# Each replacement nests the SQL one call deeper. No real name needs this many.
_MOST_SWAPS = 200

# The content types that are not prose, as a list in SQL.
OUTPUT = "({})".format(", ".join(f"'{name}'" for name in OUTPUT_TYPES))
# A pattern for the metadata of a subagent's turns.
OF_SUBAGENT = '%"parent_thread":%'


class Clause(NamedTuple):
    """A condition that is never NULL. With `excludes`, it selects the entries to leave out."""

    sql: str
    parameters: tuple[Any, ...] = ()
    excludes: bool = False


# Release 0.2 stored some turns with no project. They are no project's, mended or not.
_OF_UNKNOWN_ORIGIN = Clause(
    "e.project IS NULL AND COALESCE(e.origin, '') LIKE ?",
    (f"{TRANSCRIPT_ORIGINS}%",),
    excludes=True,
)


def clauses_of(where: Filter) -> Iterator[Clause]:
    """One clause for each condition, so that each can be cached on its own."""
    yield from _visibility(where)
    if where.is_personal is not None:
        yield Clause("e.is_personal = ?", (int(where.is_personal),))
    if where.entry_types:
        yield _any_of("e.entry_type", where.entry_types)
    if where.content_types:
        yield _any_of("e.content_type", where.content_types)
    if where.without_tool_output:
        yield Clause(f"e.content_type IN {OUTPUT}", excludes=True)
    if where.significant:
        yield Clause("e.significance_type IS NOT NULL")
    if where.tags:
        yield Clause(_TAGGED, (_spellings(where.tags),))
    if where.since or where.before:
        yield _period(where.since, where.before)
    if where.projects:
        yield _project(where)
        yield _OF_UNKNOWN_ORIGIN
    for field in (*_EQUAL_FIELDS, "thread"):
        if (value := getattr(where, field)) is not None:
            yield Clause(f"e.{field} = ?", (value,))
    if where.pr_number is not None:
        yield _pull_request(where.pr_number)
    if where.author is not None:
        yield _author(where.author)
    if where.role is not None:
        yield from _role(where.role)
    if where.threads:
        yield Clause("e.thread IS NOT NULL AND e.thread IN ?", (where.threads,))
    if where.not_thread is not None:
        yield Clause("e.thread IS NOT NULL AND e.thread = ?", (where.not_thread,), excludes=True)
    if where.not_uuids:
        yield Clause("e.uuid IS NOT NULL AND e.uuid IN ?", (where.not_uuids,), excludes=True)
    if where.file is not None:
        yield _any_file([(where.file, None), *where.former_files])
    if where.collection is not None:
        members = "SELECT entry_id FROM backstory_collections WHERE name = ?"
        yield Clause(f"e.id IN ({members})", (where.collection,))


def containing(substrings: Iterable[str]) -> Iterator[Clause]:
    """Entries that may hold each ASCII substring; the caller checks them exactly."""
    for substring in substrings:
        pattern = f"%{_escaped(substring.lower())}%"
        yield Clause(
            r"""lower(e.content) LIKE ? ESCAPE '\' OR lower(COALESCE(e.title, '')) LIKE ? ESCAPE '\'
                OR e.id IN (SELECT entry_id FROM backstory_attachments WHERE is_text = 1)""",
            (pattern, pattern),
        )


def joined(clauses: Iterable[Clause]) -> tuple[str, tuple[Any, ...]]:
    """The text and parameters of a WHERE that requires them all."""
    clauses = list(clauses)
    sql = " AND ".join(f"{'NOT ' * clause.excludes}({clause.sql})" for clause in clauses)
    return sql or "1 = 1", tuple(value for clause in clauses for value in clause.parameters)


def where_sql(where: Filter) -> tuple[str, tuple[Any, ...]]:
    return joined(clauses_of(where))


def _visibility(where: Filter) -> Iterator[Clause]:
    if not where.include_deleted:
        yield Clause("e.deleted_at IS NOT NULL", excludes=True)
    if where.as_of:
        yield _period(None, where.as_of)
        changed = "SELECT entry_id FROM backstory_versions WHERE replaced_at >= ?"
        yield Clause(f"e.id IN ({changed})", (where.as_of,), excludes=True)
    if where.include_superseded:
        return
    if where.as_of:
        superseded = "e.superseded_at IS NOT NULL AND e.superseded_at < ?"
        yield Clause(superseded, (where.as_of,), excludes=True)
    else:
        yield Clause("e.superseded_at IS NOT NULL", excludes=True)


def _any_of(column: str, values: tuple[str, ...]) -> Clause:
    # With one value, equality lets an index on (column, timestamp) supply the order too.
    if len(values) == 1:
        return Clause(f"{column} = ?", values)
    return Clause(f"{column} IN ?", (values,))


def _period(since: str | None, before: str | None) -> Clause:
    # A bare day sorts ahead of both `2026-01-31T...` and the shell's `2026-01-31 ...`.
    bounds = {
        test: bound.removesuffix("T00:00:00.000Z")
        for test, bound in (("e.timestamp >= ?", since), ("e.timestamp < ?", before))
        if bound
    }
    return Clause(" AND ".join(bounds), tuple(bounds.values()))


def _project(where: Filter) -> Clause:
    own = Clause("COALESCE(e.project, '') IN ?", (("", *where.projects),))
    if not where.tags_from_any_project:
        return own
    tags = _spellings(where.tags_from_any_project)
    return Clause(f"{own.sql} OR {_TAGGED}", (*own.parameters, tags))


def _spellings(tags: tuple[str, ...]) -> tuple[str, ...]:
    """A tag is the same with and without the # that people put before it."""
    return tuple(f"{mark}{tag.removeprefix('#')}" for tag in tags for mark in ("", "#"))


def _author(name: str) -> Clause:
    """SQLite's lower() knows only ASCII, as may PostgreSQL's, so other letters are replaced."""
    name = normalize("NFC", name)
    swaps = {
        normalize(form, spelling): letter.upper().lower()
        for letter in name
        if not letter.isascii() and len(letter.upper()) == 1
        # Sigma has a second small form, which ends a word.
        for spelling in (letter, letter.upper(), *(letter.upper() * 2).lower())
        for form in ("NFC", "NFD")
    }
    # Longest first, since a letter with two accents starts like one with a single accent.
    pairs = sorted(swaps.items(), key=lambda pair: -len(pair[0]))[:_MOST_SWAPS]
    column = "replace(" * len(pairs) + "e.author" + ", ?, ?)" * len(pairs)
    for spelling, letter in pairs:
        name = name.replace(spelling, letter)
    return Clause(f"e.author IS NOT NULL AND lower({column}) = lower(?)", (*chain(*pairs), name))


def _role(role: str) -> Iterator[Clause]:
    yield Clause("e.role IS NOT NULL AND lower(e.role) = lower(?)", (role,))
    if role.lower() == "user":
        # A subagent's task has this role too, but an agent wrote it.
        about = "COALESCE(e.metadata, '')"
        patterns = (OF_SUBAGENT, '%"turn": "answer"%')
        yield Clause(f"{about} LIKE ? AND {about} NOT LIKE ?", patterns, excludes=True)


def _pull_request(number: int) -> Clause:
    """Hosts put the number in the subject of the commit that merges it."""
    # Both databases trim any of a set of characters, which here leaves all but the first line.
    body = "ltrim(e.content, replace(e.content, ?, ''))"
    subject = f"substr(e.content, 1, length(e.content) - length({body}))"
    return Clause(
        f"""COALESCE(e.pr_number, 0) = ? OR (e.content_type = 'commit' AND e.content LIKE ?
            AND (e.content LIKE ? OR rtrim({subject}) LIKE ?))""",
        (number, f"%#{number}%", f"Merge pull request #{number} %", "\n", f"%(#{number})"),
    )


def _any_file(paths: Iterable[tuple[str, str | None]]) -> Clause:
    tests = [joined([_file(path), *([_period(None, end)] if end else [])]) for path, end in paths]
    return Clause(" OR ".join(sql for sql, _ in tests), tuple(chain(*(v for _, v in tests))))


def _file(path: str) -> Clause:
    """The path itself, anything under it, or the same file named with more or fewer folders."""
    parts = path.split("/")
    endings = tuple("/".join(parts[start:]) for start in range(len(parts)))
    return Clause(
        r"""e.id IN (
            SELECT entry_id FROM backstory_files WHERE name = ? AND (
                path = ? OR path LIKE ? ESCAPE '\' OR (mentioned = 1 AND path IN ?))
            UNION ALL SELECT entry_id FROM backstory_files WHERE path >= ? AND path < ?)""",
        (parts[-1], path, f"%/{_escaped(path)}", endings, f"{path}/", f"{path}0"),
    )


def _escaped(text: str) -> str:
    return re.sub(r"[\\%_]", r"\\\g<0>", text)
