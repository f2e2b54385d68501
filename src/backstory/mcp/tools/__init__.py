"""Every tool, in the order that clients list them."""

from backstory.mcp.tools import briefing, entries, insights, organising, search, transfer, upkeep

TOOLS = (
    *search.TOOLS,
    *entries.TOOLS,
    *briefing.TOOLS,
    *organising.TOOLS,
    *insights.TOOLS,
    *transfer.TOOLS,
    *upkeep.TOOLS,
)
