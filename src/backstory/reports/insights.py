"""How much was written, of what kind, when, and for which project."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from backstory.model import CAUSAL_RELATIONSHIP_TYPES, Filter, Reply
from backstory.store import Store
from backstory.store.reports import ProjectActivity, ProjectColumn

# A week starts on Monday, and the days before a year's first Monday are its week 00.
PERIODS = {"day": "%Y-%m-%d", "week": "%Y-W%W", "month": "%Y-%m"}
_INACTIVE_DAYS = 7
_TOP_TAGS = 5


def statistics(store: Store, where: Filter, group_by: str, project_breakdown: bool) -> Reply:
    with store.db.reading():
        days, links = store.tallies.by_day(where), store.tallies.links_by_type(where)
        breakdown = _breakdown(store, where) if project_breakdown else {}
    by_type: Counter[str] = Counter()
    by_period: Counter[str] = Counter()
    significant: Counter[str] = Counter()
    period_of = {day: _period(day, group_by) for day in {tally.day for tally in days}}
    for tally in days:
        by_type[tally.entry_type] += tally.entries
        if period := period_of[tally.day]:
            by_period[period] += tally.entries
            significant[period] += tally.significant
    periods = sorted(by_period, reverse=True)
    total, linked = by_type.total(), sum(links.values())
    return {
        "success": True,
        "totalEntries": total,
        "entriesByType": dict(sorted(by_type.items())),
        "entriesByPeriod": [{"period": period, "count": by_period[period]} for period in periods],
        "decisionDensity": [
            {"period": period, "significantCount": significant[period]}
            for period in periods
            if significant[period]
        ],
        "relationshipComplexity": {
            "totalRelationships": linked,
            "avgPerEntry": round(linked / total, 2) if total else 0,
        },
        "activityTrend": _trend(periods, by_period),
        "causalMetrics": {kind: links.get(kind, 0) for kind in CAUSAL_RELATIONSHIP_TYPES},
        "groupBy": group_by,
        **breakdown,
    }


def _period(day: str | None, group_by: str) -> str | None:
    """None for a time that another program wrote in an unreadable form."""
    try:
        return date.fromisoformat(day or "").strftime(PERIODS[group_by])
    except ValueError:
        return None


def _trend(periods: list[str], counts: Counter[str]) -> Reply:
    """Between the two latest periods that have entries."""
    current, previous = [*periods, "", ""][:2]
    growth = round(100 * (counts[current] / counts[previous] - 1)) if previous else None
    return {"currentPeriod": current, "previousPeriod": previous, "growthPercent": growth}


def _breakdown(store: Store, where: Filter) -> Reply:
    return {
        "projectBreakdown": [
            {"project_number": tally.project, "entry_count": tally.entries}
            for tally in store.tallies.by_project("project_number", where)
        ]
    }


def insights(store: Store, where: Filter, min_entries: int) -> Reply:
    """By GitHub project number and, where entries have one, by repository."""
    with store.db.reading():
        projects = _projects(store, "project_number", where, min_entries)
        repositories = _projects(store, "project", where, min_entries)
        ever = store.tallies.by_project("project_number", replace(where, since=None, before=None))
    total = sum(project["entry_count"] for project in projects)
    reply = {
        "success": True,
        "project_count": len(projects),
        "total_entries": total,
        "projects": projects,
        "inactive_projects": _inactive(ever),
        "inactiveThresholdDays": _INACTIVE_DAYS,
        "time_distribution": [
            {
                "project_number": project["project_number"],
                "percentage": f"{100 * project['entry_count'] / total:.1f}",
            }
            for project in projects
        ],
    }
    if repositories:
        reply["repositories"] = repositories
    elif not projects:
        reply["message"] = f"No project has {min_entries} or more entries."
    return reply


def _projects(store: Store, column: ProjectColumn, where: Filter, least: int) -> list[Reply]:
    tallies = [one for one in store.tallies.by_project(column, where) if one.entries >= least]
    tags = defaultdict(list)
    for project, name, count in store.tallies.tags_by_project(column, where) if tallies else ():
        tags[project].append((-count, name))
    return [
        {
            column: tally.project,
            "entry_count": tally.entries,
            "first_entry": tally.first_day,
            "last_entry": tally.last_day,
            "active_days": tally.active_days,
            "top_tags": [
                {"name": name, "count": -count}
                for count, name in sorted(tags[tally.project])[:_TOP_TAGS]
            ],
        }
        for tally in tallies
    ]


def _inactive(tallies: list[ProjectActivity]) -> list[Reply]:
    cutoff = (datetime.now(UTC) - timedelta(days=_INACTIVE_DAYS)).date().isoformat()
    return [
        {"project_number": tally.project, "last_entry_date": tally.last_day}
        for tally in tallies
        if tally.last_day and tally.last_day < cutoff
    ]
