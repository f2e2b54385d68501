"""One journal's tables, whichever database holds them."""

from collections.abc import Iterator
from contextlib import contextmanager

from backstory.store.access_tokens import AccessTokens
from backstory.store.backups import Backups
from backstory.store.conversations import Conversations
from backstory.store.database import Database, Finder, read_only_refusal
from backstory.store.details import Attachments, Collections, Links, Redaction, Tags, Versions
from backstory.store.entries import EntryTable
from backstory.store.erasure import Erasure
from backstory.store.maintenance import IndexCheck, Maintenance
from backstory.store.metadata import Metadata, SnapshotTable
from backstory.store.projects import ProjectNames
from backstory.store.reports import Browsing, KeptPairs, Outline, Tallies
from backstory.store.sources import CommitTable, Documents, Sources
from backstory.store.sync import SyncState
from backstory.store.vectors import Vectors
from backstory.store.words import Vocabulary, Words


class Store:
    def __init__(self, db: Database, finder: Finder, maintenance: Maintenance) -> None:
        self.db = db
        self.finder = finder
        self.maintenance = maintenance
        # Opened read-only, or without the right to write, even if `db` is a copy in memory.
        self.is_protected = db.read_only
        self.tags = Tags(db)
        self.entries = EntryTable(db, self.tags)
        self.links = Links(db)
        self.commits = CommitTable(db)
        self.conversations = Conversations(db)
        self.versions = Versions(db)
        self.attachments = Attachments(db)
        self.collections = Collections(db)
        self.redaction = Redaction(db)
        self.projects = ProjectNames(db)
        self.sources = Sources(db)
        self.erasure = Erasure(db)
        self.documents = Documents(db)
        self.sync = SyncState(db)
        self.metadata = Metadata(db)
        self.vocabulary = Vocabulary(db)
        self.words = Words(db, self.vocabulary, self.attachments)
        self.vectors = Vectors(db)
        self.tallies = Tallies(db)
        self.browsing = Browsing(db)
        self.outline = Outline(db)
        self.kept_pairs = KeptPairs(db)
        self.sightings = SnapshotTable(db)
        self.access_tokens = AccessTokens(db)
        self.index_check = IndexCheck(db)

    @property
    def backups(self) -> Backups:
        return self.maintenance.backups()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A write transaction that updates the keyword index before it commits."""
        with self.db.writing():
            yield
            self.words.catch_up()

    def require_writable(self) -> None:
        """For work that bypasses the database, such as replacing or deleting its files."""
        if self.is_protected:
            raise read_only_refusal()

    def close(self) -> None:
        self.db.close()
