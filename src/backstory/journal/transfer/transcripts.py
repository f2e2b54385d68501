"""Reading agents' transcripts into the journal, each conversation under its own project."""

from functools import cache, partial
from itertools import chain
from math import ceil
from os.path import lexists, realpath
from pathlib import Path

from backstory import limits
from backstory.agents.transcripts.conversation import ORIGIN
from backstory.agents.transcripts.formats import Transcript, find_transcripts
from backstory.agents.transcripts.places import Place
from backstory.agents.transcripts.reading import TranscriptPass
from backstory.errors import InvalidInput
from backstory.journal.core.context import Context
from backstory.journal.core.projects import Project
from backstory.journal.transfer.exclusions import Exclusions
from backstory.journal.transfer.importer import Importer, Report
from backstory.model import Progress, Reply
from backstory.parameters import storable
from backstory.sources.deadline import Deadline

_AGENTS = "Claude Code, Codex CLI or Gemini CLI"


def ingest_transcripts(
    context: Context, path: Path | None, *, wait: bool, progress: Progress, time_limit: float | None
) -> Reply:
    deadline, exclusions = Deadline(time_limit), Exclusions(context)
    reading = TranscriptPass(
        context.personal.store.sources.checkpoints(ORIGIN),
        cache(partial(_locate, context, exclusions)),
        "\n".join(exclusions.names),
    )
    files = find_transcripts(path)
    # With little time, the latest conversations matter most.
    unread = [*filter(reading.has_news, files if time_limit is None else reversed(files))]
    total = ceil(sum(file.size for file in unread) / limits.MB)

    def show(step: str, done: int, steps: int | None) -> None:
        if step == "Reading":
            step, done, steps = "Reading MB", ceil(reading.bytes_read / limits.MB), total
        progress(step, done, steps)

    importer = Importer(context.personal, redact=context.redact, progress=show)
    importer.store(deadline.bound(chain.from_iterable(map(reading.read, unread))), origin=ORIGIN)
    if path and not path.is_dir():
        _check_is_transcript(reading, files[0])
    reply = _reply(importer.finish(wait=wait), reading) | {"more": reading.finished < len(unread)}
    if not any(map(reading.is_transcript, files)) and not reply["more"]:
        reply["hint"] = f"No transcripts of {_AGENTS} are in {path or 'their usual folders'}."
    return reply


def _check_is_transcript(reading: TranscriptPass, file: Transcript) -> None:
    if reason := reading.why_foreign(file):
        raise InvalidInput(
            f"{file.path} is not a transcript of {_AGENTS}. {reason}",
            "Give a file as the agent wrote it. For a file of entries, use `backstory import`.",
        )


def _reply(report: Report, reading: TranscriptPass) -> Reply:
    # An agent that is killed leaves a torn line, which nobody can mend and no later pass meets.
    return report.reply() | {
        "success": not reading.unreadable,
        "transcripts": dict(reading.files),
        "otherFiles": reading.other_files,
        "unknownRecords": dict(reading.unknown),
        "ownCalls": reading.own_calls,
        "excludedTurns": reading.excluded,
    }


def _locate(context: Context, exclusions: Exclusions, named: str) -> Place:
    named = storable(named)
    if not named or len(named) > limits.PATH_CHARACTERS:
        return Place()
    folder = root = Path(named)
    project = None
    if folder.is_absolute():
        # The folder may be gone while its repository remains.
        root = next((one for one in (folder, *folder.parents) if _is_checkout(one)), folder)
        project = context.projects.of_folder(root) if _is_checkout(root) else None
        if folder.parent.name == "worktrees":
            root = folder
        folder = Path(realpath(folder))
    # With no project at all, a conversation would turn up in every project's searches.
    name = (str(folder) if folder.is_absolute() else named)[-limits.NAME_CHARACTERS :]
    project = project or Project(name, (name,))
    return Place(project.name, str(root), exclusions.cover(folder, project))


def _is_checkout(folder: Path) -> bool:
    # Unlike Path.exists, this never raises, whatever a transcript calls a folder.
    return lexists(folder / ".git")
