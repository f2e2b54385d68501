"""Tools that find entries."""

from backstory.journal import Journal
from backstory.mcp.tool import Tool

_NARROW_FILTERS = ("pr_status", "author", "thread", "file", "collection", "include_superseded")
_GITHUB_FILTERS = ("project_number", "issue_number", "pr_number", "workflow_run_id")

TOOLS = (
    Tool(
        "search_entries",
        "search",
        Journal.search,
        "Search this project's notes, commits and past conversations. Ask in plain words, or "
        "paste an error, path or identifier. The default mode is best. A hit with match=weak "
        "means nothing fits. project='all' searches every project.",
        unlisted=("not_thread", "similarity_threshold", "author", "thread", "explain"),
    ),
    Tool(
        "search_by_date_range",
        "search",
        Journal.between,
        "List entries between two UTC days (YYYY-MM-DD, inclusive).",
        unlisted=(*_NARROW_FILTERS, "content_type", "project"),
    ),
    Tool(
        "semantic_search",
        "search",
        Journal.semantic_search,
        "Find entries like entry_id or a query, by cosine alone.",
        unlisted=(*_NARROW_FILTERS, *_GITHUB_FILTERS, "content_type", "full", "project"),
    ),
    Tool(
        "get_recent_entries",
        "core",
        Journal.recent,
        "List the latest notes.",
        unlisted=(
            *_NARROW_FILTERS,
            *_GITHUB_FILTERS,
            "source",
            "content_type",
            "entry_type",
            "tags",
            "start_date",
            "end_date",
        ),
    ),
)
