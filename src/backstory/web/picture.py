"""Where each entry goes in the picture of one entry's relationships."""

from typing import NamedTuple

from backstory.model import Reply

_ROW_HEIGHT = 58
_MOST_ROWS = 12
_MOST_BEYOND = 2


class Relation(NamedTuple):
    entry: Reply
    kind: str
    is_outgoing: bool
    # None where one entry supersedes the other, which is not a link.
    link: Reply | None = None


class Row(NamedTuple):
    y: int
    relation: Relation
    # What that entry is related to in its turn, each with its own height.
    beyond: list[tuple[int, Relation]]


class Picture(NamedTuple):
    height: int
    rows: list[Row]


def relations_of(entry_id: int, neighbourhood: Reply) -> list[Relation]:
    relations = []
    for link in neighbourhood["links"]:
        start, end = link["fromEntryId"], link["toEntryId"]
        if entry_id in (start, end):
            other = neighbourhood["entries"][end if start == entry_id else start]
            relations.append(Relation(other, link["relationshipType"], start == entry_id, link))
    return relations


def successions_of(entry_id: int, history: Reply) -> list[Relation]:
    later = [Relation(entry, "supersedes", False) for entry in history["supersededBy"][:1]]
    return later + [
        Relation(entry, "supersedes", True)
        for entry in history["supersedes"]
        if entry.get("supersededBy") == entry_id
    ]


def picture_of(entry_id: int, relations: list[Relation], neighbourhood: Reply) -> Picture:
    rows = []
    for index, relation in enumerate(relations[:_MOST_ROWS]):
        y = index * _ROW_HEIGHT + _ROW_HEIGHT // 2
        onward = relations_of(relation.entry["id"], neighbourhood)
        beyond = [one for one in onward if one.entry["id"] != entry_id][:_MOST_BEYOND]
        heights = (y,) if len(beyond) == 1 else (y - 13, y + 13)
        rows.append(Row(y, relation, list(zip(heights, beyond, strict=False))))
    return Picture(len(rows) * _ROW_HEIGHT, rows)
