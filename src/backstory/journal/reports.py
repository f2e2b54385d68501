"""The brief, stale notes, statistics and the graph."""

from dataclasses import replace
from typing import Any

from backstory.arguments import takes
from backstory.briefing.brief import brief
from backstory.entries.cleaner import Cleaner
from backstory.journal.base import JournalBase
from backstory.journal.organising import merge_tags
from backstory.model import Filter, Reply
from backstory.reports import graph
from backstory.reports.insights import insights, statistics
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
        """Notes, or entries of the `content_type` given, counted by type and by period."""
        store = self._context.embedded_store(source).store
        reply = statistics(store, self._counted(filters), group_by, project_breakdown)
        start, end = (str(filters.get(name, "")) for name in ("start_date", "end_date"))
        if start or end:
            reply["dateRange"] = {"startDate": start, "endDate": end}
        return reply

    @takes("start_date", "end_date", "content_type")
    def insights(self, *, min_entries: int = 3, source: str | None = None, **filters: Any) -> Reply:
        """Activity and top tags, for each GitHub project number and each repository."""
        where = self._counted(filters | {"project": "all"})
        return insights(self._context.embedded_store(source).store, where, min_entries)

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
        return graph.graph(store, entry_id, where, relationship_type, depth, limit)

    @takes()
    def merge_tags(self, source_tag: str, target_tag: str, *, source: str | None = None) -> Reply:
        """Replace one tag with another in every entry, keeping each entry's old version."""
        store, cleaner = self._context.embedded_store(source).store, Cleaner(self._context.redact)
        return merge_tags(store, cleaner, source_tag, target_tag, self._context.writer(source))

    def _counted(self, filters: dict[str, Any]) -> Filter:
        return replace(filter_of(self._context, filters, notes=True), include_superseded=True)

    @takes()
    def brief(
        self, *, budget: int = 1000, project: str | None = None, not_thread: str | None = None
    ) -> Reply:
        """The project's `decisions`, `blockers`, `facts` and `latest` work, and all as `text`."""

        return brief(self._context, project, budget, not_thread)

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
