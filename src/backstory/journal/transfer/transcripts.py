"""Reading agents' transcripts into the journal, each conversation under its own project."""

from collections.abc import Iterable
from functools import cache, partial
from itertools import chain
from math import ceil
from os.path import lexists, realpath
from pathlib import Path

from backstory import limits
from backstory.agents.catalogue import AGENTS
from backstory.agents.transcripts.conversation import ORIGIN
from backstory.agents.transcripts.formats import Transcript, find_transcripts
from backstory.agents.transcripts.places import Place
from backstory.agents.transcripts.reading import TranscriptPass
from backstory.errors import InvalidInput
from backstory.journal.core.context import Context
from backstory.journal.core.projects import Project
from backstory.journal.transfer.exclusions import Exclusions
from backstory.journal.transfer.source import Source
from backstory.journal.transfer.transcript_repairs import Repairs
from backstory.model import Reply, SourceItem
from backstory.parameters import storable

_AGENTS = ", ".join(sorted(agent.title for agent in AGENTS if agent.reader))
_READ = f"Backstory reads those of {_AGENTS}."


class TranscriptSource(Source):
    origin = ORIGIN

    def __init__(self, context: Context, path: Path | None, *, newest_first: bool) -> None:
        exclusions = Exclusions(context)
        self._reading = TranscriptPass(
            context.personal.store.sources.checkpoints(ORIGIN),
            cache(partial(_locate, context, exclusions)),
            "\n".join(exclusions.names),
        )
        self._repairs = Repairs(context.personal.store, self._reading.dropped, context.redact)
        self._path = path
        self._files = files = find_transcripts(path, _top_of(context.projects.folder))
        self._unread = [*filter(self._reading.has_news, reversed(files) if newest_first else files)]
        self._size = sum(file.size for file in self._unread)

    def items(self) -> Iterable[SourceItem]:
        return self._repairs.made_for(chain.from_iterable(map(self._reading.read, self._unread)))

    def position(self, stored: int) -> tuple[str, int, int | None]:
        done = self._reading.bytes_read
        return "Reading MB", ceil(done / limits.MB), ceil(self._size / limits.MB)

    def settle(self) -> Reply:
        reading, path = self._reading, self._path
        if path and not path.is_dir():
            _check_is_transcript(reading, self._files[0])
        reply = {
            # A killed agent leaves a torn line, which nobody can mend and no later pass meets.
            "success": not reading.unreadable,
            "transcripts": dict(reading.files),
            "otherFiles": reading.other_files,
            "unknownRecords": dict(reading.unknown),
            "ownCalls": reading.own_calls,
            "excludedTurns": reading.excluded,
            "more": reading.finished < len(self._unread),
        }
        if self._repairs.count:
            reply["repaired"] = self._repairs.count
        if not any(map(reading.is_transcript, self._files)) and not reply["more"]:
            reply["hint"] = f"No transcripts are in {path or 'the usual folders'}. {_READ}"
        return reply


def _check_is_transcript(reading: TranscriptPass, file: Transcript) -> None:
    if reason := reading.why_foreign(file):
        raise InvalidInput(
            f"{file.path} is not a transcript. {reason} {_READ}",
            "Give a file as the agent wrote it. For a file of entries, use `backstory import`.",
        )


def _locate(context: Context, exclusions: Exclusions, named: str) -> Place:
    named = storable(named)
    if not named or len(named) > limits.PATH_CHARACTERS:
        return Place()
    folder = root = Path(named)
    project = None
    if folder.is_absolute():
        # The folder may be gone while its repository remains.
        root = _top_of(folder)
        project = context.projects.of_folder(root) if _is_checkout(root) else None
        if folder.parent.name == "worktrees":
            root = folder
        folder = Path(realpath(folder))
    # With no project at all, a conversation would turn up in every project's searches.
    name = (str(folder) if folder.is_absolute() else named)[-limits.NAME_CHARACTERS :]
    project = project or Project(name, (name,))
    return Place(project.name, str(root), exclusions.cover(folder, project))


def _top_of(folder: Path) -> Path:
    return next((one for one in (folder, *folder.parents) if _is_checkout(one)), folder)


def _is_checkout(folder: Path) -> bool:
    # Unlike Path.exists, this never raises, whatever a transcript calls a folder.
    return lexists(folder / ".git")
