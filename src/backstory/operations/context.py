"""What every operation works with: the journals, where we are, and who is asking."""

import getpass
from dataclasses import dataclass

from backstory.checkout.git import ask_git
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import Misconfigured
from backstory.operations.projects import Projects
from backstory.operations.team import Team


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

    def signature(self) -> str:
        """The name on shared entries."""
        folder = self.projects.folder
        return self.author or ask_git(folder, "config", "user.name") or getpass.getuser()
