"""Reading a source for a limited time."""

import math
import time
from collections.abc import Iterable, Iterator

from backstory.model import Checkpoint, SourceItem


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    def bound(self, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        """Stops only at a checkpoint, so every pass gets somewhere however little time it has."""
        for item in items:
            yield item
            if isinstance(item, Checkpoint) and time.monotonic() >= self._end:
                return
