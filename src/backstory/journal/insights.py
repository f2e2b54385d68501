"""Statistics, the relationship graph and tag upkeep."""

from dataclasses import replace
from typing import Any

from backstory import limits
from backstory.journal.arguments import takes
from backstory.journal.base import JournalBase
from backstory.model import Filter, Reply
from backstory.operations import graph, statistics
from backstory.operations.cleaning import Cleaner
from backstory.operations.filters import filter_of
from backstory.operations.listing import list_entries
from backstory.operations.merging_tags import merge_tags
from backstory.parameters import Parameter, define
from backstory.replies import entry_reply

define(
    Parameter("group_by", "string", "The length of a period.", tuple(statistics.PERIODS)),
    Parameter("project_breakdown", "boolean", "Also count by GitHub project number."),
    Parameter("min_entries", "integer", "Leave out projects with fewer entries."),
    Parameter("depth", "integer", "How many links to follow from the entry.", most=3),
    Parameter("source_tag", "string", "The tag to do away with.", most=limits.TAG_CHARACTERS),
    Parameter("target_tag", "string", "The tag to use instead.", most=limits.TAG_CHARACTERS),
)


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
        reply = statistics.statistics(store, self._counted(filters), group_by, project_breakdown)
        start, end = (str(filters.get(name, "")) for name in ("start_date", "end_date"))
        if start or end:
            reply["dateRange"] = {"startDate": start, "endDate": end}
        return reply

    @takes("start_date", "end_date", "content_type")
    def insights(self, *, min_entries: int = 3, source: str | None = None, **filters: Any) -> Reply:
        """Activity and top tags, for each GitHub project number and each repository."""
        where = self._counted(filters | {"project": "all"})
        return statistics.insights(self._context.volume(source).store, where, min_entries)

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
        return merge_tags(store, cleaner, source_tag, target_tag)

    def _significant(self, limit: int) -> Reply:
        where = replace(filter_of(self._context, {}), significant=True)
        return list_entries(self._context, where, limit, "importance")

    def _workflow_runs(self, limit: int) -> Reply:
        store = self._context.personal.store
        ids = store.tallies.newest_with_workflow_run(filter_of(self._context, {}), limit)
        found = store.entries.get_many(ids)
        return {"entries": [entry_reply(found[entry_id]) for entry_id in ids if entry_id in found]}

    def _counted(self, filters: dict[str, Any]) -> Filter:
        return replace(filter_of(self._context, filters, notes=True), include_superseded=True)
