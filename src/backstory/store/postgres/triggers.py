"""Format 1's triggers: they queue what any program writes, and derive pgvector's rows.

There is no change log as on SQLite, because no server keeps a copy of the index to refresh.
"""

from backstory.store.postgres.database import PostgresDatabase

# So that they also work from a session with another search path.
_FUNCTION = "LANGUAGE plpgsql SET search_path FROM CURRENT"

_NUMBERING = f"""
CREATE FUNCTION backstory_last_entry_id() RETURNS BIGINT {_FUNCTION} AS $$ BEGIN
    RETURN (SELECT greatest(highest_deleted_id, (SELECT max(id) FROM memory_journal))
            FROM backstory_journal);
END $$;
ALTER TABLE memory_journal ALTER id SET DEFAULT backstory_last_entry_id() + 1;
"""


def _queue(row: str) -> str:
    return f"INSERT INTO backstory_unindexed VALUES ({row}) ON CONFLICT DO NOTHING;"


_FORGET = """DELETE FROM embeddings WHERE entry_id = old.id;
             DELETE FROM backstory_tokens WHERE entry_id = old.id;"""
_TEXT_CHANGED = " OR ".join(
    f"new.{column} IS DISTINCT FROM old.{column}"
    for column in ("id", "content", "title", "content_type", "deleted_at")
)
# get_byte reads 0 to 255, and the bytes are signed.
_SPLIT_INTO_PASSAGES = """
    INSERT INTO backstory_passages
    SELECT new.entry_id, ARRAY(SELECT (get_byte(passage, i) # 128) - 128
                               FROM generate_series(0, length(passage) - 1) i)
    FROM (SELECT substring(new.embedding FROM start FOR dimensions) AS passage
          FROM backstory_space, generate_series(1, length(new.embedding), dimensions) start
          OFFSET 0) passages;"""
_DROP_PASSAGES = "DELETE FROM backstory_passages WHERE entry_id = old.entry_id;"
_RESIZE = """
    TRUNCATE backstory_passages;
    IF new.dimensions <> (SELECT atttypmod FROM pg_attribute
                          WHERE attrelid = 'backstory_passages'::regclass AND attname = 'vector')
    THEN EXECUTE 'ALTER TABLE backstory_passages ALTER vector TYPE PGVECTOR.halfvec('
                 || new.dimensions || ')';
    END IF;"""

_TRIGGERS = {
    "entry_added": ("INSERT ON memory_journal FOR EACH ROW", _queue("new.id")),
    "text_changed": (
        f"UPDATE ON memory_journal FOR EACH ROW WHEN ({_TEXT_CHANGED})",
        _FORGET + _queue("old.id") + _queue("new.id"),
    ),
    "files_changed": ("UPDATE OF files ON memory_journal FOR EACH ROW", _queue("new.id")),
    "entries_removed": (
        "DELETE ON memory_journal REFERENCING OLD TABLE AS gone",
        """DELETE FROM backstory_tokens WHERE entry_id IN (SELECT id FROM gone);
           INSERT INTO backstory_unindexed SELECT id FROM gone ON CONFLICT DO NOTHING;
           UPDATE backstory_journal
           SET highest_deleted_id = greatest(highest_deleted_id, (SELECT max(id) FROM gone));""",
    ),
    "attached": ("INSERT ON backstory_attachments FOR EACH ROW", _queue("new.entry_id")),
    "detached": ("DELETE ON backstory_attachments FOR EACH ROW", _queue("old.entry_id")),
    "vectors_added": ("INSERT ON embeddings FOR EACH ROW", _SPLIT_INTO_PASSAGES),
    "vectors_changed": ("UPDATE ON embeddings FOR EACH ROW", _DROP_PASSAGES + _SPLIT_INTO_PASSAGES),
    "vectors_removed": ("DELETE ON embeddings FOR EACH ROW", _DROP_PASSAGES),
    "space_started": ("INSERT ON backstory_space FOR EACH ROW", _RESIZE),
}


def create_triggers(db: PostgresDatabase) -> None:
    db.run(_NUMBERING)
    for name, (event, action) in _TRIGGERS.items():
        db.run(
            f"""CREATE FUNCTION backstory_{name}() RETURNS trigger {_FUNCTION}
                AS $$ BEGIN {action.replace("PGVECTOR", db.pgvector)} RETURN NULL; END $$;
                CREATE TRIGGER backstory_{name} AFTER {event} EXECUTE FUNCTION backstory_{name}()"""
        )
