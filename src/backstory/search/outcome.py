"""What a search is asked for, and what a ranking hands back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from backstory.model import SURE, Entry, Filter
from backstory.text.periods import Period
from backstory.text.query import Query
from backstory.text.words import stem

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from backstory.conversations.turns import Exchange, TurnKind
    from backstory.search.corpus import Candidate
    from backstory.search.question import Question
    from backstory.search.terms import Term
    from backstory.status.status import Status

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


class Ranked(NamedTuple):
    candidate: "Candidate"
    score: float
    # Whether it holds each of the question's scored terms.
    held: "NDArray[np.bool_]"


@dataclass(eq=False)
class Hit:
    """Ranking fills in the first fields, and the stages in `stages.py` the rest."""

    candidate: "Candidate"
    score: float
    match: str
    # Each signal's part in the score.
    parts: dict[str, float]
    # The chance that the journal has an answer and this is part of it; only `auto` knows it.
    confidence: float | None = None
    # Where in the entry's text the match is, if the ranking knows.
    start: int | None = None
    # Whether it holds the whole query, word for word.
    is_verbatim: bool = False
    # A later note that says nearly the same.
    newer: "Candidate | None" = None
    # A later entry that came back to its subject, and may have corrected it.
    revisited_by: "Candidate | None" = None
    # The superseded entry that matched, and that this one stands in for.
    replaced: Entry | None = None
    status: "Status | None" = None
    # For a turn of an agent's conversation.
    kind: "TurnKind | None" = None
    exchange: "Exchange | None" = None
    supersedes: int | None = None
    importance: float | None = None
    # Where in the content the passage that is nearest in meaning starts and ends.
    passage: tuple[int, int] | None = None

    @property
    def entry(self) -> Entry:
        assert self.candidate.entry, "a stage reads the entries"
        return self.candidate.entry

    @property
    def source(self) -> str:
        return self.candidate.scope.embedded_store.source

    @property
    def is_sure(self) -> bool:
        return round(self.confidence or 0, 2) >= SURE

    @property
    def has_landed(self) -> bool:
        return self.status is None or self.status.has_landed


@dataclass
class Outcome:
    hits: list[Hit]
    terms: "list[Term]" = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    # Set if the hits were ranked by the model, as `auto` does for prose.
    question: "Question | None" = None
    # With that, all that was ranked closely, of which the hits are the best.
    pool: "list[Ranked]" = field(default_factory=list)
    # The terms that no entry in scope holds.
    unknown: "list[Term]" = field(default_factory=list)
    # The filter of the personal journal.
    where: Filter = field(default_factory=Filter)
    # Why the search was degraded.
    shortfalls: list[str] = field(default_factory=list)

    @property
    def stem_weights(self) -> dict[str, float]:
        """For choosing which sentences of a hit to quote."""
        return {stem(term.correction or term.unit.text.lower()): term.weight for term in self.terms}

    @property
    def period(self) -> Period | None:
        return self.question.period if self.question else None
