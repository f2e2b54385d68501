"""Searching and listing."""

from contextlib import nullcontext
from typing import Any

from backstory import limits
from backstory.arguments import takes
from backstory.errors import InvalidInput
from backstory.journal.base import JournalBase
from backstory.model import OUTPUT_TYPES, Reply
from backstory.search.filters import FILTER_ARGUMENTS, filter_of, recorded_path
from backstory.search.listing import list_entries
from backstory.search.outcome import DEFAULT_SIMILARITY, Request
from backstory.text.query import parse_query

_UNDATED_FILTERS = tuple(name for name in FILTER_ARGUMENTS if not name.endswith("_date"))


class SearchMethods(JournalBase):
    @takes(*FILTER_ARGUMENTS, "role", "as_of", "current_tags", "not_thread")
    def search(
        self,
        query: str = "",
        *,
        mode: str = "auto",
        match: str | None = None,
        limit: int = 10,
        sort_by: str = "relevance",
        similarity_threshold: float = DEFAULT_SIMILARITY,
        current_file_path: str | None = None,
        include_team: bool = True,
        full: bool = False,
        explain: bool = False,
        grouped: bool = False,
        **filters: Any,
    ) -> Reply:
        """The entries that best answer a query. With filters alone, the newest that pass them."""
        context, parsed = self._context.for_one_call(), parse_query(query)
        where = filter_of(context, filters)
        if not parsed.text:
            if not any(value not in ("", ()) for value in filters.values()):
                raise InvalidInput("query is empty.", "Give a query, or at least one filter.")
            from backstory.search.results import as_hits

            listed = list_entries(context, where, limit, sort_by, include_team=include_team)
            return context.projects.with_warning(as_hits(listed, full) | {"searchMode": mode})
        strict_by_default = (
            mode == "fts" or parsed.only_literals or where.content_types == OUTPUT_TYPES
        )
        is_grouped = grouped and sort_by == "relevance"
        here = context.projects.current
        request = Request(
            query=parsed,
            mode=mode,
            strict=match == "strict" if match else strict_by_default,
            # Several hits may fall into one group.
            limit=min(limit * (1 + is_grouped), limits.RESULTS),
            sort_by=sort_by,
            similarity_threshold=similarity_threshold,
            own_project=where.projects or (here.names if here else ()),
            current_tags=where.tags_from_any_project,
            current_file=current_file_path and recorded_path(context, current_file_path),
        )
        with context.personal.preloading(where) if request.needs_model else nullcontext():
            from backstory.search import results

            display = results.Display(full, explain, limit if is_grouped else None)
            found = results.search(context, request, where, display, include_team)
        return context.projects.with_warning(found)

    @takes(*FILTER_ARGUMENTS)
    def semantic_search(
        self,
        query: str = "",
        *,
        entry_id: int | None = None,
        limit: int = 10,
        similarity_threshold: float = DEFAULT_SIMILARITY,
        hint_on_empty: bool = True,
        include_team: bool = True,
        full: bool = False,
        source: str | None = None,
        **filters: Any,
    ) -> Reply:
        """The entries nearest in meaning to a query, or to the entry `entry_id` of `source`."""
        from backstory.search import results

        if not query.strip() and entry_id is None:
            raise InvalidInput("query is empty.", "Give a query, or an entry_id to find its like.")
        request = Request(
            query=parse_query(query),
            mode="semantic",
            limit=limit,
            similarity_threshold=similarity_threshold,
        )
        context = self._context.for_one_call()
        found = results.search_by_meaning(
            context,
            request,
            None if entry_id is None else (source, entry_id),
            filter_of(context, filters),
            results.Display(full),
            include_team,
            hint_on_empty,
        )
        return context.projects.with_warning(found)

    @takes()
    def why(
        self,
        target: str | None = None,
        *,
        diff: str | bool | None = None,
        limit: int = 10,
        full: bool = False,
        time_limit: float = 10.0,
    ) -> Reply:
        """The commits, conversations and notes behind `PATH`, `PATH:LINE[-LINE]` or a symbol.

        With `diff`: what history holds against the changes of that range or, given True or "HEAD",
        of the working tree. `target` then narrows it to a file or folder.

        After `time_limit` seconds the reply is `degraded`, and has what was found by then.
        """
        from backstory.why.explain import explain
        from backstory.why.findings import check_diff

        if diff or (diff == "" and not target):
            given = diff if isinstance(diff, str) else ""
            return check_diff(self._context.for_one_call(), given, target, limit, full, time_limit)
        if target is None:
            raise InvalidInput(
                "target or diff is required.",
                "Give PATH, PATH:LINE, PATH:LINE-LINE or a symbol, or a diff to check.",
            )
        return explain(self._context, target, limit, full, time_limit)

    @takes(*_UNDATED_FILTERS)
    def between(
        self,
        start_date: str,
        end_date: str,
        *,
        limit: int = limits.RESULTS,
        sort_by: str = "timestamp",
        include_team: bool = True,
        **filters: Any,
    ) -> Reply:
        """The entries of a range of whole days, both ends included."""
        if not (start_date and end_date):
            raise InvalidInput("start_date and end_date are required.", "Write them as YYYY-MM-DD.")
        where = filter_of(self._context, filters | {"start_date": start_date, "end_date": end_date})
        return list_entries(self._context, where, limit, sort_by, include_team=include_team)

    @takes(*FILTER_ARGUMENTS)
    def recent(
        self,
        limit: int = 5,
        *,
        sort_by: str = "timestamp",
        source: str | None = None,
        **filters: Any,
    ) -> Reply:
        """The latest notes, or entries of the `content_type` given."""
        where = filter_of(self._context, filters, notes=True)
        listed = list_entries(self._context, where, limit, sort_by, source=source)
        return self._context.projects.with_warning(listed)
