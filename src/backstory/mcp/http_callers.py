"""Who is calling over HTTP, and whether they have called too often."""

import hmac
import math
import time
from collections import Counter
from collections.abc import Callable, Hashable

from backstory.errors import Misconfigured
from backstory.journal import Journal
from backstory.mcp.http_settings import HttpSettings
from backstory.mcp.service import Caller
from backstory.settings import default_author

_WINDOW_SECONDS = 60


class Callers:
    """A journal with tokens is a team's, as is one in PostgreSQL behind --auth-token."""

    def __init__(self, journal: Journal, settings: HttpSettings) -> None:
        self._secret = (settings.auth_token or "").strip()
        has_tokens = bool(journal.list_tokens()["count"])
        self.need_token = has_tokens or bool(self._secret)
        if settings.exposure and not self.need_token:
            raise Misconfigured(
                f"{settings.exposure} would let anyone who reaches it read and change the journal.",
                "Make a token with `backstory token create PERSON`, or set MCP_AUTH_TOKEN.",
            )
        self.are_a_team = has_tokens or (self.need_token and journal._is_on_a_server())
        self.journal = journal._opened_to_team() if self.are_a_team else journal
        scopes = set(settings.auth_scopes or ["admin"])
        is_admin = bool(scopes & {"admin", "full"})
        author = (default_author() or "admin") if self.are_a_team else None
        self._owner = Caller(author, may_write=is_admin or "write" in scopes, is_admin=is_admin)

    def identify(self, authorization: str) -> Caller | None:
        """Reads the database, so not for the event loop."""
        if not self.need_token:
            return Caller()
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return None
        # Headers arrive decoded as Latin-1.
        if hmac.compare_digest(token.encode("latin-1"), self._secret.encode()):
            return self._owner
        grant = self.journal._grant_of(token) if self.are_a_team else None
        if grant is None:
            return None
        may_write = grant.access in ("read-write", "admin")
        return Caller(grant.person, may_write=may_write, is_admin=grant.access == "admin")


class RateLimit:
    """Counts by the minute, and forgets everyone at its end, so memory stays bounded."""

    def __init__(self, most: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._most = most
        self._clock = clock
        self._ends = clock()
        self._requests: Counter[Hashable] = Counter()

    def wait_for(self, who: Hashable) -> int:
        """Count a request: 0 if it may go ahead, or else the seconds until one may."""
        moment = self._clock()
        if moment >= self._ends:
            self._ends = moment + _WINDOW_SECONDS
            self._requests.clear()
        self._requests[who] += 1
        return math.ceil(self._ends - moment) if 0 < self._most < self._requests[who] else 0
