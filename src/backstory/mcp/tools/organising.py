"""Tools for links, tags, collections and attachments."""

from backstory.journal import Journal
from backstory.mcp.tool import Tool

TOOLS = (
    Tool(
        "list_tags",
        "core",
        Journal.tags,
        "List tags with their counts.",
        unlisted=("source", "content_type"),
    ),
    Tool(
        "link_entries",
        "relationships",
        Journal.link,
        "Relate two entries, read as: from <relationship_type> to.",
        writes=True,
    ),
    Tool("unlink_entries", "relationships", Journal.unlink, "Remove a link.", writes=True),
    Tool(
        "collect_entries",
        "collections",
        Journal.collect,
        "Add entries to a named set, or remove them. Searches take it as `collection`.",
        writes=True,
    ),
    Tool("list_collections", "collections", Journal.collections, "List the named sets."),
    Tool(
        "attach_file",
        "attachments",
        Journal.attach,
        "Keep a copy of a file (up to 10 MB) with an entry. Text files become searchable.",
        writes=True,
        admin=True,
        paths=("file_path",),
    ),
    Tool("get_attachment", "attachments", Journal.attachment, "Read an entry's attachment."),
    Tool(
        "detach_file",
        "attachments",
        Journal.detach,
        "Remove an attachment for good.",
        writes=True,
        destroys=True,
    ),
)
