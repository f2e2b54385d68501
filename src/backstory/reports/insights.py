"""How much was written, of what kind, when, and for which project."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from backstory.model import CONTENT_TYPES, Filter
from backstory.store import Store
from backstory.store.reports import ProjectActivity, ProjectColumn

# A week starts on Monday, and the days before a year's first Monday are its week 00.
PERIODS = {"day": "%Y-%m-%d", "week": "%Y-W%W", "month": "%Y-%m"}
INACTIVE_DAYS = 7
_TOP_TAGS = 5


class Statistics(NamedTuple):
    by_type: Counter[str]
    by_period: Counter[str]
    significant_by_period: Counter[str]
    links_by_type: dict[str, int]
    by_project_number: list[ProjectActivity] | None


class ProjectSummary(NamedTuple):
    tally: ProjectActivity
    top_tags: list[tuple[str, int]]


class Insights(NamedTuple):
    by_project_number: list[ProjectSummary]
    by_repository: list[ProjectSummary]
    inactive: list[ProjectActivity]


def statistics_of(store: Store, where: Filter, group_by: str, by_project: bool) -> Statistics:
    with store.db.reading():
        days, links = store.tallies.by_day(where), store.tallies.links_by_type(where)
        projects = store.tallies.by_project("project_number", where) if by_project else None
    counts = Statistics(Counter(), Counter(), Counter(), links, projects)
    period_of = {day: _period(day, group_by) for day in {tally.day for tally in days}}
    for tally in days:
        counts.by_type[tally.entry_type] += tally.entries
        if period := period_of[tally.day]:
            counts.by_period[period] += tally.entries
            counts.significant_by_period[period] += tally.significant
    return counts


def of_other_content_types(store: Store, where: Filter) -> dict[str, int]:
    """How many entries fail the filter only because of their content type."""
    others = [name for name in CONTENT_TYPES if name not in (where.content_types or CONTENT_TYPES)]
    counts = {name: store.entries.count(replace(where, content_types=(name,))) for name in others}
    return {name: count for name, count in counts.items() if count}


def in_other_projects(store: Store, where: Filter) -> int:
    """How many entries, of any content type, belong to projects that the filter leaves out."""
    if not where.projects:
        return 0
    here = replace(where, content_types=())
    with store.db.reading():
        return store.entries.count(replace(here, projects=())) - store.entries.count(here)


def insights_of(store: Store, where: Filter, min_entries: int) -> Insights:
    with store.db.reading():
        numbered = _activity(store, "project_number", where, min_entries)
        repositories = _activity(store, "project", where, min_entries)
        ever = store.tallies.by_project("project_number", replace(where, since=None, before=None))
    cutoff = (datetime.now(UTC) - timedelta(days=INACTIVE_DAYS)).date().isoformat()
    inactive = [tally for tally in ever if tally.last_day and tally.last_day < cutoff]
    return Insights(numbered, repositories, inactive)


def _period(day: str | None, group_by: str) -> str | None:
    """None for a time that another program wrote in an unreadable form."""
    try:
        return date.fromisoformat(day or "").strftime(PERIODS[group_by])
    except ValueError:
        return None


def _activity(
    store: Store, column: ProjectColumn, where: Filter, least: int
) -> list[ProjectSummary]:
    tallies = [one for one in store.tallies.by_project(column, where) if one.entries >= least]
    tags = defaultdict(list)
    for project, name, count in store.tallies.tags_by_project(column, where) if tallies else ():
        tags[project].append((name, count))
    for counted in tags.values():
        counted.sort(key=lambda tag: (-tag[1], tag[0]))
    return [ProjectSummary(tally, tags[tally.project][:_TOP_TAGS]) for tally in tallies]
