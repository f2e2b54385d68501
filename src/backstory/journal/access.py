"""Tokens for a shared server."""

from backstory.arguments import takes
from backstory.journal.base import JournalBase
from backstory.model import Reply
from backstory.upkeep.access import create_token, list_tokens, revoke_tokens


class Access(JournalBase):
    @takes()
    def create_token(
        self, person: str, *, access: str = "read-write", share_existing: bool = False
    ) -> Reply:
        """Make a token for the HTTP server. The first one makes this a team's journal."""
        return create_token(self._context.personal.store, person, access, share_existing)

    @takes()
    def list_tokens(self) -> Reply:
        """Every token ever made, without the secrets, which are not kept."""
        return list_tokens(self._context.personal.store)

    @takes()
    def revoke_token(self, holder: str) -> Reply:
        """End one token, or all of a person's, at once and on every server."""
        return revoke_tokens(self._context.personal.store, holder)
