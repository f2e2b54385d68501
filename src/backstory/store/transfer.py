"""What a move to another journal must carry besides the entries."""

from collections.abc import Iterator
from itertools import groupby

from backstory.store.database import Database

_PAGE = 1000


def tombstone_pages(db: Database) -> Iterator[list[str]]:
    sql = "SELECT digest FROM backstory_tombstones WHERE digest > ? ORDER BY digest LIMIT ?"
    page = [""]
    while page := db.column(sql, (page[-1], _PAGE)):
        yield page


def alias_families(db: Database) -> list[list[str]]:
    """The names of each project that has more than one."""
    rows = sorted(db.rows("SELECT family, name FROM backstory_aliases"))
    families = ([name for _, name in group] for _, group in groupby(rows, key=lambda row: row[0]))
    return [names for names in families if len(names) > 1]
