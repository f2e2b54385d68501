"""`serve --profile agent`: the few tools that a coding agent needs, with small replies."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from backstory import limits
from backstory.arguments import signature_of, takes
from backstory.errors import InvalidInput
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.mcp import budget
from backstory.mcp.tool import Tool
from backstory.mcp.tools import TOOLS
from backstory.model import OUTPUT_TYPES, Entry, Reply
from backstory.status.status import Status, status_fields

_DEFAULT_HITS = signature_of(Journal.search).defaults["limit"]
# Of a conversation or a long entry: enough to follow, and cheap to stop after.
_PAGE_CHARACTERS = 20_000
# In a conversation, unless `full` is set.
_OUTPUT_CHARACTERS = 200
_TURN_CHARACTERS = 6_000
_FILES_SHOWN = 5
# The writer knows what it wrote.
_ECHO_CHARACTERS = 100


@takes(*signature_of(Journal.search).names)
def _search(journal: Journal, *, offset: int = 0, **arguments: Any) -> Reply:
    if offset >= limits.RESULTS:
        raise InvalidInput(
            f"A search goes no further than {limits.RESULTS} hits.",
            "Narrow it with start_date and end_date.",
        )
    limit = min(offset + arguments.get("limit", _DEFAULT_HITS), limits.RESULTS)
    asked: dict[str, Any] = {"grouped": not arguments.get("full")} | arguments | {"limit": limit}
    found = journal.search(**asked)
    reply = _hits(found | {"entries": found["entries"][offset:]}, arguments, asked["grouped"])
    reply.pop("more", None)
    shown = offset + reply["count"]
    if shown == found["count"] == limits.RESULTS:
        return budget.with_hint(reply, "For more, narrow the search with start_date and end_date.")
    if shown < found["count"]:
        hint = f"For more hits pass offset={shown}. get_entry_by_id reads one in full."
        return budget.with_hint(reply, hint) | {"nextOffset": shown}
    return reply


def _hits(found: Reply, arguments: dict[str, Any], is_grouped: bool = False) -> Reply:
    reply = budget.plain(found)
    for hit in reply["entries"] if is_grouped else ():
        if "turn" in hit:
            hit.pop("snippet", None)
    if arguments.get("limit") or arguments.get("full") or arguments.get("explain"):
        reply = budget.many_hits(reply)
    else:
        projects = {hit.get("project") for hit in reply["entries"]} - {None}
        is_one_project = len(projects) < 2 and not arguments.get("project")
        reply = budget.few_hits(reply, is_one_project, is_grouped)
        reply = budget.within(reply, budget.SEARCH_CHARACTERS - budget.HINT_CHARACTERS)
    return dict(reply, count=len(reply["entries"]))


@takes("task", "files", "budget", "project")
def _brief(journal: Journal, **arguments: Any) -> Reply:
    brief = journal.brief(**arguments)
    return {name: part for name, part in brief.items() if not isinstance(part, list | dict)}


@takes("include_relationships", "context", "source")
def _get(journal: Journal, entry_id: int, *, offset: int = 0, **arguments: Any) -> Reply:
    found = journal.get(entry_id, **arguments)
    reply: Reply = budget.plain(found)
    whole = found["entry"]["content"]
    page = budget.start_of(whole[offset:], _PAGE_CHARACTERS)
    kept = {name: found["entry"].get(name) for name in ("author", "metadata", "thread")}
    reply["entry"] |= {name: value for name, value in kept.items() if value} | {"content": page}
    if (end := offset + len(page)) < len(whole):
        hint = f"This ends at character {end:,} of {len(whole):,}. Pass offset={end} for the rest."
        reply = budget.with_hint(reply, hint) | {"nextOffset": end}
    if context := reply.get("context"):
        room = (budget.REPLY_CHARACTERS - budget.size_of(reply | {"context": {}})) // 2 - 200
        before, after = context.get("before", [])[::-1], context.get("after", [])
        near = [side[: budget.fitting(side, room)] for side in (before, after)]
        reply["context"] = {"before": near[0][::-1], "after": near[1]}
        if near != [before, after]:
            reply = budget.with_hint(reply, "More turns would not fit: use read_conversation.")
    return reply


@takes(*signature_of(Journal.conversations).names)
def _list_conversations(journal: Journal, **arguments: Any) -> Reply:
    asked: dict[str, Any] = {"limit": _DEFAULT_HITS} | arguments
    reply = journal.conversations(**asked)
    rows = [_short_row(row, bool(arguments.get("project"))) for row in reply["conversations"]]
    shown = rows[: budget.fitting(rows, _PAGE_CHARACTERS) or 1]
    reply |= {"conversations": shown, "count": len(shown)}
    if len(shown) < len(rows) or "nextOffset" in reply:
        offset = arguments.get("offset", 0) + len(shown)
        reply = budget.with_hint(reply, f"For more pass offset={offset}.") | {"nextOffset": offset}
    return budget.with_hint(reply, "read_conversation opens an id.") if shown else reply


def _short_row(row: Reply, with_project: bool) -> Reply:
    short = {name: value for name, value in row.items() if name != "project" or with_project}
    if len(files := row["files"]) > _FILES_SHOWN:
        short |= {"files": files[:_FILES_SHOWN], "fileCount": row.get("fileCount", len(files))}
    return short


@takes()
def _read_conversation(
    journal: Journal,
    entry_id: int,
    *,
    offset: int = 0,
    full: bool = False,
    source: str | None = None,
) -> Reply:
    conversation = Host(journal).conversation(entry_id, source)
    total = len(conversation.ids)
    reply: Reply = {"success": True, "thread": conversation.thread, "total": total, "turns": []}
    room = _PAGE_CHARACTERS
    for place, entry in conversation.entries(offset):
        is_aside = entry.content_type in OUTPUT_TYPES or Status.stored(entry).is_withdrawn
        if is_aside and not full and entry.id != entry_id:
            continue
        turn = _turn(entry, full)
        room -= budget.size_of(turn)
        if room < 0 and reply["turns"]:
            hint = f"Pass offset={place} for the next page."
            if (asked := conversation.ids.index(entry_id)) >= place:
                hint += f" Entry {entry_id} is at offset={asked}."
            reply = budget.with_hint(reply, hint) | {"nextOffset": place}
            break
        reply["turns"].append(turn)
    if any("truncated" in turn for turn in reply["turns"]):
        return budget.with_hint(reply, "get_entry_by_id reads a truncated turn in full.")
    return reply


def _turn(entry: Entry, full: bool) -> Reply:
    most = _OUTPUT_CHARACTERS if entry.content_type in OUTPUT_TYPES else _TURN_CHARACTERS
    text = budget.start_of(entry.content, _PAGE_CHARACTERS if full else most)
    turn = {"id": entry.id, "timestamp": entry.timestamp, "role": entry.role or entry.author}
    turn |= status_fields(Status.stored(entry))
    return turn | {"content": text} | ({"truncated": True} if text != entry.content else {})


def _small(method: Callable[..., Reply], *, writes: bool) -> Callable[..., Reply]:
    @wraps(method)
    def answer(journal: Journal, **arguments: Any) -> Reply:
        found = method(journal, **arguments)
        if "entries" in found:
            reply = _hits(found, arguments)
            if left := len(found["entries"]) - reply["count"]:
                hint = f"{left} more did not fit. Pass a limit for a longer reply, or narrow this."
                return budget.with_hint(reply, hint)
            return reply
        small: Reply = budget.plain(found)
        if writes and len(small.get("entry", {}).get("content", "")) > _ECHO_CHARACTERS:
            small["entry"]["content"] = f"{small['entry']['content'][:_ECHO_CHARACTERS]}…"
        return small

    return answer


def _showing(tool: Tool, listed: str, **changes: Any) -> Tool:
    tool = replace(tool, **changes)
    return replace(tool, unlisted=tuple(a for a in tool.arguments if a not in listed.split()))


_SMALL = {
    tool.name: replace(tool, method=_small(tool.method, writes=tool.writes)) for tool in TOOLS
}

AGENT_TOOLS = (
    _showing(
        _SMALL["search_entries"],
        "query content_type entry_type role tags file start_date end_date project limit offset "
        "full",
        method=_search,
        description="Search this project's memory: decisions, fixes, commits, documents and past "
        "conversations. Ask in plain words, or paste an error, path or identifier. A confidence "
        "under 0.75 is a guess; unknownTerms occur nowhere; revisitedBy names a later word. "
        "With filters and no query, lists the "
        "newest. role='user' finds what the person said. project='all' searches every project.",
        always_loaded=True,
    ),
    replace(
        _SMALL["why"],
        description=f"{_SMALL['why'].description} It sees through moves and reformatting. Ask "
        "before changing code that looks odd.",
    ),
    replace(_SMALL["get_briefing"], method=_brief),
    _showing(_SMALL["get_entry_by_id"], "entry_id context offset source", method=_get),
    replace(_SMALL["list_conversations"], method=_list_conversations),
    Tool(
        "read_conversation",
        "core",
        _read_conversation,
        "Read, from its start and a page at a time, the past conversation that an entry is part "
        "of. full=true adds tool output and withdrawn turns.",
    ),
    _showing(
        _SMALL["create_entry"],
        "content entry_type tags files supersedes on_conflict share_with_team project",
    ),
    _showing(_SMALL["update_entry"], "entry_id content entry_type tags files source"),
    replace(
        _SMALL["delete_entry"],
        only=("entry_id", "source"),
        description="Delete an entry that is wrong. The user can bring it back.",
        destroys=False,
    ),
)
# What `--tool-filter` chooses from under this profile.
EVERY_TOOL = tuple((_SMALL | {tool.name: tool for tool in AGENT_TOOLS}).values())
