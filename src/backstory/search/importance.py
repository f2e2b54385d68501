"""How much an entry matters, from its significance, its links and its age."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from backstory.store import Store
from backstory.store.details import LinkCount
from backstory.text.times import seconds_of

DAY = 86_400


class Importance(NamedTuple):
    significance: float
    relationships: float
    causal: float
    recency: float

    @property
    def total(self) -> float:
        return sum(self)


def importance(significance_type: str | None, count: LinkCount, days_old: float) -> Importance:
    """memory-journal-mcp's formula, whose parts add up to at most 1."""
    return Importance(
        significance=0.30 if significance_type else 0.0,
        relationships=0.35 * min(count.links / 5, 1),
        causal=0.20 * min(count.causal / 3, 1),
        recency=0.15 * max(0.0, 1 - days_old / 90),
    )


def days_old(timestamp: str) -> float:
    return max(0.0, (time.time() - seconds_of(timestamp)) / DAY)


def importances(
    store: Store, entries: Iterable[tuple[int, str, str | None]]
) -> dict[int, Importance]:
    """For entries given as id, time and significance."""
    entries = list(entries)
    counts = store.links.counts([entry_id for entry_id, _, _ in entries])
    return {
        entry_id: importance(significance, counts[entry_id], days_old(timestamp))
        for entry_id, timestamp, significance in entries
    }
