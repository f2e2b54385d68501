"""Looking the journal over: its activity and its likely duplicates. Only the web page does."""

from dataclasses import replace
from typing import Any, Self

from backstory.journal.arguments import takes
from backstory.journal.base import JournalBase
from backstory.model import Reply
from backstory.operations import browsing, records
from backstory.operations.filters import FILTER_ARGUMENTS, filter_of
from backstory.store.reports import KeptPairs


class Review(JournalBase):
    @takes(*FILTER_ARGUMENTS)
    def _timeline(self, limit: int, *, older_than: int | None = None, **filters: Any) -> Reply:
        where = filter_of(self._context, filters)
        return browsing.timeline(self._context.personal.store, where, limit, older_than)

    def _choices(self) -> Reply:
        return browsing.choices(self._context, self._context.personal.store)

    def _source_counts(self) -> Reply:
        return browsing.sources(self._context.personal.store)

    def _last_deleted(self, limit: int) -> Reply:
        return browsing.last_deleted(self._context.personal.store, limit)

    def _neighbourhood(self, entry_id: int, *, source: str | None = None) -> Reply:
        return browsing.neighbourhood(self._context.volume(source).store, entry_id)

    def _duplicates(self, limit: int, *, older_than: int | None = None) -> Reply:
        from backstory.operations.duplicates import find_duplicates

        where = filter_of(self._context, {}, notes=True)
        return find_duplicates(self._context.personal, where, limit, older_than)

    def _keep_both(self, one: int, other: int, *, remove: bool = False) -> None:
        """Stop offering two entries as duplicates or, with `remove`, start again."""
        store = self._context.personal.store
        pairs = KeptPairs(store.db)
        with store.writing():
            records.require(store, one)
            records.require(store, other)
            (pairs.remove if remove else pairs.add)(one, other)

    def _team_alone(self) -> Self:
        """A view for reading in which the team's journal is the only one."""
        return self._with(replace(self._context, personal=self._context.volume("team"), team=None))
