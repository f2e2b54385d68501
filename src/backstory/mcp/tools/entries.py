"""Tools that write, read and change single entries."""

from backstory.journal import Journal
from backstory.mcp.tool import Tool

_RARELY_SET = ("title", "content_type", "timestamp", "thread", "author", "metadata")

TOOLS = (
    Tool(
        "create_entry",
        "core",
        Journal.add,
        "Remember a decision, fix or lesson, with its reason, in words that stand alone. A "
        "project_decision, code_fact, pattern or mistake that repeats a live one is refused "
        "unless it supersedes it or on_conflict=keep.",
        unlisted=_RARELY_SET,
        writes=True,
    ),
    Tool(
        "create_entry_minimal",
        "core",
        Journal.add,
        "Remember a quick note.",
        only=("content",),
        writes=True,
    ),
    Tool(
        "get_entry_by_id",
        "core",
        Journal.get,
        "Read one entry in full. context=N adds N turns either side, such as how an error was "
        "fixed.",
    ),
    Tool(
        "update_entry",
        "admin",
        Journal.update,
        "Correct an entry; the old version is kept. tags replaces them all, and empty text "
        "clears a field. If the facts changed, create an entry that supersedes it instead.",
        writes=True,
    ),
    Tool(
        "delete_entry",
        "admin",
        Journal.delete,
        "Delete an entry. It can be undeleted unless permanent=true.",
        writes=True,
        destroys=True,
    ),
    Tool(
        "get_entry_history",
        "history",
        Journal.history,
        "List an entry's versions, what it supersedes, and what supersedes it.",
    ),
    Tool(
        "undo_entry",
        "history",
        Journal.undo,
        "Take back an entry's last change, or return it to a version.",
        writes=True,
    ),
    Tool("undelete_entry", "history", Journal.undelete, "Bring back a deleted entry.", writes=True),
    Tool(
        "supersede_entry",
        "history",
        Journal.supersede,
        "Retire an entry in favour of another that is already stored.",
        writes=True,
    ),
    Tool(
        "reinstate_entry",
        "history",
        Journal.reinstate,
        "Let a superseded entry stand again.",
        writes=True,
    ),
)
