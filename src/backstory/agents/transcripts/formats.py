"""The agents whose transcripts can be read, and where their files are."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backstory.agents.catalogue import AGENTS
from backstory.agents.events import Reader, Record, mappings, string
from backstory.agents.profiles import remembered
from backstory.agents.transcripts.records import DATABASE, MARKDOWN
from backstory.errors import BackstoryError
from backstory.sources.files import unreadable
from backstory.store.foreign import open_opencode

READERS = {agent.name: agent.reader for agent in AGENTS if agent.reader}

_SUFFIXES = (".jsonl", ".json", ".jsonl.gz", ".jsonl.zst")
# Claude Code keeps large tool outputs here, and one may be a copy of a transcript.
_NOT_SEARCHED = {"tool-results", ".git", "node_modules"}
_OPENING_BYTES = 256
# Agents that are not read, by a folder or file name in the path. Most are forks of one that is.
_OTHER_PATHS = {
    ".codebuddy": "CodeBuddy",
    ".gigacode": "GigaCode",
    ".iflow": "iFlow",
    ".qoder": "Qoder",
    ".qoder-cn": "Qoder",
    ".tabnine": "Tabnine",
    ".omp": "Oh My Pi",
    ".openclaw": "OpenClaw",
    "kilocode.kilo-code": "Kilo Code",
    "rooveterinaryinc.roo-cline": "Roo Code",
    "api_conversation_history.json": "Cline's requests to its model",
}
# The same, by a type of record that only they write.
_OTHER_TYPES = {
    "active-leaf": "Qoder",
    "runtime-config": "Qoder",
    "workspace-directories": "Qoder",
    "tabnine": "Tabnine",
}


class Transcript(NamedTuple):
    modified: int
    path: str
    size: int


def recognise(record: Record) -> type[Reader] | None:
    return next((reader for reader in READERS.values() if reader.recognises(record)), None)


def is_saved_chat(path: str, text: str) -> bool:
    """Whether a Markdown file is a transcript, by how it opens or by where an agent keeps it."""
    places = (name for reader in READERS.values() for name in reader.in_project)
    is_in_place = any(f"/{name}/" in f"/{path}/" for name in places)
    return is_in_place or bool(recognise({"markdown": text[:_OPENING_BYTES].lstrip()}))


def other_agent(path: str, opening: list[Record]) -> str | None:
    """The name of the agent that wrote the file, if it is known and has no reader."""
    # Markdown lies in the project, which may be a worktree in any agent's folder.
    names = () if path.lower().endswith(MARKDOWN) else Path(path.lower()).parts
    records = [*opening, *(one for record in opening for one in mappings(record.get("messages")))]
    found = [
        *map(_OTHER_PATHS.get, names),
        *(_OTHER_TYPES.get(string(r.get("type"))) for r in records),
    ]
    return next(filter(None, found), None)


def find_transcripts(
    path: Path | None, project: Path | None = None, *, journal: str | None = None
) -> list[Transcript]:
    """The files that may be transcripts, oldest first so that a parent comes before its forks.

    With no path, those in the agents' usual places, some of which are in the `project`'s folder.
    Given a `journal`, profiles that were set up with another are left out.
    """
    if path is None:
        places = [place for reader in READERS.values() for place in reader.places()]
        for profile in remembered(journal):
            places += profile.run(READERS.get(profile.agent, Reader).places)
        if project:
            places += [project / name for reader in READERS.values() for name in reader.in_project]
        return _in_order(
            found for place in {one.resolve() for one in places} for found in _at(place)
        )
    try:
        path = path.resolve()
        given = _describe(str(path))
    except OSError as error:
        raise unreadable(path, error) from None
    if path.is_dir() or path.suffix.lower() == DATABASE:
        return _in_order(_at(path))
    # A session's subagents have files of their own.
    folder, session = path.parent, path.stem
    places = [folder / session / "subagents", folder.parent / "subagents" / session]
    places += [folder / "subagents"] if folder.name == session else []
    places = [place for place in places if place.is_dir()]
    places += [one for reader in READERS.values() for one in reader.companions(path)]
    return [given, *_in_order(found for place in places for found in _at(place))]


def _in_order(files: Iterable[Transcript]) -> list[Transcript]:
    """Markdown may be a copy of another agent's transcript, so it comes last."""
    return sorted(files, key=lambda file: (file.path.lower().endswith(MARKDOWN), file))


def _at(place: Path) -> Iterator[Transcript]:
    with suppress(OSError):
        if place.is_dir():
            yield from _under(place)
        else:
            yield from _in_file(str(place))


def _under(folder: Path) -> Iterator[Transcript]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _NOT_SEARCHED]
        present = set(names)
        for name in names:
            path, lower = parent + os.sep + name, name.lower()
            with suppress(OSError):
                # Resuming an old Gemini session copies its .json to a .jsonl.
                if (
                    (lower.endswith(_SUFFIXES) and name + "l" not in present)
                    or (lower.startswith("opencode") and lower.endswith(DATABASE))
                    or (lower.endswith(MARKDOWN) and opens_like_a_transcript(Path(path)))
                ):
                    yield from _in_file(path)


def opens_like_a_transcript(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(recognise({"markdown": file.read(_OPENING_BYTES).lstrip()}))


def _in_file(path: str) -> list[Transcript]:
    file = _describe(path)
    if path.lower().endswith(DATABASE):
        # If this fails, so will reading the file, which says why.
        with suppress(BackstoryError), open_opencode(Path(path)) as database:
            return [
                Transcript(milliseconds * 1_000_000, path + os.sep + session, messages)
                for session, milliseconds, messages in database.sessions()
            ] or [file]
    return [file]


def _describe(path: str) -> Transcript:
    status = os.stat(path)  # noqa: PTH116 (a Path for each file would double an idle pass)
    return Transcript(status.st_mtime_ns, path, status.st_size)
