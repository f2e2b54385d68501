"""Tools that export and import."""

from backstory.journal import Journal
from backstory.mcp.tool import Tool

TOOLS: tuple[Tool, ...] = (
    Tool(
        "export_entries",
        "io",
        Journal.export_entries,
        "Return the newest notes (limit 100) with their links, as json or markdown. "
        "truncated says that more match.",
    ),
    Tool(
        "export_markdown",
        "io",
        Journal.export_markdown,
        "Write the newest notes (limit 100) to a folder, a Markdown file each.",
        writes=True,
        admin=True,
        paths=("output_dir",),
    ),
    Tool(
        "import_markdown",
        "io",
        Journal.import_markdown,
        "Import a folder of Markdown notes. An edited file updates its entry.",
        writes=True,
        admin=True,
        paths=("source_dir",),
    ),
)
