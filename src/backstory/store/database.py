"""What the shared SQL needs of a database driver."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

Row = tuple[Any, ...]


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
    def writing(self, patience: float | None = None) -> AbstractContextManager[None]:
        """A transaction, durable on exit. Writers take turns, across processes too.

        `patience` is how many seconds to wait for a turn. A nested call joins the outer one.
        """

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """A transaction in which every read sees the same moment."""

    @abstractmethod
    def last_entry_id(self) -> int:
        """The highest id that an entry has ever had."""

    @abstractmethod
    def tune(self) -> None:
        """Refresh the planner's statistics after many writes."""

    @abstractmethod
    def scrub(self) -> bool:
        """Wipe what remains on disk of deleted rows; False if some of it must wait."""

    @abstractmethod
    def close(self) -> None: ...

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.rows(sql, parameters)

    def column(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, parameters)]

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None


class Table:
    """The SQL for one subject."""

    def __init__(self, db: Database) -> None:
        self.db = db
