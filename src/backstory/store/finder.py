"""Finding candidates for a search, which each database does in its own way."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from backstory.model import Filter

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Robertson and Zaragoza 2009 give 1.2 to 2 and 0.5 to 0.8 as the usual ranges.
BM25_SATURATION = 1.2
BM25_LENGTH_SHARE = 0.5


class WordGroup(NamedTuple):
    """Index words that stand for one query term, such as the forms of a verb."""

    words: tuple[str, ...]
    weight: float
    # In how many entries of all the journals being searched.
    entries: int


class Finder(Protocol):
    def by_words(
        self,
        required: Sequence[WordGroup],
        optional: Sequence[WordGroup],
        where: Filter,
        limit: int,
        *,
        containing: Sequence[str] = (),
        newest_first: bool = False,
    ) -> list[int]:
        """The best entries by BM25, or an estimate of it: the caller scores them exactly.

        An entry has a word of every required group or, if there is none, of some optional group.
        It also passes `filters.containing`. With no groups at all, that is the only test.
        """

    def by_vector(self, vector: "NDArray[np.float32]", where: Filter, limit: int) -> list[int]:
        """The entries with a passage nearest to a unit vector, nearest first."""
