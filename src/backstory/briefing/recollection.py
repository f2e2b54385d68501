"""What hooks ask of a journal, always within the project of its folder."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from backstory.briefing.brief import brief
from backstory.briefing.ending import Ending, last_conversation
from backstory.checkout.git import revert_in
from backstory.context import Context
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries.exclusions import is_excluded
from backstory.errors import BackstoryError
from backstory.model import Entry, Filter, Reply
from backstory.parameters import storable
from backstory.replies import entry_reply, without_nulls
from backstory.status.drift import former_files
from backstory.team import each_once, read_both

_ENDING_TOKENS = 500
_ABOUT_A_FILE = 20
_SHORT_NOTE = 2_000

_Found = list[tuple[Entry, Reply]]


def _from_the_start(entry: Entry) -> Reply:
    """A short note is wanted whole, and not only where the error stands."""
    is_short = len(entry.content) <= _SHORT_NOTE
    return {"content": entry.content, "truncated": False} if is_short else {}


class Recollection:
    def __init__(self, context: Context) -> None:
        self._context = context.for_one_call()
        self.location = context.personal.store.db.location

    @property
    def project(self) -> str | None:
        """For a `project` argument. Without one, a folder in no project would see them all."""
        projects = self._context.projects
        return None if projects.chosen(None) else storable(str(projects.folder))[-400:]

    def brief(self, budget: int, not_thread: str | None, *, only_standing: bool) -> Reply:
        return brief(self._context, self.project, budget, not_thread, only_standing=only_standing)

    def last_conversation(self, not_thread: str | None) -> Ending | None:
        if is_excluded(self._context.personal.store, self._context.projects):
            return None
        return last_conversation(self._context, self._where(not_thread), _ENDING_TOKENS)

    def sightings(self, error: str, not_thread: str | None) -> list[Reply]:
        """As hits, the best first. It needs no model."""
        from backstory.search import engine
        from backstory.search.hits import hit_reply

        outcome = engine.find_error(self._context, error, self._where(not_thread))
        return [
            hit_reply(hit, outcome) | ({} if hit.entry.thread else _from_the_start(hit.entry))
            for hit in outcome.hits
        ]

    def recorded(self, file: Path) -> str | None:
        """A file's path as entries have it. None if it is outside the project."""
        projects = self._context.projects
        repository = projects.repository
        root = Path(os.path.realpath(repository.root if repository else projects.folder))
        with suppress(ValueError):
            return storable(Path(os.path.realpath(file)).relative_to(root).as_posix())
        return None

    def about_file(self, path: str) -> list[Reply]:
        """Standing facts and reverts. Those that name the file come before its folders'."""
        context = self._context
        # A path that another file has had since counts only for what was written before that.
        names = [(path, None), *former_files(context, path, context.marking_seconds)]

        def find(embedded_store: EmbeddedStore, where: Filter) -> _Found:
            store, ids = embedded_store.store, []
            for name, until in names:
                then = replace(where, before=until)
                named = store.recollections.about_file(name, then, _ABOUT_A_FILE)
                ids += [
                    (not name.endswith(one.path), one.entry_id)
                    for one in named
                    if self._can_only_mean(one.path, name, path)
                    # A file that has left a folder is no longer bound by that folder's notes.
                    if name == path or name.endswith(one.path)
                ]
            order = [*dict.fromkeys(number for _, number in sorted(ids, key=lambda one: one[0]))]
            entries = store.entries.get_many(order) if order else {}
            return [
                (entry, without_nulls(entry_reply(entry)) | {"source": embedded_store.source})
                for entry in filter(None, map(entries.get, order))
                if entry.content_type != "commit" or revert_in(entry.content).is_revert
            ]

        return self._in_each_journal(self._where(None), find)

    def _can_only_mean(self, named: str, name: str, path: str) -> bool:
        """A note about `index.ts` is not about every such file. `name` may be a former path."""
        if not name.endswith(f"/{named}"):
            return True
        return not any(f"/{file}".endswith(f"/{named}") and file != path for file in self._files)

    @cached_property
    def _files(self) -> list[str]:
        repository = self._context.projects.repository
        with suppress(BackstoryError):
            return repository.files() if repository else []
        return []

    def _where(self, not_thread: str | None) -> Filter:
        project = self._context.projects.chosen(self.project)
        return Filter(projects=project.names if project else (), not_thread=not_thread)

    def _in_each_journal(
        self, where: Filter, find: Callable[[EmbeddedStore, Filter], _Found]
    ) -> list[Reply]:
        found = read_both(self._context.personal, self._context.team, where, find).results
        unique = each_once(chain(*found), lambda pair: (pair[0].uuid, pair[1]["source"]))
        return [reply for _, reply in unique]
