"""Entries and their links as a Mermaid diagram."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from backstory.entries import records
from backstory.model import Entry, Filter, Relationship
from backstory.store import Store

ARROWS = {
    "-->": ("references", "evolves_from"),
    "==>": ("implements", "resolved"),
    "-.->": ("clarifies", "caused"),
    "<-->": ("response_to",),
    "--x": ("blocked_by",),
}
_ARROW_OF = {kind: arrow for arrow, kinds in ARROWS.items() for kind in kinds}
COLOURS = {"blue": "Personal entries", "orange": "Project entries"}
_LABEL_CHARACTERS = 40
_TYPE_CHARACTERS = 20
# Whatever could end a label, or start markup, a directive, an entity or a formula inside one.
_SYNTAX = re.compile(r"""["#$%&<>\[\\\]`{|}]""")


class Graph(NamedTuple):
    entries: list[Entry]
    links: list[Relationship]
    is_truncated: bool


def graph_of(
    store: Store, root: int | None, where: Filter, kind: str | None, depth: int, limit: int
) -> Graph:
    """The entries around `root`. Without one, the newest that are tagged or linked."""
    with store.db.reading():
        # One more than the limit shows whether any were left out.
        if root is not None:
            records.require(store, root)
            ids = _around(store, root, where, kind, depth, limit + 1)
        elif where.tags:
            ids = [entry.id for entry in store.entries.newest(where, limit + 1)]
        else:
            ids = store.tallies.newest_linked(where, kind, limit + 1)
        found = store.entries.get_many(ids[:limit])
        links = [
            link
            for link in _links(store, list(found), kind)
            if link.from_entry_id in found and link.to_entry_id in found
        ]
    return Graph([found[entry_id] for entry_id in ids[:limit]], links, len(ids) > limit)


def _around(
    store: Store, root: int, where: Filter, kind: str | None, depth: int, limit: int
) -> list[int]:
    """Nearest first. A link was made on purpose, so it is followed into any project."""
    where = replace(where, projects=())
    reached, frontier = [root], [root]
    for _ in range(depth):
        ends = {end for link in _links(store, frontier, kind) for end in link[1:3]}
        frontier = sorted(store.entries.passing(list(ends.difference(reached)), where))[::-1]
        reached += frontier
        if len(reached) >= limit:
            break
    return reached[:limit]


def _links(store: Store, ids: Sequence[int], kind: str | None) -> list[Relationship]:
    return [link for link in store.links.touching(ids) if kind in (None, link.relationship_type)]


def mermaid(graph: Graph) -> str:
    entries, links, _ = graph
    nodes = [f'    E{entry.id}["{_label(entry)}"]' for entry in entries]
    edges = [
        f"    E{link.from_entry_id} {_ARROW_OF.get(link.relationship_type, '-->')}"
        f"|{re.sub(r'[^a-zA-Z0-9]', '_', link.relationship_type) or '_'}| E{link.to_entry_id}"
        for link in sorted(links, key=lambda link: (link.to_entry_id, link.id))
    ]
    styles = [
        f"    style E{entry.id} fill:{'#E3F2FD' if entry.is_personal else '#FFF3E0'}"
        for entry in entries
    ]
    return "\n".join(["```mermaid", "graph TD", *nodes, "", *edges, "", *styles, "```"])


def _label(entry: Entry) -> str:
    text = entry.title or entry.content
    shown = _escaped(text[:_LABEL_CHARACTERS]) + "..." * (len(text) > _LABEL_CHARACTERS)
    return f"#{entry.id}: {shown}<br/>{_escaped(entry.entry_type[:_TYPE_CHARACTERS])}"


def _escaped(text: str) -> str:
    line = "".join(character if character.isprintable() else " " for character in text)
    return _SYNTAX.sub(lambda found: f"#{ord(found.group())};", line)
