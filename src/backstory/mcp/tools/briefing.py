"""Tools that say what an agent should know, and what is out of date."""

from backstory.mcp.tool import Tool

TOOLS: tuple[Tool, ...] = ()
