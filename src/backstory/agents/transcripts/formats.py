"""The agents whose transcripts can be read, and where their files are."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from backstory.agents.catalogue import known_agents
from backstory.agents.transcripts.events import Reader, Record
from backstory.sources.files import unreadable

READERS = {agent.name: agent.reader for agent in known_agents() if agent.reader}

_SUFFIXES = (".jsonl", ".json", ".jsonl.gz", ".jsonl.zst")
# Claude Code keeps large tool outputs here, and one may be a copy of a transcript.
_NOT_SEARCHED = {"tool-results", ".git", "node_modules"}


class Transcript(NamedTuple):
    modified: int
    path: str
    size: int


def recognise(record: Record) -> type[Reader] | None:
    return next((reader for reader in READERS.values() if reader.recognises(record)), None)


def usual_folders() -> list[Path]:
    return [folder for reader in READERS.values() for folder in reader.folders()]


def find_transcripts(path: Path | None) -> list[Transcript]:
    """The files that may be transcripts, oldest first so that a parent comes before its forks."""
    if path is None:
        return sorted(found for folder in usual_folders() for found in _under(folder.resolve()))
    try:
        path = path.resolve()
        given = _describe(str(path))
    except OSError as error:
        raise unreadable(path, error) from None
    if path.is_dir():
        return sorted(_under(path))
    # A session's subagents have files of their own.
    return [given, *sorted(_under(path.parent / path.stem / "subagents"))]


def _under(folder: Path) -> Iterator[Transcript]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _NOT_SEARCHED]
        present = set(names)
        for name in names:
            # Resuming an old Gemini session copies its .json to a .jsonl.
            if name.lower().endswith(_SUFFIXES) and name + "l" not in present:
                try:
                    yield _describe(parent + os.sep + name)
                except OSError:
                    continue


def _describe(path: str) -> Transcript:
    status = os.stat(path)  # noqa: PTH116 (a Path for each file would double an idle pass)
    return Transcript(status.st_mtime_ns, path, status.st_size)
