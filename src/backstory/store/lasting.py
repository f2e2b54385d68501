"""What a restore must not take back in time."""

import json
from typing import NamedTuple

from backstory.store.access_tokens import AccessTokens, Grant
from backstory.store.database import Database
from backstory.store.metadata import Metadata
from backstory.store.sources import Sources

EXCLUSIONS = "excluded_projects"


class Lasting(NamedTuple):
    # An id that someone has noted must never come to mean another entry.
    last_entry_id: int
    tombstones: list[str]
    exclusions: dict[str, str | None]
    tokens: list[Grant]

    @classmethod
    def nothing(cls) -> "Lasting":
        return cls(0, [], {}, [])

    @classmethod
    def of(cls, db: Database) -> "Lasting":
        """Reads a journal of any format from 1 on."""
        tombstones = [name for page in Sources(db).tombstone_pages() for name in page]
        return cls(db.last_entry_id(), tombstones, exclusions_of(db), AccessTokens(db).all())

    def joined(self, other: "Lasting") -> "Lasting":
        """Only this one's tokens are known to be live."""
        return Lasting(
            max(self.last_entry_id, other.last_entry_id),
            sorted({*self.tombstones, *other.tombstones}),
            other.exclusions | self.exclusions,
            self.tokens,
        )


def exclusions_of(db: Database) -> dict[str, str | None]:
    return dict(json.loads(Metadata(db).get(EXCLUSIONS) or "{}"))


def add_exclusions(db: Database, rules: dict[str, str | None]) -> None:
    if rules:
        Metadata(db).set(EXCLUSIONS, json.dumps(rules | exclusions_of(db)))
