"""Entries in order of time or importance, as they stand or as they once stood."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from backstory.context import Context
from backstory.embedding.backfill import cores, embed
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries import records
from backstory.errors import ModelUnavailable
from backstory.model import Entry, Filter, Reply
from backstory.opening import open_in_memory
from backstory.replies import entry_reply
from backstory.search.importance import importances
from backstory.status.status import add_status, status_of
from backstory.store import Store
from backstory.store.vectors import Encoded
from backstory.team import each_once, read_both


class Listed(NamedTuple):
    entry: Entry
    source: str
    importance: float | None


def list_entries(
    context: Context,
    where: Filter,
    limit: int,
    sort_by: str | None,
    *,
    source: str | None = None,
    include_team: bool = False,
) -> Reply:
    listed, hint = listed_entries(
        context, where, limit, sort_by, source=source, include_team=include_team
    )
    entries = [*map(_reply, listed)]
    add_status(entries, status_of(context, [one.entry for one in listed]))
    reply = {"success": True, "entries": entries, "count": len(entries), "degraded": bool(hint)}
    return reply | {"hint": hint} if hint else reply


def listed_entries(
    context: Context,
    where: Filter,
    limit: int,
    sort_by: str | None = None,
    *,
    source: str | None = None,
    include_team: bool = False,
) -> tuple[list[Listed], str | None]:
    """With a hint if the team journal could not be read."""
    by_importance = sort_by == "importance"
    found, hint = read_both(
        context.embedded_store(source),
        context.team if include_team and source is None else None,
        where,
        lambda journal, passing: _of_embedded_store(journal, passing, limit, by_importance),
    )
    listed = each_once(chain(*found), lambda one: (one.entry.uuid, one.source))
    listed.sort(
        key=lambda one: (one.importance or 0, one.entry.timestamp, one.entry.id), reverse=True
    )
    return listed[:limit], hint


def _of_embedded_store(
    embedded_store: EmbeddedStore, where: Filter, limit: int, by_importance: bool
) -> list[Listed]:
    with as_it_stood(embedded_store, where) as parts:
        return [
            listed
            for part, passing in parts
            for listed in (_most_important if by_importance else _newest)(part, passing, limit)
        ]


def _newest(embedded_store: EmbeddedStore, where: Filter, limit: int) -> list[Listed]:
    return [
        Listed(entry, embedded_store.source, None)
        for entry in embedded_store.store.entries.newest(where, limit)
    ]


def _most_important(embedded_store: EmbeddedStore, where: Filter, limit: int) -> list[Listed]:
    # Without links or significance an entry has only its age, so the newest of those will do.
    store = embedded_store.store
    newest = [(e.id, e.timestamp, e.significance_type) for e in store.entries.newest(where, limit)]
    rows = {row[0]: row for row in (*newest, *store.links.notable(where))}
    scores = {i: parts.total for i, parts in importances(store, rows.values()).items()}
    best = sorted(rows, key=lambda i: (scores[i], rows[i][1] or "", i), reverse=True)[:limit]
    return [
        Listed(e, embedded_store.source, scores[e.id])
        for e in store.entries.get_many(best).values()
    ]


def _reply(listed: Listed) -> Reply:
    reply = entry_reply(listed.entry) | {"source": listed.source}
    if listed.importance is not None:
        reply["importanceScore"] = round(listed.importance, 2)
    return reply


@contextmanager
def as_it_stood(
    embedded_store: EmbeddedStore, where: Filter, *, with_vectors: bool = False
) -> Iterator[list[tuple[EmbeddedStore, Filter]]]:
    """The stores to read for a filter, each with the filter that applies to it.

    Indexes hold only today's text. So the entries that have changed since `as_of` are put,
    as they were, into a journal in memory, which is read alongside the unchanged ones.
    """
    changed = embedded_store.store.versions.changed_since(where.as_of) if where.as_of else []
    if not where.as_of or not changed:
        yield [(embedded_store, where)]
        return
    with closing(open_in_memory()) as past:
        with past.writing():
            past.entries.insert(_as_they_were(embedded_store.store, changed, where.as_of))
            for entry_id, names in embedded_store.store.collections.of(changed).items():
                for name in names if past.entries.get(entry_id) else ():
                    past.collections.add(name, entry_id)
        then = embedded_store.with_store(past)
        if with_vectors:
            _embed(then, embedded_store.store, changed)
        yield [(embedded_store, where), (then, where)]


def _embed(past: EmbeddedStore, present: Store, ids: list[int]) -> None:
    """Most changes leave the text as it was, and today's vectors then serve."""
    vectors = past.store.vectors
    with present.db.reading():
        space, today = present.vectors.space(), present.vectors.texts(ids)
        same = [i for i, text in vectors.texts(ids).items() if today.get(i) == text]
        stored, tokens = present.vectors.of(same), present.vectors.tokens(same)
        encoded = {i: Encoded(stored[i], *tokens[i]) for i in stored.keys() & tokens.keys()}
        if space and encoded:
            with past.store.db.writing():
                vectors.start_space(space, present.vectors.rotation())
                vectors.save(space.model, encoded, done=list(encoded))
    # The search that follows says so if the model is missing.
    with suppress(ModelUnavailable):
        embed(past, vectors.waiting(len(ids)), workers=cores())


def _as_they_were(store: Store, ids: list[int], moment: str) -> list[Entry]:
    versions = store.versions.of(ids)
    entries = []
    for entry in store.entries.get_many(ids).values():
        later = [old for old in versions.get(entry.id, ()) if old.replaced_at >= moment]
        if later:
            entry = replace(entry, version=later[0].version, **records.restored(later[0]))
        if not entry.deleted_at or entry.deleted_at >= moment:
            entries.append(replace(entry, deleted_at=None, updated_at=None))
    return sorted(entries, key=lambda entry: entry.id)
