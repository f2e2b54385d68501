"""Telling Backstory's own traffic from history.

A stored search would match the same search best of all, and stored results would be copies that
outlive the entries they quote.
"""

import re
from collections.abc import Iterator

from backstory.agents.events import decoded, mapping, string
from backstory.parameters import PARAMETERS

MEMORY_TAG = "backstory-memory"

# People call the server what they like, so these are known by their names and arguments.
TOOLS = (
    "add_to_vector_index",
    "backup_journal",
    "collect_entries",
    "confirm_entry",
    "create_entry_minimal",
    "export_entries",
    "get_briefing",
    "get_cross_project_insights",
    "get_entry_by_id",
    "get_entry_history",
    "get_recent_entries",
    "get_vector_index_stats",
    "link_entries",
    "list_stale_entries",
    "merge_tags",
    "rebuild_vector_index",
    "reinstate_entry",
    "search_by_date_range",
    "search_entries",
    "semantic_search",
    "supersede_entry",
    "undelete_entry",
    "undo_entry",
    "unlink_entries",
    "visualize_relationships",
)
# Any server that keeps entries of some kind has these, so only a result can tell.
ENTRY_TOOLS = (
    "create_entry",
    "delete_entry",
    "list_conversations",
    "read_conversation",
    "update_entry",
    "why",
)
# Other servers have tools of these names too, so the server's name must suggest ours.
COMMON_TOOLS = (
    "attach_file",
    "cleanup_backups",
    "detach_file",
    "export_markdown",
    "get_attachment",
    "get_statistics",
    "import_markdown",
    "list_backups",
    "list_collections",
    "list_tags",
    "restore_backup",
    "test_simple",
)
# Agents join server and tool as mcp__server__tool, mcp_server_tool, server__tool or server.tool.
_OWN_SERVER = re.compile(r"backstory|memory[_-]journal", re.IGNORECASE)
_OWN_TOOL = re.compile(
    rf"(?:^|[_./:-])(?:{'|'.join(TOOLS)})$"
    rf"|(?:^|(?:memory|journal).{{0,40}}[_./:-])(?:{'|'.join(COMMON_TOOLS)})$",
    re.IGNORECASE,
)
_ENTRY_TOOL = re.compile(rf"(?:^|[_./:-])(?:{'|'.join(ENTRY_TOOLS)})$")
_OWN_FIELD = re.compile(r'"(?:entryType|entryId|contentType|leftToDo|suggestion)"')
# Gemini CLI adds one to every tool.
_ARGUMENTS = {*PARAMETERS, "wait_for_previous"}
_CALL_IN_SCRIPT = re.compile(r"\btools\.(\w{1,200})\(")
_LONGEST_NAME = 200

_SHELL_WORD = re.compile(r"""[;&|()`{}\n]|(?:"(?:\\.|[^"\\])*+"?|'[^']*+'?|[^\s;&|()`{}"']++)++""")
_SEPARATORS = frozenset(";&|()`{}\n")
_PREFIX = re.compile(r"\w+=|(?:if|then|elif|else|while|until|do|!)$")
_PROGRAM = re.compile(r"backstory(?:\.exe|\.__main__|\[\w+\])?(?:(?:@|==).*)?", re.IGNORECASE)
_LAUNCHER = re.compile(
    r"(?:uvx?|pipx|py|python[\d.]*|poetry|pdm|hatch|pipenv|pixi|conda|mise|docker|ssh|env|sudo|time"
    r"|timeout|nice|nohup|exec|command|xargs|watch|eval|(?:ba|z|da|fi)?sh|pwsh|powershell|cmd)"
    r"(?:\.exe)?",
    re.IGNORECASE,
)
_BIN_FOLDER = re.compile(r"^.*\b(?:bin|Scripts)[/\\]")
_QUOTED_DEPTH = 3


def is_own_call(tool: str, arguments: object) -> bool:
    given = mapping(arguments)
    if _is_own_tool(tool, given) or string(given.get("uri")).startswith("memory://"):
        return True
    if tool == "ToolSearch":
        return bool(_OWN_SERVER.search(string(given.get("query"))))
    if isinstance(arguments, str):
        return not arguments.startswith("*** Begin Patch") and _is_own_script(arguments)
    command = given.get("command") or given.get("cmd") or given.get("chars")
    if isinstance(command, list):
        return _runs_backstory([string(word) for word in command], 0)
    return _is_own_command(string(command))


def may_be_own_call(tool: str, arguments: object) -> bool:
    return bool(_ENTRY_TOOL.search(tool[-_LONGEST_NAME:])) and _are_own(arguments)


def is_own_output(output: str, *, is_likely: bool = False) -> bool:
    """Catches results that come by a way the call does not show, such as a script or a file."""
    if is_likely and '"success"' in output and _OWN_FIELD.search(output):
        return True
    if '"leftToDo"' in output and '"conversations"' in output:
        return True
    return '"searchMode"' in output and '"entries"' in output and '"count"' in output


def _is_own_tool(name: str, arguments: object = None) -> bool:
    name = name[-_LONGEST_NAME:]
    return bool(_OWN_SERVER.search(name) or (_OWN_TOOL.search(name) and _are_own(arguments)))


def _are_own(arguments: object) -> bool:
    """Most need only be ours, since a model may misspell one."""
    given = mapping(decoded(arguments))
    return 2 * len(given.keys() & _ARGUMENTS) >= len(given) and not mapping(given.get("query"))


def _is_own_script(script: str) -> bool:
    """Codex can call tools from JavaScript, where a command is a string."""
    if any(map(_is_own_tool, _CALL_IN_SCRIPT.findall(script))):
        return True
    if "ALL_TOOLS" in script and _OWN_SERVER.search(script):
        return True
    strings = re.split(r"""\b(?:cmd|command)["']?: ?["'`]""", script)
    return any(map(_is_own_command, strings))


def _is_own_command(command: str, depth: int = 0) -> bool:
    if depth > _QUOTED_DEPTH or "backstory" not in command.lower():
        return False
    return any(_runs_backstory(words, depth) for words in _simple_commands(command))


def _simple_commands(command: str) -> Iterator[list[str]]:
    words: list[str] = []
    for word in _SHELL_WORD.findall(command.replace("\\\n", " ")):
        if word in _SEPARATORS:
            yield words
            words = []
        else:
            words.append(word[1:].removesuffix(word[0]) if word[0] in "\"'" else word)
    yield words


def _runs_backstory(words: list[str], depth: int) -> bool:
    if any(_is_own_command(word.partition("$(")[2], depth + 1) for word in words):
        return True
    start = next((at for at, word in enumerate(words) if not _PREFIX.match(word)), None)
    if start is None:
        return False
    program, *rest = words[start:]
    if _PROGRAM.fullmatch(_basename(program)):
        return True
    if not _LAUNCHER.fullmatch(_basename(program)):
        return False
    # Followed by a command, unlike the package in `uv add backstory` or a folder of that name.
    is_launched = any(_PROGRAM.fullmatch(_BIN_FOLDER.sub("", word)) for word in rest[:-1])
    return is_launched or any(" " in word and _is_own_command(word, depth + 1) for word in rest)


def _basename(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
