"""The MCP server's command."""

import os
from typing import Any

from backstory.cli.command import command, open_journal
from backstory.cli.serve_http import http_options, serve_http
from backstory.mcp.service import Service
from backstory.mcp.tools import TOOLS


@command()
@http_options
def serve(transport: str, **http: Any) -> None:
    """Run the MCP server."""
    journal = open_journal(folder=os.environ.get("CLAUDE_PROJECT_DIR"))
    journal._embed_in_background()
    service = Service(journal, TOOLS)
    if transport == "http":
        serve_http(service, **http)
    else:
        from backstory.mcp.server import serve_stdio

        serve_stdio(service)
