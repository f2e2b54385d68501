"""How much was written, of what kind, when, and for which project."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

from backstory.journal.core.arguments import takes
from backstory.journal.core.cleaner import Cleaner
from backstory.journal.core.context import JournalBase
from backstory.journal.core.filters import filter_of
from backstory.journal.entries.organisation import merge_tags
from backstory.journal.reports import graph
from backstory.model import CAUSAL_RELATIONSHIP_TYPES, Filter, Reply
from backstory.store import Store
from backstory.store.reports import ProjectColumn, ProjectTally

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


def _inactive(tallies: list[ProjectTally]) -> list[Reply]:
    cutoff = (datetime.now(UTC) - timedelta(days=_INACTIVE_DAYS)).date().isoformat()
    return [
        {"project_number": tally.project, "last_entry_date": tally.last_day}
        for tally in tallies
        if tally.last_day and tally.last_day < cutoff
    ]


class Insights(JournalBase):
    @takes("start_date", "end_date", "project", "content_type")
    def statistics(
        self,
        *,
        group_by: str = "week",
        project_breakdown: bool = False,
        source: str | None = None,
        **filters: Any,
    ) -> Reply:
        """Notes, or entries of the `content_type` given, counted by type and by period."""
        store = self._context.volume(source).store
        reply = statistics(store, self._counted(filters), group_by, project_breakdown)
        start, end = (str(filters.get(name, "")) for name in ("start_date", "end_date"))
        if start or end:
            reply["dateRange"] = {"startDate": start, "endDate": end}
        return reply

    @takes("start_date", "end_date", "content_type")
    def insights(self, *, min_entries: int = 3, source: str | None = None, **filters: Any) -> Reply:
        """Activity and top tags, for each GitHub project number and each repository."""
        where = self._counted(filters | {"project": "all"})
        return insights(self._context.volume(source).store, where, min_entries)

    @takes("tags", "project")
    def graph(
        self,
        entry_id: int | None = None,
        *,
        relationship_type: str | None = None,
        depth: int = 2,
        limit: int = 20,
        source: str | None = None,
        **filters: Any,
    ) -> Reply:
        """A Mermaid diagram of the links around an entry, or among the newest linked entries."""
        where = self._counted(filters | {"content_type": "all"})
        store = self._context.volume(source).store
        return graph.graph(store, entry_id, where, relationship_type, depth, limit)

    @takes()
    def merge_tags(self, source_tag: str, target_tag: str, *, source: str | None = None) -> Reply:
        """Replace one tag with another in every entry, keeping each entry's old version."""
        store, cleaner = self._context.volume(source).store, Cleaner(self._context.redact)
        return merge_tags(store, cleaner, source_tag, target_tag, self._context.writer(source))

    def _counted(self, filters: dict[str, Any]) -> Filter:
        return replace(filter_of(self._context, filters, notes=True), include_superseded=True)
