"""Many rows in few statements."""

from collections.abc import Sequence
from itertools import chain

from backstory.store.database import Database, Row

# SQLite would take 32,766, but longer statements are no faster, and drivers keep their text.
_MOST_PARAMETERS = 6_000


def insert_rows(db: Database, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
    """For tables with triggers, where a statement costs far more than a row.

    At each one SQLite copies the pages it will change, and FTS5 writes out a new segment.
    """
    marks, step = f"({','.join('?' * len(columns))})", _MOST_PARAMETERS // len(columns)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {','.join([marks] * len(some))}"
        # Unlike `run`, this does not look through the values for lists.
        db.run_many(sql, [[*chain.from_iterable(some)]])
