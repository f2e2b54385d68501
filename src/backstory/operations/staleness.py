"""Telling the reader when a hit may no longer be true of this checkout."""

from collections.abc import Sequence

from backstory.model import Entry, Reply
from backstory.operations.context import Context


def mark_stale(context: Context, hits: Sequence[tuple[Entry, Reply]]) -> None:
    """Add what is known to each entry's reply, in place."""
