"""Format 1, which is released and never changes: memory-journal-mcp's tables, and ours.

Ours carry a prefix, so that they cannot collide with any that tool adds later.
"""

from backstory.store.database import Database
from backstory.store.sqlite.drop_in import add_column

_OWNED = "entry_id INTEGER NOT NULL REFERENCES memory_journal(id) ON DELETE CASCADE"

_SHARED_TABLES = f"""
CREATE TABLE IF NOT EXISTS memory_journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    entry_type TEXT NOT NULL,
    content TEXT NOT NULL,
    timestamp TEXT DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE IF NOT EXISTS tags (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT UNIQUE NOT NULL,
    usage_count INTEGER DEFAULT 0
);
CREATE TABLE IF NOT EXISTS entry_tags (
    {_OWNED},
    tag_id INTEGER NOT NULL REFERENCES tags(id) ON DELETE CASCADE,
    PRIMARY KEY (entry_id, tag_id)
);
CREATE TABLE IF NOT EXISTS relationships (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    from_{_OWNED},
    to_{_OWNED},
    relationship_type TEXT NOT NULL,
    description TEXT,
    created_at TEXT DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE IF NOT EXISTS embeddings (
    entry_id INTEGER PRIMARY KEY REFERENCES memory_journal(id) ON DELETE CASCADE,
    embedding BLOB NOT NULL,
    model_name TEXT NOT NULL
);
"""

_ENTRY_COLUMNS = {
    "is_personal": "INTEGER DEFAULT 1",
    "significance_type": "TEXT",
    "auto_context": "TEXT",
    "deleted_at": "TEXT",
    "project_number": "INTEGER",
    "project_owner": "TEXT",
    "issue_number": "INTEGER",
    "issue_url": "TEXT",
    "pr_number": "INTEGER",
    "pr_url": "TEXT",
    "pr_status": "TEXT",
    "workflow_run_id": "INTEGER",
    "workflow_name": "TEXT",
    "workflow_status": "TEXT",
    "uuid": "TEXT",
    "title": "TEXT",
    "content_type": "TEXT NOT NULL DEFAULT 'note'",
    "project": "TEXT",
    "thread": "TEXT",
    "author": "TEXT",
    "role": "TEXT",
    "files": "TEXT",
    "metadata": "TEXT",
    "version": "INTEGER NOT NULL DEFAULT 1",
    "updated_at": "TEXT",
    "superseded_by": "INTEGER",
    "superseded_at": "TEXT",
    "origin": "TEXT",
    "source_id": "TEXT",
    "source_digest": "TEXT",
}

# Indexes on columns that are mostly NULL leave those rows out.
_SPARSE_INDEXES = {
    "idx_memory_journal_deleted": "deleted_at",
    "idx_memory_journal_project": "project_number",
    "idx_memory_journal_issue_number": "issue_number",
    "idx_memory_journal_pr_number": "pr_number",
    "idx_memory_journal_workflow_run_id": "workflow_run_id",
    "backstory_by_pr_status": "pr_status",
    "backstory_by_significance": "significance_type",
    "backstory_by_author": "author",
    "backstory_by_thread": "thread, timestamp",
    "backstory_by_successor": "superseded_by",
    "backstory_by_superseding": "superseded_at",
}

_OWN_TABLES = f"""
CREATE INDEX IF NOT EXISTS idx_memory_journal_timestamp ON memory_journal(timestamp);
CREATE INDEX IF NOT EXISTS idx_memory_journal_type ON memory_journal(entry_type);
CREATE INDEX IF NOT EXISTS idx_memory_journal_personal ON memory_journal(is_personal);
CREATE INDEX IF NOT EXISTS idx_entry_tags_tag ON entry_tags(tag_id);
CREATE INDEX IF NOT EXISTS idx_relationships_from ON relationships(from_entry_id);
CREATE INDEX IF NOT EXISTS idx_relationships_to ON relationships(to_entry_id);
CREATE INDEX backstory_by_content_type ON memory_journal(content_type, timestamp);
CREATE INDEX backstory_by_project ON memory_journal(project);
CREATE UNIQUE INDEX backstory_by_uuid ON memory_journal(uuid);
CREATE UNIQUE INDEX backstory_by_source ON memory_journal(source_id, origin)
    WHERE source_id IS NOT NULL;

CREATE TABLE backstory_metadata (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE backstory_versions (
    {_OWNED},
    version INTEGER NOT NULL,
    replaced_at TEXT NOT NULL,
    change TEXT NOT NULL,
    fields TEXT NOT NULL,
    PRIMARY KEY (entry_id, version)
);
CREATE INDEX backstory_versions_by_time ON backstory_versions(replaced_at);
CREATE TABLE backstory_attachments (
    {_OWNED},
    name TEXT NOT NULL,
    media_type TEXT,
    created_at TEXT NOT NULL,
    is_text INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (entry_id, name)
);
CREATE TABLE backstory_collections (name TEXT NOT NULL, {_OWNED}, PRIMARY KEY (name, entry_id));
CREATE INDEX backstory_collections_by_entry ON backstory_collections(entry_id);
CREATE TABLE backstory_aliases (name TEXT PRIMARY KEY, family TEXT NOT NULL);
CREATE TABLE backstory_checkouts (
    git_folder TEXT PRIMARY KEY, project TEXT NOT NULL, root_commit TEXT
);
CREATE TABLE backstory_checkpoints (
    origin TEXT NOT NULL, name TEXT NOT NULL, state TEXT NOT NULL, PRIMARY KEY (origin, name)
);
CREATE TABLE backstory_tombstones (digest TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE backstory_access_tokens (
    digest TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    access TEXT NOT NULL,
    created_at TEXT NOT NULL,
    revoked_at TEXT
);

CREATE TABLE backstory_words (
    entry_id INTEGER PRIMARY KEY, length INTEGER NOT NULL, words TEXT NOT NULL
);
CREATE VIRTUAL TABLE backstory_fts USING fts5(
    words, content = backstory_words, content_rowid = entry_id, columnsize = 0,
    tokenize = "ascii tokenchars '_'"
);
CREATE VIRTUAL TABLE backstory_occurrences USING fts5vocab(backstory_fts, instance);
CREATE TABLE backstory_vocabulary (
    word TEXT PRIMARY KEY, stem TEXT, entries INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX backstory_vocabulary_by_stem ON backstory_vocabulary(stem) WHERE stem IS NOT NULL;
CREATE TABLE backstory_totals (entries INTEGER NOT NULL, length INTEGER NOT NULL);
INSERT INTO backstory_totals VALUES (0, 0);
CREATE TABLE backstory_files (
    entry_id INTEGER NOT NULL,
    path TEXT NOT NULL,
    name TEXT NOT NULL,
    mentioned INTEGER NOT NULL,
    PRIMARY KEY (entry_id, path)
) WITHOUT ROWID;
CREATE INDEX backstory_files_by_path ON backstory_files(path);
CREATE INDEX backstory_files_by_name ON backstory_files(name);
CREATE TABLE backstory_space (
    model TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    dimensions INTEGER NOT NULL,
    rotation BLOB NOT NULL
);
CREATE TABLE backstory_tokens (
    entry_id INTEGER PRIMARY KEY, layout BLOB NOT NULL, bits BLOB NOT NULL
);

CREATE TABLE backstory_unindexed (entry_id INTEGER PRIMARY KEY);
CREATE TABLE backstory_unembedded (
    entry_id INTEGER PRIMARY KEY, claimed_until REAL NOT NULL DEFAULT 0
);
CREATE TABLE backstory_changes (
    position INTEGER PRIMARY KEY AUTOINCREMENT, entry_id INTEGER NOT NULL
);

-- Older memory-journal-mcp files hold vectors in another form; the backup keeps them.
DELETE FROM embeddings;
UPDATE tags SET usage_count = (SELECT count(*) FROM entry_tags WHERE tag_id = tags.id)
    WHERE usage_count IS NULL;
-- That tool lists an entry's tags by tag id, and Backstory by rowid.
UPDATE entry_tags SET rowid = -rowid;
UPDATE entry_tags SET rowid = place FROM (
    SELECT rowid AS was, row_number() OVER (ORDER BY entry_id, tag_id) AS place FROM entry_tags
) WHERE entry_tags.rowid = was;
INSERT INTO backstory_unindexed SELECT id FROM memory_journal;
"""


def _log(entry_id: str) -> str:
    return f"INSERT INTO backstory_changes (entry_id) VALUES ({entry_id});"


def _queue(entry_id: str) -> str:
    # Not OR IGNORE, which the firing statement's own conflict clause would override.
    return f"""INSERT INTO backstory_unindexed SELECT {entry_id}
               WHERE NOT EXISTS (SELECT 1 FROM backstory_unindexed WHERE entry_id = {entry_id});"""


def _forget(entry_id: str) -> str:
    return f"""DELETE FROM embeddings WHERE entry_id = {entry_id};
               DELETE FROM backstory_tokens WHERE entry_id = {entry_id};"""


_TEXT_CHANGED = " OR ".join(
    f"new.{column} IS NOT old.{column}"
    for column in ("id", "content", "title", "content_type", "deleted_at")
)

# Plain SQL on plain tables, so that they also run in the sqlite3 shell and in other programs.
_TRIGGERS = {
    "entry_added": f"""AFTER INSERT ON memory_journal
        BEGIN {_forget("new.id")} {_queue("new.id")} {_log("new.id")} END""",
    "entry_changed": f"AFTER UPDATE ON memory_journal BEGIN {_log('new.id')} END",
    "text_changed": f"""AFTER UPDATE ON memory_journal WHEN {_TEXT_CHANGED}
        BEGIN {_forget("old.id")} {_queue("old.id")} {_queue("new.id")} END""",
    "files_changed": f"AFTER UPDATE OF files ON memory_journal BEGIN {_queue('new.id')} END",
    "entry_removed": f"""AFTER DELETE ON memory_journal
        BEGIN {_forget("old.id")} {_queue("old.id")} {_log("old.id")} END""",
    "tag_renamed": """AFTER UPDATE OF name ON tags BEGIN INSERT INTO backstory_changes (entry_id)
        SELECT entry_id FROM entry_tags WHERE tag_id = new.id; END""",
    "retagged": f"""AFTER UPDATE ON entry_tags
        BEGIN {_log("old.entry_id")} {_log("new.entry_id")} END""",
    "vectors_changed": f"AFTER UPDATE ON embeddings BEGIN {_log('new.entry_id')} END",
    "attached": f"AFTER INSERT ON backstory_attachments BEGIN {_queue('new.entry_id')} END",
    "detached": f"AFTER DELETE ON backstory_attachments BEGIN {_queue('old.entry_id')} END",
    **{
        f"{table.removeprefix('backstory_')}_{event.lower()}": (
            f"AFTER {event} ON {table} BEGIN {_log(f'{row}.entry_id')} END"
        )
        for table in ("entry_tags", "embeddings", "backstory_collections")
        for event, row in (("INSERT", "new"), ("DELETE", "old"))
    },
    "indexed": f"""AFTER INSERT ON backstory_words BEGIN {_log("new.entry_id")}
        INSERT INTO backstory_fts (rowid, words) VALUES (new.entry_id, new.words); END""",
    "unindexed": """AFTER DELETE ON backstory_words BEGIN INSERT INTO backstory_fts
        (backstory_fts, rowid, words) VALUES ('delete', old.entry_id, old.words); END""",
    # A reader that has fallen further behind than this reloads instead.
    "log_trimmed": """AFTER INSERT ON backstory_changes WHEN new.position % 1000 = 0
        BEGIN DELETE FROM backstory_changes WHERE position <= new.position - 20000; END""",
}


def create_format_1(db: Database) -> None:
    db.run(_SHARED_TABLES)
    for column, definition in _ENTRY_COLUMNS.items():
        add_column(db, column, definition)
    for name, columns in _SPARSE_INDEXES.items():
        first = columns.partition(",")[0]
        db.run(
            f"CREATE INDEX IF NOT EXISTS {name} ON memory_journal({columns}) "
            f"WHERE {first} IS NOT NULL"
        )
    db.run(_OWN_TABLES)
    for name, definition in _TRIGGERS.items():
        db.run(f"CREATE TRIGGER IF NOT EXISTS backstory_{name} {definition}")
