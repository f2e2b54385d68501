"""The files of a repository that an agent reads by itself when it starts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from backstory.agents.agent import InstructionFiles
from backstory.agents.catalogue import AGENTS

# An agent that does not say which it is probably reads one of these.
_USUAL = InstructionFiles(
    ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md"), imports=True
)
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")
_CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_CONDITIONAL = re.compile(r"---\n(?:.+\n)*?(?:paths:|alwaysApply: *false)")
_MOST_FILES = 100
_CHARACTERS = 200_000


def loaded_anyway(agent: str | None, folder: Path) -> set[str]:
    """Paths from the root of the repository around `folder`, where the agent was started."""
    known = (one.instructions for one in AGENTS if (agent or "").startswith(one.name))
    wanted = next(known, None) or _USUAL
    folders = [folder.resolve(), *folder.resolve().parents]
    root = next((one for one in folders if (one / ".git").exists()), folders[0])
    folders = folders[: folders.index(root) + 1]

    def find(patterns: tuple[str, ...]) -> list[Path]:
        return [file for one in folders for pattern in patterns for file in one.glob(pattern)]

    waiting = find(wanted.files) or find(wanted.otherwise)
    waiting += [file for file in find(wanted.rules) if not _CONDITIONAL.match(_text(file))]
    loaded: dict[Path, str] = {}
    while waiting and len(loaded) < _MOST_FILES:
        file = waiting.pop()
        if file not in loaded and (text := _text(file)):
            loaded[file] = text
            waiting += _reached_from(file, text if wanted.imports else "", root)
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
