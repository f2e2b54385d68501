"""Clearing a journal, to be filled again from a backup."""

from collections.abc import Iterator
from contextlib import contextmanager

from backstory.store.database import Database

# Foreign keys take the entries' links, versions and so on along. Not TRUNCATE, which would
# hold up searches until the restore was done.
_CONTENTS = (
    "memory_journal",
    "tags",
    "backstory_aliases",
    "backstory_checkouts",
    "backstory_checkpoints",
    "backstory_tombstones",
    "backstory_words",
    "backstory_files",
    "backstory_vocabulary",
    "backstory_unembedded",
    "backstory_unindexed",
)


@contextmanager
def emptied(db: Database) -> Iterator[None]:
    """A transaction in which old ids may be used again. Access tokens and the model stay."""
    with db.writing():
        highest = db.last_entry_id()
        db.run("; ".join(f"DELETE FROM {table}" for table in _CONTENTS))
        db.run("UPDATE backstory_totals SET entries = 0, length = 0")
        db.run("UPDATE backstory_journal SET highest_deleted_id = 0")
        yield
        # An id that someone has noted must not come to mean another entry.
        db.run("UPDATE backstory_journal SET highest_deleted_id = ?", (highest,))
