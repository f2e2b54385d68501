"""Statistics and the graph."""

from dataclasses import replace
from typing import Any

from backstory.arguments import takes
from backstory.entries.cleaner import Cleaner
from backstory.journal.base import JournalBase
from backstory.journal.organisation import merge_tags
from backstory.model import Filter, Reply
from backstory.reports import graph
from backstory.reports.insights import insights, statistics
from backstory.search.filters import filter_of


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
