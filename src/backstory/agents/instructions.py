"""The files of a repository that an agent reads by itself when it starts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _Habit(NamedTuple):
    # Patterns, tried in every folder from the working one up to the root.
    files: tuple[str, ...]
    # Read only if there is none of those.
    otherwise: tuple[str, ...] = ()
    # Read unless their front matter ties them to certain paths.
    rules: tuple[str, ...] = ()
    # Whether `@path` in a file brings that one in too.
    imports: bool = False


_AGENTS = ("AGENTS.md",)
_HABITS = {
    "claude-code": _Habit(
        ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
        _AGENTS,
        (".claude/rules/**/*.md",),
        imports=True,
    ),
    "codex": _Habit(("AGENTS.override.md",), _AGENTS),
    "copilot": _Habit((*_AGENTS, ".github/copilot-instructions.md")),
    "cursor": _Habit((*_AGENTS, ".cursorrules"), rules=(".cursor/rules/**/*.mdc",)),
    "gemini": _Habit(("GEMINI.md",), imports=True),
    "opencode": _Habit(_AGENTS, ("CLAUDE.md",)),
    "qwen": _Habit((*_AGENTS, "QWEN.md"), imports=True),
}
_HABITS["vscode"] = _HABITS["copilot"]
# An agent that does not say which it is probably reads one of these.
_USUAL = _Habit((*_AGENTS, "CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md"), imports=True)
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")
_CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_CONDITIONAL = re.compile(r"---\n(?:.+\n)*?(?:paths:|alwaysApply: *false)")
_MOST_FILES = 100
_CHARACTERS = 200_000


def loaded_anyway(agent: str | None, folder: Path) -> set[str]:
    """Paths from the root of the repository around `folder`, where the agent was started."""
    habit = next((one for name, one in _HABITS.items() if (agent or "").startswith(name)), _USUAL)
    folders = [folder.resolve(), *folder.resolve().parents]
    root = next((one for one in folders if (one / ".git").exists()), folders[0])
    folders = folders[: folders.index(root) + 1]

    def find(patterns: tuple[str, ...]) -> list[Path]:
        return [file for one in folders for pattern in patterns for file in one.glob(pattern)]

    waiting = find(habit.files) or find(habit.otherwise)
    waiting += [file for file in find(habit.rules) if not _CONDITIONAL.match(_text(file))]
    loaded: dict[Path, str] = {}
    while waiting and len(loaded) < _MOST_FILES:
        file = waiting.pop()
        if file not in loaded and (text := _text(file)):
            loaded[file] = text
            waiting += _reached_from(file, text if habit.imports else "", root)
    # Of two files that are alike, the journal holds one.
    copies = [file for file in find(_USUAL.files) if _text(file) in loaded.values()]
    return {file.relative_to(root).as_posix() for file in (*loaded, *copies)}


def _reached_from(file: Path, text: str, root: Path) -> Iterator[Path]:
    """What it imports and, if it is a link, its target."""
    for other in (file, *(file.parent / name for name in _IMPORT.findall(_CODE.sub("", text)))):
        with suppress(OSError, RuntimeError):
            if other.resolve().is_relative_to(root):
                yield other.resolve()


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            with file.open(encoding="utf-8-sig", errors="replace") as opened:
                return opened.read(_CHARACTERS)
    return ""
