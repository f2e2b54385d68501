"""Tools that say what an agent should know, and what is out of date."""

from backstory.journal import Journal
from backstory.mcp.tool import Tool

TOOLS = (
    Tool(
        "get_briefing",
        "briefing",
        Journal.brief,
        "This project's standing decisions, open blockers and latest work, in `budget` tokens.",
        only=("budget", "project"),
    ),
    Tool(
        "list_stale_entries",
        "briefing",
        Journal.stale,
        "Notes that name files or symbols now gone from this checkout.",
        only=("limit", "project"),
    ),
    Tool(
        "confirm_entry",
        "briefing",
        Journal.confirm,
        "Record that a stale note was reviewed and still holds.",
        writes=True,
    ),
)
