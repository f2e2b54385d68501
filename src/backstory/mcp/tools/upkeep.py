"""Tools for backups and indexes."""

from backstory.journal import Journal
from backstory.journal.core.arguments import takes
from backstory.mcp.tool import Tool
from backstory.model import Reply
from backstory.parameters import Parameter, define

define(Parameter("message", "string", "Any text."))


@takes()
def _echo(journal: Journal, message: str = "Hello") -> Reply:
    return {"success": True, "message": f"Test response: {message}"}


TOOLS = (
    Tool(
        "get_vector_index_stats",
        "search",
        Journal.index_stats,
        "Show how much is embedded.",
        unlisted=("source",),
    ),
    Tool(
        "rebuild_vector_index",
        "admin",
        Journal.reindex,
        "Embed what is missing, or with start_over everything.",
        writes=True,
        admin=True,
    ),
    Tool("add_to_vector_index", "admin", Journal.index_entry, "Embed one entry.", writes=True),
    Tool(
        "backup_journal", "backup", Journal.backup, "Back up the journal.", writes=True, admin=True
    ),
    Tool("list_backups", "backup", Journal.backups, "List backups, newest first.", admin=True),
    Tool(
        "restore_backup",
        "backup",
        Journal.restore,
        "Replace the journal with a backup, taking a safety backup first. Needs confirm=true.",
        writes=True,
        destroys=True,
        admin=True,
    ),
    Tool(
        "cleanup_backups",
        "backup",
        Journal.prune_backups,
        "Delete all but the newest keep_count (5) backups.",
        writes=True,
        destroys=True,
        admin=True,
    ),
    Tool("test_simple", "core", _echo, "Check the connection."),
)
