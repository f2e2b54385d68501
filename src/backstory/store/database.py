"""What the shared SQL needs of each database: a driver, and a finder of search candidates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from backstory.errors import PermissionDenied, StorageError
from backstory.model import Filter

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Row = tuple[Any, ...]
T = TypeVar("T")


class Damaged(StorageError):
    """The database is corrupt, and only a restore can repair it."""


class Database(ABC):
    """Runs SQL from any thread, raising only `StorageError` and `PermissionDenied`.

    Statements mark parameters with `?`, and `IN ?` takes a list or tuple. A statement joins the
    calling thread's open transaction, if it has one.
    """

    # Safe to show: it holds no password.
    location: str
    read_only: bool

    @abstractmethod
    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def writing(self, timeout: float | None = None) -> AbstractContextManager[None]:
        """A transaction, durable on exit. Writers take turns, across processes too.

        `timeout` is how many seconds to wait for a turn. A nested call joins the outer one.
        """

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """A transaction in which every read sees the same moment."""

    @abstractmethod
    def last_entry_id(self) -> int:
        """The highest id that an entry has ever had."""

    @abstractmethod
    def reserve_entry_ids(self, last: int) -> None:
        """Never assign an id up to and including this one."""

    @abstractmethod
    def tune(self) -> None:
        """Refresh the planner's statistics after many writes."""

    @abstractmethod
    def scrub(self) -> bool:
        """Wipe what remains on disk of deleted rows; False if some of it must wait."""

    @abstractmethod
    def close(self) -> None: ...

    def release_memory(self) -> None:  # noqa: B027 (a server's client has none)
        """Drop cached pages."""

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.rows(sql, parameters)

    def column(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, parameters)]

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def pages(self, sql: str, size: int, start: Any = -(2**63)) -> Iterator[list[Row]]:
        """`sql` ends with `KEY > ?`, and selects that key first."""
        sql += " ORDER BY 1 LIMIT ?"
        return paged(lambda last: self.rows(sql, (last, size)), itemgetter(0), start)


def paged(
    page_after: Callable[[Any], list[T]], key: Callable[[T], Any], start: Any = -(2**63)
) -> Iterator[list[T]]:
    """Each page follows the last key of the one before, so rows may change between pages."""
    while page := page_after(start):
        start = key(page[-1])
        yield page


class Table:
    """The SQL for one subject."""

    def __init__(self, db: Database) -> None:
        self.db = db


# SQLite would take 32,766, but longer statements are no faster, and drivers keep their text.
_MOST_PARAMETERS = 6_000


def insert_rows(db: Database, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
    """Insert many rows with few statements, which is much faster on tables with triggers.

    At each statement SQLite copies the pages it will change, and FTS5 writes out a new segment.
    """
    marks, step = f"({','.join('?' * len(columns))})", _MOST_PARAMETERS // len(columns)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {','.join([marks] * len(some))}"
        # Unlike `run`, this does not look through the values for lists.
        db.run_many(sql, [[*chain.from_iterable(some)]])


# Robertson and Zaragoza 2009 give 1.2 to 2 and 0.5 to 0.8 as the usual ranges.
BM25_SATURATION = 1.2
BM25_LENGTH_SHARE = 0.5


class WordGroup(NamedTuple):
    """Index words that stand for one query term, such as the forms of a verb."""

    words: tuple[str, ...]
    weight: float
    # Document frequency, across all the journals being searched.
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

    def has_any(self, group: WordGroup, where: Filter) -> bool:
        """Whether any entry has one of these words. Much faster than ranking."""

    def by_vector(self, vector: "NDArray[np.float32]", where: Filter, limit: int) -> list[int]:
        """The entries with a passage nearest to a unit vector, nearest first."""

    def preload(self, where: Filter, dimensions: int) -> None:
        """Load what the first search under this filter would need."""


def read_only_refusal() -> PermissionDenied:
    return PermissionDenied(
        "This journal is open read-only.", "Open it without the read-only setting to write."
    )
