"""What a search is asked for, and what a ranking hands back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from backstory.text.periods import Period
from backstory.text.query import Query

if TYPE_CHECKING:
    from backstory.search.corpus import Candidate
    from backstory.search.terms import Term

DEFAULT_SIMILARITY = 0.25


@dataclass(frozen=True, kw_only=True)
class Request:
    query: Query
    mode: str = "auto"
    strict: bool = False
    limit: int = 10
    sort_by: str = "relevance"
    similarity_threshold: float = DEFAULT_SIMILARITY
    # Where the caller is working: every name of the project, its tags, and the open file.
    own_project: tuple[str, ...] = ()
    current_tags: tuple[str, ...] = ()
    current_file: str | None = None

    @property
    def needs_model(self) -> bool:
        return self.mode != "fts" and not (self.mode == "auto" and self.strict)


@dataclass
class Hit:
    candidate: "Candidate"
    score: float
    match: str
    # Each signal's part in the score.
    parts: dict[str, float]
    # The chance that the journal has an answer and this is part of it; only `auto` knows it.
    confidence: float | None = None
    # Where in the entry's text the match is, if the ranking knows.
    start: int | None = None
    # A later note that says nearly the same.
    newer: "Candidate | None" = None


@dataclass
class Outcome:
    hits: list[Hit]
    terms: "list[Term]" = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    period: Period | None = None
    # The terms that no entry in scope holds.
    unknown: "list[Term]" = field(default_factory=list)
