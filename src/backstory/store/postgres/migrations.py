"""Bringing a database to the current format, or refusing it untouched."""

from collections.abc import Callable
from functools import partial

from backstory.errors import Misconfigured, PermissionDenied, StorageError
from backstory.store.format_2 import ColumnTypes, create_format_2
from backstory.store.postgres.database import PostgresDatabase
from backstory.store.postgres.format_1 import create_format_1
from backstory.store.postgres.maintenance import OWN_TABLES

# Text is compared byte by byte, as SQLite does.
_TYPES = ColumnTypes(
    text='TEXT COLLATE "C"',
    integer="BIGINT",
    blob="BYTEA",
    keyed="WITH (fillfactor = 80)",
    trigger="""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
        SET search_path FROM CURRENT AS $$ BEGIN {action} RETURN NULL; END $$;
        CREATE TRIGGER {name} AFTER {event} FOR EACH ROW EXECUTE FUNCTION {name}()""",
)
# Migration n turns format n - 1 into format n. A released one never changes.
MIGRATIONS: tuple[Callable[[PostgresDatabase], None], ...] = (
    create_format_1,
    partial(create_format_2, types=_TYPES),
)
FORMAT_VERSION = len(MIGRATIONS)
_MIGRATION_LOCK = int.from_bytes(b"Bkst")
# The first with iterative scans.
_OLDEST_PGVECTOR = (0, 8)


def migrate(db: PostgresDatabase) -> None:
    if (version := format_version(db)) == FORMAT_VERSION:
        return
    if db.read_only and not version:
        raise PermissionDenied(
            f"{db.location} holds no journal, and is open read-only.",
            "Open it once without the read-only setting.",
        )
    try:
        _migrate(db)
    except PermissionDenied:
        if not version:
            raise
        sql = "SELECT relowner::regrole::text FROM pg_class WHERE oid = 'memory_journal'::regclass"
        raise PermissionDenied(
            f"The journal {db.location} has format {version}, and this connection may not "
            f"migrate it to format {FORMAT_VERSION}.",
            f"Its owner, the role {db.value(sql)}, must open it once with this version of "
            "Backstory, without the read-only setting.",
        ) from None


def _migrate(db: PostgresDatabase) -> None:
    with db.transaction():
        db.run("SELECT pg_advisory_xact_lock(?)", (_MIGRATION_LOCK,))
        # Read again: another server may have got there first.
        if version := format_version(db):
            db.run("LOCK TABLE backstory_journal IN EXCLUSIVE MODE")
        else:
            _check_fit_for_a_journal(db)
            _enable_pgvector(db)
        before = db.column(OWN_TABLES) if version else []
        for migration in MIGRATIONS[version:]:
            migration(db)
        _share_new_tables(db, before)
        db.run("UPDATE backstory_journal SET format = ?", (FORMAT_VERSION,))


def _share_new_tables(db: PostgresDatabase, before: list[int]) -> None:
    """Grant on each new table whatever is granted on the entries."""
    for statement in db.column(
        f"""SELECT format('GRANT %s ON %s TO %s', privilege_type, new.oid::regclass,
                          CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
            FROM ({OWN_TABLES}) new, pg_class entries, aclexplode(entries.relacl)
            WHERE entries.oid = 'memory_journal'::regclass AND new.oid NOT IN ?""",
        (before,),
    ):
        db.run(statement)


def format_version(db: PostgresDatabase) -> int:
    """0 where there is no journal yet."""
    if not _tables_among(db, ["backstory_journal"]):
        return 0
    version = int(db.value("SELECT format FROM backstory_journal"))
    if version > FORMAT_VERSION:
        raise StorageError(
            f"The journal {db.location} has format {version}, which is newer than the "
            f"format {FORMAT_VERSION} that this Backstory reads.",
            "Upgrade Backstory. The database was left as it is.",
        )
    return version


def _tables_among(db: PostgresDatabase, names: list[str]) -> list[str]:
    # Not to_regclass, whose cache can miss a table that another session has just made.
    return db.column(
        """SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
           WHERE c.relname IN ? AND n.nspname = ANY(current_schemas(false)) ORDER BY 1""",
        (names,),
    )


def _check_fit_for_a_journal(db: PostgresDatabase) -> None:
    names = ["memory_journal", "tags", "entry_tags", "relationships", "embeddings"]
    if taken := _tables_among(db, names):
        raise StorageError(
            f"{db.location} is not a journal, and has tables of its own named {', '.join(taken)}.",
            "Give the journal a database to itself. This one was left as it is.",
        )
    if (encoding := db.value("SHOW server_encoding")) != "UTF8":
        raise Misconfigured(
            f"{db.location} has the encoding {encoding}, which cannot hold all text.",
            "Make a database with `createdb --encoding=UTF8 --template=template0`.",
        )


def _enable_pgvector(db: PostgresDatabase) -> None:
    version = db.value(
        """SELECT COALESCE(installed_version, default_version) FROM pg_available_extensions
           WHERE name = 'vector'"""
    )
    if not version or tuple(map(int, version.split(".")[:2])) < _OLDEST_PGVECTOR:
        found = f"pgvector {version}" if version else "no pgvector"
        raise Misconfigured(
            f"The server of {db.location} has {found}.",
            "Install pgvector 0.8 or later there. After an upgrade, run "
            "`ALTER EXTENSION vector UPDATE`.",
        )
    try:
        # Not in the journal's own schema, which could not then be dropped without harm to others.
        db.run("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    except PermissionDenied:
        raise Misconfigured(
            f"pgvector is not enabled in {db.location}, and this role may not enable it.",
            "Have a superuser run `CREATE EXTENSION vector` in that database.",
        ) from None
