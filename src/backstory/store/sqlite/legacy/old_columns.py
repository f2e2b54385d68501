"""Columns of later memory-journal-mcp files, which may have the names of ours."""

import logging

from backstory.errors import StorageError
from backstory.store.database import Database

_ALWAYS_GIVEN = ("id", "entry_type", "content", "timestamp", "is_personal")
# Any value in these would hide an entry from searches, or pass it off as one that was imported.
_HIDING = ("project", "superseded_by", "superseded_at", "origin", "source_id", "source_digest")
# True of a value that would mean something else to Backstory, or that it could not keep.
_MISFITS = {
    "content_type": """content_type IS NULL
                       OR content_type NOT IN ('note', 'commit', 'message', 'tool')""",
    "version": "typeof(version) <> 'integer'",
    "uuid": """uuid NOT LIKE '________-____-____-____-____________' OR uuid IN
               (SELECT uuid FROM memory_journal GROUP BY 1 HAVING count(*) > 1)""",
    "files": "files IS NOT NULL AND iif(json_valid(files), json_type(files), '') <> 'array'",
    "metadata": """metadata IS NOT NULL
                   AND iif(json_valid(metadata), json_type(metadata), '') <> 'object'""",
    **{
        name: f"typeof({name}) NOT IN ('text', 'null')"
        for name in ("title", "author", "role", "thread", "updated_at")
    },
    **{name: f"{name} IS NOT NULL" for name in _HIDING},
}
_log = logging.getLogger(__name__)


def refuse_unfillable(db: Database) -> None:
    required = db.column(
        """SELECT name FROM pragma_table_info('memory_journal')
           WHERE "notnull" AND dflt_value IS NULL AND lower(name) NOT IN ?""",
        (_ALWAYS_GIVEN,),
    )
    if required:
        raise StorageError(
            f"Every entry of {db.location} must have {', '.join(required)}, which Backstory "
            "cannot supply.",
            "Copy its entries to another journal with `backstory import`. "
            "The file was left as it is.",
        )


def add_column(db: Database, name: str, definition: str) -> None:
    """A column that is already there is shared if it suits, and otherwise kept under a new name."""
    add = f"ALTER TABLE memory_journal ADD COLUMN {name} {definition}"
    found = db.rows(
        """SELECT "notnull", dflt_value FROM pragma_table_info('memory_journal')
           WHERE lower(name) = ?""",
        (name,),
    )
    if not found:
        db.run(add)
        return
    if name not in _MISFITS:
        return
    required, default = found[0]
    fits = not db.rows(f"SELECT 1 FROM memory_journal WHERE {_MISFITS[name]} LIMIT 1")
    # The other tool's future rows get the default, so that must suit too.
    if name == "content_type":
        suits = default == "'note'"
    else:
        suits = name == "version" or not (required or (default and name in _HIDING))
    if fits and suits:
        return
    aside = f"{name}_before_backstory"
    db.run(f"ALTER TABLE memory_journal RENAME COLUMN {name} TO {aside}; {add}")
    if fits:
        db.run(f"UPDATE memory_journal SET {name} = {aside}")
    _log.warning("The column %s of %s is now called %s.", name, db.location, aside)
