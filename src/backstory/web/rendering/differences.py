"""What changed between two texts, word by word, and between two versions of an entry."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from markupsafe import Markup, escape
from rapidfuzz.distance import Indel

from backstory.model import EDITABLE_FIELDS, Reply
from backstory.replies import camel_case

_WORD = re.compile(r"\S+|\s+")
_CONTEXT_CHARACTERS = 80
_COMPARED_FIELDS = tuple(camel_case(name) for name in EDITABLE_FIELDS if name != "content")


class FieldChange(NamedTuple):
    name: str
    old: str
    new: str


def in_line(old: str, new: str) -> Markup:
    """One text with both the removals and the additions, its long unchanged stretches cut."""
    return Markup().join(
        _shortened(before) if before == after else _tagged("del", before) + _tagged("ins", after)
        for before, after in _diff_pairs(old, new)
    )


def side_by_side(old: str, new: str) -> tuple[Markup, Markup]:
    """Each text whole, with what the other lacks marked."""
    left, right = [], []
    for before, after in _diff_pairs(old, new):
        left.append(before if before == after else _tagged("mark", before))
        right.append(after if before == after else _tagged("mark", after))
    return Markup().join(left), Markup().join(right)


def field_changes(old: Reply, new: Reply) -> list[FieldChange]:
    changes = (
        FieldChange(name, _as_text(old.get(name)), _as_text(new.get(name)))
        for name in _COMPARED_FIELDS
    )
    return [change for change in changes if change.old != change.new]


def _diff_pairs(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Pairs of corresponding text. A shared space does not split a change in two."""
    before, after = (_WORD.findall(text.replace("\r\n", "\n")) for text in (old, new))
    pairs = [
        ("".join(before[op.src_start : op.src_end]), "".join(after[op.dest_start : op.dest_end]))
        for op in Indel.opcodes(before, after)
    ]
    for _, run in groupby(pairs, key=lambda pair: pair[0] == pair[1] != " "):
        removed, added = map("".join, zip(*run, strict=True))
        yield removed, added


def _tagged(tag: str, text: str) -> Markup:
    return Markup("<{0}>{1}</{0}>").format(tag, text) if text else Markup()


def _shortened(text: str) -> Markup:
    if len(text) <= 2.5 * _CONTEXT_CHARACTERS:
        return escape(text)
    gap = Markup('{}<span class="gap"> … </span>{}')
    return gap.format(text[:_CONTEXT_CHARACTERS], text[-_CONTEXT_CHARACTERS:])


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
