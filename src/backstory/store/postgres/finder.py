"""Search candidates from the server's GIN and HNSW indexes; nothing is cached here.

BM25 is estimated from the GIN index alone, without reading any entry's words.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from backstory.model import Filter
from backstory.store import filters
from backstory.store.database import BM25_LENGTH_SHARE, BM25_SATURATION, WordGroup
from backstory.store.filters import Clause, joined
from backstory.store.postgres.database import PostgresDatabase

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Measuring this many entries exactly takes about as long as a walk through the graph.
_FEW_ENTRIES = 3_000


# Of the counts that `backstory_keys` marks, enough to follow the curve of BM25.
_COUNTS = (1, 2, 3, 4, 6)
# At 100,000 entries, a page of 100 then holds about 97% of the true top ten.
_POSTINGS_READ = 5_000
_GROUPS_SCORED = 24
# GIN tests every word of an overlap against every entry it meets, and a prefix has thousands.
_WORDS_IN_AN_OVERLAP = 50
_HAS_KEYS = "backstory_keys(words) && string_to_array(keys, ',')"
_DAMPING = f"""{BM25_SATURATION * (1 - BM25_LENGTH_SHARE)}::float8 + length * (
    SELECT {BM25_SATURATION * BM25_LENGTH_SHARE}::float8 * entries / greatest(length, 1)
    FROM backstory_totals)"""

Query = tuple[str, tuple[Any, ...]]


class _Gain(NamedTuple):
    """What an entry gains when its count of a group's words goes from `passed` to `reached`."""

    keys: str
    weight: float
    passed: int
    reached: int


def holding(groups: Sequence[WordGroup]) -> Clause:
    """A test of a `backstory_words` row: it has a word of one of these groups."""
    words = [word for group in groups for word in group.words]
    if not any(map(_is_wide, groups)):
        return Clause("backstory_keys(words) && ?::text[]", (words,))
    return Clause(
        f"""entry_id IN (SELECT held.entry_id FROM unnest(?::text[]) keys, LATERAL (
                SELECT entry_id FROM backstory_words WHERE {_HAS_KEYS} OFFSET 0) held)""",
        (list(_in_pieces(words)),),
    )


def rarest(groups: Sequence[WordGroup]) -> list[WordGroup]:
    """The rarest groups, as many as can be read quickly. Top hits nearly always have one."""
    ordered = _by_rarity(groups)
    totals = accumulate(group.entries for group in ordered)
    return ordered[: max(1, sum(total <= _POSTINGS_READ for total in totals))]


def scores_of_any(leading: Sequence[WordGroup], groups: Sequence[WordGroup]) -> Query:
    """Entries with a word of a leading group. The other groups only add to their scores."""
    parts = [_gains(leading, _COUNTS, [])]
    others = _narrow([group for group in groups if group not in leading])
    if others and (gate := _narrow(leading)):
        parts.append(_gains(_by_rarity(others), (1,), [holding(gate)]))
    return _summed(parts, [])


def scores_of_all(required: Sequence[WordGroup], optional: Sequence[WordGroup]) -> Query:
    if len(required) == 1:
        return scores_of_any(required, optional)
    narrow, wide = _narrow(required), list(filter(_is_wide, required))
    if narrow:
        scored = [*_by_rarity(narrow), *_by_rarity(_narrow(optional))]
        gains = _gains(scored, _COUNTS, [holding([group]) for group in narrow])
    else:
        gains = _gains([wide.pop()], _COUNTS, [])
    return _summed([gains], [holding([group]) for group in wide])


def _is_wide(group: WordGroup) -> bool:
    return len(group.words) > _WORDS_IN_AN_OVERLAP


def _narrow(groups: Sequence[WordGroup]) -> list[WordGroup]:
    return [group for group in groups if not _is_wide(group)]


def _by_rarity(groups: Sequence[WordGroup]) -> list[WordGroup]:
    return sorted(groups, key=lambda group: group.entries)[:_GROUPS_SCORED]


def _in_pieces(keys: Sequence[str]) -> Iterator[str]:
    """Joined by commas, since an array of arrays cannot be ragged."""
    for start in range(0, len(keys) or 1, _WORDS_IN_AN_OVERLAP):
        yield ",".join(keys[start : start + _WORDS_IN_AN_OVERLAP])


def _steps(group: WordGroup, counts: Sequence[int]) -> Iterator[_Gain]:
    for passed, reached in pairwise((0, *counts)):
        keys = [f"{word} {reached}" for word in group.words] if passed else group.words
        for piece in _in_pieces(keys):
            yield _Gain(piece, float(group.weight), passed, reached)


def _gains(groups: Sequence[WordGroup], counts: Sequence[int], gate: list[Clause]) -> Query:
    """A row for each step that an entry takes. The index tries the gate again for each step."""
    steps = [step for group in groups for step in _steps(group, counts)]
    sql, parameters = joined(gate)
    return (
        f"""SELECT entry_id, weight * (reached / (reached + damping) - passed / (passed + damping))
            FROM unnest(?::text[], ?::float8[], ?::float8[], ?::float8[])
                 AS step (keys, weight, passed, reached),
                 LATERAL (SELECT entry_id, {_DAMPING} AS damping FROM backstory_words
                          WHERE {_HAS_KEYS} AND {sql} OFFSET 0) held""",
        (*zip(*steps, strict=True), *parameters),
    )


def _summed(parts: list[Query], tests: list[Clause]) -> Query:
    gains = " UNION ALL ".join(sql for sql, _ in parts)
    sql, parameters = joined(tests)
    return (
        f"""SELECT entry_id, sum(gain) AS score FROM ({gains}) gains (entry_id, gain)
            GROUP BY entry_id HAVING {sql}""",
        (*(value for _, values in parts for value in values), *parameters),
    )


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
        gate = [holding([group]) for group in required]
        if optional and not required:
            gate = [holding(optional)]
        if newest_first or not required:
            return self._matching(gate, passing, "e.timestamp DESC, e.id DESC", limit)
        # Few entries have several given words, so try a cheap lookup before ranking.
        if len(required) > 1 and len(found := self._matching(gate, passing, None, 2)) < 2:
            return found
        return self._best(scores_of_all(required, optional), passing, limit)

    def has_any(self, group: WordGroup, where: Filter) -> bool:
        passing = filters.where_sql(where)
        if not self._are_few(passing):
            return bool(self._matching([holding([group])], passing, None, 1))
        # A common word may be in a great many entries, and in none of these.
        sql = f"""SELECT 1 FROM memory_journal e WHERE {passing[0]} AND (
                      SELECT string_to_array(words, ' ') && ?::text[]
                      FROM backstory_words WHERE entry_id = e.id) LIMIT 1"""
        return bool(self._db.column_unprepared(sql, (*passing[1], group.words)))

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

    def preload(self, where: Filter, dimensions: int) -> None:
        """The server has the indexes."""

    def _best_of_any(self, groups: Sequence[WordGroup], passing: Query, limit: int) -> list[int]:
        leading = rarest(groups)
        found = self._best(scores_of_any(leading, groups), passing, limit)
        rest = [group for group in groups if group not in leading]
        while rest and len(found) < limit:
            leading = rarest(rest)
            more = self._best(scores_of_any(leading, rest), passing, limit)
            found = list(dict.fromkeys(found + more))[:limit]
            rest = [group for group in rest if group not in leading]
        return found

    def _best(self, scores: Query, passing: Query, limit: int) -> list[int]:
        # Sorted first, so that the filter need only be tried until the page is full.
        order = "ORDER BY score DESC, entry_id DESC"
        return self._db.column_unprepared(
            f"""SELECT entry_id FROM ({scores[0]} {order}) scored
                JOIN memory_journal e ON e.id = entry_id WHERE {passing[0]} {order} LIMIT ?""",
            (*scores[1], *passing[1], limit),
        )

    def _matching(
        self, gate: list[Clause], passing: Query, order: str | None, limit: int
    ) -> list[int]:
        sql, parameters = filters.joined(gate)
        # OFFSET 0 keeps the words' test on the index, where it is cheap. As a join, the planner
        # could count on an early match, and read the index again for each entry that passes.
        return self._db.column_unprepared(
            f"""SELECT e.id FROM (SELECT entry_id FROM backstory_words WHERE {sql} OFFSET 0) held,
                LATERAL (SELECT id, timestamp FROM memory_journal e
                         WHERE e.id = held.entry_id AND {passing[0]} OFFSET 0) e
                {f"ORDER BY {order}" if order else ""} LIMIT ?""",
            (*parameters, *passing[1], limit),
        )

    def _are_few(self, passing: Query) -> bool:
        sql = f"SELECT 1 FROM memory_journal e WHERE {passing[0]} LIMIT 1 OFFSET {_FEW_ENTRIES}"
        return not self._db.column_unprepared(sql, passing[1])

    def _walk_graph(self, vector: str, passing: Query, passages: int) -> list[int]:
        """Search the HNSW index. It may return too few: it stops after thousands of passages."""
        # As a join, the planner could prefer to measure every passage.
        return self._db.column_unprepared(
            f"""SELECT entry_id FROM (
                    SELECT entry_id, {self._distance} AS distance FROM backstory_passages p
                    WHERE (SELECT true FROM memory_journal e
                           WHERE e.id = p.entry_id AND {passing[0]})
                    ORDER BY distance LIMIT ?) roughly_ordered
                ORDER BY distance + 0, entry_id""",
            (vector, *passing[1], passages),
        )

    def _measure_all(self, vector: str, passing: Query, limit: int) -> list[int]:
        return self._db.column_unprepared(
            f"""SELECT e.id, min({self._distance}) AS distance
                FROM memory_journal e JOIN backstory_passages p ON p.entry_id = e.id
                WHERE {passing[0]} GROUP BY e.id ORDER BY distance, e.id LIMIT ?""",
            (vector, *passing[1], limit),
        )

    @property
    def _distance(self) -> str:
        return f"p.vector OPERATOR({self._db.pgvector}.<=>) ?::{self._db.pgvector}.halfvec"
