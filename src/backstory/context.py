"""What a journal's features work with: the stores, the project and the author."""

import getpass
from dataclasses import dataclass, field, replace
from typing import Self

from backstory.checkout.deadline import Deadline
from backstory.checkout.git import user_name
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import Misconfigured
from backstory.projects.lookup import Projects
from backstory.team import Team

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
    # In a view of the team journal alone: the personal one, which holds this clone's state.
    own: EmbeddedStore | None = None
    marking_seconds: float = field(default_factory=lambda: MARKING_SECONDS)
    # If set, `ingest` reads only recent history, and embeds it only until then.
    recent_only_until: Deadline | None = None

    def for_one_call(self) -> Self:
        """For a call that only reads: look up each repository once, and cache the answer."""
        return replace(self, projects=self.projects.remembering())

    def embedded_store(self, source: str | None = None) -> EmbeddedStore:
        if source != "team" or (self.serves_team and not self.team):
            return self.personal
        return self.require_team().embedded_store()

    def require_team(self) -> Team:
        if self.team is None:
            raise Misconfigured(
                "No team journal is set up.", "Name one with --team-db or TEAM_DB_PATH."
            )
        return self.team

    def is_team(self, source: str | None) -> bool:
        """Whether `source` names a journal that a team reads."""
        return self.serves_team or source == "team"

    def writer(self, source: str | None = None) -> str | None:
        """The name on a new version. A personal journal records one only if it is set."""
        return self.signature() if self.is_team(source) else self.author

    def signature(self) -> str:
        """The name on shared entries."""
        folder = self.projects.folder
        return self.author or user_name(folder) or getpass.getuser()
