import sqlite3
from contextlib import closing

import pytest

from backstory.errors import InvalidInput
from backstory.model import DraftLink
from backstory.sources.detect import read_path

OLDEST_JOURNAL = """
PRAGMA journal_mode = WAL;
CREATE TABLE memory_journal (id INTEGER PRIMARY KEY, entry_type, content, timestamp, is_personal);
INSERT INTO memory_journal VALUES (3, 'bug_fix', 'Fixed it', '2025-10-04 16:45:30', 0);
"""
LATER_ADDITIONS = """
ALTER TABLE memory_journal ADD workspace_id;
INSERT INTO memory_journal VALUES (5, 'daydream', 'Broke it', '2025-10-05 08:00:00', 1, 'home');
CREATE TABLE tags (id, name);
CREATE TABLE entry_tags (entry_id, tag_id);
CREATE TABLE relationships (id, from_entry_id, to_entry_id, relationship_type, description);
INSERT INTO tags VALUES (1, 'a, b');
INSERT INTO entry_tags VALUES (3, 1);
INSERT INTO relationships VALUES (1, 3, 5, 'resolved', 'why'), (2, 3, 99, 'caused', NULL);
"""
MEMORIES = """
CREATE TABLE memories (id, owner, repo, type, title, content, importance, folder, created_at,
                       updated_at, supersedes, status, is_global, tags, metadata);
INSERT INTO memories VALUES
 ('a', 'Acme', 'App', 'decision', 'Queue', 'Use polling', 4, 'src/jobs', '2026-01-01', '2026-01-02',
  NULL, 'archived', 0, '["jobs"]', '{"ticket": 7}'),
 ('b', 'Acme', 'App', 'task_archive', 'Done', 'Use events', 2, NULL, '2026-01-02', '2026-01-02',
  'a', 'active', 1, NULL, '{"importance": "mine"}'),
 ('c', '', 'app', 'pattern', 'Old', 'Dropped', 1, NULL, '2026-01-03', '2026-01-04',
  NULL, 'archived', 0, '[]', NULL);
CREATE TABLE memories_archive (id, repo, type, content, created_at, archived_at);
INSERT INTO memories_archive VALUES ('d', 'app', 'mistake', 'Expired', '2025-01-01', '2025-02-01');
"""


@pytest.fixture
def database(tmp_path):
    def database(script):
        with closing(sqlite3.connect(tmp_path / "source")) as connection:
            connection.executescript(script)
        return tmp_path / "source"

    return database


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_oldest_journal_is_read_and_left_as_it_was(database, tmp_path):
    path = database(OLDEST_JOURNAL)
    before = contents(tmp_path)
    (draft,) = read_path(path)
    assert (draft.number, draft.content, draft.is_personal) == (3, "Fixed it", False)
    assert contents(tmp_path) == before
    assert list(before) == ["source"]


def test_rows_still_in_the_write_ahead_log_are_read(database, tmp_path):
    path = database(OLDEST_JOURNAL)
    with closing(sqlite3.connect(path)) as running:
        running.executescript(LATER_ADDITIONS)
        before = contents(tmp_path)
        assert [draft.number for draft in read_path(path)] == [3, 5]
        assert contents(tmp_path) == before


def test_tags_links_and_what_later_versions_added_are_kept(database):
    fixed, broke = read_path(database(OLDEST_JOURNAL + LATER_ADDITIONS))
    assert (fixed.tags, fixed.links) == (("a, b",), [DraftLink("5", "resolved", "why")])
    assert broke.entry_type == "other"
    assert broke.metadata == {"workspace_id": "home", "entry_type": "daydream"}


def test_memories_keep_title_scope_importance_and_fate(database):
    old, new, dropped, expired = read_path(database(MEMORIES))
    assert (old.title, old.content, old.entry_type) == ("Queue", "Use polling", "project_decision")
    assert (old.project, old.files, old.tags) == ("acme/app", ("src/jobs",), ("jobs",))
    assert old.metadata["scope"] == {"owner": "Acme", "repo": "App", "folder": "src/jobs"}
    assert (old.metadata["importance"], old.metadata["ticket"]) == (4, 7)
    assert (old.superseded_by, old.superseded_at, old.deleted_at) == ("b", "2026-01-02", None)
    assert (new.project, new.entry_type, new.metadata["type"]) == (None, "other", "task_archive")
    assert (new.metadata["importance"], new.metadata["metadata"]) == (2, {"importance": "mine"})
    assert (dropped.deleted_at, expired.deleted_at) == ("2026-01-04", "2025-02-01")


def test_another_kind_of_database_is_refused(database):
    with pytest.raises(InvalidInput, match="not a journal"):
        list(read_path(database("CREATE TABLE invoices (id)")))


def test_a_truncated_database_is_refused(database):
    path = database(OLDEST_JOURNAL + LATER_ADDITIONS)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InvalidInput, match="cannot be read"):
        list(read_path(path))
