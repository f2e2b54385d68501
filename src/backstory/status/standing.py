"""What stands written about a file: decisions, facts, patterns, mistakes and reverts."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain

from backstory.checkout.git import revert_in
from backstory.context import Context
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import BackstoryError
from backstory.model import Entry, Filter
from backstory.status.drift import former_files
from backstory.team import each_once, read_both

_MOST = 20

_Found = list[tuple[EmbeddedStore, Entry]]


def standing_about(context: Context, where: Filter, path: str) -> _Found:
    """Those that name the file come before those about its folders."""
    # A path that another file has had since counts only for what was written before that.
    names = [(path, None), *former_files(context, path, context.marking_seconds, where)]

    @cache
    def other_files() -> list[str]:
        repository = context.projects.repository
        with suppress(BackstoryError):
            return [file for file in repository.files() if file != path] if repository else []
        return []

    def find(journal: EmbeddedStore, where: Filter) -> _Found:
        ids = [
            (not name.endswith(one.path), one.entry_id)
            for name, until in names
            for one in journal.store.outline.about_file(name, replace(where, before=until), _MOST)
            if _can_only_mean(one.path, name, other_files)
            # A file that has left a folder is no longer bound by that folder's notes.
            if name == path or name.endswith(one.path)
        ]
        order = [*dict.fromkeys(number for _, number in sorted(ids, key=lambda one: one[0]))]
        entries = journal.store.entries.get_many(order) if order else {}
        return [
            (journal, entry)
            for entry in filter(None, map(entries.get, order))
            if entry.content_type != "commit" or revert_in(entry.content).is_revert
        ]

    found = read_both(context.personal, context.team, where, find).results
    return each_once(chain(*found), lambda pair: (pair[1].uuid, pair[0].source))


def _can_only_mean(named: str, path: str, other_files: Callable[[], list[str]]) -> bool:
    """A note about `index.ts` is not about every file of that name."""
    ending = f"/{named}"
    return not path.endswith(ending) or not any(f"/{f}".endswith(ending) for f in other_files())
