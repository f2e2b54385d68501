"""Format 2, written once for both databases. It only adds, so no entry is embedded again."""

from typing import NamedTuple

from backstory.store.database import Database


class ColumnTypes(NamedTuple):
    """What a database calls the types that the two spell differently."""

    text: str
    integer: str
    blob: str


_VERSIONS = """
ALTER TABLE backstory_versions ADD COLUMN changed_by {text};
ALTER TABLE memory_journal ADD COLUMN supersession_changed_at {text};
"""


def create_format_2(db: Database, types: ColumnTypes) -> None:
    for statements in (_VERSIONS,):
        db.run(statements.format(**types._asdict()))
