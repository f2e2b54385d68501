"""Opening a journal, and what its features work with: the stores, the place and the caller."""

import getpass
import os
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from backstory import settings
from backstory.checkout.drift import Checkout
from backstory.checkout.git import ask_git
from backstory.embedding.backfill import BackgroundEmbedding
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import Misconfigured
from backstory.journal.core.projects import Projects
from backstory.journal.core.team import Team
from backstory.store import open_store

if TYPE_CHECKING:
    from backstory.journal.staleness.landing import Tracker
    from backstory.journal.staleness.review import Review

# What a reply may spend on comparing hits with the checkout for the first time.
MARKING_SECONDS = 0.4


@dataclass(frozen=True, kw_only=True)
class Context:
    personal: EmbeddedStore
    team: Team | None
    projects: Projects
    author: str | None
    redact: bool
    default_project_number: int | None = None
    # The main journal is itself a team's, served to many: every write is shared and signed.
    serves_team: bool = False
    # Set in a view where the team's journal stands in for it. It alone may hold this clone's state.
    own: EmbeddedStore | None = None
    marking_seconds: float = field(default_factory=lambda: MARKING_SECONDS)
    # Where `ingest` deals only with what is urgent. It is set when the time for that is up.
    hurry: threading.Event | None = None
    # By the checkout's root. Every view of a journal shares them, for as long as it is open.
    checkouts: dict[Path, Checkout] = field(default_factory=dict)
    trackers: "dict[Path, Tracker]" = field(default_factory=dict)
    reviews: "dict[Path, Review]" = field(default_factory=dict)

    @property
    def checkout(self) -> Checkout:
        """Only inside a repository."""
        assert self.projects.repository
        root = self.projects.repository.root
        return self.checkouts.get(root) or self.checkouts.setdefault(root, Checkout(root))

    def for_one_call(self) -> Self:
        """For a call that only reads: it looks at the repositories once, not at each question."""
        return replace(self, projects=self.projects.remembering())

    def volume(self, source: str | None = None) -> EmbeddedStore:
        if source != "team" or (self.serves_team and not self.team):
            return self.personal
        return self.require_team().volume()

    def require_team(self) -> Team:
        if self.team is None:
            raise Misconfigured(
                "No team journal is set up.", "Name one with --team-db or TEAM_DB_PATH."
            )
        return self.team

    def writer(self, source: str | None = None) -> str | None:
        """The name on a new version. In one's own journal it goes without saying."""
        return self.signature() if self.serves_team or source == "team" else self.author

    def signature(self) -> str:
        """The name on shared entries."""
        folder = self.projects.folder
        return self.author or ask_git(folder, "config", "user.name") or getpass.getuser()


Location = str | os.PathLike[str]


class JournalBase:
    def __init__(
        self,
        db: Location | None = None,
        *,
        team_db: Location | None = None,
        model: Location | None = None,
        folder: Location | None = None,
        author: str | None = None,
        read_only: bool = False,
        redact: bool | None = None,
        download: bool = True,
        default_project_number: int | None = None,
    ) -> None:
        """Open a journal, creating it if need be. One object may be used from many threads.

        `db` and `team_db` are paths or `postgresql://` URLs. `folder` is where the work is being
        done, and so decides the project. With `download` off, a missing model is not fetched.
        """
        store = open_store(os.fspath(db or settings.default_journal()), read_only=read_only)
        chosen_model = os.fspath(model) if model else settings.default_model()
        personal = EmbeddedStore("personal", store, chosen_model, download=download)
        self._context = Context(
            personal=personal,
            team=_team_of(personal, os.fspath(team_db), read_only) if team_db else None,
            projects=Projects(store, Path(folder or ".").absolute()),
            author=author or settings.default_author(),
            redact=settings.redaction_enabled() if redact is None else redact,
            default_project_number=default_project_number,
        )
        self._background: BackgroundEmbedding | None = None

    def close(self) -> None:
        if self._background:
            self._background.stop()
        if self._context.team:
            self._context.team.close()
        self._context.personal.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _team_of(personal: EmbeddedStore, location: str, read_only: bool) -> Team:
    return Team(
        lambda: personal.alike(open_store(location, read_only=read_only), "team"),
        is_remote=settings.is_postgres_url(location),
    )
