"""The brief, conversations, stale notes, statistics and the graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from backstory.arguments import takes
from backstory.briefing.brief import brief
from backstory.briefing.briefer import task_brief
from backstory.journal.base import JournalBase
from backstory.model import CAUSAL_RELATIONSHIP_TYPES, Filter, Reply
from backstory.reports import graph, insights
from backstory.search.filters import filter_of
from backstory.status.review import confirm, list_stale


class ReportMethods(JournalBase):
    @takes("start_date", "end_date", "project", "content_type")
    def statistics(
        self,
        *,
        group_by: str = "week",
        project_breakdown: bool = False,
        source: str | None = None,
        **filters: Any,
    ) -> Reply:
        """Notes, or entries of the `content_type` given, counted by type and by period.

        What the defaults leave out is counted in `otherContentTypes` and `inOtherProjects`.
        """
        store, where = self._context.embedded_store(source).store, self._counted(filters)
        counts = insights.statistics_of(store, where, group_by, project_breakdown)
        reply = _statistics_reply(counts) | {"groupBy": group_by}
        if not filters.get("content_type") and (
            others := insights.of_other_content_types(store, where)
        ):
            reply["otherContentTypes"] = others
        if not filters.get("project") and (elsewhere := insights.in_other_projects(store, where)):
            reply["inOtherProjects"] = elsewhere
        start, end = (str(filters.get(name, "")) for name in ("start_date", "end_date"))
        if start or end:
            reply["dateRange"] = {"startDate": start, "endDate": end}
        return reply

    @takes("start_date", "end_date", "content_type")
    def insights(self, *, min_entries: int = 3, source: str | None = None, **filters: Any) -> Reply:
        """Activity and top tags, for each GitHub project number and each repository."""
        where = self._counted(filters | {"project": "all"})
        found = insights.insights_of(self._context.embedded_store(source).store, where, min_entries)
        reply = _insights_reply(found)
        if not (found.by_project_number or found.by_repository):
            reply["message"] = f"No project has {min_entries} or more entries."
        return reply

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
        store = self._context.embedded_store(source).store
        found = graph.graph_of(store, entry_id, where, relationship_type, depth, limit)
        return _graph_reply(found, entry_id, depth)

    @takes()
    def brief(
        self,
        *,
        task: str = "",
        files: Sequence[str] = (),
        budget: int = 1000,
        project: str | None = None,
        not_thread: str | None = None,
    ) -> Reply:
        """The project's `decisions`, `blockers`, `facts` and `latest` work, and all as `text`.

        With a `task` or its `files`, it gives in their place the `memories` that bear on it.
        """
        if task.strip() or files:
            context = self._context.for_one_call()
            reply = task_brief(context, task, files, project, budget, not_thread)
        else:
            reply = brief(self._context, project, budget, not_thread)
        return self._context.projects.with_warning(reply)

    @takes("start_date", "end_date", "file", "project")
    def conversations(
        self,
        query: str = "",
        *,
        branch: str | None = None,
        limit: int | None = None,
        offset: int = 0,
        **filters: Any,
    ) -> Reply:
        """One row for each conversation, newest first or by relevance to `query`.

        `limit` is 10, or 100 for a report from a `start_date` with no query.
        """
        from backstory.reports.conversations import list_conversations

        context = self._context.for_one_call()
        limit = limit or (100 if filters.get("start_date") and not query.strip() else 10)
        return list_conversations(
            context, query, filter_of(context, filters), branch, limit, offset
        )

    @takes()
    def stale(
        self, *, limit: int = 50, project: str | None = None, time_limit: float = 1.0
    ) -> Reply:
        """The notes that name a file or symbol which is gone from this checkout, newest first.

        After `time_limit` seconds the reply is `degraded`, and the next call goes on from there.
        """
        return list_stale(self._context, project, limit, time_limit)

    @takes()
    def confirm(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Record that an entry still holds. It is not stale again until something else goes."""
        return confirm(self._context, entry_id, source)

    def _counted(self, filters: dict[str, Any]) -> Filter:
        return replace(filter_of(self._context, filters, notes=True), include_superseded=True)


def _statistics_reply(counts: insights.Statistics) -> Reply:
    by_type, by_period, significant, links, projects = counts
    periods = sorted(by_period, reverse=True)
    total, linked = by_type.total(), sum(links.values())
    # The trend is between the two latest periods that have entries.
    current, previous = [*periods, "", ""][:2]
    growth = round(100 * (by_period[current] / by_period[previous] - 1)) if previous else None
    reply: Reply = {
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
        "activityTrend": {
            "currentPeriod": current,
            "previousPeriod": previous,
            "growthPercent": growth,
        },
        "causalMetrics": {kind: links.get(kind, 0) for kind in CAUSAL_RELATIONSHIP_TYPES},
    }
    if projects is not None:
        reply["projectBreakdown"] = [
            {"project_number": tally.project, "entry_count": tally.entries} for tally in projects
        ]
    return reply


def _insights_reply(found: insights.Insights) -> Reply:
    projects = found.by_project_number
    total = sum(tally.entries for tally, _ in projects)
    reply: Reply = {
        "success": True,
        "project_count": len(projects),
        "total_entries": total,
        "projects": [_project_reply("project_number", one) for one in projects],
        "inactive_projects": [
            {"project_number": tally.project, "last_entry_date": tally.last_day}
            for tally in found.inactive
        ],
        "inactiveThresholdDays": insights.INACTIVE_DAYS,
        "time_distribution": [
            {"project_number": tally.project, "percentage": f"{100 * tally.entries / total:.1f}"}
            for tally, _ in projects
        ],
    }
    if found.by_repository:
        reply["repositories"] = [_project_reply("project", one) for one in found.by_repository]
    return reply


def _project_reply(key: str, summary: insights.ProjectSummary) -> Reply:
    tally, top_tags = summary
    return {
        key: tally.project,
        "entry_count": tally.entries,
        "first_entry": tally.first_day,
        "last_entry": tally.last_day,
        "active_days": tally.active_days,
        "top_tags": [{"name": name, "count": count} for name, count in top_tags],
    }


def _graph_reply(found: graph.Graph, root: int | None, depth: int) -> Reply:
    count = len(found.entries)
    reply: Reply = {
        "entry_count": count,
        "relationship_count": len(found.links),
        "root_entry": root,
        "depth": depth,
    }
    if not count:
        return reply | {"mermaid": None, "message": "No entries match, or none has a link."}
    arrows = {arrow: " / ".join(kinds) for arrow, kinds in graph.ARROWS.items()}
    reply |= {"mermaid": graph.mermaid(found), "legend": graph.COLOURS | {"arrows": arrows}}
    if found.is_truncated:
        reply |= {"truncated": True, "hint": f"Only {count} entries are drawn. Raise limit."}
    return reply
