"""Tools for backups and indexes."""

from backstory.mcp.tool import Tool

TOOLS: tuple[Tool, ...] = ()
