"""A tool call as text, and the files it names."""

import json
import re

from backstory.agents.transcripts.events import mapping, string

_FILE_ARGUMENTS = (
    "file_path",
    "absolute_path",
    "notebook_path",
    "filePath",
    "filename",
    "target_file",
)
# A search tool's `path` is usually a folder.
_FILE_LIKE = re.compile(r"[^/\\]\.\w{1,10}\Z")
_PATCH = "*** Begin Patch"
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE)
_SELF_EXPLANATORY = ("command", "cmd", "files", *_FILE_ARGUMENTS)


def describe_call(tool: str, arguments: object) -> str:
    """Strings appear as they are, not escaped, so that a literal search finds them."""
    if not isinstance(arguments, dict):
        return f"{tool}: {_plain(arguments)}" if arguments else tool
    first = [_plain(arguments[name]) for name in _SELF_EXPLANATORY if arguments.get(name)]
    rest = [
        f"{name}: {_plain(value)}"
        for name, value in arguments.items()
        if name not in _SELF_EXPLANATORY and value not in (None, "")
    ]
    return "\n".join([": ".join([tool, *first]), *rest])


def command_of(arguments: object) -> str:
    """What a shell tool was told to run. Codex passes a patch under the same name."""
    given = mapping(arguments)
    command = _plain(given.get("command") or given.get("cmd") or "")
    return "" if command.startswith(_PATCH) else command


def files_named(arguments: object) -> list[str]:
    given = mapping(arguments)
    paths = [given.get(name) for name in _FILE_ARGUMENTS]
    if isinstance(several := given.get("files"), list):
        paths += several
    if isinstance(path := given.get("path"), str) and _FILE_LIKE.search(path[-12:]):
        paths.append(path)
    for text in map(_plain, given.values()) if given else [string(arguments)]:
        if _PATCH in text:
            paths += _PATCHED_FILE.findall(text)
    return [path.strip() for path in paths if isinstance(path, str) and path.strip()]


def _plain(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return " ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
