"""Every tool, in the order that clients list them."""

from backstory.arguments import takes
from backstory.journal import Journal
from backstory.mcp.tool import Tool
from backstory.model import Reply

_NARROW_FILTERS = ("pr_status", "author", "thread", "file", "collection", "include_superseded")
_GITHUB_FILTERS = ("project_number", "issue_number", "pr_number", "workflow_run_id")


_RARELY_SET = ("title", "content_type", "timestamp", "thread", "author", "metadata")


@takes()
def _echo(journal: Journal, message: str = "Hello") -> Reply:
    return {"success": True, "message": f"Test response: {message}"}


TOOLS = (
    Tool(
        "search_entries",
        "search",
        Journal.search,
        "Search this project's notes, commits and past conversations. Ask in plain words, or "
        "paste an error, path or identifier. The default mode is best. A hit with match=weak "
        "means nothing fits. project='all' searches every project.",
        unlisted=("not_thread", "similarity_threshold", "author", "thread", "explain", "grouped"),
    ),
    Tool(
        "why",
        "history",
        Journal.why,
        "Why is this code here? Give PATH[:LINE[-LINE]] or a symbol, for the commits, "
        "conversations and notes behind it. Before a commit, pass diff for what history holds "
        "against it.",
    ),
    Tool(
        "list_conversations",
        "history",
        Journal.conversations,
        "List past conversations, newest first or by query, with their goals, outcomes and "
        "commits. start_date may be 'monday'.",
    ),
    Tool(
        "search_by_date_range",
        "search",
        Journal.between,
        "List entries between two UTC days (YYYY-MM-DD, inclusive).",
        unlisted=(*_NARROW_FILTERS, "content_type", "project"),
    ),
    Tool(
        "semantic_search",
        "search",
        Journal.semantic_search,
        "Find entries like entry_id or a query, by cosine alone.",
        unlisted=(*_NARROW_FILTERS, *_GITHUB_FILTERS, "content_type", "full", "project", "source"),
    ),
    Tool(
        "get_recent_entries",
        "core",
        Journal.recent,
        "List the latest notes.",
        unlisted=(
            *_NARROW_FILTERS,
            *_GITHUB_FILTERS,
            "source",
            "content_type",
            "entry_type",
            "tags",
            "start_date",
            "end_date",
        ),
    ),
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
        "Read one entry in full. context=N adds N turns either side.",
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
    Tool(
        "get_briefing",
        "briefing",
        Journal.brief,
        "This project's decisions, blockers and latest work, in `budget` tokens, or what bears "
        "on a `task`.",
        only=("task", "files", "budget", "project"),
    ),
    Tool(
        "list_stale_entries",
        "briefing",
        Journal.stale,
        "Notes that name files or symbols now gone from this checkout.",
        only=("limit", "project"),
    ),
    Tool(
        "confirm_entry",
        "briefing",
        Journal.confirm,
        "Record that a stale note was reviewed and still holds.",
        writes=True,
    ),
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
    Tool("get_statistics", "analytics", Journal.statistics, "Count notes by type and period."),
    Tool(
        "get_cross_project_insights",
        "analytics",
        Journal.insights,
        "Compare projects' activity and tags.",
        unlisted=("content_type",),
    ),
    Tool(
        "visualize_relationships",
        "relationships",
        Journal.graph,
        "Draw links as Mermaid, around entry_id or among recent entries.",
        unlisted=("project",),
    ),
    Tool(
        "merge_tags",
        "admin",
        Journal.merge_tags,
        "Replace source_tag with target_tag in every entry.",
        writes=True,
    ),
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
        # Only a person may undo an erasure.
        only=("filename", "confirm", "other_journal", "source"),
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
