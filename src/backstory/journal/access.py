"""Who may use a shared server."""

from typing import Self

from backstory.errors import Misconfigured
from backstory.journal.arguments import takes
from backstory.journal.base import JournalBase
from backstory.model import Reply
from backstory.operations import access as tokens
from backstory.parameters import Parameter, define
from backstory.settings import is_postgres_url
from backstory.store.access_tokens import Grant

define(
    Parameter("person", "string", "The name that signs what is written with the token."),
    Parameter("access", "string", "What the token allows.", tokens.ACCESS_LEVELS),
    Parameter("share_existing", "boolean", "Let the team read the entries marked personal."),
    Parameter("holder", "string", "A token's id, or a person to take every token from."),
)


class Access(JournalBase):
    @takes()
    def create_token(
        self, person: str, *, access: str = "read-write", share_existing: bool = False
    ) -> Reply:
        """Make a token for the HTTP server. The first one makes this a team's journal."""
        return tokens.create_token(self._context.personal.store, person, access, share_existing)

    @takes()
    def list_tokens(self) -> Reply:
        """Every token ever made, without the secrets, which are not kept."""
        return tokens.list_tokens(self._context.personal.store)

    @takes()
    def revoke_token(self, holder: str) -> Reply:
        """End one token, or all of a person's, at once and on every server."""
        return tokens.revoke_tokens(self._context.personal.store, holder)

    def _grant_of(self, token: str) -> Grant | None:
        return tokens.grant_of(self._context.personal.store, token)

    def _is_on_a_server(self) -> bool:
        return is_postgres_url(self._context.personal.store.db.location)

    def _check_reachable(self) -> None:
        self._context.personal.store.metadata.epoch()

    def _opened_to_team(self) -> Self:
        """The journal as a shared server offers it."""
        if self._context.team:
            raise Misconfigured(
                "A shared server holds the team's journal, and cannot have a second one.",
                "Name the team's journal with --db, and leave out --team-db and TEAM_DB_PATH.",
            )
        tokens.open_to_team(self._context.personal.store)
        return self._serving_team()
