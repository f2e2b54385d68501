"""Files shaped like memory-journal-mcp's, and that tool's ways of using them."""

from contextlib import closing, contextmanager

import apsw

_ENTRY_KEY = "INTEGER NOT NULL REFERENCES memory_journal(id) ON DELETE CASCADE"
_FIRST_TABLES = f"""
CREATE TABLE memory_journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT, entry_type TEXT NOT NULL, content TEXT NOT NULL,
    timestamp TEXT DEFAULT CURRENT_TIMESTAMP, is_personal INTEGER DEFAULT 1,
    significance_type TEXT, auto_context TEXT);
CREATE TABLE tags (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE NOT NULL, usage_count INTEGER DEFAULT 0);
CREATE TABLE entry_tags (
    entry_id {_ENTRY_KEY}, tag_id INTEGER NOT NULL REFERENCES tags(id) ON DELETE CASCADE,
    PRIMARY KEY (entry_id, tag_id));
CREATE TABLE embeddings (entry_id INTEGER PRIMARY KEY, embedding BLOB, model_name TEXT);
INSERT INTO memory_journal (id, entry_type, content, timestamp) VALUES
    (3, 'bug_fix', 'The walrus importer dropped rows', '2025-10-04 16:45:30'),
    (7, 'research', 'Compared two queue brokers', '2025-10-05T08:00:00.000Z'),
    (8, 'other', 'A scrapped thought about llamas', '2025-10-06T08:00:00.000Z');
INSERT INTO tags VALUES (1, 'import', NULL), (2, 'bug', 1);
INSERT INTO entry_tags VALUES (3, 2), (3, 1);
INSERT INTO embeddings VALUES (3, zeroblob(1536), 'all-MiniLM-L6-v2');
"""
_LINKS_AND_DELETION = f"""
ALTER TABLE memory_journal ADD COLUMN deleted_at TEXT;
CREATE TABLE relationships (
    id INTEGER PRIMARY KEY AUTOINCREMENT, from_entry_id {_ENTRY_KEY}, to_entry_id {_ENTRY_KEY},
    relationship_type TEXT NOT NULL, description TEXT, created_at TEXT DEFAULT CURRENT_TIMESTAMP);
INSERT INTO relationships (from_entry_id, to_entry_id, relationship_type) VALUES (7, 3, 'caused');
"""
_SOFT_DELETE = "UPDATE memory_journal SET deleted_at = '2025-10-07T00:00:00.000Z' WHERE id = 8;"
_INDEX = "INSERT INTO {0} (rowid, content) VALUES (new.id, new.content);"
_UNINDEX = (
    "INSERT INTO fts_content (fts_content, rowid, content) VALUES ('delete', old.id, old.content);"
)
_OWN_COPY_INDEX = f"""
CREATE VIRTUAL TABLE memory_journal_fts USING fts5(content, tokenize = 'porter unicode61');
INSERT INTO memory_journal_fts (rowid, content) SELECT id, content FROM memory_journal;
CREATE TRIGGER memory_journal_ai AFTER INSERT ON memory_journal
    BEGIN {_INDEX.format("memory_journal_fts")} END;
CREATE TRIGGER memory_journal_au AFTER UPDATE ON memory_journal
    BEGIN UPDATE memory_journal_fts SET content = new.content WHERE rowid = new.id; END;
CREATE TRIGGER memory_journal_ad AFTER DELETE ON memory_journal
    BEGIN DELETE FROM memory_journal_fts WHERE rowid = old.id; END;
"""
# What version 7 runs at every start.
START_UP = f"""
CREATE VIRTUAL TABLE IF NOT EXISTS fts_content USING fts5(
    content, content = memory_journal, content_rowid = id, tokenize = 'porter unicode61');
CREATE TRIGGER IF NOT EXISTS fts_content_ai AFTER INSERT ON memory_journal
    BEGIN {_INDEX.format("fts_content")} END;
CREATE TRIGGER IF NOT EXISTS fts_content_au AFTER UPDATE OF content ON memory_journal
    BEGIN {_UNINDEX} {_INDEX.format("fts_content")} END;
CREATE TRIGGER IF NOT EXISTS fts_content_ad AFTER DELETE ON memory_journal BEGIN {_UNINDEX} END;
CREATE TRIGGER IF NOT EXISTS fts_content_soft_delete AFTER UPDATE OF deleted_at ON memory_journal
    WHEN new.deleted_at IS NOT NULL AND old.deleted_at IS NULL BEGIN {_UNINDEX} END;
"""
_VERSION_7 = f"""{_FIRST_TABLES}{_LINKS_AND_DELETION}{START_UP}
INSERT INTO fts_content (fts_content) VALUES ('rebuild'); {_SOFT_DELETE}"""
_LATER = """
ALTER TABLE memory_journal ADD COLUMN is_archived INTEGER DEFAULT 0;
ALTER TABLE memory_journal ADD COLUMN workspace_id TEXT NOT NULL DEFAULT 'default';
CREATE TABLE entry_revisions (id INTEGER PRIMARY KEY, entry_id INTEGER, content TEXT);
CREATE TABLE pins (pinned INTEGER REFERENCES memory_journal(id), note TEXT);
CREATE TABLE analytics_snapshots (id INTEGER PRIMARY KEY, data TEXT NOT NULL);
INSERT INTO entry_revisions VALUES (1, 3, 'The walrus importer, first draft'), (2, 7, 'Brokers');
INSERT INTO pins VALUES (3, 'walrus again');
INSERT INTO analytics_snapshots (data)
    VALUES ('{"top": [{"id": 3, "preview": "The walrus"}]}'), ('not JSON');
"""
CORRUPTIONS = {
    "emptied": "INSERT INTO fts_content (fts_content) VALUES ('delete-all');",
    "garbled": "UPDATE fts_content_data SET block = x'ffffffffffffffffffff';",
    "gutted": "DELETE FROM fts_content_data;",
    "unopenable": "DELETE FROM fts_content_config;",
}
VARIANTS = {
    "first": _FIRST_TABLES,
    "documented": _FIRST_TABLES + _LINKS_AND_DELETION + _OWN_COPY_INDEX + _SOFT_DELETE,
    "version_7": _VERSION_7,
    "later": _VERSION_7 + _LATER,
    **dict.fromkeys(CORRUPTIONS, _VERSION_7),
}


@contextmanager
def other_program(path):
    with closing(apsw.Connection(str(path))) as connection:
        connection.set_busy_timeout(10_000)
        connection.pragma("foreign_keys", True)
        yield connection


def sql(path, statements, parameters=()):
    with other_program(path) as connection:
        return connection.execute(statements, parameters).fetchall()


def old_file(path, variant="version_7", then=""):
    sql(path, f"PRAGMA journal_mode = WAL; BEGIN; {VARIANTS[variant]} {then}; COMMIT")
    sql(path, CORRUPTIONS.get(variant, ""))
    return path


def old_search(path, word, index="fts_content"):
    """What its keyword index finds, once that has passed its own check."""
    sql(path, f"INSERT INTO {index} ({index}) VALUES ('integrity-check')")
    return [row[0] for row in sql(path, f"SELECT rowid FROM {index}(?) ORDER BY 1", (word,))]
