"""Candidates from the server's GIN and HNSW indexes; nothing of the corpus is held here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from backstory.model import Filter
from backstory.store import filters
from backstory.store.database import WordGroup
from backstory.store.filters import Clause
from backstory.store.postgres import postings
from backstory.store.postgres.database import PostgresDatabase
from backstory.store.postgres.postings import Query

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Measuring this many entries exactly takes about as long as a walk through the graph.
_FEW_ENTRIES = 3_000


class PostgresFinder:
    def __init__(self, db: PostgresDatabase) -> None:
        self._db = db

    def by_words(
        self,
        required: Sequence[WordGroup],
        optional: Sequence[WordGroup],
        where: Filter,
        limit: int,
        *,
        containing: Sequence[str] = (),
        newest_first: bool = False,
    ) -> list[int]:
        passing = filters.joined([*filters.clauses_of(where), *filters.containing(containing)])
        if optional and not required and not newest_first:
            return self._best_of_any(optional, passing, limit)
        gate = [postings.holding([group]) for group in required]
        if optional and not required:
            gate = [postings.holding(optional)]
        if newest_first or not required:
            return self._matching(gate, passing, "e.timestamp DESC, e.id DESC", limit)
        # Several words seldom meet at all, which one look at the index shows.
        if len(required) > 1 and len(found := self._matching(gate, passing, None, 2)) < 2:
            return found
        return self._best(postings.scores_of_all(required, optional), passing, limit)

    def has_any(self, group: WordGroup, where: Filter) -> bool:
        passing = filters.where_sql(where)
        if not self._are_few(passing):
            return bool(self._matching([postings.holding([group])], passing, None, 1))
        # A common word may be in a great many entries, and in none of these.
        sql = f"""SELECT 1 FROM memory_journal e WHERE {passing[0]} AND (
                      SELECT string_to_array(words, ' ') && ?::text[]
                      FROM backstory_words WHERE entry_id = e.id) LIMIT 1"""
        return bool(self._db.planned_afresh(sql, (*passing[1], group.words)))

    def by_vector(self, vector: "NDArray[np.float32]", where: Filter, limit: int) -> list[int]:
        passing = filters.where_sql(where)
        written = f"[{','.join(map('{:.5g}'.format, vector.tolist()))}]"
        if not self._are_few(passing):
            # A long entry has several passages near the query.
            for passages in (2 * limit, 16 * limit):
                ids = self._walk_graph(written, passing, passages)
                if len(found := list(dict.fromkeys(ids))) >= limit:
                    return found[:limit]
                if len(ids) < passages:
                    break
        return self._measure_all(written, passing, limit)

    def get_ready(self, where: Filter, dimensions: int) -> None:
        """The server has the indexes."""

    def _best_of_any(self, groups: Sequence[WordGroup], passing: Query, limit: int) -> list[int]:
        leading = postings.rarest(groups)
        found = self._best(postings.scores_of_any(leading, groups), passing, limit)
        rest = [group for group in groups if group not in leading]
        while rest and len(found) < limit:
            leading = postings.rarest(rest)
            more = self._best(postings.scores_of_any(leading, rest), passing, limit)
            found = list(dict.fromkeys(found + more))[:limit]
            rest = [group for group in rest if group not in leading]
        return found

    def _best(self, scores: Query, passing: Query, limit: int) -> list[int]:
        # Sorted first, so that the filter need only be tried until the page is full.
        order = "ORDER BY score DESC, entry_id DESC"
        return self._db.planned_afresh(
            f"""SELECT entry_id FROM ({scores[0]} {order}) scored
                JOIN memory_journal e ON e.id = entry_id WHERE {passing[0]} {order} LIMIT ?""",
            (*scores[1], *passing[1], limit),
        )

    def _matching(
        self, gate: list[Clause], passing: Query, order: str | None, limit: int
    ) -> list[int]:
        sql, parameters = filters.joined(gate)
        # The fence keeps the words' test on the index, where it is cheap. As a join, the planner
        # could count on an early match, and read the index again for each entry that passes.
        return self._db.planned_afresh(
            f"""SELECT e.id FROM (SELECT entry_id FROM backstory_words WHERE {sql} OFFSET 0) held,
                LATERAL (SELECT id, timestamp FROM memory_journal e
                         WHERE e.id = held.entry_id AND {passing[0]} OFFSET 0) e
                {f"ORDER BY {order}" if order else ""} LIMIT ?""",
            (*parameters, *passing[1], limit),
        )

    def _are_few(self, passing: Query) -> bool:
        sql = f"SELECT 1 FROM memory_journal e WHERE {passing[0]} LIMIT 1 OFFSET {_FEW_ENTRIES}"
        return not self._db.planned_afresh(sql, passing[1])

    def _walk_graph(self, vector: str, passing: Query, passages: int) -> list[int]:
        """May fall short: the scan gives up after some thousands of passages."""
        # As a join, the planner could prefer to measure every passage.
        return self._db.planned_afresh(
            f"""SELECT entry_id FROM (
                    SELECT entry_id, {self._distance} AS distance FROM backstory_passages p
                    WHERE (SELECT true FROM memory_journal e
                           WHERE e.id = p.entry_id AND {passing[0]})
                    ORDER BY distance LIMIT ?) roughly_ordered
                ORDER BY distance + 0, entry_id""",
            (vector, *passing[1], passages),
        )

    def _measure_all(self, vector: str, passing: Query, limit: int) -> list[int]:
        return self._db.planned_afresh(
            f"""SELECT e.id, min({self._distance}) AS distance
                FROM memory_journal e JOIN backstory_passages p ON p.entry_id = e.id
                WHERE {passing[0]} GROUP BY e.id ORDER BY distance, e.id LIMIT ?""",
            (vector, *passing[1], limit),
        )

    @property
    def _distance(self) -> str:
        return f"p.vector OPERATOR({self._db.pgvector}.<=>) ?::{self._db.pgvector}.halfvec"
