"""One journal's tables, whichever database holds them."""

from collections.abc import Iterator
from contextlib import contextmanager

from backstory.store.agreement import Agreement
from backstory.store.attachments import Attachments
from backstory.store.collections import Collections
from backstory.store.database import Database
from backstory.store.entries import Entries
from backstory.store.finder import Finder
from backstory.store.links import Links
from backstory.store.metadata import Metadata
from backstory.store.projects import Projects
from backstory.store.sources import Sources
from backstory.store.tags import Tags
from backstory.store.tallies import Tallies
from backstory.store.threads import Threads
from backstory.store.upkeep import Upkeep, read_only_refusal
from backstory.store.vectors import Vectors
from backstory.store.versions import Versions
from backstory.store.vocabulary import Vocabulary
from backstory.store.words import Words


class Store:
    def __init__(self, db: Database, finder: Finder, upkeep: Upkeep) -> None:
        self.db = db
        self.finder = finder
        self.upkeep = upkeep
        # A copy in memory of a journal that was opened read-only.
        self.is_stand_in = False
        self.tags = Tags(db)
        self.entries = Entries(db, self.tags)
        self.links = Links(db)
        self.threads = Threads(db)
        self.versions = Versions(db)
        self.attachments = Attachments(db)
        self.collections = Collections(db)
        self.projects = Projects(db)
        self.sources = Sources(db)
        self.metadata = Metadata(db)
        self.vocabulary = Vocabulary(db)
        self.words = Words(db, self.vocabulary, self.attachments)
        self.vectors = Vectors(db)
        self.tallies = Tallies(db)
        self.agreement = Agreement(db)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction whose entries can be found by keyword the moment it commits."""
        with self.db.writing():
            yield
            self.words.catch_up()

    def require_writable(self) -> None:
        """For work that goes round the database, such as replacing or deleting its files."""
        if self.db.read_only or self.is_stand_in:
            raise read_only_refusal()

    def close(self) -> None:
        self.db.close()
