"""A conversation from its first turn to its last."""

from collections.abc import Iterator

from backstory.entries import records
from backstory.errors import InvalidInput
from backstory.limits import LARGEST_INTEGER
from backstory.model import Entry
from backstory.store import Store

_READ_AT_ONCE = 100


class Conversation:
    def __init__(self, store: Store, entry_id: int) -> None:
        """`entry_id` is any of its turns."""
        entry = records.require(store, entry_id)
        if entry.thread is None:
            raise InvalidInput(
                f"Entry {entry_id} is not part of a conversation.", "Read it with get_entry_by_id."
            )
        before, after = store.threads.around(entry_id, LARGEST_INTEGER)
        self.thread = entry.thread
        self.ids = [*before, entry_id, *after]
        self._store = store

    def turns(self, offset: int) -> Iterator[tuple[int, Entry]]:
        """Each with its place, counted from 0."""
        for start in range(offset, len(self.ids), _READ_AT_ONCE):
            ids = self.ids[start : start + _READ_AT_ONCE]
            entries = self._store.entries.get_many(ids)
            yield from ((n, entries[i]) for n, i in enumerate(ids, start) if i in entries)
