"""An estimate of BM25 from the GIN index, which never reads an entry's words."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from backstory.store.filters import Clause, joined
from backstory.store.finder import BM25_LENGTH_SHARE, BM25_SATURATION, WordGroup

# The counts that `backstory_keys` marks.
_COUNTS = (1, 2, 4)
# About a microsecond each.
_POSTINGS_READ = 6_000
_GROUPS_SCORED = 24
# GIN tests every word of an overlap against every entry it meets.
_WORDS_IN_AN_OVERLAP = 50
_DAMPING = f"""{BM25_SATURATION * (1 - BM25_LENGTH_SHARE)}::float8 + length * (
    SELECT {BM25_SATURATION * BM25_LENGTH_SHARE}::float8 * entries / greatest(length, 1)
    FROM backstory_totals)"""

Query = tuple[str, tuple[Any, ...]]


def holding(words: Sequence[str]) -> Clause:
    """A test of a `backstory_words` row: it has one of these words."""
    if len(words) <= _WORDS_IN_AN_OVERLAP:
        return Clause("backstory_keys(words) && ?::text[]", (tuple(words),))
    return Clause(
        """entry_id IN (SELECT held.entry_id FROM unnest(?::text[]) word, LATERAL (
               SELECT entry_id FROM backstory_words
               WHERE backstory_keys(words) @> ARRAY[word] OFFSET 0) held)""",
        (tuple(words),),
    )


def holding_any(groups: Sequence[WordGroup]) -> Clause:
    return holding([word for group in groups for word in group.words])


def rarest(groups: Sequence[WordGroup]) -> list[WordGroup]:
    """As many as can be read quickly. An entry that has none of them seldom ranks high."""
    ordered = sorted(groups, key=lambda group: group.entries)[:_GROUPS_SCORED]
    totals = accumulate(group.entries for group in ordered)
    return ordered[: max(1, sum(total <= _POSTINGS_READ for total in totals))]


def scores_of_any(leading: Sequence[WordGroup], groups: Sequence[WordGroup]) -> Query:
    """Entries with a word of a leading group. The other groups only add to their scores."""
    others = sorted(set(groups).difference(leading), key=lambda group: (group.entries, group.words))
    gate = [holding_any(leading)]
    return _summed(
        [
            *(part for group in leading for part in _parts(group, [], _COUNTS)),
            *(part for group in others[:_GROUPS_SCORED] for part in _parts(group, gate, (1,))),
        ]
    )


def scores_of_all(required: Sequence[WordGroup], optional: Sequence[WordGroup]) -> Query:
    gate = [holding(group.words) for group in required]
    scored = sorted([*required, *optional], key=lambda group: group.entries)[:_GROUPS_SCORED]
    if not set(scored).intersection(required):
        scored.append(required[0])
    return _summed([part for group in scored for part in _parts(group, gate, _COUNTS)])


def _parts(group: WordGroup, gate: list[Clause], counts: Sequence[int]) -> Iterator[Query]:
    """One row for each count that an entry reaches, with the step up from the count before."""
    for fewer, count in pairwise((0, *counts)):
        own = holding([f"{word} {count}" for word in group.words] if fewer else group.words)
        sql, parameters = joined(dict.fromkeys([own, *gate]))
        yield (
            f"""SELECT entry_id, length, ?::float8 AS weight, {count}::float8 AS reached,
                       {fewer}::float8 AS passed FROM backstory_words WHERE {sql}""",
            (group.weight, *parameters),
        )


def _summed(parts: list[Query]) -> Query:
    return (
        f"""SELECT entry_id, sum(weight * (reached / (reached + damping)
                                           - passed / (passed + damping))) AS score
            FROM (SELECT *, {_DAMPING} AS damping
                  FROM ({" UNION ALL ".join(sql for sql, _ in parts)}) postings OFFSET 0) damped
            GROUP BY entry_id""",
        tuple(value for _, parameters in parts for value in parameters),
    )
