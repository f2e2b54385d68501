"""Tools for statistics, the relationship graph and tag upkeep."""

from backstory.mcp.tool import Tool

TOOLS: tuple[Tool, ...] = ()
