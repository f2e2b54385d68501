"""Where the behavioural tests keep their journals."""

import os
from contextlib import closing

import pytest

from backstory.opening import open_store
from backstory.store.postgres.maintenance import emptied, scratch_schema
from support.requirements import unavailable


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """The path or URL of an empty journal, once for each kind of store."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_location")
    return str(tmp_path / "journal.db")


@pytest.fixture(scope="session")
def postgres_server():
    """The URL of a server on which the tests may create schemas, databases and roles."""
    url = os.environ.get("BACKSTORY_TEST_POSTGRES")
    if not url:
        unavailable("no PostgreSQL: set BACKSTORY_TEST_POSTGRES to a scratch server's admin URL")
    return url


@pytest.fixture
def postgres_location(_reused_journal):
    """The URL of an empty journal. A test that alters its tables takes `postgres_schema`."""
    url, db = _reused_journal
    with db.writing():
        with emptied(db):
            db.run(
                """DELETE FROM backstory_space; DELETE FROM backstory_metadata;
                   DELETE FROM backstory_access_tokens;
                   SELECT setval('relationships_id_seq', 1, false)"""
            )
        db.run("UPDATE backstory_journal SET highest_deleted_id = 0")
    return url


@pytest.fixture
def postgres_schema(postgres_server):
    """The URL of a new schema that holds nothing yet."""
    with scratch_schema(postgres_server) as url:
        yield url


@pytest.fixture(scope="session")
def _reused_journal(postgres_server):
    """Emptying the tables takes a fraction of the time that creating them does."""
    with scratch_schema(postgres_server) as url, closing(open_store(url)) as store:
        yield url, store.db
