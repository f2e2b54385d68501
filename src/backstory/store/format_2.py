"""Format 2, written once for both databases. It only adds, so no entry is embedded again."""

from typing import NamedTuple

from backstory.store.database import Database
from backstory.store.words import Vocabulary


class ColumnTypes(NamedTuple):
    """The SQL that differs between the two databases."""

    text: str
    integer: str
    blob: str
    # What follows the columns of a table that is read and updated by its key alone.
    keyed: str
    # A row-level trigger, with a `name`, an `event` and an `action`.
    trigger: str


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
_WORDS_BY_PROJECT = """
ALTER TABLE backstory_words ADD COLUMN project {text};
UPDATE backstory_words SET project = e.project
    FROM memory_journal e WHERE e.id = entry_id AND e.project IS NOT NULL;
CREATE TABLE backstory_project_words (
    word {text}, project {text}, entries {integer} NOT NULL, PRIMARY KEY (word, project)
) {keyed};
"""
_COUNT_AGAIN = """INSERT INTO backstory_unindexed (entry_id) SELECT new.id
    WHERE COALESCE(new.project, '') <> COALESCE(old.project, '')
    AND NOT EXISTS (SELECT 1 FROM backstory_unindexed WHERE entry_id = new.id);"""

_SYNC = """
ALTER TABLE memory_journal ADD COLUMN sharing {text};
CREATE INDEX backstory_shared ON memory_journal (id) WHERE sharing IS NOT NULL;
CREATE INDEX backstory_clashes ON backstory_versions (entry_id) WHERE change = 'clash';
ALTER TABLE backstory_tombstones ADD COLUMN sync_file {text};
CREATE INDEX backstory_tombstones_by_file ON backstory_tombstones (sync_file);
CREATE TABLE backstory_synced (
    entry_id {integer} PRIMARY KEY REFERENCES memory_journal(id) ON DELETE CASCADE,
    name {text} NOT NULL UNIQUE,
    lineage {text} NOT NULL,
    file {text},
    waiting INTEGER NOT NULL,
    changed INTEGER NOT NULL
);
CREATE INDEX backstory_synced_by_file ON backstory_synced (file);
CREATE INDEX backstory_synced_waiting ON backstory_synced (entry_id) WHERE waiting = 1;
CREATE INDEX backstory_synced_changed ON backstory_synced (entry_id) WHERE changed = 1;
"""
_NOTICE = "UPDATE backstory_synced SET changed = 1 WHERE entry_id = {} AND changed = 0;"
_SYNC_TRIGGERS = {
    "UPDATE ON memory_journal": _NOTICE.format("new.id"),
    # The sqlite3 shell leaves foreign keys off.
    "DELETE ON memory_journal": "DELETE FROM backstory_synced WHERE entry_id = old.id;",
    "DELETE ON backstory_versions": _NOTICE.format("old.entry_id"),
    **{
        f"{event} ON {table}": _NOTICE.format(f"{row}.{column}")
        for event, row in (("INSERT", "new"), ("DELETE", "old"))
        for table, column in (
            ("relationships", "from_entry_id"),
            ("backstory_attachments", "entry_id"),
            ("backstory_collections", "entry_id"),
        )
    },
}


def create_format_2(db: Database, types: ColumnTypes) -> None:
    for statements in (
        _VERSIONS,
        _PROJECTS,
        _SPOKEN_TURNS,
        _WORDS_BY_PROJECT,
        _SYNC,
    ):
        db.run(statements.format(**types._asdict()))
    for event, action in _SYNC_TRIGGERS.items():
        name = f"backstory_sync_{event.lower().replace(' ', '_')}"
        db.run(types.trigger.format(name=name, event=event, action=action))
    moved = "UPDATE OF project ON memory_journal"
    db.run(types.trigger.format(name="backstory_moved", event=moved, action=_COUNT_AGAIN))
    Vocabulary(db).recount()
