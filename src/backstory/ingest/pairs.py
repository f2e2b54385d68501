"""Telling which stored text each new one is, when names cannot be relied on."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from backstory.text.words import words_of

New = TypeVar("New")
Old = TypeVar("Old")

_MOST_COMPARISONS = 250_000


class Pairs(Generic[New, Old]):
    """Give it the surest evidence first: nothing is paired twice."""

    def __init__(self, new: Sequence[New], old: Mapping[int, Old]) -> None:
        self._waiting = dict(enumerate(new))
        self.free = dict(old)
        # By the new one's index.
        self.found: dict[int, Old] = {}

    def by(self, of_new: Callable[[New], Hashable], of_old: Callable[[Old], Hashable]) -> None:
        known: dict[Hashable, list[int]] = defaultdict(list)
        for number, one in self.free.items() if self._waiting else ():
            known[of_old(one)].append(number)
        for index, new in list(self._waiting.items()) if known else ():
            if numbers := known.get(of_new(new)):
                self._pair(index, numbers.pop(0))

    def by_likeness(
        self, of_new: Callable[[New], str], of_old: Callable[[Old], str], *, least: float
    ) -> None:
        """`least` is the share of their words that two texts must have in common."""
        if not 0 < len(self._waiting) * len(self.free) <= _MOST_COMPARISONS:
            return
        old = {number: set(words_of(of_old(one))) for number, one in self.free.items()}
        new = {index: set(words_of(of_new(one))) for index, one in self._waiting.items()}
        scores = [
            (score, index, number)
            for index, words in new.items()
            for number, its in old.items()
            if (score := 2 * len(words & its) / (len(words) + len(its) or 1)) > least
        ]
        for _, index, number in sorted(scores, reverse=True):
            if index in self._waiting and number in self.free:
                self._pair(index, number)

    def _pair(self, index: int, number: int) -> None:
        del self._waiting[index]
        self.found[index] = self.free.pop(number)
