"""What an agent is told unasked, always within the project of its folder.

The search code is imported on use, since a session's start needs none of it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from backstory.briefing.brief import brief
from backstory.briefing.code import TouchedFile
from backstory.briefing.ending import Ending, last_conversation
from backstory.briefing.memories import Known, Memory, text_of
from backstory.checkout.paths import path_inside, real_path
from backstory.context import Context
from backstory.entries.exclusions import is_excluded
from backstory.model import Filter, Reply
from backstory.parameters import storable
from backstory.replies import without_nulls
from backstory.search.filters import filter_of, recorded_path
from backstory.status.branch_copies import hidden_uuids
from backstory.text.tokens import estimate_tokens

if TYPE_CHECKING:
    from backstory.briefing.task import Recalled, Task

_ENDING_TOKENS = 500
_CHARACTERS_A_TOKEN = 4
# For comparing what is given with the checkout.
_MARKING_SECONDS = 0.25


class Briefer:
    def __init__(self, context: Context) -> None:
        self._context = context.for_one_call()
        self._hurried = replace(self._context, marking_seconds=_MARKING_SECONDS)

    def brief(self, budget: int, not_thread: str | None, *, only_standing: bool) -> Reply:
        return brief(self._context, self._project, budget, not_thread, only_standing=only_standing)

    def last_conversation(self, not_thread: str | None) -> Ending | None:
        if is_excluded(self._context.personal.store, self._context.projects):
            return None
        return last_conversation(self._context, self._where(not_thread), _ENDING_TOKENS)

    def for_task(self, task: "Task", known: Known) -> "Recalled":
        from backstory.briefing.task import recall

        return recall(self._hurried, self._where(None), task, known)

    def for_error(self, error: str, known: Known, *, only_failures: bool) -> list[Memory]:
        from backstory.briefing.failures import earlier_occurrences

        where = self._where(known.thread)
        return earlier_occurrences(self._hurried, where, error, known, only_failures=only_failures)

    def recorded(self, file: Path) -> str | None:
        """A file's path as entries have it. None if it is outside the project."""
        projects = self._context.projects
        repository = projects.repository
        root = real_path(repository.root if repository else projects.folder)
        with suppress(ValueError):
            inside = path_inside(str(real_path(file)), str(root))
            return None if inside is None else storable(inside or ".")
        return None

    @property
    def _project(self) -> str | None:
        """For a `project` argument. Without one, a folder in no project would see them all."""
        projects = self._context.projects
        return None if projects.chosen(None) else storable(str(projects.folder))[-400:]

    def _where(self, not_thread: str | None) -> Filter:
        project = self._context.projects.chosen(self._project)
        names, hidden = project.names if project else (), hidden_uuids(self._context)
        return Filter(projects=names, not_thread=not_thread, not_uuids=hidden)


def task_brief(
    context: Context,
    text: str,
    paths: Sequence[str],
    project: str | None,
    budget: int,
    not_thread: str | None,
) -> Reply:
    """What the hooks would say to a task and its files, as a reply."""
    from backstory.briefing.task import TASK_CHARACTERS, Task, recall

    files = [TouchedFile(recorded_path(context, path)) for path in paths]
    where, known = filter_of(context, {"project": project}), Known(thread=not_thread)
    room = min(_CHARACTERS_A_TOKEN * budget, TASK_CHARACTERS)
    while True:
        found = recall(context, where, Task(text, files, room), known)
        said = text_of(found.memories)
        if (tokens := estimate_tokens(said)) <= budget:
            break
        room = min(room, len(said)) * budget // tokens - 1
    said = said or "Nothing on record bears on this task."
    chosen = context.projects.chosen(project)
    reply = {
        "success": True,
        "project": chosen and chosen.name,
        "text": said,
        "tokens": estimate_tokens(said),
        "memories": [memory.reply for memory in found.memories],
        "degraded": bool(found.shortfalls) or None,
        "hint": " ".join(found.shortfalls) or None,
    }
    return without_nulls(reply)
