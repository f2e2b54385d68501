"""Tools for statistics, the relationship graph and tag upkeep."""

from backstory.journal import Journal
from backstory.mcp.tool import Tool

TOOLS = (
    Tool("get_statistics", "analytics", Journal.statistics, "Count notes by type and period."),
    Tool(
        "get_cross_project_insights",
        "analytics",
        Journal.insights,
        "Compare projects' activity and tags.",
        unlisted=("content_type",),
    ),
    Tool(
        "visualize_relationships",
        "relationships",
        Journal.graph,
        "Draw links as Mermaid, around entry_id or among recent entries.",
        unlisted=("project",),
    ),
    Tool(
        "merge_tags",
        "admin",
        Journal.merge_tags,
        "Replace source_tag with target_tag in every entry.",
        writes=True,
    ),
)
