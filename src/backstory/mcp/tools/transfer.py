"""Tools that export and import."""

from backstory.mcp.tool import Tool

TOOLS: tuple[Tool, ...] = ()
