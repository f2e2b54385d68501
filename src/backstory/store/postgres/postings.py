"""An estimate of BM25 from the GIN index, which never reads an entry's words."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from backstory.store.database import BM25_LENGTH_SHARE, BM25_SATURATION, WordGroup
from backstory.store.filters import Clause, joined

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


class _Step(NamedTuple):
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
    """As many as can be read quickly. An entry that has none of them seldom ranks high."""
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


def _steps(group: WordGroup, counts: Sequence[int]) -> Iterator[_Step]:
    for passed, reached in pairwise((0, *counts)):
        keys = [f"{word} {reached}" for word in group.words] if passed else group.words
        for piece in _in_pieces(keys):
            yield _Step(piece, float(group.weight), passed, reached)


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
