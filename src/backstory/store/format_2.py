"""Format 2, written once for both databases. It only adds, so no entry is embedded again."""

from typing import NamedTuple

from backstory.store.database import Database
from backstory.store.words import Vocabulary


class ColumnTypes(NamedTuple):
    """What a database calls the types that the two spell differently."""

    text: str
    integer: str
    blob: str


_VERSIONS = """
ALTER TABLE backstory_versions ADD COLUMN changed_by {text};
ALTER TABLE memory_journal ADD COLUMN supersession_changed_at {text};
"""

# Holds all that is needed to tell where an exchange starts and ends, without reading any text.
_SPOKEN_TURNS = """
CREATE INDEX backstory_spoken ON memory_journal (thread, timestamp, id, role, project, origin)
    WHERE thread IS NOT NULL AND deleted_at IS NULL AND content_type NOT IN ('tool');
"""

_PROJECTS = """
ALTER TABLE memory_journal ADD COLUMN checkout {text};
ALTER TABLE memory_journal ADD COLUMN moved_from {text};
ALTER TABLE backstory_checkouts ADD COLUMN details {text};
ALTER TABLE backstory_aliases ADD COLUMN moved_to {text};
CREATE TABLE backstory_moves (number {integer} PRIMARY KEY, undo {text} NOT NULL);
"""


def create_format_2(db: Database, types: ColumnTypes) -> None:
    for statements in (
        _VERSIONS,
        _PROJECTS,
        _SPOKEN_TURNS,
    ):
        db.run(statements.format(**types._asdict()))
    Vocabulary(db).stem_cyrillic()
