"""A temporary schema, where a journal can be tried without touching the database's own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import quote, urlencode
from uuid import uuid4

from backstory.store.postgres.address import connection_settings
from backstory.store.postgres.database import PostgresDatabase


@contextmanager
def scratch_schema(url: str) -> Iterator[str]:
    """A URL from which only the new schema can be seen."""
    schema = f"backstory_scratch_{uuid4().hex}"
    settings = connection_settings(url)
    settings["options"] = f"{settings.get('options', '')} -csearch_path={schema}".strip()
    with closing(PostgresDatabase(url)) as db:
        db.run(f"CREATE SCHEMA {schema}")
        try:
            yield f"postgresql://?{urlencode(settings, quote_via=quote)}"
        finally:
            db.run(f"DROP SCHEMA {schema} CASCADE")
